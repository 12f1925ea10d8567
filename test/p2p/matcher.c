/* The matcher agrees with a plain search through two arrays, over a random mix of operations.
 *
 * run: unit
 */
#include "ompi/mca/pml/ob1/match.h"
#include "test/support/check.h"

enum { STEPS = 60000, PHASE = 1500, SOURCES = 6, TAGS = 40 };

typedef struct entry {
    ob1_posted_t posted;
    ob1_arrived_t arrived;
    int source, tag;
} entry_t;

typedef struct queue {
    entry_t *entries[STEPS];
    int count;
} queue_t;

static ob1_matcher_t matcher;
static queue_t receives, messages;

static bool agree(int a, int b, int wildcard)
{
    return a == b || a == wildcard || b == wildcard;
}

static entry_t *take_at(queue_t *queue, int position)
{
    entry_t *entry = queue->entries[position];
    queue->count--;
    for (int i = position; i < queue->count; i++) {
        queue->entries[i] = queue->entries[i + 1];
    }
    return entry;
}

static entry_t *take_first(queue_t *queue, int source, int tag)
{
    for (int i = 0; i < queue->count; i++) {
        const entry_t *entry = queue->entries[i];
        if (agree(entry->source, source, MPI_ANY_SOURCE) && agree(entry->tag, tag, MPI_ANY_TAG)) {
            return take_at(queue, i);
        }
    }
    return NULL;
}

static entry_t *append(queue_t *queue, int source, int tag)
{
    entry_t *entry = malloc(sizeof *entry);
    *entry = (entry_t){.source = source, .tag = tag};
    queue->entries[queue->count++] = entry;
    return entry;
}

static void arrive(int source, int tag)
{
    entry_t *expected = take_first(&receives, source, tag);
    CHECK(ob1_posted_take(&matcher, source, tag) == (expected ? &expected->posted : NULL));
    if (!expected) {
        ob1_arrived_add(&matcher, &append(&messages, source, tag)->arrived, source, tag);
    }
    free(expected);
}

static void post(int source, int tag)
{
    entry_t *expected = take_first(&messages, source, tag);
    CHECK(ob1_arrived_find(&matcher, source, tag) == (expected ? &expected->arrived : NULL));
    if (expected) {
        ob1_arrived_remove(&matcher, &expected->arrived);
    } else {
        ob1_posted_add(&matcher, &append(&receives, source, tag)->posted, source, tag);
    }
    free(expected);
}

static void cancel_one_of_each(random_t *random)
{
    if (receives.count > 0) {
        entry_t *entry = take_at(&receives, (int) random_between(random, 0, receives.count - 1));
        ob1_posted_remove(&matcher, &entry->posted);
        free(entry);
    }
    if (messages.count > 0) {
        entry_t *entry = take_at(&messages, (int) random_between(random, 0, messages.count - 1));
        ob1_arrived_remove(&matcher, &entry->arrived);
        free(entry);
    }
}

int main(void)
{
    random_t random = {3};
    for (int step = 0; step < STEPS; step++) {
        int source = (int) random_below(&random, SOURCES);
        int tag = (int) random_below(&random, TAGS);
        uint64_t arrivals_in_ten = step / PHASE % 2 ? 8 : 2;
        if (random_below(&random, 20) == 0) {
            cancel_one_of_each(&random);
        } else if (random_below(&random, 10) < arrivals_in_ten) {
            arrive(source, tag);
        } else {
            source = random_below(&random, 6) ? source : MPI_ANY_SOURCE;
            post(source, random_below(&random, 6) ? tag : MPI_ANY_TAG);
        }
    }
    while (receives.count > 0 || messages.count > 0) {
        cancel_one_of_each(&random);
    }
    CHECK_EQUAL(matcher.posted_table.count, 0);
    for (int index = 0; index < OB1_INDEX_COUNT; index++) {
        CHECK_EQUAL(matcher.indexes[index].table.count, 0);
    }
    ob1_matcher_clear(&matcher);
    return 0;
}
