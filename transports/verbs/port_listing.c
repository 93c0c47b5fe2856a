/* Keeps the latest search for ports, so that opening all of a host's does not open each adapter for each. */
#include "verbs.h"

#include <stdio.h>
#include <string.h>

enum {
    FRESH_MS = 2000,
    SETTINGS_BYTES = 1280
};

/* All of a request that bears on the search. */
struct question {
    char text[SETTINGS_BYTES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct listing {
    struct question question;
    int64_t made_ms;
    uint32_t count;
    struct port ports[MAX_PORTS]; /* their contexts are closed */
} listing;

static struct question question_of(const xylem_device_request *request)
{
    struct question question;
    union ibv_gid route = gid_from_socket_address(request->route);
    (void)snprintf(question.text, sizeof question.text, "%s\n%s\n%s", gid_text(&route).text, request->gid,
                   request->devices);
    return question;
}

/* Neither call waits for the lock, which a forked child may have inherited. */
void listing_keep(const xylem_device_request *request, const struct port *ports, uint32_t count)
{
    if (pthread_mutex_trylock(&lock) != 0)
        return;
    listing.question = question_of(request);
    listing.made_ms = now_ms();
    listing.count = count;
    memcpy(listing.ports, ports, count * sizeof *ports);
    pthread_mutex_unlock(&lock);
}

static struct ibv_context *open_adapter_of(const struct port *port)
{
    struct ibv_context *context = NULL;
    struct ibv_device **devices = ibv_get_device_list(NULL);
    for (size_t i = 0; devices && devices[i] && !context; i++) {
        const char *name = ibv_get_device_name(devices[i]);
        if (strncmp(port->name, name, strlen(name)) == 0 && port->name[strlen(name)] == ':')
            context = ibv_open_device(devices[i]);
    }
    if (devices)
        ibv_free_device_list(devices);
    return context;
}

bool listing_recall(const xylem_device_request *request, struct port *port, uint32_t *count)
{
    if (pthread_mutex_trylock(&lock) != 0)
        return false;
    bool is_known = request->index < listing.count && now_ms() - listing.made_ms < FRESH_MS &&
                    strcmp(question_of(request).text, listing.question.text) == 0;
    if (is_known) {
        *port = listing.ports[request->index];
        *count = listing.count;
    }
    pthread_mutex_unlock(&lock);
    return is_known && (port->context = open_adapter_of(port));
}
