/* Fuzzes the settings. An input is lines of NAME=VALUE. */
#include "fuzz.h"

#include "util/settings.h"

#define require_terminated(text) require(memchr(text, '\0', sizeof(text)) != NULL)

static void check_ranges(const struct settings *settings)
{
    require(settings->rank >= UNSET && settings->rank < MAX_RANKS);
    require(settings->size == UNSET || (settings->size > 0 && settings->size <= MAX_RANKS));
    require(settings->algorithm >= 0 && settings->algorithm < ALGORITHM_COUNT);
    require(settings->log >= XYLEM_LOG_ERROR && settings->log <= XYLEM_LOG_DEBUG);
    require(settings->traffic_class >= UNSET && settings->traffic_class <= UINT8_MAX);
    require(settings->service_level >= UNSET && settings->service_level <= 15);
    require(settings->pkey >= UNSET && settings->pkey <= UINT16_MAX);
    require(settings->timeout > 0);
    require(!settings->root.host[0] == !settings->root.port);
    require(settings->transport.count <= MAX_TRANSPORTS);
    for (size_t i = 0; i < settings->transport.count; i++)
        require_terminated(settings->transport.items[i]);
    require_terminated(settings->root.host);
    require_terminated(settings->token);
    require_terminated(settings->devices);
    require_terminated(settings->provider);
}

static void set(xylem_config *config, const char *name, const char *value)
{
    unsigned char before[sizeof *config];
    memcpy(before, config, sizeof before);
    xylem_status status = xylem_config_set(config, name, value);
    require(status == XYLEM_OK || status == XYLEM_ERR_ARGUMENT);
    if (status != XYLEM_OK)
        require(xylem_last_error()[0] && memcmp(before, (unsigned char *)config, sizeof before) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static xylem_config config;
    static struct settings resolved;
    memset(&config, 0, sizeof config);
    char *text = strndup((const char *)data, bytes), *rest = text;
    for (char *value; (value = strsep(&rest, "\n"));) {
        const char *name = strsep(&value, "=");
        set(&config, name, value ? value : "");
    }
    free(text);
    require(settings_resolve(&config, &resolved) == XYLEM_OK);
    check_ranges(&resolved);
    return 0;
}
