/* Chooses how an enqueued operation's data travels, and launches its runs. */

#include "ompi/mpiext/stream/operation.h"

#include "ompi/errhandler/errhandler.h"
#include "ompi/mpiext/stream/allreduce.h"
#include "ompi/mpiext/stream/arena.h"
#include "ompi/mpiext/stream/comm.h"
#include "ompi/mpiext/stream/parcel.h"
#include "ompi/mpiext/stream/stream.h"
#include "ompi/request/calls.h"
#include "ompi/request/late_status.h"
#include "opal/datatype/convertor.h"
#include "opal/runtime/board.h"
#include "opal/util/alloc.h"

#include <stdio.h>

/* Some moves of an operation, which they reference. */
typedef struct batch {
    opal_work_t work;
    ompi_operation_t *operation;
    bool is_download;
    opal_callback_t *then;
} batch_t;

/* Reserved room */

static const opal_buffer_t *sent_buffer(const ompi_operation_t *operation)
{
    return operation->pattern->collective ? &operation->pattern->call.send.first
                                          : &operation->message;
}

/* A copy that is known now spares the stream a wait for orders. But room must not be kept from an
 * operation that comes earlier, and a graph would keep it for good. Where ranks take turns, an
 * allreduce would gain nothing, as it needs its rounds in case it goes through the host. */
static void reserve_room(ompi_operation_t *operation)
{
    enum { SMALLEST_DIVISOR = 4 };
    const ompi_stream_comm_t *comm = ompi_stream_comm(operation->pattern->comm);
    bool is_parcel = operation->carriage == OMPI_AS_PARCEL;
    if (operation->graph || (!is_parcel && operation->carriage != OMPI_IN_ARENAS)) {
        return;
    }
    size_t bytes = opal_buffer_bytes(sent_buffer(operation));
    ompi_arena_t *arena = comm->site->arena;
    size_t most = (is_parcel ? arena->memory.count : comm->least_arena) / SMALLEST_DIVISOR;
    bool may =
        !arena->latecomers && bytes <= most && opal_buffer_is_contiguous(sent_buffer(operation));
    if (may && is_parcel &&
        ompi_arena_lend(comm->site, bytes, bytes, &operation->reserved,
                        &operation->reserved_slot)) {
        operation->start_rounds = 0;
    } else if (!may || is_parcel || comm->takes_turns ||
               !ompi_arena_take(comm->site, bytes, bytes, &operation->reserved)) {
        operation->is_latecomer = true;
        arena->latecomers++;
    }
}

int ompi_operation_fill_reserved(const ompi_operation_t *operation)
{
    const ompi_stream_t *stream = operation->stream;
    const opal_buffer_t *sent = sent_buffer(operation);
    opal_copy_t copy = {&stream->site->arena->memory, sent, operation->reserved.offset, 0,
                        opal_buffer_bytes(sent)};
    return stream->module->copy_on_device(stream->device, &copy);
}

static void leave_arena(const ompi_operation_t *operation)
{
    ompi_site_t *site =
        operation->pattern ? ompi_stream_comm(operation->pattern->comm)->site : NULL;
    if (!site) {
        return;
    }
    site->arena->latecomers -= operation->is_latecomer;
    if (operation->reserved.size && operation->carriage == OMPI_AS_PARCEL) {
        site->own.words->slots[operation->reserved_slot] = 0;
    } else if (operation->reserved.size) {
        ompi_arena_give(site, operation->reserved);
    }
}

/* Making one */

static void destroy(ompi_object_t *object)
{
    ompi_operation_t *operation = (ompi_operation_t *) object;
    leave_arena(operation);
    ompi_image_free(operation);
    ompi_replay_forget(operation);
    ompi_release(operation->run);
    ompi_release(operation->request);
    ompi_release(operation->stream);
    free(operation->data.buffers);
    free(operation);
}

ompi_operation_t *ompi_operation_adopt(ompi_request_t *request, ompi_stream_t *stream)
{
    ompi_operation_t *operation = opal_alloc(1, sizeof(ompi_operation_t));
    ompi_object_init(&operation->object, OMPI_OBJECT_DEAD, destroy);
    operation->request = request;
    operation->stream = stream;
    ompi_retain(request);
    ompi_retain(stream);
    return operation;
}

/* Choosing the carriage */

/* Of the buffers from `first` to `end`. */
static size_t bytes_in(const ompi_request_data_t *data, int first, int end)
{
    size_t bytes = 0;
    for (int i = first; i < end; i++) {
        bytes += opal_buffer_bytes(&data->buffers[i]);
    }
    return bytes;
}

