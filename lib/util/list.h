/* An intrusive, circular, doubly linked list. */
#ifndef XYLEM_LIST_H
#define XYLEM_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *next, *previous;
};

#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* These take items whose link is named `node`. */
#define list_first(list, type) container_of((list)->next, type, node)
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a name being declared */
#define list_each(type, item, list)                                                                          \
    for (type *item = list_first(list, type); item != container_of(list, type, node);                        \
         item = list_first(&item->node, type))
/* The body may remove the current item. */
#define list_each_safe(type, item, list)                                                                     \
    for (type *item = list_first(list, type), *item##_next;                                                  \
         item != container_of(list, type, node) && (item##_next = list_first(&item->node, type), true);      \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *list, struct list *node)
{
    node->next = list;
    node->previous = list->previous;
    list->previous->next = node;
    list->previous = node;
}

static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
}

#endif
