/* Turns each enqueue call into doorbells. */

#include "ompi/errhandler/errhandler.h"
#include "ompi/mpiext/stream/calls.h"
#include "ompi/mpiext/stream/comm.h"
#include "ompi/mpiext/stream/prequest.h"
#include "ompi/mpiext/stream/stream.h"
#include "ompi/request/calls.h"
#include "ompi/request/late_status.h"
#include "opal/datatype/regions.h"
#include "opal/util/alloc.h"
#include "opal/util/clock.h"

/* Parts start at such boundaries of the window, where copies are fastest. */
enum { PART_ALIGNMENT = 64 };

/* The doorbells of one call. After an error it adds nothing more. */
typedef struct agenda {
    ompi_stream_t *stream;
    uint64_t graph;
    ompi_doorbell_t *doorbell; /* the one being filled, or NULL */
    size_t loaded, stored;     /* how much of the window the doorbell uses, before and after */
    int error;
} agenda_t;

/* The lock is let go between the commands of a call, so the call takes the stream for itself. */
static agenda_t open_agenda(const ompi_comm_t *comm)
{
    ompi_stream_t *stream = ompi_stream_comm(comm)->stream;
    ompi_retain(stream);
    opal_waiter_t waiter = {0};
    while (stream->taken_at) {
        opal_wait_step(&waiter);
    }
    opal_wait_end(&waiter);
    stream->taken_at = opal_now();
    opal_in_stream_order = true;
    agenda_t agenda = {.stream = stream};
    agenda.error = stream->module->capture(stream->device, &agenda.graph);
    return agenda;
}

static void submit(agenda_t *agenda)
{
    ompi_doorbell_t *doorbell = agenda->doorbell;
    if (doorbell && !agenda->error) {
        agenda->error = ompi_doorbell_submit(doorbell, agenda->stream, agenda->graph);
    }
    for (size_t i = 0; doorbell && !agenda->error && i < doorbell->action_count; i++) {
        if (doorbell->actions[i].kind == OMPI_ACTION_WAIT) {
            ompi_image_pass_on(doorbell->actions[i].operation);
        }
    }
    for (size_t i = 0; doorbell && i < doorbell->use_count; i++) {
        doorbell->uses[i].circuit->steps_ahead -= doorbell->uses[i].roles == OPAL_CIRCUIT_STARTS;
    }
    ompi_release(doorbell);
    agenda->doorbell = NULL;
    agenda->loaded = agenda->stored = 0;
}

static ompi_doorbell_t *doorbell_of(agenda_t *agenda)
{
    if (!agenda->doorbell) {
        agenda->doorbell = ompi_doorbell_new();
    }
    return agenda->doorbell;
}

static void add_action(agenda_t *agenda, ompi_action_kind_t kind, ompi_operation_t *operation)
{
    ompi_doorbell_add(doorbell_of(agenda), (ompi_action_t){.kind = kind, .operation = operation});
}

static void add_use(agenda_t *agenda, ompi_circuit_t *circuit, unsigned roles)
{
    if (doorbell_of(agenda)->use_count == OPAL_MOST_CIRCUITS) {
        submit(agenda);
    }
    ompi_doorbell_use(doorbell_of(agenda), circuit, roles);
}

static int close_agenda(agenda_t *agenda)
{
    submit(agenda);
    agenda->stream->taken_at = 0;
    opal_in_stream_order = false;
    ompi_release(agenda->stream);
    return agenda->error;
}

/* The loading or storing of one buffer, whose image starts at the action's offset. */
typedef struct transfer {
    agenda_t *agenda;
    ompi_action_t action;
} transfer_t;

/* Gives the start of a part a place in the window, and shortens it to what fits. */
static void place_in_window(agenda_t *agenda, ompi_action_t *action)
{
    const opal_buffer_t *window = &agenda->stream->device->window;
    size_t *used = action->kind == OMPI_ACTION_LOAD ? &agenda->loaded : &agenda->stored;
    size_t room = window->count / 2;
    if (*used >= room) {
        submit(agenda);
    }
    action->part.block = window;
    action->part.pinned = (char *) window->address + *used;
    action->part.bytes = opal_min_size(action->part.bytes, room - *used);
    *used += opal_round_up(action->part.bytes, PART_ALIGNMENT);
}

static void place_in_image(const agenda_t *agenda, ompi_action_t *action)
{
    action->part.block = &agenda->stream->images.memory;
    action->part.pinned = (char *) action->operation->image.address + action->image_offset;
}

