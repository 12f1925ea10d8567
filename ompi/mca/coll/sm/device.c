/* Offers device buffers to the peers, through device scratch where they cannot be shared. */
#include "ompi/mca/coll/sm/sm.h"

#include "opal/runtime/board.h"
#include "opal/util/clock.h"

static bool share_buffer(const opal_buffer_t *buffer, uint64_t device, place_t *place,
                         opal_reason_t *why)
{
    if (place->block_bytes == 0) {
        return true;
    }
    if (!opal_buffer_share(buffer, &place->shared, why)) {
        return false;
    }
    return place->shared.device == device || opal_decline(why, "the blocks are on several GPUs");
}

static bool share_side(const plan_t *plan, description_t *description, int side, opal_reason_t *why)
{
    /* In place, personal results would overwrite what others have yet to read. The smaller side
     * steps aside. */
    if (plan->call->in_place && plan->personal && plan->sides[RECEIVE] &&
        side == (plan->call->op ? RECEIVE : SEND)) {
        return opal_decline(why, "a %s was in place", ompi_coll_kind_name(plan->call->kind));
    }
    for (int i = 0; i < description->place_counts[side]; i++) {
        opal_buffer_t buffer = coll_sm_place_buffer(plan->sides[side], i);
        if (!share_buffer(&buffer, description->device, &description_places(description, side)[i],
                          why)) {
            return false;
        }
    }
    return true;
}

/* Copies a side's blocks into scratch, or out of it. */
static int copy_scratch(const plan_t *plan, int side, const opal_buffer_t *scratch)
{
    const ompi_coll_side_t *blocks = plan->sides[side];
    bool own_stays = side == RECEIVE && plan->call->in_place && !plan->call->op;
    opal_work_t work;
    opal_work_open(&work, NULL);
    size_t offset = 0;
    for (int i = 0; i < blocks->block_count; i++) {
        opal_buffer_t block = ompi_coll_block(blocks, i);
        size_t bytes = opal_buffer_bytes(&block);
        if (side == SEND) {
            opal_copy_start(scratch, offset, &block, 0, bytes, &work);
        } else if (!own_stays || i != plan_receive_index(plan, plan->team->rank)) {
            opal_copy_start(&block, 0, scratch, offset, bytes, &work);
        }
        offset += bytes;
    }
    return opal_work_wait(&work);
}

static bool share_scratch(const plan_t *plan, description_t *description, int side,
                          opal_buffer_t *scratch)
{
    opal_buffer_t got;
    if ((plan->call->op && plan->padded) ||
        !opal_device_scratch_get(&plan->near, coll_sm_side_bytes(plan->sides[side]), &got)) {
        return false;
    }
    *scratch = got;
    size_t offset = 0;
    for (int i = 0; i < description->place_counts[side]; i++) {
        opal_buffer_t buffer = coll_sm_place_buffer(plan->sides[side], i);
        size_t bytes = opal_buffer_bytes(&buffer);
        buffer = opal_buffer_part(scratch, (ptrdiff_t) offset, bytes, opal_layout_bytes);
        if (!share_buffer(&buffer, description->device, &description_places(description, side)[i],
                          NULL)) {
            return false;
        }
        offset += bytes;
    }
    return side == RECEIVE || copy_scratch(plan, SEND, scratch) == MPI_SUCCESS;
}

bool coll_sm_device_offer(const plan_t *plan, bounce_t *bounce)
{
    bounce->scratch[SEND].address = bounce->scratch[RECEIVE].address = NULL;
    opal_device_note_arrival(&plan->near);
    description_t *description = coll_sm_describe(plan);
    if (!description) {
        return false;
    }
    description->device = opal_device_of(&plan->near);
    for (int side = 0; side < SIDE_COUNT; side++) {
        opal_reason_t why;
        if (plan->longest[side] == 0 || share_side(plan, description, side, &why)) {
            continue;
        }
        if (!share_scratch(plan, description, side, &bounce->scratch[side])) {
            return false;
        }
        opal_path_explain(OPAL_PATH_BOUNCED, "%s", why.text);
    }
    description->takes_turns = opal_device_is_shared(&plan->near, description->device);
    description->local_rank = opal_job()->local_rank;
    description->holder = opal_device_holder(&plan->near);
    description->arrival = opal_now();
    return true;
}

int coll_sm_device_run(const plan_t *plan, const bounce_t *bounce)
{
    int truncated = coll_sm_check_lengths(plan);
    int error = coll_sm_act(plan);
    if (error) {
        return error;
    }
    if (plan->longest[RECEIVE] > 0) {
        bool bounced = bounce->scratch[SEND].address || bounce->scratch[RECEIVE].address;
        opal_path_count(bounced ? OPAL_PATH_BOUNCED : OPAL_PATH_IPC,
                        coll_sm_side_bytes(plan->sides[RECEIVE]));
        if (bounce->scratch[RECEIVE].address) {
            error = copy_scratch(plan, RECEIVE, &bounce->scratch[RECEIVE]);
        }
    }
    return error ? error : truncated;
}

void coll_sm_bounce_release(const bounce_t *bounce)
{
    for (int side = 0; side < SIDE_COUNT; side++) {
        if (bounce->scratch[side].address) {
            opal_scratch_put(&bounce->scratch[side]);
        }
    }
}
