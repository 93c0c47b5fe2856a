/* A store for scripted ranks, in the working folder. */
#include "link_store.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A key is a symbolic link, since that appears whole. */
static void name_link(const char *key, char path[NAME_MAX])
{
    (void)snprintf(path, NAME_MAX, "%s", key);
    for (char *slash; (slash = strchr(path, '/'));)
        *slash = '-';
}

static xylem_status set_link(void *context, const char *key, const char *value)
{
    (void)context;
    char path[NAME_MAX];
    name_link(key, path);
    return symlink(value, path) == 0 ? XYLEM_OK : XYLEM_ERR_RESOURCE;
}

static xylem_status get_link(void *context, const char *key, char *value, size_t capacity, double seconds)
{
    (void)context;
    char path[NAME_MAX];
    name_link(key, path);
    memset(value, 0, capacity);
    for (long milliseconds = (long)(seconds * 1e3); readlink(path, value, capacity - 1) < 0; usleep(1000))
        if (milliseconds-- <= 0)
            return XYLEM_ERR_TIMEOUT;
    return XYLEM_OK;
}

const xylem_config *link_store_config(void)
{
    static xylem_config *config;
    xylem_store store = {sizeof store, .set = set_link, .get = get_link, .host = getenv("STORE_HOST")};
    if (!config &&
        (xylem_config_create(&config) != XYLEM_OK || xylem_config_set_store(config, &store) != XYLEM_OK))
        abort();
    return config;
}
