/* The collectives whose data is one vector for each rank: broadcasts and reductions. */

#include "ompi/mca/coll/base/space.h"
#include "ompi/mca/coll/hier/hier.h"
#include "opal/mca/accelerator/accelerator.h"
#include "opal/util/alloc.h"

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
        .send = hier_one_block(in),
        .receive = is_root ? hier_one_block(out) : (ompi_coll_side_t){0},
    };
}

int hier_bcast(const ompi_coll_call_t *call, const hier_t *hier)
{
    opal_buffer_t data = call->receive.first;
    int root = hier_root_in_node(call, hier);
    bool leader_lacks_it = root != MPI_UNDEFINED && root != 0;
    int error =
        leader_lacks_it ? hier_within_node(hier_bcast_on(hier->node, data, root)) : MPI_SUCCESS;
    if (hier->leaders) {
        error = hier_between_leaders(hier_bcast_on(hier->leaders, data, hier->node_of[call->root]),
                                     error);
    }
    return leader_lacks_it ? error : hier_share_result(hier, data, error);
}

int hier_allreduce(const ompi_coll_call_t *call, const hier_t *hier)
{
    opal_buffer_t result = call->receive.first;
    int error = hier_within_node(reduce_on(hier->node, call, result, call->send.first, 0));
    if (hier->leaders) {
        ompi_coll_call_t stage = *call;
        stage.comm = hier->leaders;
        stage.in_place = true;
        stage.send = call->receive;
        error = hier_between_leaders(stage, error);
    }
    return hier_share_result(hier, result, error);
}

/* Room for a copy of some items, in `scratch` that the caller gives back. */
static opal_buffer_t room_like(const opal_buffer_t *items, const ompi_comm_t *comm,
                               opal_buffer_t *scratch)
{
    ptrdiff_t origin;
    size_t room = ompi_room_for_items(items->layout, items->count, &origin);
    hier_insist(opal_scratch_get(items, room, scratch), comm);
    return opal_buffer_part(scratch, origin, items->count, items->layout);
}

static int reduce_as_leader(const ompi_coll_call_t *call, const hier_t *hier, opal_buffer_t sum)
{
    int error = hier_within_node(reduce_on(hier->node, call, sum, call->send.first, 0));
    error = hier_between_leaders(
        reduce_on(hier->leaders, call, sum, sum, hier->node_of[call->root]), error);
    int root = hier_root_in_node(call, hier);
    return root == MPI_UNDEFINED || root == 0 ? error : hier_hand_over(hier, root, sum, error);
}

int hier_reduce(const ompi_coll_call_t *call, const hier_t *hier)
{
    const opal_buffer_t *in = &call->send.first;
    bool is_root = call->comm->rank == call->root;
    if (!hier->leaders) {
        int error = hier_within_node(reduce_on(hier->node, call, *in, *in, 0));
        return is_root ? hier_first_error(error, hier_take_over(hier, 0, &call->receive.first))
                       : error;
    }
    if (is_root) {
        return reduce_as_leader(call, hier, call->receive.first);
    }
    opal_buffer_t scratch;
    int error = reduce_as_leader(call, hier, room_like(in, call->comm, &scratch));
    opal_scratch_put(&scratch);
    return error;
}

/* The blocks of the ranks from `first` to `end`, in a copy of the input. */
static opal_buffer_t take_blocks(const ompi_coll_call_t *call, opal_buffer_t *rest, int first,
                                 int end)
{
    size_t count = 0;
    for (int rank = first; rank < end; rank++) {
        count += ompi_coll_block(&call->send, rank).count;
    }
    opal_buffer_t taken = opal_buffer_part(rest, 0, count, rest->layout);
    *rest = opal_buffer_part(rest, (ptrdiff_t) count * rest->layout->extent, rest->count - count,
                             rest->layout);
    return taken;
}

/* Leaves the node's part of the result at the start of `sum`. */
static int reduce_scatter_between_leaders(const ompi_coll_call_t *call, const hier_t *hier,
                                          opal_buffer_t sum, int error)
{
    opal_buffer_t rest = sum, *parts = opal_alloc((size_t) hier->node_count, sizeof *parts);
    for (int node = 0; node < hier->node_count; node++) {
        parts[node] = take_blocks(call, &rest, hier->node_start[node], hier->node_start[node + 1]);
    }
    ompi_coll_call_t stage = *call;
    stage.kind = OMPI_COLL_REDUCE_SCATTER;
    stage.comm = hier->leaders;
    stage.in_place = true;
    stage.send = hier_blocks(parts, hier->node_count);
    sum.count = parts[hier->leaders->rank].count;
    stage.receive = hier_one_block(sum);
    error = hier_between_leaders(stage, error);
    free(parts);
    return error;
}

static int reduce_scatter_from(const ompi_coll_call_t *call, const hier_t *hier, opal_buffer_t in,
                               opal_buffer_t sum)
{
    int error = hier_within_node(reduce_on(hier->node, call, sum, in, 0));
    ompi_coll_call_t scatter = {
        .kind = OMPI_COLL_SCATTERV, .comm = hier->node, .receive = call->receive};
    opal_buffer_t *blocks = opal_alloc((size_t) hier->node->size, sizeof *blocks);
    if (hier->leaders) {
        error = reduce_scatter_between_leaders(call, hier, sum, error);
        for (int i = 0; i < hier->node->size; i++) {
            blocks[i] = take_blocks(call, &sum, call->comm->rank + i, call->comm->rank + i + 1);
        }
        scatter.send = hier_blocks(blocks, hier->node->size);
    }
    error = hier_conclude(hier, scatter, error);
    free(blocks);
    return error;
}

int hier_reduce_scatter(const ompi_coll_call_t *call, const hier_t *hier)
{
    opal_buffer_t in = ompi_coll_end_to_end(&call->send), scratch;
    size_t bytes = opal_buffer_bytes(&in);
    if (!hier->in_rank_order || bytes == 0 || bytes > hier_settings.scratch_limit) {
        return OMPI_COLL_PASS;
    }
    if (!hier->leaders) {
        return reduce_scatter_from(call, hier, in, in);
    }
    int error = reduce_scatter_from(call, hier, in, room_like(&in, call->comm, &scratch));
    opal_scratch_put(&scratch);
    return error;
}
