/* Reduces host data through the slots, always in rank order and grouped from the left.
 *
 * A small vector is posted whole, and whoever wants a result computes it. A large one is divided
 * into a share for each rank. In a round each rank posts a slice of the others' shares, reduces
 * the slice of its own, and collects what the others reduced in the round before.
 */
#include "ompi/mca/coll/sm/sm.h"

#include "opal/runtime/board.h"

#include <string.h>

static bool is_posted_whole(const plan_t *plan)
{
    size_t bytes = plan->longest[SEND];
    size_t read = plan->personal ? bytes : bytes * (size_t) (plan->team->size - 1);
    return bytes <= POST_CAPACITY || plan->padded ||
           (read <= coll_sm_settings.whole_reduction_limit && bytes <= plan->team->slot_size);
}

static const char *input_of(const plan_t *plan)
{
    return plan->sides[SEND]->first.address;
}

static char *output_of(const plan_t *plan)
{
    return plan->sides[RECEIVE]->first.address;
}

static range_t share_of(const plan_t *plan, int rank)
{
    return coll_sm_share(plan, rank, plan->team->size);
}

static void reduce_whole(const plan_t *plan)
{
    const team_t *team = plan->team;
    range_t wanted =
        plan->personal ? share_of(plan, team->rank) : (range_t){0, plan->longest[SEND]};
    size_t count = plan_elements(plan, wanted.length);
    opal_reduce_loop_t *loop = opal_reduce_loop(plan->reduction);
    const char *left = team_payload(team, team->round, 0) + wanted.start;
    for (int rank = 1; rank < team->size; rank++) {
        loop(output_of(plan), left, team_payload(team, team->round, rank) + wanted.start, count);
        left = output_of(plan);
    }
}

/* The bytes of each share that pass in a round. */
static size_t slice_size(const plan_t *plan)
{
    size_t most = plan->team->slot_size / (size_t) plan->team->size;
    size_t needed = plan->personal ? plan->longest[SEND] : share_of(plan, 0).length;
    return opal_min_size(most / OPAL_CACHE_LINE * OPAL_CACHE_LINE,
                         opal_round_up(needed, OPAL_CACHE_LINE));
}

static void post_slices(const plan_t *plan, size_t slice, size_t offset)
{
    team_t *team = plan->team;
    char *payload = team_begin(team, slice * (size_t) team->size);
    for (int rank = 0; rank < team->size; rank++) {
        range_t piece = range_slice(share_of(plan, rank), offset, slice);
        if (rank != team->rank) {
            memcpy(payload + (size_t) rank * slice, input_of(plan) + piece.start, piece.length);
        }
    }
}

bool coll_sm_reduce_offer(const plan_t *plan)
{
    size_t bytes = plan->longest[SEND];
    if (is_posted_whole(plan)) {
        if (!team_has_room(plan->team, bytes)) {
            return false;
        }
        char *payload = team_begin(plan->team, bytes);
        if (bytes > 0) {
            memcpy(payload, input_of(plan), bytes);
        }
        return true;
    }
    size_t slice = slice_size(plan);
    if (!team_has_room(plan->team, slice * (size_t) plan->team->size)) {
        return false;
    }
    post_slices(plan, slice, 0);
    return true;
}

/* A worker's result replaces the first operand that it takes from a slot. Those cache lines have
 * to come to its core anyway, so no others must be won for writing. */
static char *result_of(const team_t *team, uint32_t round, int worker, size_t slice)
{
    return team_payload(team, round, worker == 0 ? 1 : 0) + (size_t) worker * slice;
}

static const char *reduce_slice(const plan_t *plan, size_t slice, range_t piece)
{
    const team_t *team = plan->team;
    opal_reduce_loop_t *loop = opal_reduce_loop(plan->reduction);
    char *result = result_of(team, team->round, team->rank, slice);
    const char *own = input_of(plan) + piece.start;
    const char *left = team->rank == 0 ? own : result;
    for (int rank = 1; rank < team->size; rank++) {
        const char *posted = team_payload(team, team->round, rank) + (size_t) team->rank * slice;
        loop(result, left, rank == team->rank ? own : posted, plan_elements(plan, piece.length));
        left = result;
    }
    return result;
}

static void collect_slices(const plan_t *plan, size_t slice, size_t offset)
{
    const team_t *team = plan->team;
    for (int rank = 0; rank < team->size; rank++) {
        range_t piece = range_slice(share_of(plan, rank), offset, slice);
        if (rank != team->rank) {
            coll_sm_deliver(output_of(plan) + piece.start,
                            result_of(team, team->round - 1, rank, slice), piece.length,
                            plan->longest[RECEIVE]);
        }
    }
}

static size_t longest_share(const plan_t *plan)
{
    size_t longest = 0;
    for (int rank = 0; rank < plan->team->size; rank++) {
        longest = opal_max_size(longest, share_of(plan, rank).length);
    }
    return longest;
}

static void reduce_in_shares(const plan_t *plan)
{
    team_t *team = plan->team;
    size_t slice = slice_size(plan);
    size_t longest = longest_share(plan);
    range_t share = share_of(plan, team->rank);
    for (size_t offset = 0; offset < longest; offset += slice) {
        range_t piece = range_slice(share, offset, slice);
        const char *result = reduce_slice(plan, slice, piece);
        if (plan->sides[RECEIVE] && piece.length > 0) {
            coll_sm_deliver(output_of(plan) + (plan->personal ? offset : piece.start), result,
                            piece.length, plan->longest[RECEIVE]);
        }
        if (offset + slice < longest) {
            post_slices(plan, slice, offset + slice);
        } else if (plan->personal) {
            return;
        } else {
            team_begin(team, 0);
        }
        team_publish(team);
        team_await_all(team);
        if (plan->sides[RECEIVE] && !plan->personal) {
            collect_slices(plan, slice, offset);
        }
    }
}

int coll_sm_reduce_run(const plan_t *plan)
{
    if (!is_posted_whole(plan)) {
        reduce_in_shares(plan);
    } else if (plan->longest[RECEIVE] > 0) {
        reduce_whole(plan);
    }
    if (plan->longest[RECEIVE] > 0) {
        opal_path_count(OPAL_PATH_SHARED_MEMORY, plan->longest[RECEIVE]);
    }
    return MPI_SUCCESS;
}
