/* Has the ranks of a new stream communicator map each other's sites and arenas. */
#include "ompi/mpiext/stream/comm.h"

#include "ompi/mca/coll/collectives.h"
#include "ompi/mpiext/stream/allreduce.h"
#include "ompi/mpiext/stream/arena.h"
#include "ompi/mpiext/stream/parcel.h"
#include "ompi/mpiext/stream/pattern.h"
#include "ompi/mpiext/stream/stream.h"
#include "opal/runtime/board.h"
#include "opal/util/alloc.h"

typedef struct introduction {
    ompi_site_card_t card;
    opal_shared_buffer_t arena; /* with no device if the rank has none to offer */
    uint64_t arena_size;
    uint64_t node;
} introduction_t;

typedef struct verdict {
    bool has_met_all, takes_turns;
} verdict_t;

static opal_list_t with_site;

static void forget_rank(ompi_stream_comm_t *state, int rank)
{
    if (state->ranks[rank]) {
        opal_buffer_close(&state->ranks[rank]->arena);
    }
    free(state->ranks[rank]);
    state->ranks[rank] = NULL;
}

static void leave_site(ompi_stream_comm_t *state)
{
    if (!state->site) {
        return;
    }
    for (int rank = 0; rank < state->size; rank++) {
        forget_rank(state, rank);
    }
    free((void *) state->ranks);
    ompi_arena_leave(state->site);
    opal_list_remove(&with_site, &state->link);
    state->ranks = NULL;
    state->site = NULL;
    state->is_all_near = false;
}

static void destroy(ompi_object_t *object)
{
    ompi_stream_comm_t *state = (ompi_stream_comm_t *) object;
    leave_site(state);
    ompi_release(state->stream);
    free(state);
}

static void introduce(ompi_stream_comm_t *state, introduction_t *own)
{
    ompi_site_t *site = state->stream->site;
    own->node = ompi_site_node();
    state->why_not = state->stream->why_no_site;
    if (!site || (opal_job()->local_size == 1 && state->size > 1)) {
        return;
    }
    if (!ompi_arena_use(site)) {
        opal_decline(&state->why_not, "the library's device memory is used up");
        return;
    }
    state->site = site;
    state->ranks = (ompi_near_rank_t **) opal_alloc((size_t) state->size, sizeof *state->ranks);
    opal_list_append(&with_site, &state->link);
    own->card = site->card;
    own->arena_size = site->arena->memory.count;
    if (!opal_buffer_share(&site->arena->memory, &own->arena, &state->why_not)) {
        own->arena.device = 0;
        leave_site(state);
    }
}

static bool meet_all(ompi_stream_comm_t *state, const introduction_t *all)
{
    for (int rank = 0; rank < state->size; rank++) {
        if (!all[rank].arena.device || all[rank].node != all[state->rank].node) {
            continue;
        }
        ompi_near_rank_t near = {ompi_site_meet(state->site, &all[rank].card, &state->why_not),
                                 {0}};
        if (!near.neighbour || !opal_buffer_open(&all[rank].arena, &state->site->aside->near,
                                                 &near.arena, &state->why_not)) {
            return false;
        }
        state->ranks[rank] = opal_duplicate(&near, 1, sizeof near);
    }
    return true;
}

static void conclude(ompi_stream_comm_t *state, const introduction_t *all,
                     const verdict_t *verdicts)
{
    state->is_all_near = state->is_on_one_gpu = true;
    state->least_arena = SIZE_MAX;
    for (int rank = 0; rank < state->size; rank++) {
        state->is_all_near &= verdicts[rank].has_met_all && all[rank].node == all[0].node;
        state->is_on_one_gpu &= all[rank].arena.device == all[0].arena.device;
        state->takes_turns |= verdicts[rank].takes_turns;
        state->least_arena = opal_min_size(state->least_arena, all[rank].arena_size);
        if (state->site && !verdicts[rank].has_met_all) {
            forget_rank(state, rank);
        }
    }
    if (!verdicts[state->rank].has_met_all) {
        leave_site(state);
    }
}

static int find_near_ranks(ompi_stream_comm_t *state, ompi_comm_t *comm)
{
    introduction_t own = {0}, *all = opal_alloc((size_t) comm->size, sizeof *all);
    verdict_t verdict = {0}, *verdicts = opal_alloc((size_t) comm->size, sizeof *verdicts);
    introduce(state, &own);
    int error = ompi_coll_allgather(&own, all, sizeof own, comm);
    if (!error && state->stream->site) {
        ompi_site_survey(state->stream->site);
        verdict =
            (verdict_t){state->site && meet_all(state, all), state->stream->site->takes_turns};
    }
    error = error ? error : ompi_coll_allgather(&verdict, verdicts, sizeof verdict, comm);
    if (!error) {
        conclude(state, all, verdicts);
    }
    free(all);
    free(verdicts);
    return error;
}

static void precede_allreduce(const ompi_coll_call_t *call)
{
    ompi_replays_await(call->comm);
    ompi_allreduce_precede(call);
}

int ompi_stream_comm_attach(ompi_comm_t *comm, ompi_stream_t *stream)
{
    static const ompi_stream_calls_t calls = {.prepare_message = ompi_pattern_prepare_message,
                                              .wrap_collective = ompi_pattern_wrap_collective,
                                              .precede_allreduce = precede_allreduce,
                                              .take_parcel = ompi_parcel_take};
    ompi_stream_comm_t *state = opal_alloc(1, sizeof *state);
    ompi_object_init(&state->part.object, OMPI_OBJECT_DEAD, destroy);
    state->part.calls = &calls;
    state->stream = stream;
    state->size = comm->size;
    state->rank = comm->rank;
    ompi_retain(stream);
    ompi_release(comm->stream);
    comm->stream = &state->part;
    if (comm->is_inter) {
        opal_decline(&state->why_not, "an intercommunicator's streams go through the host");
        return MPI_SUCCESS;
    }
    return find_near_ranks(state, comm);
}

const ompi_near_rank_t *ompi_near_rank(const ompi_comm_t *comm, int rank)
{
    const ompi_stream_comm_t *state = ompi_stream_comm(comm);
    return state->site && rank >= 0 ? state->ranks[rank] : NULL;
}

opal_route_t ompi_stream_route(const ompi_comm_t *comm, int rank, size_t bytes, bool is_in_reach)
{
    const ompi_stream_comm_t *state = ompi_stream_comm(comm);
    bool is_near = rank == MPI_UNDEFINED    ? state->is_all_near
                   : rank == MPI_ANY_SOURCE ? state->site != NULL
                                            : ompi_near_rank(comm, rank) != NULL;
    bool is_local = is_near || (rank >= 0 ? opal_job_is_local(ompi_group_member(comm->peers, rank))
                                          : opal_job()->node_count == 1);
    opal_route_query_t query = {.bytes = bytes,
                                .distance = is_local ? OPAL_DISTANCE_NODE : OPAL_DISTANCE_NETWORK,
                                .is_in_stream = true,
                                .takes_turns = state->takes_turns,
                                .has_no_access = !is_near,
                                .is_out_of_reach = !is_in_reach};
    if (rank != MPI_UNDEFINED && !ompi_pml.carries_parcels) {
        opal_route_rule_out(&query, OPAL_WAY_BOUNCE);
    }
    return opal_route_choose(&query, &opal_route_limits);
}

void ompi_stream_comms_close(void)
{
    while (!opal_list_is_empty(&with_site)) {
        leave_site(OPAL_LIST_ITEM(with_site.first, ompi_stream_comm_t, link));
    }
}
