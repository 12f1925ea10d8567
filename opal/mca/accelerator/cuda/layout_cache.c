/* Keeps copies of layouts in device memory, for the kernels. */
#include "opal/mca/accelerator/cuda/layout_cache.h"

#include "opal/mca/accelerator/cuda/batch.h"
#include "opal/mca/accelerator/cuda/scratch.h"
#include "opal/mca/accelerator/cuda/settings.h"
#include "opal/mca/accelerator/cuda/submission.h"
#include "opal/mca/accelerator/cuda/user_stream.h"
#include "opal/util/alloc.h"

enum { MOST_LAYOUTS = 4096, SHARE_OF_DEVICE_LIMIT = 8 };

/* The driver has read pageable memory by the time it returns, and the stream orders the rest. */
static CUresult upload(cuda_context_t *context, const opal_buffer_t *copy,
                       const opal_layout_t *layout)
{
    cuda_visit_t visit;
    CUresult result = cuda_enter(context, &visit);
    if (!result) {
        cuda_submission_begin();
        result = cu.cuMemcpyAsync(cuda_address(copy->address), cuda_address(layout),
                                  layout->footprint, context->streams[CUDA_STREAM_KERNELS].handle);
        cuda_submission_end();
        cuda_leave(&visit);
    }
    return result;
}

uint64_t cuda_layout_on_device(cuda_context_t *context, const opal_layout_t *layout)
{
    const opal_buffer_t *cached = opal_hash_get(&context->layouts.by_id, layout->id);
    if (cached) {
        return cuda_address(cached->address);
    }
    opal_buffer_t copy;
    if (!cuda_scratch_get(context, OPAL_MEMORY_DEVICE, layout->footprint, &copy)) {
        return 0;
    }
    if (upload(context, &copy, layout)) {
        cuda_scratch_put(&copy);
        return 0;
    }
    opal_hash_put(&context->layouts.by_id, layout->id, opal_duplicate(&copy, 1, sizeof copy));
    context->layouts.bytes += layout->footprint;
    return cuda_address(copy.address);
}

/* Two layouts are spared whatever their size, or a huge one would be uploaded for every copy. */
void cuda_layouts_trim(cuda_context_t *context)
{
    size_t count = context->layouts.by_id.count;
    size_t bound = cuda_settings.device_limit / SHARE_OF_DEVICE_LIMIT;
    cuda_visit_t visit;
    if ((count < MOST_LAYOUTS && (count <= 2 || context->layouts.bytes <= bound)) ||
        cuda_user_streams_may_wait() || cuda_enter(context, &visit)) {
        return;
    }
    cuda_batch_launch(context);
    if (!cu.cuStreamSynchronize(context->streams[CUDA_STREAM_KERNELS].handle)) {
        cuda_layouts_drop(context);
    }
    cuda_leave(&visit);
}

void cuda_layouts_drop(cuda_context_t *context)
{
    opal_buffer_t *copy;
    OPAL_HASH_EACH (copy, &context->layouts.by_id) {
        cuda_scratch_put(copy);
        free(copy);
    }
    opal_hash_clear(&context->layouts.by_id);
    context->layouts.bytes = 0;
}
