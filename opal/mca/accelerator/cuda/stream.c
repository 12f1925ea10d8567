/* Keeps the library's streams, and releases work as the GPU finishes it. */
#include "opal/mca/accelerator/cuda/stream.h"

#include "opal/mca/accelerator/cuda/batch.h"
#include "opal/mca/accelerator/cuda/ranges.h"
#include "opal/mca/accelerator/cuda/settings.h"
#include "opal/mca/accelerator/cuda/submission.h"
#include "opal/mca/accelerator/cuda/user_stream.h"
#include "opal/mca/accelerator/module.h"
#include "opal/util/clock.h"
#include "opal/util/pool.h"

/* A failed stream writes no sequence number, so it must be asked. Asking takes a microsecond or
 * two. */
enum { QUERY_INTERVAL = 40 * OPAL_MICROSECOND };

struct hold {
    opal_link_t link;
    opal_work_t *work;
    uint64_t sequence;
    uint64_t range;
};

static const char *const range_names[CUDA_STREAM_COUNT] = {
    [CUDA_STREAM_KERNELS] = "MPI kernel",
    [CUDA_STREAM_UPLOAD] = "MPI copy to GPU",
    [CUDA_STREAM_DOWNLOAD] = "MPI copy from GPU",
    [CUDA_STREAM_DEVICE_TO_DEVICE] = "MPI copy between GPUs",
};

static void start_gathered(opal_callback_t *callback);

static opal_pool_t hold_pool = {.item_size = sizeof(struct hold)};
static size_t hold_count;
static opal_poller_t poller = {.poll = cuda_poll};

/* For work that is started after our poll in an iteration, which may be the last for a while. */
static opal_callback_t end_of_iteration = {.run = start_gathered};

/* The streams do not wait for the default stream, and their kernels go ahead of the program's. */
CUresult cuda_stream_open(cuda_context_t *context, cuda_stream_kind_t kind)
{
    cuda_stream_t *stream = &context->streams[kind];
    if (stream->handle) {
        return CUDA_SUCCESS;
    }
    int lowest = 0;
    int highest = 0;
    cu.cuCtxGetStreamPriorityRange(&lowest, &highest);
    stream->flag = context->page + (size_t) kind * OPAL_CACHE_LINE / sizeof *stream->flag;
    stream->flag_on_device = cuda_address(stream->flag) + context->page_offset;
    stream->ignores_flag = context->locks_managed_memory;
    CUstream handle;
    CUresult result = cu.cuStreamCreateWithPriority(&handle, CU_STREAM_NON_BLOCKING, highest);
    stream->handle = result ? NULL : handle;
    return result;
}

void cuda_stream_hold(cuda_context_t *context, cuda_stream_kind_t kind, opal_work_t *work)
{
    cuda_stream_t *stream = &context->streams[kind];
    struct hold *hold = opal_pool_get(&hold_pool);
    hold->work = work;
    hold->sequence = stream->issued + 1;
    hold->range = cuda_settings.nvtx ? cuda_range_start(range_names[kind]) : 0;
    opal_work_hold(work);
    opal_list_append(&stream->holds, &hold->link);
    stream->has_unsignalled = true;
    hold_count++;
    opal_device_work_in_flight++;
    opal_poller_add(&poller);
    opal_defer(&end_of_iteration);
}

bool cuda_kernels_are_all_of(const opal_buffer_t *near, const opal_work_t *work)
{
    size_t holds = 0;
    OPAL_LIST_EACH (hold, &near->memory.context->streams[CUDA_STREAM_KERNELS].holds, struct hold,
                    link) {
        holds += hold->work == work;
    }
    return holds == work->holds;
}

cuda_signal_t cuda_stream_sequence(cuda_stream_t *stream)
{
    stream->has_unsignalled = false;
    stream->queried_at = 0;
    return (cuda_signal_t){.flag = stream->flag_on_device, .sequence = ++stream->issued};
}

static void fail_from(cuda_stream_t *stream, uint64_t sequence, int error)
{
    OPAL_LIST_EACH (hold, &stream->holds, struct hold, link) {
        if (hold->sequence >= sequence) {
            opal_work_fail(hold->work, error);
        }
    }
}

void cuda_stream_fail_sequence(cuda_stream_t *stream, int error)
{
    fail_from(stream, stream->issued, error);
}

/* If this fails, the query finds the end of the work, or the cause. */
static void write_sequence(cuda_context_t *context, cuda_stream_t *stream)
{
    cuda_signal_t signal = cuda_stream_sequence(stream);
    cuda_visit_t visit;
    if (!cuda_enter(context, &visit)) {
        cuda_submission_begin();
        cu.cuStreamWriteValue64_v2(stream->handle, signal.flag, signal.sequence, 0);
        cuda_submission_end();
        cuda_leave(&visit);
    }
}

