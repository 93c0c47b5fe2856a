/* Opens meetings, whose ranks find each other through a store that the job's communicator carries. */
#include "meeting.h"

#include "util/numbers.h"

#include <pthread.h>
#include <string.h>

enum {
    KEY_BYTES = 64,
    STORED_BYTES = 2048,
    MOST_ENTRIES = 8
};

/* Longer than the library takes to pair devices whose order differs. */
static const char patience[] = "5s";

/* One with no key says that its sender will set no more, so a rank that fails early leaves nobody waiting. */
struct entry {
    char key[KEY_BYTES], value[STORED_BYTES];
};

/* The meeting's thread owns it. */
struct store {
    const struct meeting *meeting;
    struct entry sent[MOST_ENTRIES], heard[MOST_ENTRIES];
    xylem_request *sends[MOST_ENTRIES];
    size_t sent_count, heard_count;
    bool has_heard_all;
};

static xylem_status send_entry(struct store *store, const char *key, const char *value)
{
    const struct meeting *meeting = store->meeting;
    size_t place = store->sent_count++;
    struct entry *entry = &store->sent[place];

    text_copy(entry->key, sizeof entry->key, key);
    text_copy(entry->value, sizeof entry->value, value);
    return xylem_send(meeting->job, entry, sizeof *entry, XYLEM_UINT8, meeting->peer, meeting->tag,
                      &store->sends[place]);
}

static void hear_entry(struct store *store)
{
    const struct meeting *meeting = store->meeting;
    struct entry *entry = &store->heard[store->heard_count];
    xylem_status status =
        xylem_recv(meeting->job, entry, sizeof *entry, XYLEM_UINT8, meeting->peer, meeting->tag, NULL);

    store->has_heard_all = status != XYLEM_OK || !entry->key[0] || ++store->heard_count == MOST_ENTRIES;
}

static xylem_status set(void *context, const char *key, const char *value)
{
    struct store *store = context;
    return store->sent_count + 1 < MOST_ENTRIES ? send_entry(store, key, value) : XYLEM_ERR_RESOURCE;
}

static const struct entry *find(const struct entry *entries, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(entries[i].key, key) == 0)
            return &entries[i];
    }
    return NULL;
}

static xylem_status get(void *context, const char *key, char *value, size_t capacity, double seconds)
{
    struct store *store = context;
    const struct entry *entry = find(store->sent, store->sent_count, key);

    (void)seconds;
    while (!entry && !(entry = find(store->heard, store->heard_count, key))) {
        if (store->has_heard_all)
            return XYLEM_ERR_PEER_LOST;
        hear_entry(store);
    }
    text_copy(value, capacity, entry->value);
    return XYLEM_OK;
}

static void close_store(struct store *store)
{
    send_entry(store, "", "");
    while (!store->has_heard_all)
        hear_entry(store);
    for (size_t i = 0; i < store->sent_count; i++) {
        if (store->sends[i])
            xylem_wait(store->sends[i]);
    }
}

static xylem_status connect_pair(struct meeting *meeting, xylem_config *config, struct store *store)
{
    const char *const settings[][2] = {
        {"rank", meeting->rank ? "1" : "0"}, {"size", "2"},         {"transport", meeting->transport.text},
        {"devices", meeting->devices.text},  {"timeout", patience}, {"link-timeout", patience}};

    for (size_t i = 0; i < LENGTH_OF(settings); i++)
        TRY(xylem_config_set(config, settings[i][0], settings[i][1]));
    TRY(xylem_config_set_store(config, &(xylem_store){sizeof(xylem_store), store, set, get, NULL}));
    return xylem_comm_create(config, &meeting->pair);
}

void note_outcome(struct meeting *meeting, xylem_status status)
{
    meeting->status = status;
    if (status != XYLEM_OK)
        copy_without_secrets(meeting->cause, sizeof meeting->cause, xylem_last_error());
}

static void *open_meeting(void *argument)
{
    struct meeting *meeting = argument;
    struct store store = {.meeting = meeting};
    xylem_config *config = NULL;
    xylem_status status = xylem_config_create(&config);

    note_outcome(meeting, status == XYLEM_OK ? connect_pair(meeting, config, &store) : status);
    xylem_config_destroy(config);
    close_store(&store);
    /* A link opens only when a call needs it. */
    if (meeting->status == XYLEM_OK)
        note_outcome(meeting, xylem_barrier(meeting->pair, NULL));
    if (meeting->status == XYLEM_OK)
        return NULL;
    xylem_comm_destroy(meeting->pair);
    meeting->pair = NULL;
    return NULL;
}

void open_meetings(struct meeting *meetings, size_t count)
{
    pthread_t threads[2 * MOST_DEVICES];
    size_t started = 0;

    for (size_t i = 0; i < count; i++) {
        if (pthread_create(&threads[started], NULL, open_meeting, &meetings[i]) == 0)
            started++;
        else
            open_meeting(&meetings[i]);
    }
    while (started > 0)
        pthread_join(threads[--started], NULL);
}
