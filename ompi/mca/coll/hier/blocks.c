/* Gathers, scatters and all-to-alls of small blocks, which cross the network in one message for
 * each pair of nodes. Their images are on the host. */

#include "ompi/mca/coll/collectives.h"
#include "ompi/mca/coll/hier/hier.h"
#include "opal/util/alloc.h"

#include <string.h>

static bool is_small(size_t block, size_t blocks)
{
    return block > 0 && block <= hier_settings.small_block &&
           blocks <= hier_settings.scratch_limit / block;
}

static opal_buffer_t new_image(size_t block, size_t blocks)
{
    return opal_buffer_host(opal_alloc(blocks, block), blocks * block);
}

static ompi_coll_side_t for_each_neighbor(const hier_t *hier, const opal_buffer_t *image)
{
    return (ompi_coll_side_t){.block_count = hier->node->size,
                              .first =
                                  hier_slice(image, 0, image->count / (size_t) hier->node->size)};
}

/* Each node's part of an image with `unit` bytes for each rank. The caller frees it. */
static opal_buffer_t *node_parts(const hier_t *hier, const opal_buffer_t *image, size_t unit)
{
    opal_buffer_t *parts = opal_alloc((size_t) hier->node_count, sizeof *parts);
    for (int node = 0; node < hier->node_count; node++) {
        parts[node] = hier_slice(image, (size_t) hier->node_start[node] * unit,
                                 (size_t) hier_node_size(hier, node) * unit);
    }
    return parts;
}

/* A gather or a scatter. The root, and its leader, hold the whole image; other leaders their part.
 */
struct rooted {
    int root; /* within this node */
    opal_buffer_t image, *parts;
    ompi_coll_side_t all_parts, own_part, neighbors; /* set in leaders, if they have them */
};

static struct rooted rooted_open(const ompi_coll_call_t *call, const hier_t *hier, size_t block)
{
    struct rooted rooted = {.root = hier_root_in_node(call, hier)};
    bool is_whole =
        rooted.root == hier->node->rank || (hier->leaders && rooted.root != MPI_UNDEFINED);
    int blocks = is_whole ? call->comm->size : hier->leaders ? hier->node->size : 0;
    opal_buffer_t own = rooted.image = new_image(block, (size_t) blocks);
    if (hier->leaders && is_whole) {
        rooted.parts = node_parts(hier, &rooted.image, block);
        rooted.all_parts = hier_blocks(rooted.parts, hier->node_count);
        own = rooted.parts[hier->leaders->rank];
    }
    if (hier->leaders) {
        rooted.own_part = hier_one_block(own);
        rooted.neighbors = for_each_neighbor(hier, &own);
    }
    return rooted;
}

static int rooted_close(struct rooted *rooted, int error)
{
    free(rooted->image.address);
    free(rooted->parts);
    return error;
}

int hier_gather(const ompi_coll_call_t *call, const hier_t *hier)
{
    bool is_root = call->comm->rank == call->root;
    size_t block = opal_buffer_bytes(is_root ? &call->receive.first : &call->send.first);
    if (!is_small(block, (size_t) call->comm->size)) {
        return OMPI_COLL_PASS;
    }
    struct rooted rooted = rooted_open(call, hier, block);
    int error = hier_within_node((ompi_coll_call_t){.kind = OMPI_COLL_GATHER,
                                                    .comm = hier->node,
                                                    .send = call->send,
                                                    .receive = rooted.neighbors});
    if (hier->leaders) {
        ompi_coll_call_t stage = {.kind = OMPI_COLL_GATHERV,
                                  .root = hier->node_of[call->root],
                                  .comm = hier->leaders,
                                  .in_place = rooted.parts,
                                  .send = rooted.own_part,
                                  .receive = rooted.all_parts};
        error = hier_between_leaders(stage, error);
    }
    if (rooted.parts && !is_root) {
        error = hier_hand_over(hier, rooted.root, rooted.image, error);
    } else if (is_root && !hier->leaders) {
        error = hier_first_error(error, hier_take_over(hier, 0, &rooted.image));
    }
    if (is_root && !error) {
        error = hier_unpack(&call->receive, hier, &rooted.image);
    }
    return rooted_close(&rooted, error);
}

