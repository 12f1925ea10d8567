/* The system calls behind a file, with errors as MPI classes.
 *
 * Those that may take long let go of the library lock.
 */
#pragma once

#include "ompi/object/object.h"

#include <pthread.h>

typedef struct ompi_posix {
    int descriptor;
    char *name; /* as the user gave it, less a prefix such as "ufs:" */
    char *path; /* which stays right if the working directory changes */
    bool readable;
    bool atomic;
    bool sieves; /* writes are locked, so that the gaps between pieces may be read and put back */
    bool dirty;  /* changed since the last sync */
    pthread_mutex_t turn; /* threads share their range locks, so they take them one at a time */
} ompi_posix_t;

/* Names a file that is not open yet. Finishing closes it if need be. */
void ompi_posix_init(ompi_posix_t *posix, const char *name);
void ompi_posix_finish(ompi_posix_t *posix);

/* `mode` is made of MPI_MODE_ constants. */
int ompi_posix_open(ompi_posix_t *posix, int mode, unsigned permissions);
int ompi_posix_close(ompi_posix_t *posix);
int ompi_posix_delete(const char *name);

/* `*got` is less than `bytes` only at the end of the file. */
int ompi_posix_read(ompi_posix_t *posix, void *data, size_t bytes, int64_t position, size_t *got);
int ompi_posix_write(ompi_posix_t *posix, const void *data, size_t bytes, int64_t position);

int ompi_posix_size(const ompi_posix_t *posix, MPI_Offset *size);
int ompi_posix_truncate(ompi_posix_t *posix, MPI_Offset size);
int ompi_posix_allocate(ompi_posix_t *posix, MPI_Offset size);
int ompi_posix_sync(ompi_posix_t *posix);

/* Waits for a lock on [start, end). A thread holds one at a time. MPI_ERR_UNSUPPORTED_OPERATION if
 * the file system has no locks. */
int ompi_posix_lock(ompi_posix_t *posix, bool exclusive, int64_t start, int64_t end);
void ompi_posix_unlock(ompi_posix_t *posix);

/* Comes before each write to [start, end). A write that puts gaps back is `exclusive`, so that it
 * undoes no other. True if a lock was taken, which is to be unlocked afterwards. */
bool ompi_posix_guard_write(ompi_posix_t *posix, bool exclusive, int64_t start, int64_t end);