static bool has_device_data(const ompi_request_data_t *data)
{
    for (int i = 0; i < data->count; i++) {
        if (!opal_buffer_on_host(&data->buffers[i])) {
            return true;
        }
    }
    return false;
}

static bool is_in_reach(const ompi_operation_t *operation)
{
    const ompi_stream_t *stream = operation->stream;
    bool is_admitted = stream->site;
    for (int i = 0; i < operation->data.count && is_admitted; i++) {
        const opal_buffer_t *buffer = &operation->data.buffers[i];
        is_admitted = opal_buffer_on_host(buffer) || stream->module->admit(stream->device, buffer);
    }
    return is_admitted;
}

/* What is pinned or fits the window takes one doorbell anyway, and the copy engines take no turn on
 * the GPU. */
static void choose_image(ompi_operation_t *operation, bool in_reach)
{
    const ompi_request_data_t *data = &operation->data;
    bool is_pinned = has_device_data(data) && ompi_image_pin(operation);
    if (in_reach && !is_pinned && operation->bytes > operation->stream->device->window.count / 2) {
        operation->carriage = OMPI_BY_ORDERS;
        operation->start_rounds = data->read_count > 0;
        operation->wait_rounds = data->first_written < data->count;
    }
}

static int list_message(ompi_operation_t *operation)
{
    const ompi_pattern_t *pattern = operation->pattern;
    ompi_request_data_t *data = &operation->data;
    data->is_idle = pattern->side.peer == MPI_PROC_NULL;
    if (data->is_idle) {
        return MPI_SUCCESS;
    }
    int error = ompi_p2p_buffer(&operation->message, &pattern->side);
    data->buffers = opal_duplicate(&operation->message, 1, sizeof(opal_buffer_t));
    data->count = data->read_count = 1;
    data->first_written = pattern->mode == OMPI_P2P_RECEIVE ? 0 : 1;
    return error;
}

/* A receive cannot know how its message will come, so it is ready for a parcel if one could fit. */
static void choose_for_message(ompi_operation_t *operation)
{
    const ompi_pattern_t *pattern = operation->pattern;
    bool on_device = !opal_buffer_on_host(&operation->message);
    bool receives = pattern->mode == OMPI_P2P_RECEIVE;
    bool in_reach = on_device && is_in_reach(operation);
    opal_route_t route = ompi_stream_route(pattern->comm, pattern->envelope.peer, operation->bytes,
                                           in_reach || receives);
    int rounds = ompi_parcel_rounds(pattern->comm, operation->bytes);
    operation->reason = route.reason;
    operation->takes_parcels = receives && route.way == OPAL_WAY_BOUNCE;
    if (operation->takes_parcels) {
        operation->carriage = in_reach ? OMPI_BY_ORDERS : OMPI_BY_WINDOW;
        operation->wait_rounds = rounds;
    } else if (route.way == OPAL_WAY_BOUNCE && pattern->mode != OMPI_P2P_BUFFERED_SEND) {
        operation->carriage = OMPI_AS_PARCEL;
        operation->start_rounds = rounds;
    } else {
        operation->reason = route.way == OPAL_WAY_BOUNCE ? "a buffered send keeps its data in the "
                                                           "attached buffer"
                                                         : route.reason;
        choose_image(operation, in_reach);
    }
    if (receives && operation->carriage == OMPI_BY_ORDERS) { /* which store only what came */
        operation->data.read_count = operation->start_rounds = 0;
    }
}

static void choose_for_collective(ompi_operation_t *operation)
{
    bool in_reach = has_device_data(&operation->data) && is_in_reach(operation);
    operation->reason = "this persistent collective has no circuit";
    if (ompi_request_is_persistent(operation->request) ||
        !ompi_allreduce_choose(operation, in_reach)) {
        choose_image(operation, in_reach);
    }
}

int ompi_operation_new(ompi_pattern_t *pattern, ompi_stream_t *stream, uint64_t graph,
                       ompi_operation_t **made)
{
    ompi_operation_t *operation = ompi_operation_adopt(&pattern->request, stream);
    ompi_request_data_t *data = &operation->data;
    ompi_request_t *collective = pattern->collective;
    operation->pattern = pattern;
    operation->graph = graph;
    int error =
        collective ? collective->methods->list_data(collective, data) : list_message(operation);
    if (error) {
        ompi_release(operation);
        return error;
    }
    operation->bytes = bytes_in(data, 0, data->count);
    operation->image = opal_buffer_host(NULL, has_device_data(data) ? operation->bytes : 0);
    if (!data->is_idle) {
        (collective ? choose_for_collective : choose_for_message)(operation);
        reserve_room(operation);
    }
    if (!has_device_data(data)) {
        data->count = data->read_count = data->first_written = 0;
    }
    *made = operation;
    return MPI_SUCCESS;
}

