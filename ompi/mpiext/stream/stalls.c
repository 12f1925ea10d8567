/* Notices streams that wait for long, for the hang report and for the calls that wait behind them.
 */

#include "ompi/mpiext/stream/stream.h"
#include "opal/mca/accelerator/order.h"
#include "opal/mca/mca.h"
#include "opal/runtime/board.h"
#include "opal/util/clock.h"
#include "opal/util/log.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    STALL_AFTER = 500 * OPAL_MILLISECOND,
    STALL_REPEAT = 200 * OPAL_MILLISECOND,
    UNPOLLED_FOR = OPAL_SECOND,
    QUEUES_UNDER_MPS = 2,
};

static int overtake_after;

static const opal_param_t params[] = {
    {"overtake_after", OPAL_PARAM_INT, &overtake_after, "5000",
     "Milliseconds for which an ordinary call waits behind an enqueued operation on a blocking "
     "stream, before it takes that operation to be waiting for the call"},
    {0},
};
OPAL_PARAMS(mpi_stream, params);

/* Zero while no stream has doorbells. */
static _Atomic uint64_t checked_at;
static atomic_bool is_reported;

static const ompi_doorbell_t *waiting_doorbell(const ompi_stream_t *stream)
{
    return stream->current ? stream->current : ompi_doorbell_with_late_circuits(stream);
}

/* The default stream cannot pass a doorbell on a blocking stream, and a graph may have been
 * launched on one. Mostly the doorbell is answered in time, and a call behind it needs the result.
 * But it may be waiting for that very call, which nothing can tell from a peer that is late. */
static void end_deadlock(ompi_stream_t *stream, const ompi_doorbell_t *doorbell, uint64_t now)
{
    const struct opal_device_context *context = stream->device->near.memory.context;
    bool may_block = stream->device->blocks_default_stream || doorbell->graph;
    uint64_t since = may_block ? opal_order_waiting_since(context) : 0;
    if (!since) {
        return;
    }
    uint64_t waited = now - opal_max_size(since, stream->waits_since);
    if (!stream->is_overtaken && waited >= (uint64_t) overtake_after * OPAL_MILLISECOND) {
        stream->is_overtaken = true;
        opal_log_once(
            "stream overtaken",
            "a call on GPU memory has waited %d ms for CUDA's default stream, behind %s.\n"
            "That operation may need the call, so from now on calls go ahead of those "
            "that wait on its stream.\n"
            "Synchronize that stream before a call uses its results, or make it with "
            "cudaStreamNonBlocking.",
            overtake_after, doorbell->call);
    }
    if (stream->is_overtaken) {
        opal_order_give_up(context);
    }
}

/* The limit of docs/streams.md that the program may have run into, or nothing. */
static const char *suspect(const ompi_stream_t *stream, uint64_t now)
{
    const char *connections = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    int busy_streams = 0;
    OPAL_LIST_EACH (other, &ompi_open_streams, ompi_stream_t, link) {
        busy_streams += other->sure_doorbells > 0 || other->current;
    }
    if (stream->taken_at && now - stream->taken_at > STALL_AFTER) {
        return ". The stream's queue is full, so the program is held up in a call that adds to it";
    }
    if (stream->module->has_ordinary_work() || ompi_aside_is_busy()) {
        return ". An ordinary call's work on the GPU is stuck behind that";
    }
    return busy_streams > (connections ? strtol(connections, NULL, 10) : QUEUES_UNDER_MPS)
               ? ". More streams may be waiting than CUDA_DEVICE_MAX_CONNECTIONS lets run"
               : "";
}

static void report(const ompi_stream_t *stream, const ompi_doorbell_t *doorbell, uint64_t now)
{
    char call[48], subject[160] = "", awaited[256];
    if (stream->current && stream->next_action < doorbell->action_count) {
        ompi_operation_describe(doorbell->actions[stream->next_action].operation, subject,
                                sizeof subject);
    }
    for (size_t i = 0; i < doorbell->use_count && !subject[0]; i++) {
        const ompi_circuit_t *circuit = doorbell->uses[i].circuit;
        if (doorbell->uses[i].roles &&
            !(circuit->is_on_host && ompi_circuit_needs_no_peer(circuit))) {
            ompi_circuit_describe(circuit, subject, sizeof subject);
        }
    }
    (void) snprintf(call, sizeof call, "%s on a stream", doorbell->call);
    (void) snprintf(awaited, sizeof awaited, "%s%s", subject, suspect(stream, now));
    opal_board_stream_stalled(call, awaited, stream->waits_since);
    is_reported = true;
}

void ompi_stalls_check(void)
{
    static uint64_t reported_at;
    uint64_t now = opal_now();
    bool is_any_ahead = false, is_any_stalled = false;
    OPAL_LIST_EACH (stream, &ompi_open_streams, ompi_stream_t, link) {
        const ompi_doorbell_t *doorbell = waiting_doorbell(stream);
        is_any_ahead |= stream->doorbells.count > 0;
        if (!doorbell || doorbell->number != stream->waits_at) {
            stream->waits_at = doorbell ? doorbell->number : 0;
            stream->waits_since = now;
            continue;
        }
        end_deadlock(stream, doorbell, now);
        if (now - stream->waits_since > STALL_AFTER && !is_any_stalled) {
            is_any_stalled = true;
            if (now - reported_at > STALL_REPEAT) {
                reported_at = now;
                report(stream, doorbell, now);
            }
        }
    }
    checked_at = is_any_ahead ? now : 0;
    if (!is_any_stalled && is_reported) {
        is_reported = false;
        opal_board_stream_resumed();
    }
}

void ompi_stalls_watch(void)
{
    uint64_t since = checked_at;
    if (since && opal_now() - since > UNPOLLED_FOR) {
        is_reported = true;
        opal_board_stream_stalled(
            "the CUDA driver",
            "an ordinary call's work on GPU memory. No stream can be served meanwhile, and the "
            "driver may be waiting for one, as it does in cudaFree and to load a kernel",
            since);
    }
}
