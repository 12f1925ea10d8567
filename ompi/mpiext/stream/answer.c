/* Answers the doorbells that the streams ring, from a helper thread or any that makes progress. */

#include "ompi/errhandler/errhandler.h"
#include "ompi/mpiext/stream/stream.h"
#include "opal/datatype/convertor.h"
#include "opal/util/clock.h"
#include "opal/util/lock.h"
#include "opal/util/log.h"

/* After so long a silence, the helper thread's naps no longer matter. */
enum { ALERT_TIME = 100 * OPAL_MILLISECOND };

enum { LONG_COPY = 16 << 10 };

static int poll_streams(void);

opal_list_t ompi_open_streams;

static opal_poller_t poller = {.poll = poll_streams};
static struct {
    bool present, eager;
    uint64_t last_activity;
} helper;

/* The helper thread */

int ompi_helper_alert(bool eager)
{
    if (eager || !helper.eager) {
        helper.last_activity = opal_now();
    }
    if (helper.present && helper.eager >= eager) {
        return MPI_SUCCESS;
    }
    int error = opal_progress_thread_start(eager);
    if (error) {
        return error;
    }
    if (helper.present) {
        opal_progress_thread_stop(false);
    }
    helper.present = true;
    helper.eager = eager;
    ompi_images_keep_spare(eager);
    opal_poller_add(&poller);
    return MPI_SUCCESS;
}

static void relax_helper(bool needed)
{
    if (needed && opal_progress_thread_start(false)) {
        return;
    }
    if (helper.present) {
        opal_progress_thread_stop(helper.eager);
    }
    helper.present = needed;
    helper.eager = false;
    ompi_images_keep_spare(false);
    if (!needed) {
        opal_poller_remove(&poller);
        ompi_stalls_check();
    }
}

/* Actions */

/* The lock is let go for a long copy, so that the program's calls return at once. */
static void move_part(const ompi_action_t *action)
{
    const opal_stream_copy_t *part = &action->part;
    char *image = ompi_image_get(action->operation);
    if (!image || (part->pinned && action->operation->is_pinned)) {
        return;
    }
    opal_buffer_t outside =
        part->pinned ? opal_buffer_host(part->pinned, part->bytes) : part->buffer;
    size_t offset = part->pinned ? 0 : part->offset;
    bool is_long = part->bytes > LONG_COPY;
    if (is_long) {
        opal_unlock();
    }
    if (action->kind == OMPI_ACTION_LOAD) {
        opal_pack_host(image + action->image_offset, &outside, offset, part->bytes);
    } else {
        opal_unpack_host(&outside, offset, image + action->image_offset, part->bytes);
    }
    if (is_long) {
        opal_lock();
    }
}

/* The handler runs before the stream goes on, so a program that has waited for the stream knows. */
static void finish(ompi_stream_t *stream, const ompi_action_t *action)
{
    int error = ompi_operation_finish(action->operation, action->status);
    if (!error) {
        return;
    }
    ompi_scope_t *scope = action->operation->request->scope;
    if (scope->errhandler == ompi_errhandler(MPI_ERRORS_RETURN) &&
        action->status == MPI_STATUS_IGNORE && !stream->unseen_error) {
        stream->unseen_error = error;
        stream->unseen_scope = scope;
        ompi_retain(scope);
    }
    const char *interrupted = opal_current_call;
    opal_current_call = stream->current->call;
    ompi_raise(scope, error);
    opal_current_call = interrupted;
}

static bool has_acted(const ompi_stream_t *stream)
{
    return stream->next_action == stream->current->action_count;
}

static bool can_act(const ompi_stream_t *stream)
{
    if (has_acted(stream)) {
        return false;
    }
    const ompi_action_t *action = &stream->current->actions[stream->next_action];
    return action->kind == OMPI_ACTION_LOADED ? ompi_operation_is_loaded(action->operation)
           : action->kind == OMPI_ACTION_WAIT ? ompi_operation_is_done(action->operation)
                                              : true;
}

