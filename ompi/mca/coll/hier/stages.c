/* Runs a collective in stages: within each node, and between the leaders.
 *
 * Only collectives that then send less between nodes are run so. A rank takes part in every stage
 * even after an error, because others wait for it there, and must learn of the error.
 */

#include "ompi/mca/coll/base/space.h"
#include "ompi/mca/coll/collectives.h"
#include "ompi/mca/coll/hier/hier.h"
#include "ompi/mca/pml/pml.h"
#include "opal/mca/accelerator/accelerator.h"
#include "opal/util/alloc.h"

static int first_error(int earlier, int later)
{
    return earlier ? earlier : later;
}

static ompi_coll_side_t one_block(opal_buffer_t buffer)
{
    return (ompi_coll_side_t){.block_count = 1, .first = buffer};
}

/* The root's rank within this node, or MPI_UNDEFINED. */
static int root_in_node(const ompi_coll_call_t *call, const hier_t *hier)
{
    return ompi_group_find(hier->node->group, ompi_group_member(call->comm->group, call->root));
}

static ompi_coll_call_t bcast_on(ompi_comm_t *comm, opal_buffer_t data, int root)
{
    return (ompi_coll_call_t){.kind = OMPI_COLL_BCAST,
                              .root = root,
                              .comm = comm,
                              .send = one_block(data),
                              .receive = one_block(data)};
}

/* `out` only counts at the root, and may be `in`. */
static ompi_coll_call_t reduce_on(ompi_comm_t *comm, const ompi_coll_call_t *call,
                                  opal_buffer_t out, opal_buffer_t in, int root)
{
    bool is_root = comm->rank == root;
    return (ompi_coll_call_t){
        .kind = OMPI_COLL_REDUCE,
        .root = root,
        .comm = comm,
        .op = call->op,
        .datatype = call->datatype,
        .in_place = is_root && out.address == in.address,
        .send = one_block(in),
        .receive = is_root ? one_block(out) : (ompi_coll_side_t){0},
    };
}

static int within_node(ompi_coll_call_t stage)
{
    return ompi_coll_run(&stage);
}

static int between_leaders(ompi_coll_call_t stage, int earlier_error)
{
    stage.earlier_error = earlier_error;
    return ompi_coll_run_scheduled(&stage);
}

/* Lets the node's other ranks go on, and tells them whether their leader has failed. */
static bool leader_succeeded(const hier_t *hier, int *error)
{
    int kind = opal_error_kind(*error);
    *error = first_error(*error, ompi_coll_bcast(&kind, sizeof kind, 0, hier->node));
    if (kind && !*error) {
        *error = opal_fail(kind, "the collective failed at this node's leader");
    }
    return !kind;
}

static int share_result(const hier_t *hier, opal_buffer_t result, int error)
{
    if (!leader_succeeded(hier, &error)) {
        return error;
    }
    return first_error(error, within_node(bcast_on(hier->node, result, 0)));
}

static int barrier(const hier_t *hier)
{
    int error = ompi_coll_barrier(hier->node);
    if (hier->leaders) {
        error = between_leaders(
            (ompi_coll_call_t){.kind = OMPI_COLL_BARRIER, .comm = hier->leaders}, error);
    }
    leader_succeeded(hier, &error);
    return error;
}

static int bcast(const ompi_coll_call_t *call, const hier_t *hier)
{
    opal_buffer_t data = call->receive.first;
    int root = root_in_node(call, hier);
    bool leader_lacks_it = root != MPI_UNDEFINED && root != 0;
    int error = leader_lacks_it ? within_node(bcast_on(hier->node, data, root)) : MPI_SUCCESS;
    if (hier->leaders) {
        error = between_leaders(bcast_on(hier->leaders, data, hier->node_of[call->root]), error);
    }
    return leader_lacks_it ? error : share_result(hier, data, error);
}

static int allreduce(const ompi_coll_call_t *call, const hier_t *hier)
{
    opal_buffer_t result = call->receive.first;
    int error = within_node(reduce_on(hier->node, call, result, call->send.first, 0));
    if (hier->leaders) {
        ompi_coll_call_t stage = *call;
        stage.comm = hier->leaders;
        stage.in_place = true;
        stage.send = call->receive;
        error = between_leaders(stage, error);
    }
    return share_result(hier, result, error);
}

