/* Keeps the library's streams, and releases work as the GPU finishes it. */
#include "opal/mca/accelerator/cuda/lane.h"

#include "opal/mca/accelerator/cuda/batch.h"
#include "opal/mca/accelerator/cuda/ranges.h"
#include "opal/mca/accelerator/cuda/settings.h"
#include "opal/mca/accelerator/module.h"
#include "opal/util/clock.h"
#include "opal/util/pool.h"

/* A failed stream writes no ticket, so it must be asked. Asking takes a microsecond or two. */
enum { QUERY_INTERVAL = 40 * OPAL_MICROSECOND };

struct hold {
    opal_link_t link;
    opal_work_t *work;
    uint64_t ticket;
    uint64_t range;
};

static const char *const range_names[CUDA_LANE_COUNT] = {
    [CUDA_LANE_KERNELS] = "MPI kernel",
    [CUDA_LANE_UPLOAD] = "MPI copy to GPU",
    [CUDA_LANE_DOWNLOAD] = "MPI copy from GPU",
    [CUDA_LANE_DEVICE_TO_DEVICE] = "MPI copy between GPUs",
};

static void start_gathered(opal_task_t *task);

static opal_pool_t hold_pool = {.item_size = sizeof(struct hold)};
static size_t hold_count;
static opal_poller_t poller = {.poll = cuda_poll};

/* For work that is started after our poll in a turn, which may be the last for a while. */
static opal_task_t end_of_turn = {.run = start_gathered};

/* The streams do not wait for the default stream, and their kernels go ahead of the program's. */
CUresult cuda_lane_open(cuda_context_t *context, cuda_lane_kind_t kind)
{
    cuda_lane_t *lane = &context->lanes[kind];
    if (lane->stream) {
        return CUDA_SUCCESS;
    }
    int lowest = 0;
    int highest = 0;
    cu.cuCtxGetStreamPriorityRange(&lowest, &highest);
    lane->flag = context->page + (size_t) kind * OPAL_CACHE_LINE / sizeof *lane->flag;
    CUstream stream;
    CUresult result = cu.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, highest);
    lane->stream = result ? NULL : stream;
    return result;
}

void cuda_lane_hold(cuda_context_t *context, cuda_lane_kind_t kind, opal_work_t *work)
{
    cuda_lane_t *lane = &context->lanes[kind];
    struct hold *hold = opal_pool_get(&hold_pool);
    hold->work = work;
    hold->ticket = lane->issued + 1;
    hold->range = cuda_settings.nvtx ? cuda_range_start(range_names[kind]) : 0;
    opal_work_hold(work);
    opal_list_append(&lane->holds, &hold->link);
    lane->has_unticketed = true;
    hold_count++;
    opal_poller_add(&poller);
    opal_defer(&end_of_turn);
}

cuda_signal_t cuda_lane_ticket(cuda_lane_t *lane)
{
    lane->has_unticketed = false;
    lane->queried_at = 0;
    return (cuda_signal_t){.flag = cuda_address(lane->flag), .ticket = ++lane->issued};
}

static void fail_from(cuda_lane_t *lane, uint64_t ticket, int error)
{
    OPAL_LIST_EACH (hold, &lane->holds, struct hold, link) {
        if (hold->ticket >= ticket) {
            opal_work_fail(hold->work, error);
        }
    }
}

void cuda_lane_fail_ticket(cuda_lane_t *lane, int error)
{
    fail_from(lane, lane->issued, error);
}

/* If this fails, the query finds the end of the work, or the cause. */
static void write_ticket(cuda_context_t *context, cuda_lane_t *lane)
{
    cuda_signal_t signal = cuda_lane_ticket(lane);
    cuda_visit_t visit;
    if (!cuda_enter(context, &visit)) {
        cu.cuStreamWriteValue64_v2(lane->stream, signal.flag, signal.ticket, 0);
        cuda_leave(&visit);
    }
}

