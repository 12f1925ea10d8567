/* Opens the streams that operations are enqueued on, and adds commands to them. */
#include "opal/mca/accelerator/cuda/user_stream.h"

#include "opal/mca/accelerator/cuda/batch.h"
#include "opal/mca/accelerator/cuda/circuit.h"
#include "opal/mca/accelerator/cuda/driver_copy.h"
#include "opal/mca/accelerator/cuda/launch.h"
#include "opal/mca/accelerator/cuda/scratch.h"
#include "opal/mca/accelerator/cuda/service.h"
#include "opal/mca/accelerator/cuda/submission.h"
#include "opal/mca/accelerator/cuda/time_slice.h"
#include "opal/mca/accelerator/cuda/transfer.h"
#include "opal/util/alloc.h"
#include "opal/util/lock.h"

#include <string.h>

enum { MOST_IDLE_LAYOUTS = 64, STEPS_IN_A_CALL = 128 };

/* The program's, that is. */
static opal_list_t open_streams;
static atomic_size_t open_count;

int cuda_user_stream_enter(const cuda_user_stream_t *stream, cuda_visit_t *visit)
{
    CUresult result = cuda_enter(stream->context, visit);
    if (result) {
        return cuda_fail(result, "entering the stream's context");
    }
    opal_unlock();
    cuda_submission_begin();
    return OPAL_SUCCESS;
}

int cuda_user_stream_leave(cuda_visit_t *visit, CUresult result, const char *action)
{
    cuda_submission_end();
    cuda_leave(visit);
    opal_lock();
    return result ? cuda_fail(result, action) : OPAL_SUCCESS;
}

/* `graph` is NULL unless the stream is being captured. */
static CUresult ask_about_capture(cuda_user_stream_t *stream, cuuint64_t *id, CUgraph *graph)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = cu.cuStreamGetCaptureInfo_v2(stream->handle, &status, id, graph, NULL, NULL);
    if (result || status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        *graph = NULL;
    }
    stream->is_captured = *graph;
    return status == CU_STREAM_CAPTURE_STATUS_INVALIDATED ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                                                          : result;
}

/* Opening and closing */

static void drop_layouts(cuda_user_stream_t *stream)
{
    opal_buffer_t *copy;
    OPAL_HASH_EACH (copy, &stream->layouts) {
        cuda_scratch_put(copy);
        free(copy);
    }
    opal_hash_clear(&stream->layouts);
}

static void close_stream(opal_stream_t *base)
{
    cuda_user_stream_t *stream = cuda_user_stream(base);
    cuda_visit_t visit;
    if (cuda_context_is_alive(stream->context) && !cuda_enter(stream->context, &visit)) {
        for (size_t i = 0; i < stream->point_count; i++) {
            cu.cuEventDestroy(stream->points[i]);
        }
        if (stream->is_aside && stream->handle) {
            cu.cuStreamDestroy(stream->handle);
        }
        cuda_leave(&visit);
    }
    if (!stream->is_aside) {
        opal_list_remove(&open_streams, &stream->link);
        open_count--;
    }
    free((void *) stream->points);
    drop_layouts(stream);
    const opal_buffer_t *blocks[] = {&base->window, &stream->mailbox, &stream->crew};
    for (size_t i = 0; i < OPAL_COUNT_OF(blocks); i++) {
        if (blocks[i]->address) {
            cuda_scratch_put(blocks[i]);
        }
    }
    free(stream);
}

static cuda_user_stream_t *new_stream(cuda_context_t *context)
{
    cuda_user_stream_t *stream = opal_alloc(1, sizeof *stream);
    stream->context = context;
    stream->base.near = opal_buffer_host(NULL, 0);
    stream->base.near.memory = (opal_memory_t){.kind = OPAL_MEMORY_DEVICE, .context = context};
    stream->base.has_kernels =
        cuda_kernels_ready(context, NULL) &&
        cuda_scratch_get(context, OPAL_MEMORY_DEVICE, sizeof(cuda_crew_t), &stream->crew);
    cuda_time_slice_take(context);
    return stream;
}

