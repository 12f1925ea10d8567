/* The stages that collectives are made of: within each node, and between the leaders. */

#include "ompi/mca/coll/collectives.h"
#include "ompi/mca/coll/hier/hier.h"
#include "ompi/mca/pml/pml.h"
#include "opal/datatype/convertor.h"

int hier_root_in_node(const ompi_coll_call_t *call, const hier_t *hier)
{
    return ompi_group_find(hier->node->group, ompi_group_member(call->comm->group, call->root));
}

ompi_coll_call_t hier_bcast_on(ompi_comm_t *comm, opal_buffer_t data, int root)
{
    return (ompi_coll_call_t){.kind = OMPI_COLL_BCAST,
                              .root = root,
                              .comm = comm,
                              .send = hier_one_block(data),
                              .receive = hier_one_block(data)};
}

int hier_within_node(ompi_coll_call_t stage)
{
    return ompi_coll_run(&stage);
}

int hier_between_leaders(ompi_coll_call_t stage, int earlier_error)
{
    stage.earlier_error = earlier_error;
    return ompi_coll_run_scheduled(&stage);
}

/* Lets the node's other ranks go on, and tells them whether their leader has failed. */
static bool leader_succeeded(const hier_t *hier, int *error)
{
    int kind = opal_error_kind(*error);
    *error = hier_first_error(*error, ompi_coll_bcast(&kind, sizeof kind, 0, hier->node));
    if (kind && !*error) {
        *error = opal_fail(kind, "the collective failed at this node's leader");
    }
    return !kind;
}

int hier_conclude(const hier_t *hier, ompi_coll_call_t stage, int error)
{
    return leader_succeeded(hier, &error) ? hier_first_error(error, hier_within_node(stage))
                                          : error;
}

int hier_share_result(const hier_t *hier, opal_buffer_t result, int error)
{
    return hier_conclude(hier, hier_bcast_on(hier->node, result, 0), error);
}

int hier_hand_over(const hier_t *hier, int to, opal_buffer_t data, int error)
{
    ompi_envelope_t envelope = {.comm = hier->node, .peer = to, .channel = OMPI_CHANNEL_USER};
    data.count = error ? 0 : data.count;
    return hier_first_error(error, ompi_pml.send(&data, &envelope));
}

int hier_take_over(const hier_t *hier, int from, const opal_buffer_t *data)
{
    ompi_envelope_t envelope = {.comm = hier->node, .peer = from, .channel = OMPI_CHANNEL_USER};
    ompi_status_t status;
    int error = ompi_pml.receive(data, &envelope, &status);
    if (!error && status.bytes < opal_buffer_bytes(data)) {
        return opal_fail(MPI_ERR_OTHER, "the collective failed at another rank of this node");
    }
    return error;
}

int hier_barrier(OPAL_UNUSED const ompi_coll_call_t *call, const hier_t *hier)
{
    int error = ompi_coll_barrier(hier->node);
    if (hier->leaders) {
        error = hier_between_leaders(
            (ompi_coll_call_t){.kind = OMPI_COLL_BARRIER, .comm = hier->leaders}, error);
    }
    leader_succeeded(hier, &error);
    return error;
}

static int copy_image(const ompi_coll_side_t *side, const hier_t *hier, const opal_buffer_t *image,
                      bool is_packing)
{
    opal_work_t work;
    opal_work_open(&work, NULL);
    size_t offset = 0;
    for (int place = 0; place < side->block_count; place++) {
        opal_buffer_t block = ompi_coll_block(side, hier->by_node[place]);
        size_t bytes = opal_buffer_bytes(&block);
        if (bytes > 0 && is_packing) {
            opal_copy_start(image, offset, &block, 0, bytes, &work);
        } else if (bytes > 0) {
            opal_copy_start(&block, 0, image, offset, bytes, &work);
        }
        offset += bytes;
    }
    return opal_work_wait(&work);
}

int hier_pack(const ompi_coll_side_t *side, const hier_t *hier, const opal_buffer_t *image)
{
    return copy_image(side, hier, image, true);
}

int hier_unpack(const ompi_coll_side_t *side, const hier_t *hier, const opal_buffer_t *image)
{
    return copy_image(side, hier, image, false);
}