int hier_scatter(const ompi_coll_call_t *call, const hier_t *hier)
{
    bool is_root = call->comm->rank == call->root;
    size_t block = opal_buffer_bytes(is_root ? &call->send.first : &call->receive.first);
    if (!is_small(block, (size_t) call->comm->size)) {
        return OMPI_COLL_PASS;
    }
    struct rooted rooted = rooted_open(call, hier, block);
    int error = is_root ? hier_pack(&call->send, hier, &rooted.image) : MPI_SUCCESS;
    if (is_root && !hier->leaders) {
        error = hier_hand_over(hier, 0, rooted.image, error);
    } else if (rooted.parts && !is_root) {
        error = hier_take_over(hier, rooted.root, &rooted.image);
    }
    if (hier->leaders) {
        ompi_coll_call_t stage = {.kind = OMPI_COLL_SCATTERV,
                                  .root = hier->node_of[call->root],
                                  .comm = hier->leaders,
                                  .in_place = rooted.parts,
                                  .send = rooted.all_parts,
                                  .receive = rooted.own_part};
        error = hier_between_leaders(stage, error);
    }
    /* A root's send buffer is only read. */
    opal_buffer_t spare = new_image(block, is_root && call->in_place);
    ompi_coll_call_t last = {.kind = OMPI_COLL_SCATTER,
                             .comm = hier->node,
                             .send = rooted.neighbors,
                             .receive = spare.count ? hier_one_block(spare) : call->receive};
    error = hier_conclude(hier, last, error);
    free(spare.address);
    return rooted_close(&rooted, error);
}

/* `images` holds each neighbour's outgoing image in turn, and ends with the incoming ones. */
static int alltoall_between_leaders(const hier_t *hier, const opal_buffer_t *images, size_t block,
                                    int error)
{
    size_t neighbors = (size_t) hier->node->size, size = images->count / neighbors / block;
    opal_buffer_t out = new_image(block, neighbors * size), in = new_image(block, neighbors * size);
    char *rows = images->address;
    for (size_t from = 0; from < neighbors; from++) {
        for (size_t to = 0; to < size; to++) {
            memcpy((char *) out.address + (to * neighbors + from) * block,
                   rows + (from * size + to) * block, block);
        }
    }
    opal_buffer_t *sent = node_parts(hier, &out, neighbors * block);
    opal_buffer_t *received = node_parts(hier, &in, neighbors * block);
    ompi_coll_call_t stage = {.kind = OMPI_COLL_ALLTOALLV,
                              .comm = hier->leaders,
                              .send = hier_blocks(sent, hier->node_count),
                              .receive = hier_blocks(received, hier->node_count)};
    error = hier_between_leaders(stage, error);
    for (int node = 0; node < hier->node_count; node++) {
        size_t run = received[node].count / neighbors;
        for (size_t to = 0; to < neighbors; to++) {
            memcpy(rows + (to * size + (size_t) hier->node_start[node]) * block,
                   (char *) received[node].address + to * run, run);
        }
    }
    free(sent);
    free(received);
    free(out.address);
    free(in.address);
    return error;
}

int hier_alltoall(const ompi_coll_call_t *call, const hier_t *hier)
{
    size_t block = opal_buffer_bytes(&call->send.first), size = (size_t) call->comm->size;
    if (!is_small(block, 3 * size * (size_t) hier->largest_node)) {
        return OMPI_COLL_PASS;
    }
    opal_buffer_t image = new_image(block, size);
    opal_buffer_t images = new_image(block, hier->leaders ? size * (size_t) hier->node->size : 0);
    ompi_coll_side_t own = hier_one_block(image);
    ompi_coll_side_t all = hier->leaders ? for_each_neighbor(hier, &images) : (ompi_coll_side_t){0};

    int error = ompi_coll_agree(hier->node, hier_pack(&call->send, hier, &image));
    error = hier_first_error(
        error, hier_within_node((ompi_coll_call_t){
                   .kind = OMPI_COLL_GATHER, .comm = hier->node, .send = own, .receive = all}));
    if (hier->leaders) {
        error = alltoall_between_leaders(hier, &images, block, error);
    }
    error = hier_conclude(
        hier,
        (ompi_coll_call_t){
            .kind = OMPI_COLL_SCATTER, .comm = hier->node, .send = all, .receive = own},
        error);
    size_t room = opal_buffer_bytes(&call->receive.first);
    if (!error && room != block) {
        error = opal_fail(room < block ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT,
                          "an alltoall sends blocks of %zu bytes, and receives blocks of %zu",
                          block, room);
    }
    error = error ? error : hier_unpack(&call->receive, hier, &image);
    free(image.address);
    free(images.address);
    return error;
}
