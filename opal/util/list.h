/* Doubly linked lists whose links live inside the items. A zeroed list is empty. */
#pragma once

#include "opal/util/compiler.h"

typedef struct opal_link {
    struct opal_link *next, *previous;
} opal_link_t;

typedef struct opal_list {
    opal_link_t *first, *last;
} opal_list_t;

static inline bool opal_list_is_empty(const opal_list_t *list)
{
    return !list->first;
}

/* Puts `link` in front of `before`, or at the end if that is NULL. */
static inline void opal_list_insert(opal_list_t *list, opal_link_t *before, opal_link_t *link)
{
    link->next = before;
    link->previous = before ? before->previous : list->last;
    *(link->previous ? &link->previous->next : &list->first) = link;
    *(before ? &before->previous : &list->last) = link;
}

static inline void opal_list_append(opal_list_t *list, opal_link_t *link)
{
    opal_list_insert(list, NULL, link);
}

static inline void opal_list_remove(opal_list_t *list, opal_link_t *link)
{
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
}

/* Removes and returns the first link, or NULL. */
static inline opal_link_t *opal_list_pop(opal_list_t *list)
{
    opal_link_t *link = list->first;
    if (link) {
        list->first = link->next;
        *(link->next ? &link->next->previous : &list->last) = NULL;
    }
    return link;
}

static inline void *opal_link_item(opal_link_t *link, size_t offset)
{
    return link ? (char *) link - offset : NULL;
}

/* The item that holds `link`, or NULL for NULL. */
#define OPAL_LIST_ITEM(link, type, member) ((type *) opal_link_item(link, offsetof(type, member)))

/* Declares `item` and visits each in order. The body may remove that item, but no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` form a declaration
#define OPAL_LIST_EACH(item, list, type, member) \
    for (type *item = OPAL_LIST_ITEM((list)->first, type, member), *item##_next = NULL; \
         item && (item##_next = OPAL_LIST_ITEM(item->member.next, type, member), true); \
         item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)