static void signal_stream(cuda_context_t *context, cuda_stream_kind_t kind)
{
    cuda_stream_t *stream = &context->streams[kind];
    if (stream->has_unsignalled && kind == CUDA_STREAM_KERNELS) {
        cuda_batch_launch(context);
    } else if (stream->has_unsignalled) {
        write_sequence(context, stream);
    }
}

void cuda_submit(void)
{
    OPAL_LIST_EACH (context, &cuda_contexts, cuda_context_t, link) {
        for (int kind = 0; kind < CUDA_STREAM_COUNT; kind++) {
            signal_stream(context, kind);
        }
    }
}

static void start_gathered(opal_callback_t *callback OPAL_UNUSED)
{
    cuda_submit();
}

static uint64_t sequence_reached(const cuda_stream_t *stream)
{
    uint64_t written = stream->ignores_flag ? 0 : __atomic_load_n(stream->flag, __ATOMIC_ACQUIRE);
    return written > stream->confirmed ? written : stream->confirmed;
}

/* After a failure the stream is waited for, so that nothing lands once the error is reported. */
static void query(cuda_context_t *context, cuda_stream_t *stream)
{
    cuda_visit_t visit;
    CUresult result = cuda_enter(context, &visit);
    if (!result) {
        result = cu.cuStreamQuery(stream->handle);
        if (result && result != CUDA_ERROR_NOT_READY) {
            cu.cuStreamSynchronize(stream->handle);
        }
        cuda_leave(&visit);
    } else if (!context->dead) {
        cu.cuStreamSynchronize(stream->handle);
    }
    if (result == CUDA_ERROR_NOT_READY) {
        return;
    }
    if (result) {
        fail_from(stream, sequence_reached(stream) + 1, cuda_fail(result, "a transfer on the GPU"));
    }
    stream->confirmed = stream->issued;
}

/* While one of the program's streams waits for us, ours may be stuck behind it. The program cannot
 * touch managed memory then either, and the query that ends the work gives the memory back. */
void cuda_stream_unlock_managed(cuda_context_t *context, cuda_stream_kind_t kind)
{
    cuda_stream_t *stream = &context->streams[kind];
    cuda_visit_t visit;
    if (context->locks_managed_memory && !cuda_user_streams_may_wait() &&
        !cuda_enter(context, &visit)) {
        signal_stream(context, kind);
        cu.cuStreamSynchronize(stream->handle);
        query(context, stream);
        cuda_leave(&visit);
    }
}

static void query_if_due(cuda_context_t *context, cuda_stream_t *stream)
{
    uint64_t now = opal_now();
    if (!stream->queried_at) {
        stream->queried_at = now;
    } else if (now - stream->queried_at > QUERY_INTERVAL) {
        query(context, stream);
        stream->queried_at = opal_now();
    }
}

/* Releasing may start more work and poll again, so the list is read afresh each time. */
static void poll_stream(cuda_context_t *context, cuda_stream_kind_t kind)
{
    cuda_stream_t *stream = &context->streams[kind];
    signal_stream(context, kind);
    if (sequence_reached(stream) < stream->issued) {
        query_if_due(context, stream);
    }
    struct hold *hold;
    while ((hold = OPAL_LIST_ITEM(stream->holds.first, struct hold, link)) &&
           hold->sequence <= sequence_reached(stream)) {
        opal_work_t *work = hold->work;
        if (hold->range) {
            cuda_range_end(hold->range);
        }
        opal_list_pop(&stream->holds);
        opal_pool_put(&hold_pool, hold);
        hold_count--;
        opal_device_work_in_flight--;
        opal_convertor_release(work, OPAL_SUCCESS);
    }
}

int cuda_poll(void)
{
    bool busy = hold_count > 0;
    OPAL_LIST_EACH (context, &cuda_contexts, cuda_context_t, link) {
        for (int kind = 0; kind < CUDA_STREAM_COUNT; kind++) {
            if (!opal_list_is_empty(&context->streams[kind].holds)) {
                poll_stream(context, kind);
            }
        }
    }
    if (hold_count == 0) {
        opal_poller_remove(&poller);
    }
    return busy;
}

void cuda_streams_drop(cuda_context_t *context)
{
    for (int kind = 0; kind < CUDA_STREAM_COUNT; kind++) {
        cuda_stream_t *stream = &context->streams[kind];
        if (stream->handle && !context->dead) {
            cu.cuStreamSynchronize(stream->handle);
            cu.cuStreamDestroy(stream->handle);
        }
        stream->handle = NULL;
    }
}

void cuda_streams_abandon(cuda_context_t *context)
{
    for (int kind = 0; kind < CUDA_STREAM_COUNT; kind++) {
        OPAL_LIST_EACH (hold, &context->streams[kind].holds, struct hold, link) {
            free(hold);
            hold_count--;
            opal_device_work_in_flight--;
        }
    }
    opal_poller_remove(&poller);
    opal_pool_drain(&hold_pool);
}
