/* Reads the `devices` setting: a comma list of NAME[:PORT][/direct or /rdmacm], where `auto` names every
 * device. */
#ifndef XYLEM_VERBS_DEVICE_LIST_H
#define XYLEM_VERBS_DEVICE_LIST_H

#include <stdbool.h>
#include <stddef.h>

enum {
    DEVICE_LIST_CAPACITY = 32,
    DEVICE_ENTRY_NAME_BYTES = 64
};

enum connecting {
    CONNECTING_AS_USUAL,
    CONNECTING_DIRECTLY,
    CONNECTING_BY_RDMACM
};

struct device_entry {
    char name[DEVICE_ENTRY_NAME_BYTES];
    unsigned port; /* 0 for any */
    enum connecting connecting;
};

struct device_list {
    struct device_entry entries[DEVICE_LIST_CAPACITY];
    size_t count; /* 0 allows every device */
};

/* Returns NULL, or what is wrong with the text. */
const char *device_list_parse(const char *text, struct device_list *list);

/* The position of the first entry that allows this port, or -1. Port 0 asks about the device as a whole. */
int device_list_find(const struct device_list *list, const char *name, unsigned port);

#endif