static int add_region(void *context, const opal_buffer_t *region, size_t offset, size_t bytes)
{
    const transfer_t *transfer = context;
    agenda_t *agenda = transfer->agenda;
    for (size_t end = offset + bytes; offset < end && !agenda->error;) {
        ompi_action_t action = transfer->action;
        action.image_offset += offset;
        action.part =
            (opal_stream_copy_t){.buffer = *region, .offset = offset, .bytes = end - offset};
        if (!opal_buffer_on_host(region)) {
            if (action.operation->is_pinned) {
                place_in_image(agenda, &action);
            } else {
                place_in_window(agenda, &action);
            }
        }
        ompi_doorbell_add(doorbell_of(agenda), action);
        offset += action.part.bytes;
    }
    return agenda->error;
}

static void add_transfers(agenda_t *agenda, ompi_operation_t *operation, ompi_action_kind_t kind)
{
    const ompi_request_data_t *data = &operation->data;
    transfer_t transfer = {agenda, {.kind = kind, .operation = operation}};
    for (int i = 0; i < data->count && !agenda->error; i++) {
        const opal_buffer_t *buffer = &data->buffers[i];
        size_t bytes = opal_buffer_bytes(buffer);
        if (kind == OMPI_ACTION_LOAD ? i < data->read_count : i >= data->first_written) {
            agenda->error = buffer->memory.kind == OPAL_MEMORY_MIXED
                                ? opal_buffer_visit_regions(buffer, 0, bytes, add_region, &transfer)
                                : add_region(&transfer, buffer, 0, bytes);
        }
        transfer.action.image_offset += bytes;
    }
}

/* Returns a reference to the new operation, or NULL after an error. */
static ompi_operation_t *new_operation(agenda_t *agenda, ompi_pattern_t *pattern)
{
    ompi_operation_t *operation = NULL;
    if (!agenda->error) {
        agenda->error = ompi_operation_new(pattern, agenda->stream, agenda->graph, &operation);
    }
    return operation;
}

static void add_start(agenda_t *agenda, ompi_operation_t *operation)
{
    if (operation->data.is_idle) {
        ompi_operation_launch(operation);
        return;
    }
    if (operation->reserved.size && !agenda->error) {
        agenda->error = ompi_operation_fill_reserved(operation);
    } else if (operation->carriage == OMPI_BY_WINDOW) {
        add_transfers(agenda, operation, OMPI_ACTION_LOAD);
    } else if (operation->carriage == OMPI_BY_ORDERS && operation->start_rounds) {
        add_action(agenda, OMPI_ACTION_FETCH, operation);
        add_action(agenda, OMPI_ACTION_LOADED, operation);
    }
    add_action(agenda, OMPI_ACTION_LAUNCH, operation);
    if (operation->carriage == OMPI_AS_PARCEL && operation->start_rounds) {
        add_action(agenda, OMPI_ACTION_LOADED, operation);
    }
}

static void add_wait(agenda_t *agenda, ompi_operation_t *operation, MPI_Status *status)
{
    if (operation->data.is_idle) {
        agenda->error = ompi_operation_finish(operation, status);
        return;
    }
    ompi_doorbell_add(
        doorbell_of(agenda),
        (ompi_action_t){.kind = OMPI_ACTION_WAIT, .operation = operation, .status = status});
    if (operation->carriage == OMPI_BY_WINDOW) {
        add_transfers(agenda, operation, OMPI_ACTION_STORE);
    }
}

/* Takes over the reference to the pattern, and closes the agenda. Where ranks take turns, the
 * kernel that loads must have left before the stream waits for the peer. */
static int start_and_wait(agenda_t *agenda, ompi_pattern_t *pattern, MPI_Status *status)
{
    ompi_operation_t *operation = new_operation(agenda, pattern);
    if (operation) {
        operation->is_blocking = true;
        add_start(agenda, operation);
        if (operation->start_rounds && agenda->stream->site->takes_turns) {
            submit(agenda);
        }
        add_wait(agenda, operation, status);
        submit(agenda);
        if (agenda->graph && pattern->collective && !operation->data.is_idle && !agenda->error) {
            agenda->error = ompi_replay_watch(operation);
        }
    }
    ompi_release(operation);
    ompi_release(pattern);
    return close_agenda(agenda);
}

