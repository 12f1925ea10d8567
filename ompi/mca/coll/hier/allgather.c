/* Allgathers, in which each node's data crosses the network once for each other node. */

#include "ompi/mca/coll/hier/hier.h"
#include "opal/mca/accelerator/accelerator.h"
#include "opal/util/alloc.h"

static int exchange_parts(const hier_t *hier, const opal_buffer_t *parts, int error)
{
    ompi_coll_call_t stage = {.kind = OMPI_COLL_ALLGATHERV,
                              .comm = hier->leaders,
                              .in_place = true,
                              .send = hier_one_block(parts[hier->leaders->rank]),
                              .receive = hier_blocks(parts, hier->node_count)};
    return hier_between_leaders(stage, error);
}

/* Where each node's blocks follow each other, the result is built where it belongs. */
static int gather_in_result(const ompi_coll_call_t *call, const hier_t *hier)
{
    ompi_coll_call_t within = {.kind = OMPI_COLL_GATHER, .comm = hier->node, .send = call->send};
    if (hier->leaders) {
        within.in_place = call->in_place;
        within.receive.block_count = hier->node->size;
        within.receive.first = ompi_coll_block(&call->receive, call->comm->rank);
    }
    int error = hier_within_node(within);
    if (hier->leaders) {
        opal_buffer_t *parts = opal_alloc((size_t) hier->node_count, sizeof *parts);
        for (int node = 0; node < hier->node_count; node++) {
            parts[node] = ompi_coll_block(&call->receive, hier->node_start[node]);
            parts[node].count *= (size_t) hier_node_size(hier, node);
        }
        error = exchange_parts(hier, parts, error);
        free(parts);
    }
    opal_buffer_t all = call->receive.first;
    all.count *= (size_t) call->comm->size;
    return hier_share_result(hier, all, error);
}

static int gather_as_leader(const ompi_coll_call_t *call, const hier_t *hier,
                            const opal_buffer_t *image)
{
    opal_buffer_t *parts = opal_alloc((size_t) hier->node_count, sizeof *parts);
    opal_buffer_t *blocks = opal_alloc((size_t) hier->node->size, sizeof *blocks);
    size_t offset = 0;
    for (int node = 0; node < hier->node_count; node++) {
        size_t start = offset;
        for (int i = 0; i < hier_node_size(hier, node); i++) {
            opal_buffer_t block =
                ompi_coll_block(&call->receive, hier->by_node[hier->node_start[node] + i]);
            if (node == hier->leaders->rank) {
                blocks[i] = hier_slice(image, offset, opal_buffer_bytes(&block));
            }
            offset += opal_buffer_bytes(&block);
        }
        parts[node] = hier_slice(image, start, offset - start);
    }
    int error =
        hier_within_node((ompi_coll_call_t){.kind = OMPI_COLL_GATHERV,
                                            .comm = hier->node,
                                            .send = call->send,
                                            .receive = hier_blocks(blocks, hier->node->size)});
    error = exchange_parts(hier, parts, error);
    free(blocks);
    free(parts);
    return error;
}

int hier_allgather(const ompi_coll_call_t *call, const hier_t *hier)
{
    if (call->kind == OMPI_COLL_ALLGATHER && hier->in_rank_order) {
        return gather_in_result(call, hier);
    }
    size_t bytes = 0;
    opal_buffer_t near = {0}, image;
    for (int rank = 0; rank < call->comm->size; rank++) {
        opal_buffer_t block = ompi_coll_block(&call->receive, rank);
        near = opal_buffer_bytes(&block) ? block : near;
        bytes += opal_buffer_bytes(&block);
    }
    if (bytes == 0 || bytes > hier_settings.scratch_limit) {
        return OMPI_COLL_PASS;
    }
    hier_insist(opal_scratch_get(&near, bytes, &image), call->comm);
    int error = hier->leaders
                    ? gather_as_leader(call, hier, &image)
                    : hier_within_node((ompi_coll_call_t){
                          .kind = OMPI_COLL_GATHERV, .comm = hier->node, .send = call->send});
    error = hier_share_result(hier, hier_slice(&image, 0, bytes), error);
    error = error ? error : hier_unpack(&call->receive, hier, &image);
    opal_scratch_put(&image);
    return error;
}
