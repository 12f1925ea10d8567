/* Runs a collective in stages: within each node, and between the leaders.
 *
 * Only collectives that then send less between nodes are run so. A rank takes part in every stage
 * even after an error, because others wait for it there.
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

static int bcast_on(ompi_comm_t *comm, opal_buffer_t data, int root)
{
    return ompi_coll_run(&(ompi_coll_call_t){.kind = OMPI_COLL_BCAST,
                                             .root = root,
                                             .comm = comm,
                                             .send = one_block(data),
                                             .receive = one_block(data)});
}

/* Reduces `in` into `out`, which only counts at the root, and which may be the same. */
static int reduce_on(ompi_comm_t *comm, const ompi_coll_call_t *call, opal_buffer_t out,
                     opal_buffer_t in, int root)
{
    bool is_root = comm->rank == root;
    return ompi_coll_run(&(ompi_coll_call_t){
        .kind = OMPI_COLL_REDUCE,
        .root = root,
        .comm = comm,
        .op = call->op,
        .datatype = call->datatype,
        .in_place = is_root && out.address == in.address,
        .send = one_block(in),
        .receive = is_root ? one_block(out) : (ompi_coll_side_t){0},
    });
}

static int barrier(const hier_t *hier)
{
    int error = ompi_coll_barrier(hier->node);
    if (hier->leaders) {
        error = first_error(error, ompi_coll_barrier(hier->leaders));
    }
    return first_error(error, ompi_coll_barrier(hier->node));
}

static int bcast(const ompi_coll_call_t *call, const hier_t *hier)
{
    opal_buffer_t data = call->receive.first;
    int root = root_in_node(call, hier), error = MPI_SUCCESS;
    bool leader_lacks_it = root != MPI_UNDEFINED && root != 0;
    if (leader_lacks_it) {
        error = bcast_on(hier->node, data, root);
    }
    if (hier->leaders) {
        error = first_error(error, bcast_on(hier->leaders, data, hier->node_of[call->root]));
    }
    return leader_lacks_it ? error : first_error(error, bcast_on(hier->node, data, 0));
}

static int allreduce(const ompi_coll_call_t *call, const hier_t *hier)
{
    opal_buffer_t result = call->receive.first;
    int error = reduce_on(hier->node, call, result, call->send.first, 0);
    if (hier->leaders) {
        ompi_coll_call_t between = *call;
        between.comm = hier->leaders;
        between.in_place = true;
        between.send = call->receive;
        error = first_error(error, ompi_coll_run(&between));
    }
    return first_error(error, bcast_on(hier->node, result, 0));
}

/* The envelope by which a leader hands the result to a root in its node. */
static ompi_envelope_t handover(const hier_t *hier, int peer)
{
    return (ompi_envelope_t){.comm = hier->node, .peer = peer, .channel = OMPI_CHANNEL_USER};
}

static int reduce_as_leader(const ompi_coll_call_t *call, const hier_t *hier, opal_buffer_t sum)
{
    int error = reduce_on(hier->node, call, sum, call->send.first, 0);
    error = first_error(error, reduce_on(hier->leaders, call, sum, sum, hier->node_of[call->root]));
    int root = root_in_node(call, hier);
    if (root == MPI_UNDEFINED || root == 0) {
        return error;
    }
    ompi_envelope_t envelope = handover(hier, root);
    return first_error(error, ompi_pml.send(&sum, &envelope));
}

static int reduce(const ompi_coll_call_t *call, const hier_t *hier)
{
    const opal_buffer_t *in = &call->send.first;
    bool is_root = call->comm->rank == call->root;
    if (!hier->leaders) {
        int error = reduce_on(hier->node, call, *in, *in, 0);
        if (is_root) {
            ompi_envelope_t envelope = handover(hier, 0);
            ompi_status_t status;
            error = first_error(error, ompi_pml.receive(&call->receive.first, &envelope, &status));
        }
        return error;
    }
    if (is_root) {
        return reduce_as_leader(call, hier, call->receive.first);
    }
    ptrdiff_t origin;
    opal_buffer_t scratch;
    int error = opal_scratch_get(in, ompi_room_for_items(in->layout, in->count, &origin), &scratch);
    if (error) {
        return error;
    }
    error = reduce_as_leader(call, hier, opal_buffer_part(&scratch, origin, in->count, in->layout));
    opal_scratch_put(&scratch);
    return error;
}

/* Each node's part of the result is one block of an allgatherv between the leaders. */
static int allgather_between_leaders(const ompi_coll_call_t *call, const hier_t *hier)
{
    opal_buffer_t *parts = opal_alloc((size_t) hier->node_count, sizeof(opal_buffer_t));
    for (int rank = call->comm->size - 1; rank >= 0; rank--) {
        opal_buffer_t *part = &parts[hier->node_of[rank]];
        size_t later = part->count;
        *part = ompi_coll_block(&call->receive, rank);
        part->count += later;
    }
    int error = ompi_coll_run(&(ompi_coll_call_t){
        .kind = OMPI_COLL_ALLGATHERV,
        .comm = hier->leaders,
        .in_place = true,
        .send = one_block(parts[hier->leaders->rank]),
        .receive = {.block_count = hier->node_count, .blocks = parts},
    });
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
    int error = ompi_coll_run(&within);
    if (hier->leaders) {
        error = first_error(error, allgather_between_leaders(call, hier));
    }
    opal_buffer_t all = call->receive.first;
    all.count *= (size_t) call->comm->size;
    return first_error(error, bcast_on(hier->node, all, 0));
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
