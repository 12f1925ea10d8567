/* Keeps a point in the graph for each captured allreduce. */
#include "ompi/mpiext/stream/replay.h"

#include "ompi/mpiext/stream/comm.h"
#include "ompi/mpiext/stream/stream.h"
#include "opal/util/alloc.h"

#include <stdio.h>

int ompi_replay_watch(ompi_operation_t *operation)
{
    ompi_stream_t *stream = operation->stream;
    ompi_replays_t *replays = &stream->replays;
    size_t index = 0;
    while (index < replays->count && replays->comms[index]) {
        index++;
    }
    if (index == replays->count) {
        replays->comms = (const ompi_comm_t **) opal_grow(
            (void *) replays->comms, replays->count++, &replays->capacity, sizeof(ompi_comm_t *));
    }
    replays->comms[index] = operation->pattern->comm;
    operation->point = index + 1;
    return stream->module->add_point(stream->device, operation->point);
}

void ompi_replay_forget(ompi_operation_t *operation)
{
    if (operation->point) {
        operation->stream->replays.comms[operation->point - 1] = NULL;
    }
}

static void describe(OPAL_UNUSED const void *subject, char *text, size_t size)
{
    (void) snprintf(text, size, "a graph that was launched earlier to pass its allreduce");
}

void ompi_replays_await(const ompi_comm_t *comm)
{
    const ompi_stream_t *stream = ompi_stream_comm(comm)->stream;
    opal_waiter_t waiter = {.describe = describe};
    for (size_t point = stream->replays.count; point > 0; point--) {
        while (stream->replays.comms[point - 1] == comm && stream->device &&
               stream->module->is_before(stream->device, point)) {
            opal_wait_step(&waiter);
        }
    }
    opal_wait_end(&waiter);
}