/* A leader hands the result to a root in its node, or nothing if it has failed. */
static int hand_over(const hier_t *hier, int root, opal_buffer_t sum, int error)
{
    ompi_envelope_t envelope = {.comm = hier->node, .peer = root, .channel = OMPI_CHANNEL_USER};
    sum.count = error ? 0 : sum.count;
    return first_error(error, ompi_pml.send(&sum, &envelope));
}

static int take_over(const hier_t *hier, const opal_buffer_t *result)
{
    ompi_envelope_t envelope = {.comm = hier->node, .channel = OMPI_CHANNEL_USER};
    ompi_status_t status;
    int error = ompi_pml.receive(result, &envelope, &status);
    if (!error && status.bytes < opal_buffer_bytes(result)) {
        return opal_fail(MPI_ERR_OTHER, "the collective failed at this node's leader");
    }
    return error;
}

static int reduce_as_leader(const ompi_coll_call_t *call, const hier_t *hier, opal_buffer_t sum)
{
    int error = within_node(reduce_on(hier->node, call, sum, call->send.first, 0));
    error =
        between_leaders(reduce_on(hier->leaders, call, sum, sum, hier->node_of[call->root]), error);
    int root = root_in_node(call, hier);
    return root == MPI_UNDEFINED || root == 0 ? error : hand_over(hier, root, sum, error);
}

static int reduce(const ompi_coll_call_t *call, const hier_t *hier)
{
    const opal_buffer_t *in = &call->send.first;
    bool is_root = call->comm->rank == call->root;
    if (!hier->leaders) {
        int error = within_node(reduce_on(hier->node, call, *in, *in, 0));
        return is_root ? first_error(error, take_over(hier, &call->receive.first)) : error;
    }
    if (is_root) {
        return reduce_as_leader(call, hier, call->receive.first);
    }
    ptrdiff_t origin;
    opal_buffer_t scratch;
    size_t room = ompi_room_for_items(in->layout, in->count, &origin);
    hier_insist(opal_scratch_get(in, room, &scratch), call->comm);
    int error =
        reduce_as_leader(call, hier, opal_buffer_part(&scratch, origin, in->count, in->layout));
    opal_scratch_put(&scratch);
    return error;
}

/* Each node's part of the result is one block of an allgatherv between the leaders. */
static int allgather_between_leaders(const ompi_coll_call_t *call, const hier_t *hier, int error)
{
    opal_buffer_t *parts = opal_alloc((size_t) hier->node_count, sizeof(opal_buffer_t));
    for (int rank = call->comm->size - 1; rank >= 0; rank--) {
        opal_buffer_t *part = &parts[hier->node_of[rank]];
        size_t later = part->count;
        *part = ompi_coll_block(&call->receive, rank);
        part->count += later;
    }
    ompi_coll_call_t stage = {
        .kind = OMPI_COLL_ALLGATHERV,
        .comm = hier->leaders,
        .in_place = true,
        .send = one_block(parts[hier->leaders->rank]),
        .receive = {.block_count = hier->node_count, .blocks = parts},
    };
    error = between_leaders(stage, error);
    free(parts);
    return error;
}

static int allgather(const ompi_coll_call_t *call, const hier_t *hier)
{
    ompi_coll_call_t within = {.kind = OMPI_COLL_GATHER, .comm = hier->node, .send = call->send};
    if (hier->leaders) {
        within.in_place = call->in_place;
        within.receive.block_count = hier->node->size;
        within.receive.first = ompi_coll_block(&call->receive, call->comm->rank);
    }
    int error = within_node(within);
    if (hier->leaders) {
        error = allgather_between_leaders(call, hier, error);
    }
    opal_buffer_t all = call->receive.first;
    all.count *= (size_t) call->comm->size;
    return share_result(hier, all, error);
}

int hier_run(const ompi_coll_call_t *call, void *state)
{
    const hier_t *hier = state;
    if (call->op && !call->op->commutative && !hier->in_rank_order) {
        return OMPI_COLL_PASS;
    }
    switch (call->kind) {
    case OMPI_COLL_BARRIER:
        return barrier(hier);
    case OMPI_COLL_BCAST:
        return bcast(call, hier);
    case OMPI_COLL_REDUCE:
        return reduce(call, hier);
    case OMPI_COLL_ALLREDUCE:
        return allreduce(call, hier);
    case OMPI_COLL_ALLGATHER:
        return hier->in_rank_order ? allgather(call, hier) : OMPI_COLL_PASS;
    default:
        return OMPI_COLL_PASS;
    }
}
