/* The searches of a matcher, and its hash tables. */

#include "ompi/mca/pml/ob1/match.h"

/* Walking this far along a list is cheaper than hashing. */
enum { SHORT_WALK = 8 };

/* A table maps a pattern to the oldest link of a circular chain. */

static uint64_t key_of(int source, int tag)
{
    return (uint64_t) (uint32_t) source << 32 | (uint32_t) tag;
}

static void chain_append(opal_hash_t *table, uint64_t key, opal_link_t *link)
{
    opal_link_t *oldest = opal_hash_get(table, key);
    if (!oldest) {
        *link = (opal_link_t){.next = link, .previous = link};
        opal_hash_put(table, key, link);
        return;
    }
    *link = (opal_link_t){.next = oldest, .previous = oldest->previous};
    oldest->previous->next = link;
    oldest->previous = link;
}

static void chain_remove(opal_hash_t *table, uint64_t key, opal_link_t *link)
{
    if (link->next == link) {
        opal_hash_remove(table, key);
        return;
    }
    link->previous->next = link->next;
    link->next->previous = link->previous;
    if (opal_hash_get(table, key) == link) {
        opal_hash_put(table, key, link->next);
    }
}

/* Receives */

void ob1_posted_remove(ob1_matcher_t *matcher, ob1_posted_t *posted)
{
    if (posted->order) {
        chain_remove(&matcher->posted_table, key_of(posted->source, posted->tag), &posted->link);
    } else {
        opal_list_remove(&matcher->posted, &posted->link);
    }
}

static ob1_posted_t *oldest_in_table(const ob1_matcher_t *matcher, int source, int tag)
{
    const uint64_t keys[] = {key_of(source, tag), key_of(source, MPI_ANY_TAG),
                             key_of(MPI_ANY_SOURCE, tag), key_of(MPI_ANY_SOURCE, MPI_ANY_TAG)};
    ob1_posted_t *oldest = NULL;
    for (size_t i = 0; i < OPAL_COUNT_OF(keys); i++) {
        ob1_posted_t *posted =
            OPAL_LIST_ITEM(opal_hash_get(&matcher->posted_table, keys[i]), ob1_posted_t, link);
        if (posted && (!oldest || posted->order < oldest->order)) {
            oldest = posted;
        }
    }
    return oldest;
}

static void move_front_to_table(ob1_matcher_t *matcher)
{
    ob1_posted_t *posted = OPAL_CONTAINER_OF(opal_list_pop(&matcher->posted), ob1_posted_t, link);
    posted->order = ++matcher->last_order;
    chain_append(&matcher->posted_table, key_of(posted->source, posted->tag), &posted->link);
}

static ob1_posted_t *oldest_in_list(ob1_matcher_t *matcher, int source, int tag)
{
    size_t passed = 0;
    OPAL_LIST_EACH (posted, &matcher->posted, ob1_posted_t, link) {
        if (ob1_pattern_fits(posted->source, posted->tag, source, tag)) {
            return posted;
        }
        if (++passed > SHORT_WALK) {
            move_front_to_table(matcher);
        }
    }
    return NULL;
}

ob1_posted_t *ob1_posted_search(ob1_matcher_t *matcher, int source, int tag)
{
    ob1_posted_t *posted =
        matcher->posted_table.count > 0 ? oldest_in_table(matcher, source, tag) : NULL;
    if (!posted) {
        posted = oldest_in_list(matcher, source, tag);
    }
    if (posted) {
        ob1_posted_remove(matcher, posted);
    }
    return posted;
}

/* Messages */

static uint64_t key_in_index(int index, const ob1_arrived_t *arrived)
{
    return key_of(index == OB1_BY_TAG ? MPI_ANY_SOURCE : arrived->source,
                  index == OB1_BY_SOURCE ? MPI_ANY_TAG : arrived->tag);
}

void ob1_arrived_add(ob1_matcher_t *matcher, ob1_arrived_t *arrived, int source, int tag)
{
    *arrived = (ob1_arrived_t){.source = source, .tag = tag};
    opal_list_append(&matcher->arrived, &arrived->link);
}

void ob1_arrived_remove(ob1_matcher_t *matcher, ob1_arrived_t *arrived)
{
    for (int index = 0; index < OB1_INDEX_COUNT; index++) {
        if (arrived->chains[index].next) {
            chain_remove(&matcher->indexes[index].table, key_in_index(index, arrived),
                         &arrived->chains[index]);
        }
        if (matcher->indexes[index].last == &arrived->link) {
            matcher->indexes[index].last = arrived->link.previous;
        }
    }
    opal_list_remove(&matcher->arrived, &arrived->link);
}

static ob1_arrived_t *find_by_index(ob1_matcher_t *matcher, int source, int tag)
{
    int index = tag == MPI_ANY_TAG ? OB1_BY_SOURCE : OB1_BY_BOTH;
    if (source == MPI_ANY_SOURCE) {
        index = OB1_BY_TAG;
    }
    opal_hash_t *table = &matcher->indexes[index].table;
    opal_link_t *chain = opal_hash_get(table, key_of(source, tag));
    if (chain) {
        return OPAL_CONTAINER_OF(chain - index, ob1_arrived_t, chains);
    }
    opal_link_t **last = &matcher->indexes[index].last;
    for (opal_link_t *link = *last ? (*last)->next : matcher->arrived.first; link;
         link = link->next) {
        ob1_arrived_t *arrived = OPAL_CONTAINER_OF(link, ob1_arrived_t, link);
        if (ob1_pattern_fits(source, tag, arrived->source, arrived->tag)) {
            return arrived;
        }
        chain_append(table, key_in_index(index, arrived), &arrived->chains[index]);
        *last = link;
    }
    return NULL;
}

ob1_arrived_t *ob1_arrived_find(ob1_matcher_t *matcher, int source, int tag)
{
    size_t passed = 0;
    OPAL_LIST_EACH (arrived, &matcher->arrived, ob1_arrived_t, link) {
        if (ob1_pattern_fits(source, tag, arrived->source, arrived->tag)) {
            return arrived;
        }
        if (++passed > SHORT_WALK) {
            return find_by_index(matcher, source, tag);
        }
    }
    return NULL;
}

void ob1_matcher_clear(ob1_matcher_t *matcher)
{
    opal_hash_clear(&matcher->posted_table);
    for (int index = 0; index < OB1_INDEX_COUNT; index++) {
        opal_hash_clear(&matcher->indexes[index].table);
    }
}