/* Moves to and from the image */

static void batch_done(opal_work_t *work)
{
    batch_t *batch = (batch_t *) work;
    ompi_operation_t *operation = batch->operation;
    operation->downloads -= batch->is_download;
    operation->error = operation->error ? operation->error : work->error;
    if (batch->then) {
        opal_defer(batch->then);
    }
    ompi_release(operation);
    free(batch);
}

/* Moves at most `bytes` of the buffers from `first` to `end`. */
static void move_image(ompi_operation_t *operation, int first, int end, size_t bytes, batch_t model)
{
    const ompi_request_data_t *data = &operation->data;
    batch_t *batch = opal_duplicate(&model, 1, sizeof model);
    batch->operation = operation;
    ompi_retain(operation);
    operation->downloads += model.is_download;
    opal_work_open(&batch->work, batch_done);
    size_t offset = bytes_in(data, 0, first);
    for (int i = first; i < end && ompi_image_get(operation); i++) {
        const opal_buffer_t *buffer = &data->buffers[i], *image = &operation->image;
        size_t length = opal_min_size(opal_buffer_bytes(buffer), bytes);
        opal_copy_t copy = model.is_download ? (opal_copy_t){image, buffer, offset, 0, length}
                                             : (opal_copy_t){buffer, image, 0, offset, length};
        ompi_moves_add_copy(&operation->stream->moves, operation, &copy, &batch->work);
        offset += length;
    }
    opal_work_drop(&batch->work, MPI_SUCCESS);
}

void ompi_operation_fetch(ompi_operation_t *operation, opal_callback_t *then)
{
    move_image(operation, 0, operation->data.read_count, SIZE_MAX,
               (batch_t){.is_download = true, .then = then});
}

/* Runs */

void ompi_operation_end(ompi_operation_t *operation, ompi_status_t status, int error)
{
    ompi_pattern_t *pattern = operation->pattern;
    operation->is_running = false;
    operation->waves = 0;
    operation->status = ompi_pattern_status(pattern, status);
    operation->error = error;
    if (pattern->operation == operation && !pattern->request.complete) {
        pattern->request.status = operation->status;
        ompi_request_complete(&pattern->request, error);
    }
}

static void run_done(ompi_request_t *run, void *argument)
{
    ompi_operation_t *operation = argument;
    const ompi_request_data_t *data = &operation->data;
    bool is_message = !operation->pattern->collective;
    ompi_parcel_forget(operation);
    if (operation->carriage != OMPI_BY_WINDOW && !operation->came_as_parcel &&
        (is_message ? !run->status.cancelled : !run->error)) {
        move_image(operation, data->first_written, data->count,
                   is_message ? run->status.bytes : SIZE_MAX, (batch_t){0});
    }
    ompi_operation_end(operation, run->status, run->error);
    ompi_release(operation);
}

static int start_run(ompi_operation_t *operation, ompi_request_t **run)
{
    const ompi_pattern_t *pattern = operation->pattern;
    if (operation->data.count && !ompi_image_get(operation)) {
        return opal_fail(MPI_ERR_NO_MEM, "there is no host memory for %zu bytes", operation->bytes);
    }
    if (pattern->collective) {
        return pattern->collective->methods->launch(pattern->collective, operation->image.address,
                                                    run);
    }
    if (operation->data.is_idle) {
        *run = ompi_p2p_without_peer(&pattern->comm->scope);
        return MPI_SUCCESS;
    }
    ompi_envelope_t envelope = pattern->envelope;
    envelope.parcel = operation->takes_parcels ? ompi_parcel_expect(operation) : 0;
    return ompi_p2p_start_after(0, operation->data.count ? &operation->image : &operation->message,
                                &envelope, pattern->mode, run);
}

void ompi_operation_launch_on_host(ompi_operation_t *operation)
{
    int error = start_run(operation, &operation->run);
    if (error) {
        operation->run = NULL;
        ompi_parcel_forget(operation);
        ompi_operation_end(operation, OMPI_STATUS_EMPTY, error);
        return;
    }
    size_t sent = bytes_in(&operation->data, 0, operation->data.first_written);
    if (sent) {
        opal_path_count(OPAL_PATH_STAGED, sent);
        opal_path_explain(OPAL_PATH_STAGED, "%s", operation->reason);
    }
    if (operation->cancel_wanted) {
        ompi_request_cancel(operation->run);
    }
    /* The run uses the image, so it holds the operation. */
    ompi_retain(operation);
    ompi_request_when_complete(operation->run, run_done, operation);
}

