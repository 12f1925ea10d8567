/* Offers device buffers to the peers, through device scratch where they cannot be shared. */
#include "ompi/mca/coll/sm/sm.h"

#include "opal/runtime/board.h"
#include "opal/util/clock.h"

enum { WIDEST_WORD = 16 };

bool coll_sm_may_stage(const plan_t *plan)
{
    return plan_longest(plan) <= coll_sm_settings.staging_limit && !plan->padded;
}

static bool share_side(const plan_t *plan, description_t *description, int side, opal_reason_t *why)
{
    for (int i = 0; i < description->place_counts[side]; i++) {
        opal_buffer_t buffer = coll_sm_place_buffer(plan->sides[side], i);
        place_t *place = &description_places(description, side)[i];
        if (place->block_bytes == 0) {
            continue;
        }
        if (!opal_buffer_share(&buffer, &place->shared, why)) {
            return false;
        }
        if (place->shared.device != description->device) {
            return opal_decline(why, "a rank's blocks were on several GPUs");
        }
        uintptr_t phase = (uintptr_t) opal_buffer_first_byte(&buffer) % WIDEST_WORD;
        description->phase = (int8_t) (opal_buffer_is_contiguous(&buffer) ? (int) phase : -1);
    }
    return true;
}

/* Whether all that we receive is written by our own agent. */
static bool is_pulled(const plan_t *plan)
{
    return !plan->call->op || (plan->personal && !plan->call->in_place);
}

static bool offer_side(plan_t *plan, description_t *description, int side)
{
    opal_reason_t why;
    /* Where the two sides overlap, the smaller one steps aside. */
    if (plan_overwrites_input(plan) && side == (plan->call->op ? RECEIVE : SEND) &&
        plan->longest[side] > 0) {
        opal_decline(&why, "a %s was in place", ompi_coll_kind_name(plan->call->kind));
    } else if (share_side(plan, description, side, &why)) {
        return true;
    }
    if (side == RECEIVE && is_pulled(plan) && !coll_sm_may_stage(plan)) {
        /* As our own agent we need not share it. */
        description->takes_turns = false;
        description->phase = -1;
        return true;
    }
    bool bounced = !coll_sm_may_stage(plan) && coll_sm_bounce(plan, side, OPAL_MEMORY_DEVICE) &&
                   share_side(plan, description, side, NULL);
    opal_path_explain(bounced ? OPAL_PATH_BOUNCED : OPAL_PATH_STAGED, "%s", why.text);
    return bounced;
}

bool coll_sm_device_offer(plan_t *plan)
{
    opal_device_note_arrival(&plan->near);
    description_t *description = coll_sm_describe(plan);
    if (!description) {
        team_begin(plan->team, 0);
        return false;
    }
    description->device = opal_device_of(&plan->near);
    description->takes_turns = opal_device_is_shared(&plan->near, description->device);
    if (!offer_side(plan, description, SEND) || !offer_side(plan, description, RECEIVE)) {
        return false;
    }
    description->local_rank = opal_job()->local_rank;
    description->holder = opal_device_holder(&plan->near);
    description->arrival = opal_now();
    return true;
}

int coll_sm_device_run(const plan_t *plan)
{
    int truncated = coll_sm_check_lengths(plan);
    int error = coll_sm_act(plan);
    if (!error && plan->longest[RECEIVE] > 0) {
        bool bounced = plan->bounces[SEND].original || plan->bounces[RECEIVE].original;
        opal_path_count(bounced ? OPAL_PATH_BOUNCED : OPAL_PATH_IPC,
                        coll_sm_side_bytes(plan->sides[RECEIVE]));
    }
    return error ? error : truncated;
}