static int prepare_stream(cuda_user_stream_t *stream)
{
    cuda_mailbox_t *mailbox = memset(stream->mailbox.address, 0, sizeof *mailbox);
    stream->base.bell = (_Atomic uint32_t *) &mailbox->bell;
    stream->base.positions = (_Atomic uint32_t *) mailbox->positions;
    stream->base.bell_address = opal_device_address(&stream->mailbox, &mailbox->bell);
    stream->base.positions_address = opal_device_address(&stream->mailbox, mailbox->positions);
    cuda_visit_t visit;
    int error = cuda_user_stream_enter(stream, &visit);
    if (error) {
        return error;
    }
    cuuint64_t id;
    CUgraph graph = NULL;
    CUresult result = ask_about_capture(stream, &id, &graph);
    result = result || !stream->base.has_kernels ? result : cuda_prepare_crew(stream);
    return cuda_user_stream_leave(&visit, result, "preparing the stream");
}

static int open_stream(void *handle, size_t window_bytes, opal_stream_t **opened)
{
    CUcontext context_handle;
    cuda_context_t *context = NULL;
    unsigned flags = 0;
    CUresult result = cu.cuStreamGetCtx(handle, &context_handle);
    result = result ? result : cu.cuStreamGetFlags(handle, &flags);
    result = result ? result : cuda_context_find(context_handle, &context);
    if (result) {
        return cuda_fail(result, "finding the stream's context");
    }
    cuda_user_stream_t *stream = new_stream(context);
    stream->handle = handle;
    stream->base.blocks_default_stream = !(flags & CU_STREAM_NON_BLOCKING);
    opal_list_append(&open_streams, &stream->link);
    open_count++;
    bool is_pinned =
        cuda_scratch_get(context, OPAL_MEMORY_PINNED, window_bytes, &stream->base.window) &&
        cuda_scratch_get(context, OPAL_MEMORY_PINNED, sizeof(cuda_mailbox_t), &stream->mailbox);
    int error = is_pinned ? prepare_stream(stream)
                          : opal_fail(OPAL_ERR_NO_MEMORY,
                                      "%zu bytes could not be pinned for the stream. Raise "
                                      "accelerator_cuda_pinned_limit, or lower mpi_stream_window.",
                                      window_bytes);
    if (error) {
        close_stream(&stream->base);
        return error;
    }
    *opened = &stream->base;
    return OPAL_SUCCESS;
}

static int open_aside(const opal_buffer_t *near, opal_stream_t **opened)
{
    cuda_user_stream_t *stream = new_stream(near->memory.context);
    stream->is_aside = true;
    cuda_visit_t visit;
    CUresult result = cuda_enter(stream->context, &visit);
    if (!result) {
        result = cu.cuStreamCreate(&stream->handle, CU_STREAM_NON_BLOCKING);
        cuda_leave(&visit);
    }
    if (result) {
        close_stream(&stream->base);
        return cuda_fail(result, "making a stream");
    }
    *opened = &stream->base;
    return OPAL_SUCCESS;
}

static int drain(opal_stream_t *base)
{
    cuda_visit_t visit;
    if (!cuda_context_is_alive(cuda_user_stream(base)->context)) {
        return OPAL_SUCCESS;
    }
    int error = cuda_user_stream_enter(cuda_user_stream(base), &visit);
    cuda_submission_end();
    return error ? error
                 : cuda_user_stream_leave(&visit, cu.cuCtxSynchronize(),
                                          "waiting for the stream's work");
}

/* Commands */

uint64_t cuda_user_stream_layout(const cuda_user_stream_t *stream, const opal_buffer_t *buffer)
{
    const opal_buffer_t *copy = opal_buffer_is_contiguous(buffer)
                                    ? NULL
                                    : opal_hash_get(&stream->layouts, buffer->layout->id);
    return copy ? opal_device_address(copy, copy->address) : 0;
}

static bool admit(opal_stream_t *base, const opal_buffer_t *buffer)
{
    cuda_user_stream_t *stream = cuda_user_stream(base);
    const opal_layout_t *layout = buffer->layout;
    opal_buffer_t copy;
    if (!base->has_kernels || !cuda_can_reach(&base->near, buffer)) {
        return false;
    }
    if (opal_buffer_is_contiguous(buffer) || opal_hash_get(&stream->layouts, layout->id)) {
        return true;
    }
    if (!cuda_scratch_get(stream->context, OPAL_MEMORY_PINNED, layout->footprint, &copy)) {
        return false;
    }
    memcpy(copy.address, layout, layout->footprint);
    opal_hash_put(&stream->layouts, layout->id, opal_duplicate(&copy, 1, sizeof copy));
    return true;
}

