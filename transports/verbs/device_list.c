/* Reads the `devices` setting: a comma list of NAME[:PORT][/direct or /rdmacm]. */
#include "device_list.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

static const char *parse_name(const char **cursor, struct device_entry *entry)
{
    size_t length = strcspn(*cursor, BLANKS ",:/");
    if (length == 0)
        return "a device's name is missing";
    if (length >= sizeof entry->name)
        return "a device's name is too long";
    memcpy(entry->name, *cursor, length);
    *cursor = skip_blanks(*cursor + length);
    return NULL;
}

static const char *parse_port(const char **cursor, struct device_entry *entry)
{
    if (**cursor != ':')
        return NULL;
    const char *digits = skip_blanks(*cursor + 1);
    char *end;
    unsigned long port = strtoul(digits, &end, 10);
    if (!isdigit((unsigned char)*digits) || port == 0 || port > UINT8_MAX || !strchr(BLANKS ",/", *end))
        return "a port is a number from 1 to 255";
    entry->port = (unsigned)port;
    *cursor = skip_blanks(end);
    return NULL;
}

static const char *parse_mode(const char **cursor, struct device_entry *entry)
{
    if (**cursor != '/')
        return NULL;
    const char *word = skip_blanks(*cursor + 1);
    size_t length = strcspn(word, BLANKS ",");
    if (length == strlen("direct") && strncasecmp(word, "direct", length) == 0)
        entry->connecting = CONNECTING_DIRECTLY;
    else if (length == strlen("rdmacm") && strncasecmp(word, "rdmacm", length) == 0)
        entry->connecting = CONNECTING_BY_RDMACM;
    else
        return "only `direct` or `rdmacm` may follow a slash";
    *cursor = word + length;
    return NULL;
}

const char *device_list_parse(const char *text, struct device_list *list)
{
    memset(list, 0, sizeof *list);
    for (text += strspn(text, BLANKS ","); *text; text += strspn(text, BLANKS ",")) {
        if (list->count == DEVICE_LIST_CAPACITY)
            return "it names more than 32 devices";
        struct device_entry *entry = &list->entries[list->count++];
        const char *problem = parse_name(&text, entry);
        if (!problem)
            problem = parse_port(&text, entry);
        if (!problem)
            problem = parse_mode(&text, entry);
        if (problem)
            return problem;
    }
    return NULL;
}

int device_list_find(const struct device_list *list, const char *name, unsigned port)
{
    if (list->count == 0)
        return 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct device_entry *entry = &list->entries[i];
        bool named = strcasecmp(entry->name, name) == 0 || strcasecmp(entry->name, "auto") == 0;
        if (named && (port == 0 || entry->port == 0 || entry->port == port))
            return (int)i;
    }
    return -1;
}
