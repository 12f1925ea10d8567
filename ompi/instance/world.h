/* The world model: from MPI_Init to MPI_Finalize, once in the life of a process. */
#pragma once

#include "ompi/object/object.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct ompi_world {
    atomic_bool initialized, finalized;
    int thread_level;
    pthread_t main_thread;
} ompi_world_t;

extern ompi_world_t ompi_world;

/* An error unless the world model is in force. */
int ompi_world_check(void);

/* The MPI calls of these names. */
int ompi_init_thread(int required, int *provided);
int ompi_finalize(void);
_Noreturn void ompi_abort(int code);
int ompi_info_create_env(int argument_count, char **arguments, ompi_info_t **info);
