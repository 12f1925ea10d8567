/* The memory behind the regions of a schedule. */
#pragma once

#include "ompi/mca/coll/base/schedule.h"

/* One of the user's sides, or a temporary, as a run of packed bytes. */
typedef struct ompi_space {
    opal_buffer_t whole;   /* unless there are blocks */
    opal_buffer_t *blocks; /* only if they do not follow each other in memory */
    ompi_partition_t partition;
} ompi_space_t;

/* Copies what it needs from the side, and references its layouts. */
void ompi_space_open(ompi_space_t *space, const ompi_coll_side_t *side);
void ompi_space_close(ompi_space_t *space);

/* A part of the space that is in device memory, or NULL. */
const opal_buffer_t *ompi_space_on_device(const ompi_space_t *space);

/* Gives a region as one buffer. False if it splits an item that has gaps, or spans scattered
 * blocks: then it can only be copied. */
bool ompi_space_view(const ompi_space_t *space, ompi_region_t region, opal_buffer_t *view);

/* As opal_copy_start. */
void ompi_space_copy(const ompi_space_t *to, size_t to_offset, const ompi_space_t *from,
                     size_t from_offset, size_t bytes, opal_work_t *work);

/* The bytes, never zero, that hold a temporary copy of some items with the gaps of their layout,
 * which a user's op expects. The copy's address is `origin` bytes from the start of them. */
size_t ompi_room_for_items(const opal_layout_t *layout, size_t count, ptrdiff_t *origin);
