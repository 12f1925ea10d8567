/* Finds memory for the images of enqueued operations. */
#include "ompi/mpiext/stream/image.h"

#include "ompi/mpiext/stream/stream.h"
#include "opal/mca/mca.h"

enum {
    PINNED_FROM = 16 << 10, /* the host copies less in next to no time */
    ROOM_ALIGNMENT = 256,
    MOST_BUFFERS = 4, /* so that many streams leave pinned memory for ordinary calls */
};

static size_t buffer_size;
static int buffer_count;

static const opal_param_t params[] = {
    {"pinned_buffer", OPAL_PARAM_SIZE, &buffer_size, "8m",
     "Pinned memory from which a stream's device data is sent through the host with no further "
     "copy. The first four streams that need it get one each",
     .minimum = 0},
    {0},
};
OPAL_PARAMS(mpi_stream, params);

/* The largest plain image of late. Fresh pages cost more than the copy that fills them. */
static opal_buffer_t spare;
static bool keeps_spare;

static bool has_buffer(ompi_stream_t *stream)
{
    ompi_pinned_images_t *images = &stream->images;
    if (!images->rooms.size && buffer_count < MOST_BUFFERS &&
        opal_pinned_scratch_get(&stream->device->near, buffer_size, &images->memory)) {
        images->rooms.size = buffer_size;
        buffer_count++;
    }
    return images->rooms.size > 0;
}

/* An exchange needs room for two. */
bool ompi_image_pin(ompi_operation_t *operation)
{
    ompi_pinned_images_t *images = &operation->stream->images;
    size_t size = opal_round_up(operation->bytes, ROOM_ALIGNMENT);
    operation->is_pinned = size >= PINNED_FROM && size <= buffer_size / 2 &&
                           has_buffer(operation->stream) &&
                           ompi_extents_take(&images->rooms, size, size, &operation->pinned_room);
    if (operation->is_pinned) {
        operation->image.address = (char *) images->memory.address + operation->pinned_room.offset;
        images->users++;
    }
    return operation->is_pinned;
}

void ompi_images_close(ompi_stream_t *stream)
{
    ompi_pinned_images_t *images = &stream->images;
    if (images->rooms.size && images->users == 0) {
        opal_scratch_put(&images->memory);
        ompi_extents_clear(&images->rooms);
        images->rooms.size = 0;
        buffer_count--;
    }
}

static void give_room(ompi_operation_t *operation)
{
    if (operation->pinned_room.size) {
        ompi_extents_give(&operation->stream->images.rooms, operation->pinned_room);
        operation->pinned_room.size = 0;
    }
}

/* A graph may be launched between any other operation's start and its wait, so it keeps its room.
 */
void ompi_image_pass_on(ompi_operation_t *operation)
{
    if (!operation->graph) {
        give_room(operation);
    }
}

char *ompi_image_get(ompi_operation_t *operation)
{
    opal_buffer_t *image = &operation->image;
    if (image->address || operation->lacks_image) {
        return image->address;
    }
    if (spare.count >= image->count && spare.count / 2 < image->count) {
        image->address = spare.address;
        spare = (opal_buffer_t){0};
    } else {
        operation->lacks_image = opal_scratch_get(image, image->count, image) != OPAL_SUCCESS;
    }
    return image->address;
}

void ompi_image_free(ompi_operation_t *operation)
{
    opal_buffer_t image = operation->image;
    if (operation->is_pinned) {
        give_room(operation);
        operation->stream->images.users--;
        if (!operation->stream->device) {
            ompi_images_close(operation->stream);
        }
        return;
    }
    if (image.address && image.count > spare.count && keeps_spare) {
        image = spare;
        spare = operation->image;
    }
    if (image.address) {
        opal_scratch_put(&image);
    }
}

void ompi_images_keep_spare(bool keep)
{
    keeps_spare = keep;
    if (!keep && spare.address) {
        opal_scratch_put(&spare);
        spare = (opal_buffer_t){0};
    }
}
