/* A file's shared pointer, which any rank can move without the help of another.
 *
 * It is a base that all ranks know plus a count of etypes. On one node the count is in shared
 * memory. Across nodes it is in a hidden file beside the data, which is made at the first use.
 */
#pragma once

#include "ompi/file/posix.h"
#include "opal/mca/common/sm/segment.h"

typedef struct ompi_shared_pointer {
    MPI_Offset base;

    /* private */
    _Atomic int64_t *count; /* NULL if it is in the hidden file */
    _Atomic int64_t own_count;
    opal_segment_t segment;
    ompi_posix_t hidden;
} ompi_shared_pointer_t;

/* Collective. `path` is that of the data. */
int ompi_shared_pointer_open(ompi_shared_pointer_t *pointer, ompi_comm_t *comm, const char *path);

/* One rank is `last`, and must close after the others have stopped using it. Harmless if zeroed. */
void ompi_shared_pointer_close(ompi_shared_pointer_t *pointer, bool last);

/* Moves it on, and tells where it was. */
int ompi_shared_pointer_advance(ompi_shared_pointer_t *pointer, MPI_Offset etypes,
                                MPI_Offset *before);

/* Collective, once all ranks have stopped using it. Moves the count into the base, which they may
 * then all set to something else. */
int ompi_shared_pointer_settle(ompi_shared_pointer_t *pointer, ompi_comm_t *comm);
