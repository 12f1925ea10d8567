/* Copies between layouts in memory that the CPU may touch. None of this needs the lock.
 *
 * Offsets count packed bytes. The two sides do not overlap.
 */
#pragma once

#include "opal/datatype/buffer.h"

/* To and from contiguous memory. */
void opal_pack_host(void *packed, const opal_buffer_t *from, size_t offset, size_t bytes);
void opal_unpack_host(const opal_buffer_t *to, size_t offset, const void *packed, size_t bytes);

/* From any layout to any other. */
void opal_copy_host(const opal_buffer_t *to, size_t to_offset, const opal_buffer_t *from,
                    size_t from_offset, size_t bytes);
