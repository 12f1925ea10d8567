/* Which node each rank runs on. */
#pragma once

#include "ompi/tools/mpirun/hosts.h"

typedef struct mpirun_seat {
    int app;
    int local_rank;
    const mpirun_host_t *node;
} mpirun_seat_t;

typedef struct mpirun_placement {
    int size;
    mpirun_seat_t *seats; /* by rank */
    mpirun_hosts_t nodes; /* here `slots` is the number of ranks that a node got */
    int universe_size;
    bool is_local; /* every rank is on this machine */
} mpirun_placement_t;

/* Places the ranks of every program, and sets each one's count if it had none. A program that
 * names no hosts uses the first one's. `cpus` and `objects` say how many processors this machine
 * has, and how many of the policy's `map_by`; other nodes are taken to be like it.
 * Free the result even after an error. */
int mpirun_place(mpirun_placement_t *placement, mpirun_command_t *command, int cpus, int objects);

void mpirun_placement_free(mpirun_placement_t *placement);
