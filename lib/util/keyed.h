/* An intrusive list that also finds its oldest entry with a given key, however long it is.
 *
 * A search that would pass many entries puts them in one of libc's trees instead. So a short list, or one
 * that is taken in order, costs what a plain list does and allocates nothing. No call fails: entries that the
 * tree has no memory for are searched one by one. */
#ifndef XYLEM_KEYED_H
#define XYLEM_KEYED_H

#include "util/list.h"

#include <stdint.h>

enum {
    KEYED_LONGEST_SCAN = 32
};

struct keyed {
    struct list node;
    uint64_t key;
    struct list twins; /* a ring of the indexed entries with this key; `next` is null until it is indexed */
};

struct keyed_list {
    struct list entries;       /* oldest first */
    struct list *last_indexed; /* the indexed entries come first; this is `entries` if there are none */
    void *tree;                /* holds the oldest entry of each key */
};

/* The item whose member is this entry, or null if the entry is. */
#define keyed_item(entry, type, member) ((type *)keyed_offset(entry, offsetof(type, member)))

static inline void *keyed_offset(struct keyed *entry, size_t offset)
{
    return entry ? (char *)entry - offset : NULL;
}

static inline void keyed_init(struct keyed_list *list)
{
    list_init(&list->entries);
    list->last_indexed = &list->entries;
    list->tree = NULL;
}

/* Empties the list without touching its entries, which may be gone already. */
void keyed_clear(struct keyed_list *list);

static inline bool keyed_empty(const struct keyed_list *list)
{
    return list_empty(&list->entries);
}

/* Null if the list is empty. */
static inline struct keyed *keyed_oldest(const struct keyed_list *list)
{
    return keyed_empty(list) ? NULL : list_first(&list->entries, struct keyed);
}

static inline void keyed_append(struct keyed_list *list, struct keyed *entry, uint64_t key)
{
    entry->key = key;
    entry->twins.next = NULL;
    list_append(&list->entries, &entry->node);
}

/* These two are the slow paths of the calls below. */
struct keyed *keyed_search(struct keyed_list *list, uint64_t key);
void keyed_unindex(struct keyed_list *list, struct keyed *entry);

/* The oldest entry with the key, or null. */
static inline struct keyed *keyed_find(struct keyed_list *list, uint64_t key)
{
    if (keyed_empty(list))
        return NULL;
    struct keyed *oldest = list_first(&list->entries, struct keyed);
    return oldest->key == key ? oldest : keyed_search(list, key);
}

static inline void keyed_remove(struct keyed_list *list, struct keyed *entry)
{
    if (entry->twins.next)
        keyed_unindex(list, entry);
    list_remove(&entry->node);
}

/* Finds and removes. */
static inline struct keyed *keyed_take(struct keyed_list *list, uint64_t key)
{
    struct keyed *entry = keyed_find(list, key);
    if (entry)
        keyed_remove(list, entry);
    return entry;
}

#endif
