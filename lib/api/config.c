/* The public face of the settings. */
#include "util/error.h"
#include "util/settings.h"

#include <stdlib.h>

xylem_status xylem_config_create(xylem_config **config)
{
    if (!config)
        return fail(XYLEM_ERR_ARGUMENT, "xylem_config_create: config is null");
    *config = calloc(1, sizeof **config);
    return *config ? XYLEM_OK : fail_no_memory("a config");
}

xylem_status xylem_config_set(xylem_config *config, const char *name, const char *value)
{
    if (!config)
        return fail(XYLEM_ERR_ARGUMENT, "xylem_config_set: config is null");
    if (!name || !value)
        return fail(XYLEM_ERR_ARGUMENT, "xylem_config_set: %s is null", name ? "value" : "name");
    return settings_set(config, name, value);
}

void xylem_config_destroy(xylem_config *config)
{
    free(config);
}
