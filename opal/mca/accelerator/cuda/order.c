/* Records events behind the program's earlier work, and makes its plain copies synchronous. */
#include "opal/mca/accelerator/cuda/order.h"

#include "opal/mca/accelerator/cuda/locate.h"
#include "opal/mca/accelerator/cuda/settings.h"
#include "opal/mca/accelerator/cuda/submission.h"
#include "opal/mca/accelerator/cuda/time_slice.h"
#include "opal/mca/accelerator/cuda/user_stream.h"
#include "opal/util/lock.h"

/* Once a kernel has run, the driver takes over a microsecond to say that a stream is idle. But a
 * program with one thread has queued nothing for as long as it has stayed in the library: the
 * quickest CUDA call that touches a stream takes about twice OPAL_LONGEST_ABSENCE. */
static const cuda_context_t *found_idle;

/* The next five functions are called with the context entered. */

/* While a blocking stream is being captured, any use of the default stream would spoil the capture.
 * Another blocking stream still follows the default stream's own work, and spoils nothing. */
static CUresult find_stream(cuda_context_t *context, CUstream *stream)
{
    CUstreamCaptureStatus status;
    CUresult result = cu.cuStreamIsCapturing(CU_STREAM_LEGACY, &status);
    *stream = CU_STREAM_LEGACY;
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
        CUstream *follower = &context->order.follower;
        result = *follower ? CUDA_SUCCESS : cu.cuStreamCreate(follower, CU_STREAM_DEFAULT);
        *stream = *follower;
    }
    return result;
}

static CUresult record(cuda_context_t *context, CUstream stream, opal_order_t *order)
{
    CUevent event = NULL;
    CUresult result = CUDA_SUCCESS;
    if (context->order.spare_count > 0) {
        event = context->order.spare[--context->order.spare_count];
    } else if ((result = cu.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING))) {
        return result;
    }
    cuda_submission_begin();
    result = cu.cuEventRecord(event, stream);
    cuda_submission_end();
    if (result) {
        cu.cuEventDestroy(event);
        return result;
    }
    opal_order_add_event(order, (opal_device_event_t){.context = context, .handle = event});
    return CUDA_SUCCESS;
}

/* Any other failure is one of the context, which the transfer then reports. */
static void follow_default_stream(cuda_context_t *context, opal_order_t *order)
{
    CUstream stream;
    if (find_stream(context, &stream) ||
        (stream == CU_STREAM_LEGACY && cu.cuStreamQuery(stream) != CUDA_ERROR_NOT_READY)) {
        return;
    }
    if (record(context, stream, order) && stream == CU_STREAM_LEGACY) {
        cu.cuStreamSynchronize(stream);
    }
}

/* Marking memory waits for the default stream, which may be waiting for the library or be tied to
 * a capture. */
static bool may_mark_memory(void)
{
    CUstreamCaptureStatus status;
    return !cuda_user_streams_may_wait() && !cu.cuStreamIsCapturing(CU_STREAM_LEGACY, &status);
}

/* VMM memory has no attribute for it, and pool memory is new each time, so the context gets the
 * flag. */
static void sync_copies(const opal_memory_t *memory)
{
    cuda_context_t *context = memory->context;
    CUpointer_attribute question = CU_POINTER_ATTRIBUTE_SYNC_MEMOPS;
    unsigned flags, is_set = 0, on = 1;
    void *answer = &is_set;
    if (context->order.syncs_all_copies) {
        return;
    }
    if (memory->traits & CUDA_CONTEXTLESS) {
        context->order.syncs_all_copies = may_mark_memory() && !cu.cuCtxGetFlags(&flags) &&
                                          !cu.cuCtxSetFlags(flags | CU_CTX_SYNC_MEMOPS) &&
                                          !cu.cuStreamSynchronize(CU_STREAM_LEGACY);
    } else if (!cu.cuPointerGetAttributes(1, &question, &answer, memory->allocation_base) &&
               !is_set && may_mark_memory()) {
        cu.cuPointerSetAttribute(&on, question, memory->allocation_base);
    }
}

