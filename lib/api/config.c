/* The public face of the settings. */
#include "util/error.h"
#include "util/settings.h"
#include "util/text.h"

#include <stdlib.h>

xylem_status xylem_config_create(xylem_config **config)
{
    if (!config)
        return report_argument("xylem_config_create: config is null");
    *config = calloc(1, sizeof **config);
    return *config ? XYLEM_OK : reported(fail_no_memory("a config"));
}

xylem_status xylem_config_set(xylem_config *config, const char *name, const char *value)
{
    if (!config)
        return report_argument("xylem_config_set: config is null");
    if (!name || !value)
        return report_argument("xylem_config_set: %s is null", name ? "value" : "name");
    return reported(settings_set(config, name, value));
}

xylem_status xylem_config_set_store(xylem_config *config, const xylem_store *store)
{
    if (!config)
        return report_argument("xylem_config_set_store: config is null");
    const size_t first_release_bytes = offsetof(xylem_store, host) + sizeof store->host;
    if (store && store->size < first_release_bytes)
        return report_argument("xylem_config_set_store: set store->size to sizeof(xylem_store) first");
    if (store && (!store->set || !store->get))
        return report_argument("xylem_config_set_store: store->%s is null", store->set ? "get" : "set");
    struct host_port *host = &config->values.store_host;
    text_copy(host->host, sizeof host->host, store && store->host ? store->host : "");
    config->values.store = store ? *store : (xylem_store){0};
    return XYLEM_OK;
}

void xylem_config_destroy(xylem_config *config)
{
    free(config);
}