static CUresult launch_copy(const cuda_user_stream_t *stream, const opal_copy_t *copy,
                            CUdeviceptr layout)
{
    cuda_few_copies_t batch = {.copies[0] =
                                   cuda_batch_entry(stream->context, copy, layout, layout)};
    for (int i = 1; i < CUDA_FEW_COPIES; i++) {
        batch.copies[i].end_block = UINT32_MAX;
    }
    return cuda_launch_in(stream, CUDA_KERNEL_COPY_FEW, batch.copies[0].end_block, &batch);
}

/* The pitch is zero unless the part is made of whole rows of a buffer with gaps. */
static cuda_spacing_t rows_of(const opal_stream_copy_t *part)
{
    if (opal_buffer_is_contiguous(&part->buffer)) {
        return (cuda_spacing_t){0};
    }
    cuda_spacing_t rows = cuda_spacing_of(&part->buffer);
    bool whole = rows.pitch && rows.pitch <= INT32_MAX && part->offset % rows.width == 0 &&
                 part->bytes % rows.width == 0;
    return whole ? rows : (cuda_spacing_t){0};
}

static CUresult copy_in_rows(const cuda_user_stream_t *stream, const opal_stream_copy_t *part,
                             bool to_host, size_t width, size_t pitch)
{
    CUdeviceptr packed = cuda_address(part->pinned);
    CUdeviceptr rows =
        cuda_address(opal_buffer_first_byte(&part->buffer)) + part->offset / width * pitch;
    size_t count = part->bytes / width;
    return to_host ? cuda_copy_rows(packed, width, rows, pitch, width, count, stream->handle)
                   : cuda_copy_rows(rows, pitch, packed, width, width, count, stream->handle);
}

/* A copy engine is preferred to a kernel, which would take the GPU from a process that shares it.
 */
static int add_copy(opal_stream_t *base, const opal_stream_copy_t *part, bool to_host)
{
    cuda_user_stream_t *stream = cuda_user_stream(base);
    const opal_buffer_t *buffer = &part->buffer;
    opal_buffer_t pinned = opal_buffer_host(part->pinned, part->bytes);
    opal_copy_t copy = to_host ? (opal_copy_t){&pinned, buffer, 0, part->offset, part->bytes}
                               : (opal_copy_t){buffer, &pinned, part->offset, 0, part->bytes};
    cuda_spacing_t rows = rows_of(part);
    CUdeviceptr layout =
        !rows.pitch && admit(base, buffer) ? cuda_user_stream_layout(stream, buffer) : 0;
    cuda_visit_t visit;
    int error = cuda_user_stream_enter(stream, &visit);
    if (error) {
        return error;
    }
    pinned.memory = part->block->memory;
    CUresult result = rows.pitch ? copy_in_rows(stream, part, to_host, rows.width, rows.pitch)
                      : layout   ? launch_copy(stream, &copy, layout)
                                 : cuda_issue_copy(stream->context, &copy, stream->handle);
    return cuda_user_stream_leave(&visit, result, "adding a copy to the stream");
}

static int copy_on_device(opal_stream_t *base, const opal_copy_t *copy)
{
    cuda_visit_t visit;
    int error = cuda_user_stream_enter(cuda_user_stream(base), &visit);
    return error ? error
                 : cuda_user_stream_leave(&visit, launch_copy(cuda_user_stream(base), copy, 0),
                                          "adding a copy to the stream");
}

static CUstreamBatchMemOpParams describe_step(const opal_word_step_t *step)
{
    CUstreamBatchMemOpParams params = {0};
    if (step->action == OPAL_WORD_AWAIT_BITS) {
        params.waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
        params.waitValue.address = step->address;
        params.waitValue.value64 = step->value;
        params.waitValue.flags = CU_STREAM_WAIT_VALUE_AND;
    } else {
        params.writeValue.operation = step->action == OPAL_WORD_WRITE
                                          ? CU_STREAM_MEM_OP_WRITE_VALUE_32
                                          : CU_STREAM_MEM_OP_WRITE_VALUE_64;
        params.writeValue.address = step->address;
        params.writeValue.value64 =
            step->value * (step->action == OPAL_WORD_WRITE ? 1 : OPAL_FLAG_SET);
    }
    return params;
}