/* The library never enters a green context, and keeps no events for one. So while the thread is
 * still in it, one is recorded for the default stream of the context that owns it to wait for. */
static CUevent record_in_green_context(void)
{
    CUstreamCaptureStatus status;
    CUevent event = NULL;
    int capture_mode = cuda_avoid_captures();
    if (!cu.cuStreamIsCapturing(CU_STREAM_LEGACY, &status) &&
        cu.cuStreamQuery(CU_STREAM_LEGACY) == CUDA_ERROR_NOT_READY &&
        !cu.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING)) {
        cu.cuEventRecord(event, CU_STREAM_LEGACY);
    }
    cuda_restore_captures(capture_mode);
    return event;
}

/* cudaMemcpy follows the thread's default stream, whose kernels may write another GPU's memory. */
static OPAL_COLD void follow_thread_context(opal_order_t *order)
{
    CUcontext current = NULL;
    cuda_context_t *context;
    if (cu.cuCtxGetCurrent(&current) || !current || cuda_context_find(current, &context)) {
        return;
    }
    CUevent in_green = context->handle == current ? NULL : record_in_green_context();
    CUstream stream;
    cuda_visit_t visit;
    if (!cuda_enter(context, &visit)) {
        if (in_green && !find_stream(context, &stream)) {
            cu.cuStreamWaitEvent(stream, in_green, 0);
        }
        follow_default_stream(context, order);
        cuda_leave(&visit);
    }
    if (in_green) {
        cu.cuEventDestroy(in_green);
    }
}

void cuda_order(const opal_buffer_t *buffer, bool waits, opal_order_t *order)
{
    cuda_context_t *context = buffer->memory.context;
    uint64_t earlier_mark = order->mark;
    cuda_visit_t visit;
    if ((waits && opal_has_stayed && context == found_idle && !cuda_user_streams_exist()) ||
        cuda_enter(context, &visit)) {
        return;
    }
    if (cuda_settings.sync_before_call && !cuda_user_streams_may_wait()) {
        cu.cuCtxSynchronize();
    }
    if (waits) {
        follow_default_stream(context, order);
    } else if (!opal_buffer_on_host(buffer)) {
        sync_copies(&buffer->memory);
    }
    cuda_leave(&visit);
    if (visit.pushed && waits) {
        follow_thread_context(order);
    }
    if (waits && opal_program_has_one_thread) {
        found_idle = context;
        cuda_locate_afresh();
        opal_has_stayed = order->mark == earlier_mark && !cuda_user_streams_exist();
    }
}

bool cuda_event_is_reached(opal_device_event_t event)
{
    cuda_visit_t visit;
    if (!cuda_context_is_alive(event.context) || cuda_enter(event.context, &visit)) {
        return true;
    }
    CUresult result = cu.cuEventQuery(event.handle);
    cuda_leave(&visit);
    if (!result) {
        cuda_time_slice_take(event.context); /* the work was most likely a kernel */
    }
    return result != CUDA_ERROR_NOT_READY;
}

void cuda_event_put(opal_device_event_t event)
{
    cuda_context_t *context = event.context;
    cuda_visit_t visit;
    if (!context->dead && context->order.spare_count < OPAL_COUNT_OF(context->order.spare)) {
        context->order.spare[context->order.spare_count++] = event.handle;
    } else if (cuda_context_is_alive(context) && !cuda_enter(context, &visit)) {
        cu.cuEventDestroy(event.handle);
        cuda_leave(&visit);
    }
}

void cuda_order_drop(cuda_context_t *context)
{
    for (size_t i = 0; i < context->order.spare_count && !context->dead; i++) {
        cu.cuEventDestroy(context->order.spare[i]);
    }
    if (context->order.follower && !context->dead) {
        cu.cuStreamDestroy(context->order.follower);
    }
    context->order.spare_count = 0;
    found_idle = NULL;
    context->order.follower = NULL;
}
