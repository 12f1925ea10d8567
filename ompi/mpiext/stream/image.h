/* The host memory into which an operation packs its device data.
 *
 * An image in the stream's pinned buffer is filled and emptied by the stream itself. Any other is
 * plain memory that is taken only when the stream gets there, and passes through the window.
 */
#pragma once

#include "ompi/mpiext/stream/extents.h"
#include "opal/datatype/buffer.h"

struct ompi_operation;
struct ompi_stream;

/* A stream's pinned buffer, which it gets on first need. */
typedef struct ompi_pinned_images {
    opal_buffer_t memory;
    ompi_extents_t rooms;
    size_t users; /* operations, also those that have passed their rooms on */
} ompi_pinned_images_t;

/* For an operation that is being enqueued. False if that is not worth while, or there is no room.
 */
bool ompi_image_pin(struct ompi_operation *operation);

/* Its wait has been enqueued, so what is enqueued later may use the same room. */
void ompi_image_pass_on(struct ompi_operation *operation);

/* The image, or NULL if there is no memory for it; then the run fails. */
char *ompi_image_get(struct ompi_operation *operation);
void ompi_image_free(struct ompi_operation *operation);

/* Says whether more operations are likely soon, so that memory is worth keeping for them. */
void ompi_images_keep_spare(bool keep);

/* Once the stream has no device. The buffer goes with the last operation that uses it. */
void ompi_images_close(struct ompi_stream *stream);
