/* Moves large host data straight between the ranks' own buffers, with the kernel's help. */
#include "ompi/mca/coll/sm/sm.h"

#include "opal/runtime/board.h"
#include "opal/util/alloc.h"
#include "opal/util/lock.h"

#include <string.h>

enum { PAGE = 4096 };

static bool is_worthwhile(const plan_t *plan)
{
    const coll_sm_settings_t *settings = &coll_sm_settings;
    const team_t *team = plan->team;
    size_t bytes = plan_longest(plan);
    size_t minimum = settings->single_copy_minimum;
    if (plan->call->op) {
        bytes /= (size_t) team->size;
        minimum = settings->single_copy_reduction_minimum;
    }
    bool to_all = !plan->personal && plan->destinations.end - plan->destinations.first > 1;
    return bytes >= minimum && bytes <= settings->single_copy_maximum &&
           (!to_all || team->size <= settings->single_copy_ranks);
}

bool coll_sm_single_copy_offer(const plan_t *plan)
{
    bool possible = !plan_overwrites_input(plan) && !plan->padded;
    description_t *description = possible && is_worthwhile(plan) ? coll_sm_describe(plan) : NULL;
    if (!description) {
        return false;
    }
    description->process = *opal_sm_self();
    for (int side = 0; side < SIDE_COUNT; side++) {
        for (int i = 0; i < description->place_counts[side]; i++) {
            opal_buffer_t buffer = coll_sm_place_buffer(plan->sides[side], i);
            if (!opal_buffer_is_contiguous(&buffer)) {
                return false;
            }
            description_places(description, side)[i].address =
                (uintptr_t) opal_buffer_first_byte(&buffer);
        }
    }
    return true;
}

/* Copies between a block of some rank, which may be this one, and our own memory. */
static int transfer(const team_t *team, uint32_t round, int rank, int side, int block,
                    range_t range, char *ours)
{
    if (range.length == 0) {
        return MPI_SUCCESS;
    }
    description_t *description = coll_sm_description(team, round, rank);
    location_t location = coll_sm_locate(description, side, block);
    uint64_t address = location.place->address + location.offset + range.start;
    if (rank == team->rank) {
        char *theirs = (char *) (uintptr_t) address;
        memcpy(side == SEND ? ours : theirs, side == SEND ? theirs : ours, range.length);
        return MPI_SUCCESS;
    }
    return side == SEND ? opal_sm_read(&description->process, ours, address, range.length)
                        : opal_sm_write(&description->process, address, ours, range.length);
}

/* The front of a block is written by its source and the rest is read by its destination, so that a
 * root has no more to do than the others. */
static size_t written_bytes(const plan_t *plan, size_t bytes)
{
    if (plan->call->kind == OMPI_COLL_BCAST) {
        return bytes / (size_t) plan->team->size / PAGE * PAGE;
    }
    return plan->destinations.end - plan->destinations.first == 1 ? bytes : 0;
}

static int move(const plan_t *plan, uint32_t round, int source, int destination)
{
    if (!ranks_hold(plan->sources, source) || !ranks_hold(plan->destinations, destination)) {
        return MPI_SUCCESS;
    }
    const team_t *team = plan->team;
    location_t ends[SIDE_COUNT];
    coll_sm_locate_pair(plan, round, source, destination, ends);
    size_t bytes = ends[SEND].bytes;
    if (bytes == 0) {
        return MPI_SUCCESS;
    }
    size_t written = source == destination ? 0 : written_bytes(plan, bytes);
    const location_t *own = &ends[destination == team->rank ? RECEIVE : SEND];
    char *ours = (char *) (uintptr_t) own->place->address + own->offset;
    if (destination == team->rank) {
        return transfer(team, round, source, SEND, plan_send_index(plan, destination),
                        (range_t){written, bytes - written}, ours + written);
    }
    return transfer(team, round, destination, RECEIVE, plan_receive_index(plan, source),
                    (range_t){0, written}, ours);
}

static int move_all(const plan_t *plan, uint32_t round)
{
    const team_t *team = plan->team;
    int error = move(plan, round, team->rank, team->rank);
    for (int step = 1; step < team->size && !error; step++) {
        int peer = (team->rank + step) % team->size;
        error = move(plan, round, team->rank, peer);
        error = error ? error : move(plan, round, peer, team->rank);
    }
    return error;
}

static int reduce_piece(const plan_t *plan, uint32_t round, range_t piece, char *sum, char *operand)
{
    const team_t *team = plan->team;
    const char *own = (char *) plan->sides[SEND]->first.address + piece.start;
    const char *left = team->rank == 0 ? own : sum;
    int error = team->rank == 0 ? MPI_SUCCESS : transfer(team, round, 0, SEND, 0, piece, sum);
    for (int rank = 1; rank < team->size && !error; rank++) {
        if (rank != team->rank) {
            error = transfer(team, round, rank, SEND, 0, piece, operand);
        }
        opal_reduce_loop(plan->reduction)(sum, left, rank == team->rank ? own : operand,
                                          piece.length / plan->element_extent);
        left = sum;
    }
    return error;
}

static int reduce_share(const plan_t *plan, uint32_t round)
{
    const team_t *team = plan->team;
    range_t share = coll_sm_share(plan, team->rank, team->size);
    size_t slice = team->slot_size;
    char *space = opal_resize(NULL, 2 * slice + OPAL_CACHE_LINE, 1);
    char *sum = space + -(uintptr_t) space % OPAL_CACHE_LINE;
    ranks_t takers = plan->personal ? (ranks_t){team->rank, team->rank + 1} : plan->destinations;
    int error = MPI_SUCCESS;
    for (size_t offset = 0; offset < share.length && !error; offset += slice) {
        range_t piece = range_slice(share, offset, slice);
        error = reduce_piece(plan, round, piece, sum, sum + slice);
        piece.start = plan->personal ? offset : piece.start;
        for (int rank = takers.first; rank < takers.end && !error; rank++) {
            error = transfer(team, round, rank, RECEIVE, 0, piece, sum);
        }
    }
    free(space);
    return error;
}

/* The ranks vote until each has tried every other. */
static bool all_can_reach(team_t *team)
{
    if (team->reaches_all) {
        return true;
    }
    bool tried_all = true;
    bool reached = true;
    for (int rank = 0; rank < team->size && reached; rank++) {
        const description_t *description = coll_sm_description(team, team->round, rank);
        tried_all &= description != NULL;
        reached = !description || rank == team->rank || opal_sm_can_reach(&description->process);
    }
    reached = coll_sm_vote(team, reached);
    team->reaches_all = reached && tried_all;
    return reached;
}

int coll_sm_single_copy_run(const plan_t *plan)
{
    team_t *team = plan->team;
    uint32_t round = team->round;
    int truncated = coll_sm_check_lengths(plan);
    if (!all_can_reach(team)) {
        return OMPI_COLL_PASS;
    }
    opal_unlock();
    int error = plan->call->op ? reduce_share(plan, round) : move_all(plan, round);
    opal_lock();
    if (plan->longest[RECEIVE] > 0) {
        opal_path_count(OPAL_PATH_SINGLE_COPY, coll_sm_side_bytes(plan->sides[RECEIVE]));
    }
    error = coll_sm_conclude(team, error);
    return error ? error : truncated;
}
