/* Tells the user when a device's links go down, and when they are back. NCCL has many connections on each
 * device, so only the first to go and the last to return are warnings. */
#include "connection.h"

#include "util/log.h"

static _Atomic unsigned connections_down[MAX_RAILS];

static void note_down(struct connection *connection, const struct link_news *news)
{
    connection->counts_as_down = true;
    bool can_move = connection->route.device_count > 1 && news->peer_knows;
    log_at(connections_down[connection->origin.device]++ ? XYLEM_LOG_INFO : XYLEM_LOG_WARN,
           "the link from %s to %s of %s is down: %s; %s", news->own_device, news->their_device,
           connection->peer_name.text, news->cause,
           can_move ? "moving to another adapter" : "waiting for it to come back");
}

static void note_back(struct connection *connection, const struct link_news *news)
{
    connection->counts_as_down = false;
    log_at(--connections_down[connection->origin.device] ? XYLEM_LOG_INFO : XYLEM_LOG_WARN,
           "the link from %s to %s of %s is back", news->own_device, news->their_device,
           connection->peer_name.text);
}

static void tell(void *context, const struct link_news *news)
{
    struct connection *connection = context;
    if (news->kind == NEWS_DOWN && !connection->counts_as_down)
        note_down(connection, news);
    else if (news->kind == NEWS_WORKS && connection->counts_as_down && connection->stats.links_down == 0)
        note_back(connection, news);
}

void failover_forget(struct connection *connection)
{
    connections_down[connection->origin.device] -= connection->counts_as_down;
    connection->counts_as_down = false;
}

/* Each connection learns of its own links, and check_liveness times the line. */
const struct link_keeper connection_keeper = {.tell = tell};