int ompi_enqueue_message(const ompi_p2p_t *side, ompi_p2p_mode_t mode, MPI_Status *status)
{
    agenda_t agenda = open_agenda(side->comm);
    return start_and_wait(&agenda, ompi_pattern_once(side, mode), status);
}

int ompi_enqueue_collective(const ompi_coll_arguments_t *arguments)
{
    ompi_request_t *pattern = NULL;
    agenda_t agenda = open_agenda(arguments->comm);
    ompi_coll_form_t form = agenda.graph ? OMPI_COLL_REPLAYED : OMPI_COLL_POSTPONED;
    agenda.error = agenda.error ? agenda.error : ompi_coll_invoke(arguments, form, &pattern);
    return start_and_wait(&agenda, (ompi_pattern_t *) pattern, MPI_STATUS_IGNORE);
}

/* Starts and waits by themselves */

static ompi_circuit_t *circuit_of(ompi_request_t *request)
{
    const ompi_pattern_t *pattern = ompi_pattern_of(request);
    return pattern ? pattern->circuit : ompi_prequest_circuit(request);
}

static void start_request(agenda_t *agenda, ompi_request_t *request)
{
    ompi_pattern_t *pattern = ompi_pattern_of(request);
    ompi_operation_t *operation =
        pattern ? new_operation(agenda, pattern) : ompi_operation_adopt(request, agenda->stream);
    if (operation && pattern) {
        ompi_pattern_attach(pattern, operation);
    }
    if (operation) {
        add_start(agenda, operation);
    }
    ompi_release(operation);
}

/* As if its wait had been enqueued. */
static void undo_start(ompi_request_t *request)
{
    ompi_pattern_t *pattern = ompi_pattern_of(request);
    ompi_circuit_t *circuit = circuit_of(request);
    if (circuit && circuit->run == OMPI_RUN_IN_STREAM) {
        ompi_circuit_enqueue_wait(circuit);
    } else if (pattern && pattern->operation) {
        ompi_pattern_detach(pattern);
    }
}

int ompi_enqueue_message_start(const ompi_p2p_t *side, ompi_p2p_mode_t mode,
                               ompi_request_t **request)
{
    *request = &ompi_pattern_once(side, mode)->request;
    agenda_t agenda = open_agenda(side->comm);
    start_request(&agenda, *request);
    int error = close_agenda(&agenda);
    if (error) {
        undo_start(*request);
        ompi_release(*request);
    }
    return error;
}

static ompi_request_t *request_of(MPI_Request handle)
{
    return ompi_object_of(handle, OMPI_OBJECT_REQUEST);
}

/* The communicator of the first request, once all are known to have its stream. NULL if there are
 * only null handles. */
static int find_comm(int count, const MPI_Request *handles, ompi_comm_t **found)
{
    *found = NULL;
    for (int i = 0; i < count; i++) {
        const ompi_request_t *request = request_of(handles[i]);
        if (!request) {
            continue;
        }
        ompi_comm_t *comm =
            request->scope ? ompi_object_of(request->scope, OMPI_OBJECT_COMM) : NULL;
        int error = comm ? ompi_stream_check_comm(comm)
                         : opal_fail(MPI_ERR_REQUEST, "the request has no communicator");
        if (!error && *found &&
            ompi_stream_comm(comm)->stream != ompi_stream_comm(*found)->stream) {
            error = opal_fail(MPI_ERR_REQUEST, "the requests belong to different streams");
        }
        if (error) {
            return ompi_error_on(request->scope, error);
        }
        *found = *found ? *found : comm;
    }
    return MPI_SUCCESS;
}

/* A first start may wait for the peer, so this comes before the stream is taken. */
static int prepare_start(ompi_request_t *request)
{
    if (!request) {
        return opal_fail(MPI_ERR_REQUEST, "MPI_REQUEST_NULL cannot be started");
    }
    if (!ompi_request_is_persistent(request)) {
        return opal_fail(MPI_ERR_REQUEST, "the request is not persistent");
    }
    ompi_pattern_t *pattern = ompi_pattern_of(request);
    return pattern ? ompi_pattern_settle(pattern) : ompi_prequest_settle(request);
}