static int add_steps(opal_stream_t *base, const opal_word_step_t *steps, size_t count)
{
    cuda_visit_t visit;
    int error = cuda_user_stream_enter(cuda_user_stream(base), &visit);
    if (error) {
        return error;
    }
    CUresult result = CUDA_SUCCESS;
    CUstreamBatchMemOpParams batch[STEPS_IN_A_CALL];
    for (unsigned size = 0; count > 0 && !result; steps++, count--) {
        if (steps->action != OPAL_WORD_FENCE) {
            batch[size++] = describe_step(steps);
        }
        if (size == STEPS_IN_A_CALL || (count == 1 && size > 0)) {
            result = cu.cuStreamBatchMemOp(cuda_user_stream(base)->handle, size, batch, 0);
            size = 0;
        }
    }
    return cuda_user_stream_leave(&visit, result, "adding a wait to the stream");
}

/* Graphs */

static int capture(opal_stream_t *base, uint64_t *number)
{
    cuda_user_stream_t *stream = cuda_user_stream(base);
    cuda_visit_t visit;
    int error = cuda_user_stream_enter(stream, &visit);
    if (error) {
        return error;
    }
    cuuint64_t id = 0;
    CUgraph graph = NULL;
    CUresult result = ask_about_capture(stream, &id, &graph);
    *number = graph ? id + 1 : 0;
    /* Each call asks this first, and an unpacking kernel may outlast the last doorbell. */
    bool can_drop_layouts = stream->layouts.count > MOST_IDLE_LAYOUTS && !result && !graph &&
                            !base->has_doorbells && !cu.cuStreamQuery(stream->handle);
    error = cuda_user_stream_leave(&visit, result, "asking whether the stream is being captured");
    if (can_drop_layouts) {
        drop_layouts(stream);
    }
    return error;
}

static opal_graph_place_t *place(opal_stream_t *base)
{
    cuda_visit_t visit;
    if (cuda_user_stream_enter(cuda_user_stream(base), &visit)) {
        return NULL;
    }
    CUstreamCaptureStatus status;
    cuuint64_t id;
    const CUgraphNode *nodes = NULL;
    size_t count = 0;
    opal_graph_place_t *found = NULL;
    if (!cu.cuStreamGetCaptureInfo_v2(cuda_user_stream(base)->handle, &status, &id, NULL, &nodes,
                                      &count)) {
        found = opal_alloc(1, sizeof *found + count * sizeof(void *));
        for (; found->count < count; found->count++) {
            found->nodes[found->count] = nodes[found->count];
        }
    }
    cuda_user_stream_leave(&visit, CUDA_SUCCESS, NULL);
    return found;
}

