/* One enqueued use of a request, from its start to its wait. A graph repeats it.
 *
 * The program is ahead of the stream, and may start a request again before the stream has reached
 * its last start. So the request only serves as a pattern, from which each run is launched.
 */
#pragma once

#include "ompi/request/request.h"

typedef struct ompi_operation {
    ompi_object_t object;
    ompi_request_t *pattern;
    uint64_t graph; /* that its start went into, or zero */

    /* Data on a device travels as a packed image in host memory; otherwise no buffer is listed.
     * A large image is pinned if it can be, and the stream copies straight to and from it. Any
     * other is taken only when the stream gets there, so that a long queue costs little. */
    ompi_request_data_t data;
    opal_buffer_t image;

    ompi_request_t *run; /* the latest */
    int error;           /* that kept it from being launched */

    /* private */
    const ompi_request_methods_t *pattern_methods;
    ompi_request_methods_t methods;
    bool is_own_run, cancel_wanted, lacks_image;
} ompi_operation_t;

/* Both reference the request. The second is for one that is under way without the stream's help. */
int ompi_operation_new(ompi_request_t *pattern, uint64_t graph, ompi_operation_t **operation);
ompi_operation_t *ompi_operation_adopt(ompi_request_t *request);

/* Makes the pattern stand for the operation, as an active request that takes all the usual calls.
 * Unless `persistent`, it will not be started again. */
void ompi_operation_attach(ompi_operation_t *operation, bool persistent);

/* The operation that a request stands for, or NULL. */
ompi_operation_t *ompi_operation_of(const ompi_request_t *request);

/* Leaves the pattern inactive, and drops the reference that attaching took. */
void ompi_operation_detach(ompi_operation_t *operation);

static inline bool ompi_operation_is_pinned(const ompi_operation_t *operation)
{
    return operation->image.memory.kind == OPAL_MEMORY_PINNED;
}

/* Says whether more operations are likely soon, so that memory is worth keeping for them. */
void ompi_operations_keep_spare(bool keep);

/* The rest is called as the stream reaches each point. */

/* The image, or NULL if there is no memory for it; then the run fails. */
char *ompi_operation_image(ompi_operation_t *operation);

void ompi_operation_launch(ompi_operation_t *operation);
bool ompi_operation_is_done(const ompi_operation_t *operation);

/* Fills the status, unless that is ignored, and returns the error. */
int ompi_operation_finish(ompi_operation_t *operation, MPI_Status *status);