/* One that is its own run may be active from a start that the stream has reached. */
static void start_if_inactive(agenda_t *agenda, ompi_request_t *request, ompi_circuit_t *circuit)
{
    if (request->active && (circuit || ompi_pattern_of(request))) {
        agenda->error = opal_fail(MPI_ERR_REQUEST, "the request is active already");
    } else if (!circuit) {
        start_request(agenda, request);
    } else if (!(agenda->error = ompi_circuit_enqueue_start(
                     circuit, request, &agenda->stream->started, agenda->graph))) {
        add_use(agenda, circuit, OPAL_CIRCUIT_STARTS);
    }
}

/* Those with circuits go first, and need no host. */
int ompi_enqueue_start(int count, const MPI_Request *handles)
{
    ompi_comm_t *comm;
    int error = find_comm(count, handles, &comm);
    for (int i = 0; i < count && !error; i++) {
        error = ompi_error_on(comm ? &comm->scope : NULL, prepare_start(request_of(handles[i])));
    }
    if (error || !comm) {
        return error;
    }
    agenda_t agenda = open_agenda(comm);
    bool *is_started = opal_alloc((size_t) count, sizeof(bool));
    for (int with_circuit = 1; with_circuit >= 0; with_circuit--) {
        for (int i = 0; i < count && !agenda.error; i++) {
            ompi_circuit_t *circuit = circuit_of(request_of(handles[i]));
            if ((circuit != NULL) == with_circuit) {
                start_if_inactive(&agenda, request_of(handles[i]), circuit);
                is_started[i] = !agenda.error;
            }
        }
        submit(&agenda);
        for (int i = 0; i < count && agenda.error; i++) {
            if (is_started[i]) {
                undo_start(request_of(handles[i]));
            }
        }
        memset(is_started, 0, (size_t) count * sizeof(bool));
    }
    free(is_started);
    return ompi_error_on(&comm->scope, close_agenda(&agenda));
}

/* A replay repeats a wait, so it must repeat the start too. */
static int check_waitable(ompi_request_t *request, uint64_t graph)
{
    const ompi_pattern_t *pattern = request ? ompi_pattern_of(request) : NULL;
    const ompi_circuit_t *circuit = request ? circuit_of(request) : NULL;
    bool started_elsewhere = circuit && request->active ? circuit->graph != graph
                             : pattern && pattern->operation
                                 ? pattern->operation->graph != graph
                                 : graph && request && !ompi_request_is_persistent(request);
    return started_elsewhere
               ? opal_fail(MPI_ERR_REQUEST, "a request's start and its wait must both "
                                            "be in one graph, or both be outside")
               : MPI_SUCCESS;
}

static void wait_for(agenda_t *agenda, MPI_Request *handle, MPI_Status *status)
{
    ompi_request_t *request = request_of(*handle);
    ompi_pattern_t *pattern = request ? ompi_pattern_of(request) : NULL;
    ompi_circuit_t *circuit = request ? circuit_of(request) : NULL;
    if (circuit && circuit->run == OMPI_RUN_IN_STREAM) {
        ompi_late_status_write(status, &circuit->status, MPI_SUCCESS);
        add_use(agenda, circuit, OPAL_CIRCUIT_AWAITS);
        ompi_circuit_enqueue_wait(circuit);
    } else if (pattern && pattern->operation) {
        add_wait(agenda, pattern->operation, status);
        ompi_pattern_detach(pattern);
    } else if (request && (request->active || (!pattern && !circuit))) {
        ompi_operation_t *operation = ompi_operation_adopt(request, agenda->stream);
        add_wait(agenda, operation, status);
        ompi_release(operation);
    } else {
        ompi_late_status_write(status, &OMPI_STATUS_EMPTY, MPI_SUCCESS);
    }
    if (request && !ompi_request_is_persistent(request)) {
        ompi_release(request);
        *handle = MPI_REQUEST_NULL;
    }
}

int ompi_enqueue_wait(int count, MPI_Request *handles, MPI_Status *statuses)
{
    ompi_comm_t *comm = NULL;
    int error = find_comm(count, handles, &comm);
    if (error || !comm) {
        return error ? error : ompi_late_status_wait_all(count, handles, statuses);
    }
    ompi_retain(comm);
    agenda_t agenda = open_agenda(comm);
    for (int i = 0; i < count && !agenda.error; i++) {
        agenda.error = check_waitable(request_of(handles[i]), agenda.graph);
    }
    for (int i = 0; i < count && !agenda.error; i++) {
        wait_for(&agenda, &handles[i], ompi_late_status_at(statuses, i));
    }
    error = ompi_error_on(&comm->scope, close_agenda(&agenda));
    ompi_release(comm);
    return error;
}