void ompi_operation_launch(ompi_operation_t *operation)
{
    if (!operation->pattern) {
        opal_order_t order = {.is_in_stream = true}, *outer = opal_order_shared;
        opal_order_shared = &order;
        operation->error = ompi_request_start(operation->request);
        opal_order_shared = outer;
        return;
    }
    ompi_release(operation->run);
    operation->run = NULL;
    operation->is_running = true;
    operation->came_as_parcel = false;
    if (operation->carriage == OMPI_AS_PARCEL) {
        ompi_parcel_send(operation);
    } else if (operation->carriage == OMPI_IN_ARENAS) {
        ompi_allreduce_launch(operation);
    } else {
        if (operation->pattern->collective && !ompi_request_is_persistent(operation->request)) {
            ompi_allreduce_precede(&operation->pattern->call);
        }
        ompi_operation_launch_on_host(operation);
    }
}

bool ompi_operation_is_loaded(ompi_operation_t *operation)
{
    if (operation->carriage == OMPI_AS_PARCEL && operation->waves) {
        ompi_parcel_load(operation);
    }
    return !operation->waves && !operation->downloads;
}

int ompi_operation_waves(const ompi_operation_t *operation)
{
    const ompi_request_t *request = operation->request;
    bool is_running =
        operation->pattern ? operation->is_running : request->active && !request->complete;
    return is_running && !operation->waves ? 1 : operation->waves;
}

bool ompi_operation_is_done(ompi_operation_t *operation)
{
    if (operation->carriage == OMPI_IN_ARENAS && operation->carrier) {
        ompi_allreduce_find_room(operation);
    }
    return !ompi_operation_waves(operation) && !operation->downloads;
}

int ompi_operation_finish(ompi_operation_t *operation, MPI_Status *user_status)
{
    ompi_status_t status = operation->pattern ? operation->status : OMPI_STATUS_EMPTY;
    int error = operation->error;
    if (!operation->pattern && operation->request->active) {
        ompi_retain(operation->request);
        error = ompi_request_finish(operation->request, &status);
    }
    if (user_status != MPI_STATUS_IGNORE) {
        ompi_late_status_write(user_status, &status, error ? ompi_error_export(error) : 0);
    }
    return error;
}

/* The host's calls */

/* A parcel that has been announced cannot be withdrawn. */
int ompi_operation_cancel(ompi_operation_t *operation)
{
    operation->cancel_wanted = !operation->run;
    return operation->run && operation->carriage != OMPI_AS_PARCEL
               ? ompi_request_cancel(operation->run)
               : MPI_SUCCESS;
}

int ompi_operation_abandon(ompi_operation_t *operation)
{
    if (operation->graph || operation->data.first_written < operation->data.count) {
        return opal_fail(MPI_ERR_REQUEST, "a request that was started in a graph, or that receives "
                                          "into device memory, must be waited for");
    }
    operation->is_abandoned = true;
    if (operation->takes_parcels) {
        ompi_moves_flush(&operation->stream->moves, operation);
    }
    return MPI_SUCCESS;
}

int ompi_operation_deliver(ompi_operation_t *operation)
{
    ompi_request_data_t *data = &operation->data;
    ompi_moves_flush(&operation->stream->moves, operation);
    int error = operation->error;
    while (operation->carriage == OMPI_BY_WINDOW && operation->image.address &&
           data->first_written < data->count) {
        int index = data->first_written++;
        const opal_buffer_t *buffer = &data->buffers[index];
        int failure = opal_copy(buffer, 0, &operation->image, bytes_in(data, 0, index),
                                opal_buffer_bytes(buffer));
        error = error ? error : failure;
    }
    return error;
}

void ompi_operation_describe(const ompi_operation_t *operation, char *text, size_t size)
{
    const ompi_request_t *run = operation->pattern ? operation->run : operation->request;
    if (run) {
        ompi_request_describe(run, text, size);
    } else if (operation->is_running) {
        (void) snprintf(text, size, "the other ranks' allreduce on %s",
                        ompi_comm_label(operation->pattern->comm));
    } else {
        (void) snprintf(text, size, "a CUDA stream to reach an enqueued operation");
    }
}
