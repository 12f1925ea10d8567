/* Copies that the driver makes, with no kernel of ours. */
#include "opal/mca/accelerator/cuda/driver_copy.h"

#include "opal/datatype/layout_seek.h"
#include "opal/mca/accelerator/cuda/settings.h"
#include "opal/mca/accelerator/cuda/stream.h"
#include "opal/mca/accelerator/cuda/submission.h"
#include "opal/mca/accelerator/cuda/time_slice.h"
#include "opal/mca/accelerator/cuda/user_stream.h"

/* Pieces of one length, `pitch` apart on the scattered side and end to end on the other. */
struct rows {
    CUstream stream;
    bool gathering;
    CUdeviceptr origin; /* of the scattered side */
    CUdeviceptr scattered, packed;
    size_t width, pitch, count;
};

cuda_spacing_t cuda_spacing_of(const opal_buffer_t *buffer)
{
    const opal_layout_t *layout = buffer->layout;
    size_t width = layout->size;
    ptrdiff_t pitch = layout->extent;
    if (!layout->one_piece) {
        const opal_layout_node_t *root = opal_layout_node(layout, layout->root);
        bool even = buffer->count == 1 && root->kind == OPAL_NODE_STRIDED && !root->child;
        width = even ? root->part_size : width;
        pitch = even ? root->stride : 0;
    }
    bool fits = pitch > (ptrdiff_t) width && pitch <= INT32_MAX;
    return (cuda_spacing_t){width, fits ? (size_t) pitch : 0};
}

CUresult cuda_copy_rows(CUdeviceptr to, size_t to_pitch, CUdeviceptr from, size_t from_pitch,
                        size_t width, size_t count, CUstream stream)
{
    if (count == 1) {
        return cu.cuMemcpyAsync(to, from, width, stream);
    }
    CUDA_MEMCPY2D rows = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = from,
                          .srcPitch = from_pitch,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = to,
                          .dstPitch = to_pitch,
                          .WidthInBytes = width,
                          .Height = count};
    return cu.cuMemcpy2DAsync(&rows, stream);
}

/* The driver gives a small plain upload to the compute engine, and one in rows to a copy engine. */
static CUresult upload_in_rows(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    size_t half = bytes / 2;
    CUresult result = cuda_copy_rows(to, half, from, half, half, 2, stream);
    if (!result && bytes % 2) {
        result = cuda_copy_rows(to + bytes - 2, 1, from + bytes - 2, 1, 1, 2, stream);
    }
    return result;
}

/* The compute engine uploads a little data sooner than a copy engine. But another rank may have it,
 * or it may be stuck behind a stream that waits. */
static bool avoids_compute_engine(cuda_context_t *context)
{
    return cuda_user_streams_exist() || cuda_time_slice_is_shared(context);
}

static CUresult issue_rows(struct rows *rows)
{
    CUresult result = rows->gathering
                          ? cuda_copy_rows(rows->packed, rows->width, rows->scattered, rows->pitch,
                                           rows->width, rows->count, rows->stream)
                          : cuda_copy_rows(rows->scattered, rows->pitch, rows->packed, rows->width,
                                           rows->width, rows->count, rows->stream);
    rows->packed += rows->width * rows->count;
    return result;
}

static int add_row(void *context, ptrdiff_t displacement, size_t length)
{
    struct rows *rows = context;
    CUdeviceptr address = rows->origin + (CUdeviceptr) displacement;
    size_t distance = address - rows->scattered;
    if (rows->count == 1) {
        rows->pitch = distance;
    }
    if (rows->count > 0 && length == rows->width && rows->pitch >= length &&
        rows->pitch <= INT32_MAX && distance == rows->count * rows->pitch) {
        rows->count++;
        return CUDA_SUCCESS;
    }
    CUresult result = rows->count > 0 ? issue_rows(rows) : CUDA_SUCCESS;
    rows->scattered = address;
    rows->width = length;
    rows->count = 1;
    return (int) result;
}

CUresult cuda_issue_copy(cuda_context_t *context, const opal_copy_t *copy, CUstream stream)
{
    CUdeviceptr to = cuda_address(opal_buffer_first_byte(copy->to)) + copy->to_offset;
    CUdeviceptr from = cuda_address(opal_buffer_first_byte(copy->from)) + copy->from_offset;
    bool gathering = opal_buffer_is_contiguous(copy->to);
    if (gathering && opal_buffer_is_contiguous(copy->from)) {
        bool in_rows = opal_buffer_on_host(copy->from) && copy->bytes > 1 &&
                       copy->bytes < cuda_settings.small_upload && avoids_compute_engine(context);
        return in_rows ? upload_in_rows(to, from, copy->bytes, stream)
                       : cu.cuMemcpyAsync(to, from, copy->bytes, stream);
    }
    const opal_buffer_t *scattered = gathering ? copy->from : copy->to;
    struct rows rows = {.stream = stream,
                        .gathering = gathering,
                        .origin = cuda_address(scattered->address),
                        .packed = gathering ? to : from};
    CUresult result = (CUresult) opal_layout_visit(scattered->layout,
                                                   gathering ? copy->from_offset : copy->to_offset,
                                                   copy->bytes, add_row, &rows);
    return result ? result : issue_rows(&rows);
}

static cuda_stream_kind_t stream_for(const opal_copy_t *copy)
{
    if (opal_buffer_on_host(copy->from)) {
        return CUDA_STREAM_UPLOAD;
    }
    return opal_buffer_on_host(copy->to) ? CUDA_STREAM_DOWNLOAD : CUDA_STREAM_DEVICE_TO_DEVICE;
}

/* The work is held even after a failure, since earlier pieces may be under way. */
void cuda_copy_by_driver(cuda_context_t *context, const opal_copy_t *copy, opal_work_t *work)
{
    cuda_stream_kind_t kind = stream_for(copy);
    cuda_visit_t visit;
    CUresult result = cuda_enter(context, &visit);
    if (!result) {
        result = cuda_stream_open(context, kind);
        if (!result) {
            cuda_submission_begin();
            result = cuda_issue_copy(context, copy, context->streams[kind].handle);
            cuda_submission_end();
            cuda_stream_hold(context, kind, work);
        }
        cuda_leave(&visit);
    }
    if (result) {
        opal_work_fail(work, cuda_fail(result, "a copy on the GPU"));
    } else if (kind == CUDA_STREAM_DEVICE_TO_DEVICE) {
        cuda_time_slice_take(context);
    }
    if (!result && (copy->to->memory.kind == OPAL_MEMORY_MANAGED ||
                    copy->from->memory.kind == OPAL_MEMORY_MANAGED)) {
        cuda_stream_unlock_managed(context, kind);
    }
}