static void ticket_lane(cuda_context_t *context, cuda_lane_kind_t kind)
{
    cuda_lane_t *lane = &context->lanes[kind];
    if (lane->has_unticketed && kind == CUDA_LANE_KERNELS) {
        cuda_batch_launch(context);
    } else if (lane->has_unticketed) {
        write_ticket(context, lane);
    }
}

static void start_gathered(opal_task_t *task OPAL_UNUSED)
{
    OPAL_LIST_EACH (context, &cuda_contexts, cuda_context_t, link) {
        for (int kind = 0; kind < CUDA_LANE_COUNT; kind++) {
            ticket_lane(context, kind);
        }
    }
}

static uint64_t ticket_reached(const cuda_lane_t *lane)
{
    uint64_t written = __atomic_load_n(lane->flag, __ATOMIC_ACQUIRE);
    return written > lane->confirmed ? written : lane->confirmed;
}

/* After a failure the stream is waited for, so that nothing lands once the error is reported. */
static void query(cuda_context_t *context, cuda_lane_t *lane)
{
    cuda_visit_t visit;
    CUresult result = cuda_enter(context, &visit);
    if (!result) {
        result = cu.cuStreamQuery(lane->stream);
        if (result && result != CUDA_ERROR_NOT_READY) {
            cu.cuStreamSynchronize(lane->stream);
        }
        cuda_leave(&visit);
    } else if (!context->dead) {
        cu.cuStreamSynchronize(lane->stream);
    }
    if (result == CUDA_ERROR_NOT_READY) {
        return;
    }
    if (result) {
        fail_from(lane, ticket_reached(lane) + 1, cuda_fail(result, "a transfer on the GPU"));
    }
    lane->confirmed = lane->issued;
}

static void query_if_due(cuda_context_t *context, cuda_lane_t *lane)
{
    uint64_t now = opal_now();
    if (!lane->queried_at) {
        lane->queried_at = now;
    } else if (now - lane->queried_at > QUERY_INTERVAL) {
        query(context, lane);
        lane->queried_at = opal_now();
    }
}

/* Releasing may start more work and poll again, so the list is read afresh each time. */
static void poll_lane(cuda_context_t *context, cuda_lane_kind_t kind)
{
    cuda_lane_t *lane = &context->lanes[kind];
    ticket_lane(context, kind);
    if (ticket_reached(lane) < lane->issued) {
        query_if_due(context, lane);
    }
    struct hold *hold;
    while ((hold = OPAL_LIST_ITEM(lane->holds.first, struct hold, link)) &&
           hold->ticket <= ticket_reached(lane)) {
        opal_work_t *work = hold->work;
        if (hold->range) {
            cuda_range_end(hold->range);
        }
        opal_list_pop(&lane->holds);
        opal_pool_put(&hold_pool, hold);
        hold_count--;
        opal_convertor_release(work, OPAL_SUCCESS);
    }
}

int cuda_poll(void)
{
    bool busy = hold_count > 0;
    OPAL_LIST_EACH (context, &cuda_contexts, cuda_context_t, link) {
        for (int kind = 0; kind < CUDA_LANE_COUNT; kind++) {
            if (!opal_list_is_empty(&context->lanes[kind].holds)) {
                poll_lane(context, kind);
            }
        }
    }
    if (hold_count == 0) {
        opal_poller_remove(&poller);
    }
    return busy;
}

void cuda_lanes_drop(cuda_context_t *context)
{
    for (int kind = 0; kind < CUDA_LANE_COUNT; kind++) {
        cuda_lane_t *lane = &context->lanes[kind];
        if (lane->stream && !context->dead) {
            cu.cuStreamSynchronize(lane->stream);
            cu.cuStreamDestroy(lane->stream);
        }
        lane->stream = NULL;
    }
}

void cuda_lanes_abandon(cuda_context_t *context)
{
    for (int kind = 0; kind < CUDA_LANE_COUNT; kind++) {
        OPAL_LIST_EACH (hold, &context->lanes[kind].holds, struct hold, link) {
            free(hold);
            hold_count--;
        }
    }
    opal_poller_remove(&poller);
    opal_pool_drain(&hold_pool);
}
