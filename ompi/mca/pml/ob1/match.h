/* Pairs messages with receives, in the order that MPI demands, in amortized constant time.
 *
 * Both queues are plain lists for as long as what is wanted lies near the front. Entries that a
 * search has to pass are put into hash tables, so that no later search passes them again.
 */
#pragma once

#include "opal/util/hash.h"
#include "opal/util/list.h"

#include <mpi.h>

/* The patterns that name a source, a tag or both. The fourth matches the front of the queue. */
enum { OB1_BY_BOTH, OB1_BY_SOURCE, OB1_BY_TAG, OB1_INDEX_COUNT };

/* A receive that waits for its message. */
typedef struct ob1_posted {
    opal_link_t link;
    int source, tag; /* may be wildcards */
    uint64_t order;  /* among those in the table; zero while it is in the list */
} ob1_posted_t;

/* A message that waits for its receive. */
typedef struct ob1_arrived {
    opal_link_t link;
    opal_link_t chains[OB1_INDEX_COUNT]; /* `next` is NULL while it is not in that table */
    int source, tag;
} ob1_arrived_t;

/* One space for matching. It starts zeroed. */
typedef struct ob1_matcher {
    opal_list_t posted; /* all younger than those in the table */
    opal_hash_t posted_table;
    uint64_t last_order;
    opal_list_t arrived; /* all of them */
    struct {
        opal_hash_t table;
        opal_link_t *last; /* the table holds the messages up to this one */
    } indexes[OB1_INDEX_COUNT];
} ob1_matcher_t;

static inline bool ob1_pattern_fits(int wanted_source, int wanted_tag, int source, int tag)
{
    return (wanted_source == source || wanted_source == MPI_ANY_SOURCE) &&
           (wanted_tag == tag || wanted_tag == MPI_ANY_TAG);
}

static inline void ob1_posted_add(ob1_matcher_t *matcher, ob1_posted_t *posted, int source, int tag)
{
    posted->source = source;
    posted->tag = tag;
    posted->order = 0;
    opal_list_append(&matcher->posted, &posted->link);
}

void ob1_posted_remove(ob1_matcher_t *matcher, ob1_posted_t *posted);
ob1_posted_t *ob1_posted_search(ob1_matcher_t *matcher, int source, int tag);

/* Removes and returns the oldest receive that takes such a message, or NULL. */
static inline ob1_posted_t *ob1_posted_take(ob1_matcher_t *matcher, int source, int tag)
{
    ob1_posted_t *first = OPAL_LIST_ITEM(matcher->posted.first, ob1_posted_t, link);
    if (OPAL_LIKELY(first && matcher->posted_table.count == 0 &&
                    ob1_pattern_fits(first->source, first->tag, source, tag))) {
        opal_list_pop(&matcher->posted);
        return first;
    }
    return ob1_posted_search(matcher, source, tag);
}

void ob1_arrived_add(ob1_matcher_t *matcher, ob1_arrived_t *arrived, int source, int tag);
void ob1_arrived_remove(ob1_matcher_t *matcher, ob1_arrived_t *arrived);

/* The oldest message that fits the pattern, or NULL. It stays where it is. */
ob1_arrived_t *ob1_arrived_find(ob1_matcher_t *matcher, int source, int tag);

/* Frees the tables of a matcher that holds nothing. */
void ob1_matcher_clear(ob1_matcher_t *matcher);
