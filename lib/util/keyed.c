/* Keeps the tree of a keyed list that has grown long. */
#include "util/keyed.h"

#include <search.h>

static int by_key(const void *a, const void *b)
{
    const struct keyed *left = a, *right = b;
    return (left->key > right->key) - (left->key < right->key);
}

static void leave_alone(void *entry)
{
    (void)entry;
}

void keyed_clear(struct keyed_list *list)
{
    tdestroy(list->tree, leave_alone);
    keyed_init(list);
}

/* False if memory ran out. */
static bool index_next(struct keyed_list *list)
{
    struct keyed *entry = list_first(list->last_indexed, struct keyed);
    struct keyed **oldest = tsearch(entry, &list->tree, by_key);
    if (!oldest)
        return false;
    if (*oldest == entry)
        list_init(&entry->twins);
    else
        list_append(&(*oldest)->twins, &entry->twins);
    list->last_indexed = &entry->node;
    return true;
}

struct keyed *keyed_search(struct keyed_list *list, uint64_t key)
{
    struct keyed **indexed = list->tree ? tfind(&(struct keyed){.key = key}, &list->tree, by_key) : NULL;
    if (indexed)
        return *indexed;
    struct list *node = list->last_indexed->next;
    size_t passed = 0;
    for (; node != &list->entries && container_of(node, struct keyed, node)->key != key; node = node->next)
        passed++;
    while (passed > KEYED_LONGEST_SCAN && list->last_indexed->next != node && index_next(list))
        continue;
    return node == &list->entries ? NULL : container_of(node, struct keyed, node);
}

void keyed_unindex(struct keyed_list *list, struct keyed *entry)
{
    if (list->last_indexed == &entry->node)
        list->last_indexed = entry->node.previous;
    if (list_empty(&entry->twins)) {
        tdelete(entry, &list->tree, by_key);
        return;
    }
    struct keyed **oldest = tfind(entry, &list->tree, by_key);
    if (*oldest == entry)
        *oldest = container_of(entry->twins.next, struct keyed, twins);
    list_remove(&entry->twins);
}
