/* The parts of a buffer whose pieces lie in several allocations. */
#pragma once

#include "opal/datatype/buffer.h"

/* `region` is the whole buffer, marked with the memory of the packed range that is visited. */
typedef int opal_region_visitor_t(void *context, const opal_buffer_t *region, size_t offset,
                                  size_t bytes);

/* Cuts a packed range into the longest ranges that lie in one allocation each, or in plain host
 * memory, and visits them in order. Stops at the first error, its own or the visitor's. */
int opal_buffer_visit_regions(const opal_buffer_t *buffer, size_t offset, size_t bytes,
                              opal_region_visitor_t *visit, void *context);
