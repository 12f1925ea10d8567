/* The bytes of a file that one access touches: a packed range of a layout that is laid over it. */
#pragma once

#include "opal/datatype/buffer.h"

/* A value, with no reference to its layout. */
typedef struct ompi_region {
    const opal_layout_t *layout;
    int64_t origin; /* the file position that displacements count from */
    size_t offset, bytes;
} ompi_region_t;

/* Its first `bytes` bytes, which it then no longer has. */
ompi_region_t ompi_region_take(ompi_region_t *region, size_t bytes);

/* The position of its first byte. */
int64_t ompi_region_start(const ompi_region_t *region);

/* Whether each of its bytes lies after the one before. The functions below need that. */
bool ompi_region_ascends(const ompi_region_t *region);

/* The position after its last byte. It is not empty. */
int64_t ompi_region_end(const ompi_region_t *region);

/* How many of its bytes lie before a position. */
size_t ompi_region_before(const ompi_region_t *region, int64_t position);

/* The same bytes of a copy of the file in memory, whose byte 0 is the file's at `position`. */
opal_buffer_t ompi_region_in_memory(const ompi_region_t *region, const void *copy,
                                    int64_t position);