static int go_to(opal_stream_t *base, opal_graph_place_t *where, bool joins)
{
    cuda_visit_t visit;
    int error = cuda_user_stream_enter(cuda_user_stream(base), &visit);
    if (error) {
        return error;
    }
    CUresult result = cu.cuStreamUpdateCaptureDependencies(
        cuda_user_stream(base)->handle, (CUgraphNode *) where->nodes, where->count,
        joins ? CU_STREAM_ADD_CAPTURE_DEPENDENCIES : CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    return cuda_user_stream_leave(&visit, result, "placing a start in the graph");
}

static int watch_graph(opal_stream_t *base, void (*ended)(void *), void *argument)
{
    cuda_visit_t visit;
    int error = cuda_user_stream_enter(cuda_user_stream(base), &visit);
    if (error) {
        return error;
    }
    cuuint64_t id;
    CUgraph graph = NULL;
    CUuserObject object;
    CUresult result = ask_about_capture(cuda_user_stream(base), &id, &graph);
    result = result ? result
                    : cu.cuUserObjectCreate(&object, argument, ended, 1,
                                            CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    /* If this fails, the object keeps its reference, so that `ended` is never called. */
    result =
        result ? result : cu.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
    return cuda_user_stream_leave(&visit, result, "tying the library's state to the graph");
}

static int add_point(opal_stream_t *base, size_t point)
{
    cuda_user_stream_t *stream = cuda_user_stream(base);
    CUevent made = NULL, event = point < stream->point_count ? stream->points[point] : NULL;
    cuda_visit_t visit;
    int error = cuda_user_stream_enter(stream, &visit);
    if (error) {
        return error;
    }
    CUresult result = event ? CUDA_SUCCESS : cu.cuEventCreate(&made, CU_EVENT_DISABLE_TIMING);
    result = result ? result
                    : cu.cuEventRecordWithFlags(event ? event : made, stream->handle,
                                                CU_EVENT_RECORD_EXTERNAL);
    error = cuda_user_stream_leave(&visit, result, "adding an event to the graph");
    if (made) {
        stream->points = (CUevent *) opal_grow((void *) stream->points, stream->point_count,
                                               &stream->point_capacity, sizeof(CUevent));
        stream->points[stream->point_count++] = made;
    }
    return error;
}

static bool is_before(opal_stream_t *base, size_t point)
{
    const cuda_user_stream_t *stream = cuda_user_stream(base);
    CUevent event = point < stream->point_count ? stream->points[point] : NULL;
    cuda_visit_t visit;
    if (!event || !cuda_context_is_alive(stream->context) ||
        cuda_user_stream_enter(stream, &visit)) {
        return false;
    }
    CUresult result = cu.cuEventQuery(event);
    cuda_user_stream_leave(&visit, CUDA_SUCCESS, NULL);
    return result == CUDA_ERROR_NOT_READY;
}

static bool is_launched(const cuda_user_stream_t *stream)
{
    cuda_visit_t visit;
    if (!stream->point_count || !cuda_context_is_alive(stream->context) ||
        cuda_enter(stream->context, &visit)) {
        return false;
    }
    CUresult result = cu.cuEventQuery(stream->points[0]);
    cuda_leave(&visit);
    return result != CUDA_SUCCESS;
}

/* The progress thread runs beside the program, which may launch a graph at any moment. A graph that
 * is past the event has told the stream's owner. */
bool cuda_user_streams_may_wait(void)
{
    OPAL_LIST_EACH (stream, &open_streams, cuda_user_stream_t, link) {
        const opal_stream_t *base = &stream->base;
        if (base->has_doorbells &&
            (opal_is_progress_thread || is_launched(stream) || base->is_expected(base->owner))) {
            return true;
        }
    }
    return false;
}

bool cuda_user_streams_exist(void)
{
    return open_count > 0;
}

static int count_sharers(opal_stream_t *base)
{
    return cuda_time_slice_users(cuda_user_stream(base)->context);
}

static bool has_ordinary_work(void)
{
    OPAL_LIST_EACH (context, &cuda_contexts, cuda_context_t, link) {
        for (int kind = 0; kind < CUDA_STREAM_COUNT; kind++) {
            if (!opal_list_is_empty(&context->streams[kind].holds)) {
                return true;
            }
        }
    }
    return false;
}

static int explain(int result)
{
    return cuda_fail((CUresult) result, "running a persistent request on the GPU");
}

const opal_stream_module_t cuda_user_stream_module = {
    .open = open_stream,
    .open_aside = open_aside,
    .drain = drain,
    .close = close_stream,
    .count_sharers = count_sharers,
    .has_ordinary_work = has_ordinary_work,
    .copy = add_copy,
    .copy_on_device = copy_on_device,
    .add_steps = add_steps,
    .serve = cuda_serve,
    .add_steps_kernel = cuda_add_steps_kernel,
    .add_jobs = cuda_circuit_add_jobs,
    .serve_aside = cuda_serve_aside,
    .explain = explain,
    .admit = admit,
    .order_copy = cuda_order_copy,
    .order_reduction = cuda_order_reduction,
    .post_order = cuda_post_order,
    .order_is_out = cuda_order_is_out,
    .make_circuit = cuda_make_circuit,
    .free_circuit = cuda_free_circuit,
    .is_plain = cuda_circuit_is_plain,
    .can_reach = cuda_can_reach,
    .capture = capture,
    .place = place,
    .go_to = go_to,
    .add_point = add_point,
    .is_before = is_before,
    .watch_graph = watch_graph,
};
