/* Puts the host's allreduces after those of the graphs that it has launched.
 *
 * A launch is no call of ours. So the graph gets a point after each allreduce, and the driver says
 * whether a launch has yet to pass it.
 */
#pragma once

#include "ompi/mpiext/stream/operation.h"

/* A stream's captured allreduces: the communicator for each point from 1 on, or NULL. */
typedef struct ompi_replays {
    const ompi_comm_t **comms;
    size_t count, capacity;
} ompi_replays_t;

/* Once an allreduce's doorbells have gone into its graph. */
int ompi_replay_watch(ompi_operation_t *operation);

/* For any operation, at its end. */
void ompi_replay_forget(ompi_operation_t *operation);

/* Waits for the communicator's allreduces in every launch so far. */
void ompi_replays_await(const ompi_comm_t *comm);