static void act(ompi_stream_t *stream)
{
    const ompi_action_t *action = &stream->current->actions[stream->next_action];
    if (action->kind == OMPI_ACTION_FETCH) {
        ompi_operation_fetch(action->operation, NULL);
    } else if (action->kind == OMPI_ACTION_LAUNCH) {
        ompi_operation_launch(action->operation);
    } else if (action->kind == OMPI_ACTION_WAIT) {
        finish(stream, action);
    } else if (action->kind != OMPI_ACTION_LOADED) {
        move_part(action);
    }
    stream->next_action++;
}

/* Rounds */

/* How many must be kept for what is yet to come from peers. */
static int rounds_to_keep(const ompi_stream_t *stream)
{
    const ompi_doorbell_t *doorbell = stream->current;
    int most = 0;
    for (size_t i = stream->next_action; i < doorbell->action_count; i++) {
        const ompi_action_t *action = &doorbell->actions[i];
        int waves = action->kind == OMPI_ACTION_LOADED ? action->operation->waves
                    : action->kind == OMPI_ACTION_WAIT ? ompi_operation_waves(action->operation)
                                                       : 0;
        most = waves > most ? waves : most;
    }
    for (size_t i = 0; i < doorbell->use_count && !most; i++) {
        const ompi_circuit_use_t *use = &doorbell->uses[i];
        most = use->roles && !ompi_circuit_needs_no_peer(use->circuit);
    }
    return most;
}

static bool has_work(const ompi_stream_t *stream)
{
    bool has_any = !ompi_moves_are_ordered(&stream->moves);
    for (size_t i = 0; i < stream->current->use_count && !has_any; i++) {
        has_any = ompi_circuit_can_execute(stream->current->uses[i].circuit);
    }
    return has_any;
}

static bool may_open(const ompi_stream_t *stream)
{
    if (stream->place != OMPI_STREAM_WAITS || stream->rounds_left == 0) {
        return false;
    }
    int kept = rounds_to_keep(stream);
    return kept == 0 || (stream->rounds_left > kept && has_work(stream));
}

bool ompi_stream_is_hurried(const ompi_stream_t *stream)
{
    return stream->current && stream->current->form == OMPI_DOORBELL_ROUNDS &&
           stream->place == OMPI_STREAM_IN_KERNEL && stream->rounds_left == 0;
}

/* Answers */

static bool may_order(const ompi_stream_t *stream)
{
    return stream->current && stream->place == OMPI_STREAM_IN_KERNEL;
}

static bool may_answer(const ompi_stream_t *stream)
{
    if (stream->place == OMPI_STREAM_IN_KERNEL) {
        return ompi_moves_are_ordered(&stream->moves) &&
               (stream->rounds_left > 0 || has_acted(stream));
    }
    return stream->current->form == OMPI_DOORBELL_STEPS && has_acted(stream);
}

/* The kernel acquires the bell. */
static void answer(ompi_stream_t *stream)
{
    ompi_doorbell_t *doorbell = stream->current;
    uint32_t number = doorbell->number;
    stream->place = OMPI_STREAM_BETWEEN_ROUNDS;
    stream->waits_at = 0;
    if (stream->rounds_left == 0) {
        stream->current = NULL;
        ompi_retain(doorbell);
        ompi_doorbell_leave(stream, doorbell);
    }
    atomic_store(stream->device->bell, number | OPAL_BELL_OPEN | OPAL_BELL_ANSWERED);
    if (!stream->current) {
        ompi_release(doorbell);
    }
    ompi_helper_alert(true);
}

static bool take_step(ompi_stream_t *stream)
{
    if (stream->current && can_act(stream)) {
        act(stream);
    } else if (ompi_moves_can_advance(&stream->moves, may_order(stream))) {
        ompi_moves_advance(&stream->moves, may_order(stream));
    } else if (stream->current && may_open(stream)) {
        stream->rounds_left--;
        stream->place = OMPI_STREAM_IN_KERNEL;
        ompi_moves_advance(&stream->moves, true);
        atomic_store(stream->device->bell, stream->current->number | OPAL_BELL_OPEN);
    } else if (stream->current && may_answer(stream)) {
        answer(stream);
    } else {
        return false;
    }
    return true;
}

