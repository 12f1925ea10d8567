/* Makes a communicator's shared memory, and waits for posts in it. */
#include "ompi/mca/coll/sm/sm.h"

#include "ompi/mca/coll/collectives.h"

#include <stdio.h>

enum { PAGE = 4096 };

struct awaited {
    const team_t *team;
    int rank;
};

static int open_teams;
static size_t slot_memory;

static size_t posts_size(const team_t *team)
{
    return opal_round_up((size_t) team->size * POST_RING * sizeof(post_t), PAGE);
}

static bool share_segment(team_t *team)
{
    size_t size = posts_size(team) + (size_t) team->size * SLOT_RING * team->slot_size;
    bool allowed = open_teams < coll_sm_settings.communicator_limit;
    if (allowed && team->rank == 0) {
        opal_segment_create(&team->segment, "opaline-coll", size);
    }
    opal_sm_key_t key = team->segment.key;
    /* In a barrier every rank sends, and so finds out if it is cut off from the others. */
    int error = ompi_coll_barrier(team->comm);
    error = error ? error : ompi_coll_bcast(&key, sizeof key, 0, team->comm);
    if (!error && allowed && team->rank > 0 && key.owner) {
        opal_segment_attach(&team->segment, key);
    }
    int faults[] = {team->segment.size != size, opal_job()->oversubscribed};
    if (!error) {
        error = ompi_coll_allreduce(MPI_IN_PLACE, faults, 2, MPI_INT, MPI_MAX, team->comm);
    }
    team->crowded = faults[1];
    return !error && !faults[0];
}

bool coll_sm_team_open(team_t *team)
{
    /* A slot is divided among the ranks, and each part must be worth a round. */
    team->slot_size =
        opal_max_size(opal_round_up(coll_sm_settings.slice_size, PAGE), (size_t) team->size * PAGE);
    if (!share_segment(team)) {
        opal_segment_close(&team->segment);
        return false;
    }
    opal_segment_seal(&team->segment);
    team->posts = team->segment.base;
    team->slots = (char *) team->segment.base + posts_size(team);
    open_teams++;
    return true;
}

void coll_sm_team_close(team_t *team)
{
    open_teams -= team->posts != NULL;
    slot_memory -= SLOT_RING * team->slot_used;
    opal_segment_close(&team->segment);
}

bool coll_sm_team_grow(team_t *team, size_t bytes)
{
    bytes = opal_round_up(bytes, PAGE);
    size_t total = slot_memory + SLOT_RING * (bytes - team->slot_used);
    if (bytes > team->slot_size || total > coll_sm_settings.memory_limit) {
        return false;
    }
    slot_memory = total;
    team->slot_used = bytes;
    return true;
}

static void describe(const void *subject, char *text, size_t size)
{
    const struct awaited *awaited = subject;
    snprintf(text, size, "rank %d in a collective on %s", awaited->rank,
             ompi_comm_label(awaited->team->comm));
}

/* It looks at every post, so that the cache misses overlap. */
static int first_missing(const team_t *team, uint32_t round, int first, int end)
{
    int missing = end;
    for (int rank = end - 1; rank >= first; rank--) {
        const post_t *post = team_post(team, round, rank);
        uint32_t seen = atomic_load_explicit(&post->round, memory_order_acquire);
        missing = round_is_before(seen, round) ? rank : missing;
    }
    return missing;
}

void coll_sm_team_await(team_t *team, uint32_t round, int first, int end)
{
    struct awaited awaited = {.team = team, .rank = first};
    opal_waiter_t waiter = {.describe = describe, .subject = &awaited};
    while ((awaited.rank = first_missing(team, round, awaited.rank, end)) < end) {
        if (team->claimed < team->to_claim) {
            coll_sm_team_claim_ahead(team);
        }
        opal_wait_step(&waiter);
    }
    opal_wait_end(&waiter);
    if (end - first == team->size) {
        team->reached = round;
    }
}

void coll_sm_team_await_steps(const team_t *team, int rank, uint32_t steps)
{
    const post_t *post = team_post(team, team->round, rank);
    struct awaited awaited = {.team = team, .rank = rank};
    opal_waiter_t waiter = {.describe = describe, .subject = &awaited};
    while (atomic_load_explicit(&post->steps, memory_order_acquire) < steps) {
        opal_wait_step(&waiter);
    }
    opal_wait_end(&waiter);
}
