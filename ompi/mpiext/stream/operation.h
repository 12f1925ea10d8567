/* One enqueued run of a request that has no circuit, from its start to its wait. A graph repeats
 * it. Whoever makes progress runs it, with no driver call. */
#pragma once

#include "ompi/mpiext/stream/extents.h"
#include "ompi/mpiext/stream/pattern.h"

/* How data on a device travels. The first two pack it into an image in host memory. */
typedef enum ompi_carriage {
    OMPI_BY_WINDOW, /* copies that were enqueued with it; or there is no such data */
    OMPI_BY_ORDERS, /* moves */
    OMPI_AS_PARCEL,
    OMPI_IN_ARENAS, /* an allreduce, or else by orders */
} ompi_carriage_t;

typedef struct ompi_operation {
    ompi_object_t object;
    ompi_request_t *request; /* referenced */
    ompi_pattern_t *pattern; /* the same, or NULL if the request is its own run */
    struct ompi_stream *stream;
    uint64_t graph;   /* that its start went into, or zero */
    bool is_blocking; /* the stream waits for it at once */

    ompi_carriage_t carriage;
    const char *reason;       /* for an image */
    ompi_request_data_t data; /* with no buffers if none is on a device */
    opal_buffer_t message;    /* the buffer of a send or receive */
    opal_buffer_t image;
    size_t bytes;
    bool takes_parcels;
    bool is_pinned;            /* its image */
    ompi_extent_t pinned_room; /* while no later operation may have it */
    size_t point;              /* in its graph, if it is an allreduce */

    /* Room in the arena that was taken when it was enqueued, and that the stream fills before the
     * launch. That takes it over. */
    ompi_extent_t reserved;
    uint32_t reserved_slot;
    bool is_latecomer;

    /* The kernels that it needs where ranks take turns; zero if it needs none at all. */
    int start_rounds, wait_rounds;
    bool must_spin; /* since no number of them is sure to do */

    /* Of the latest run */
    bool is_running;
    int waves;     /* how many more times it may add moves, once a peer has done something */
    int downloads; /* moves into host memory that are not done */
    ompi_request_t *run;
    void *carrier; /* the state of parcel.c or allreduce.c */
    uint32_t parcel_number;
    bool came_as_parcel;
    ompi_status_t status;
    int error;

    bool cancel_wanted, is_abandoned, lacks_image;
} ompi_operation_t;

/* The second is for a request that is no pattern, or is under way without the stream's help. */
int ompi_operation_new(ompi_pattern_t *pattern, struct ompi_stream *stream, uint64_t graph,
                       ompi_operation_t **operation);
ompi_operation_t *ompi_operation_adopt(ompi_request_t *request, struct ompi_stream *stream);

/* Adds the copy into its reserved room to the stream. */
int ompi_operation_fill_reserved(const ompi_operation_t *operation);

/* For the host's calls on the pattern. Abandoning fails if the result would be lost. */
int ompi_operation_cancel(ompi_operation_t *operation);
int ompi_operation_abandon(ompi_operation_t *operation);
int ompi_operation_deliver(ompi_operation_t *operation);
void ompi_operation_describe(const ompi_operation_t *operation, char *text, size_t size);

/* The rest is called as the stream reaches each point. */

/* Adds the moves that fill the image. Unless `then` is NULL, it is deferred when they are done. */
void ompi_operation_fetch(ompi_operation_t *operation, opal_callback_t *then);

void ompi_operation_launch(ompi_operation_t *operation);

/* Both are for a poller too, and give an operation that waits for room its chance. */
bool ompi_operation_is_loaded(ompi_operation_t *operation);
bool ompi_operation_is_done(ompi_operation_t *operation);

/* As `waves`, but one at least until it is done with all peers. */
int ompi_operation_waves(const ompi_operation_t *operation);

/* Fills the status, unless that is ignored, and returns the error. */
int ompi_operation_finish(ompi_operation_t *operation, MPI_Status *status);

/* For the carriers: runs it on its image after all; and ends its run. */
void ompi_operation_launch_on_host(ompi_operation_t *operation);
void ompi_operation_end(ompi_operation_t *operation, ompi_status_t status, int error);
