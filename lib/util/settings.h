/* The settings: one table that serves xylem_config_set and the XYLEM_* variables. */
#ifndef XYLEM_SETTINGS_H
#define XYLEM_SETTINGS_H

#include "util/parse.h"
#include "util/text.h"

enum {
    MAX_RANKS = 1 << 20,
    MAX_TRANSPORTS = 4,
    MAX_QUEUE_PAIRS = 16,
    TOKEN_BYTES = 256,
    LOCATION_BYTES = 128,
    GID_SETTING_BYTES = 64,
    SETTING_TEXT_BYTES = 1024,
    MAX_SPARE_ROOT_PORTS = 3,
    UNSET = -1
};

enum algorithm {
    ALGORITHM_AUTO,
    ALGORITHM_NAIVE,
    ALGORITHM_RING,
    ALGORITHM_TREE,
    ALGORITHM_DOUBLE_TREE,
    ALGORITHM_RECURSIVE_DOUBLING,
    ALGORITHM_HALVING_DOUBLING,
    ALGORITHM_DIRECT,
    ALGORITHM_HIERARCHICAL,
    ALGORITHM_COUNT
};

extern const char *const algorithm_names[ALGORITHM_COUNT + 1];

/* Names of transports or paths of modules, most preferred first. None stands for `auto`. */
struct transport_list {
    size_t count;
    char items[MAX_TRANSPORTS][SETTING_TEXT_BYTES];
};

/* Which process listens at the root's address. */
enum root_role {
    ROOT_BY_RANK, /* rank 0 */
    ROOT_HERE,
    ROOT_ELSEWHERE
};

struct settings {
    int rank, size;
    struct host_port root;
    char token[TOKEN_BYTES]; /* padded with zeros */
    struct port_range ports;
    char location[LOCATION_BYTES];
    struct transport_list transport;
    int algorithm;
    char devices[SETTING_TEXT_BYTES];
    char provider[SETTING_TEXT_BYTES];
    char gid[GID_SETTING_BYTES];
    int queue_pairs, ack_timeout; /* 0 leaves them to the devices... */
    int adaptive_routing;         /* ...and this too, which is otherwise 1 or -1 */
    int traffic_class, service_level, pkey;
    double timeout, link_timeout; /* INFINITY for none */
    bool reproducible;
    int log;
    bool log_is_explicit;
    char trace[SETTING_TEXT_BYTES];
    xylem_store store;               /* zero without one; it serves only during start-up */
    struct host_port store_host;     /* a copy, since `store.host` may not last */
    struct appointment *appointment; /* stands in for both, for the start-up of a job that has grown */

    /* Only a launcher gives these, which come last. */
    char job_identity[TOKEN_BYTES]; /* ranks whose identities differ never meet; empty matches any */
    uint16_t spare_root_ports[MAX_SPARE_ROOT_PORTS]; /* for when the root's port is taken; 0 ends the list */
    bool prefers_spare_ports;
    enum root_role root_role;
    char launcher_hint[SETTING_TEXT_BYTES / 4]; /* clauses that end a complaint about start-up */
};

struct xylem_config {
    struct settings values;
    uint32_t explicit_rows; /* a bit for each row of the table that the caller has set */
};

/* A row of the table, for people. */
struct setting_description {
    const char *name, *variable;
    const char *fallback; /* what holds if it is not given */
    const char *help;
};

/* False past the last row. */
bool settings_describe(size_t row, struct setting_description *description);

/* An empty value withdraws the setting. A bad one changes nothing. */
xylem_status settings_set(xylem_config *config, const char *name, const char *value);

bool settings_is_given(const xylem_config *config, const char *name); /* the config may be null */

/* Each setting comes from the config (which may be null), or else its variable, or else its default. */
xylem_status settings_resolve(const xylem_config *config, struct settings *settings);

/* Whether rank 0 listens on a free port, which the others learn from its card. */
static inline bool settings_use_card(const struct settings *settings)
{
    return settings->store.set || settings->appointment;
}

/* Those that the setting lists, or those that `auto` stands for. */
const struct transport_list *settings_transports(const struct settings *settings);

/* "shm,libmine.so": a module goes by its file, since hosts may keep it in different folders. */
struct phrase transport_list_text(const struct transport_list *list);

/* The level belongs to the process, so one that a caller has set outlasts later variables and defaults. */
void settings_apply_log_level(const struct settings *settings);

/* Warns, once, of each XYLEM_* variable that is no setting. */
void settings_warn_of_strays(void);

#endif