/* A callback, because an action may call the user's op or error handler. */
static void serve(opal_callback_t *callback)
{
    ompi_stream_t *stream = OPAL_CONTAINER_OF(callback, ompi_stream_t, callback);
    while (take_step(stream)) {
    }
    ompi_doorbells_tidy(stream);
    stream->is_acting = false;
}

static void listen(ompi_stream_t *stream)
{
    uint32_t bell = atomic_load_explicit(stream->device->bell, memory_order_acquire);
    if (!stream->current) {
        stream->current =
            bell & ~OPAL_DOORBELL_NUMBERS ? NULL : opal_hash_get(&stream->doorbells, bell);
        if (stream->current) {
            stream->next_action = 0;
            stream->rounds_left = stream->current->rounds;
            stream->place = stream->current->form == OMPI_DOORBELL_KERNEL ? OMPI_STREAM_IN_KERNEL
                                                                          : OMPI_STREAM_WAITS;
        }
    } else if ((bell & OPAL_DOORBELL_NUMBERS) != stream->current->number) {
        opal_fatal("another operation of an MPIX_Stream began while %s was waiting on it.\n"
                   "Operations of one stream must not run at the same time. Launch its graphs on "
                   "that stream, or on one that is ordered with it.",
                   stream->current->call);
    } else if (stream->place == OMPI_STREAM_BETWEEN_ROUNDS && bell == stream->current->number) {
        stream->place = OMPI_STREAM_WAITS;
    }
}

static bool needs_serving(ompi_stream_t *stream)
{
    listen(stream);
    return ompi_moves_can_advance(&stream->moves, may_order(stream)) ||
           (stream->current && (can_act(stream) || may_open(stream) || may_answer(stream))) ||
           ompi_doorbells_have_ended(stream);
}

/* A wait behind a long kernel is no stall. Each waiting thread judges that for itself. */
static bool is_time_to_reassure(void)
{
    static OPAL_THREAD_LOCAL uint64_t last;
    uint64_t now = opal_now();
    if (now - last < ALERT_TIME) {
        return false;
    }
    last = now;
    return true;
}

static int poll_streams(void)
{
    bool active = false, needed = false, device_works = false;
    OPAL_LIST_EACH (stream, &ompi_open_streams, ompi_stream_t, link) {
        if (!stream->is_acting && needs_serving(stream)) {
            active = stream->is_acting = true;
            opal_defer(&stream->callback);
        }
        needed = needed || stream->doorbells.count > 0 || stream->is_acting ||
                 !opal_list_is_empty(&stream->moves.out);
        device_works = device_works || (stream->sure_doorbells > 0 && !stream->waits_at);
    }
    if (active) {
        return true;
    }
    ompi_stalls_check();
    if ((helper.eager || !needed) && opal_now() - helper.last_activity > ALERT_TIME) {
        relax_helper(needed);
    }
    return device_works && is_time_to_reassure();
}

void ompi_answering_open(ompi_stream_t *stream)
{
    stream->callback.run = serve;
    stream->moves = (ompi_moves_t){.module = stream->module, .device = stream->device};
    stream->device->is_expected = ompi_doorbells_are_ahead;
    stream->device->owner = stream;
    opal_list_append(&ompi_open_streams, &stream->link);
}

int ompi_answering_close(ompi_stream_t *stream)
{
    int error = stream->module->drain(stream->device);
    opal_waiter_t waiter = {0};
    while (stream->is_acting) {
        opal_wait_step(&waiter);
    }
    opal_wait_end(&waiter);
    opal_list_remove(&ompi_open_streams, &stream->link);
    stream->current = NULL;
    stream->moves.device = NULL;
    ompi_moves_flush(&stream->moves, NULL);
    ompi_doorbells_forget(stream);
    if (opal_list_is_empty(&ompi_open_streams)) {
        relax_helper(false);
    }
    return error;
}
