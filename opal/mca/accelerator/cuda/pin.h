/* Pins host memory that the library owns.
 *
 * The pages are ours and only registered with the driver, so they outlast a reset of the device.
 */
#pragma once

#include "opal/mca/accelerator/cuda/context.h"

/* New pages, pinned for every context while the entered one lasts. */
CUresult cuda_pinned_pages_get(size_t bytes, void **pages);

/* Frees such pages once they are no longer pinned. */
void cuda_pages_put(void *pages, size_t bytes);

/* As opal_pin and opal_unpin. */
void cuda_pin(opal_buffer_t *region, const opal_buffer_t *near);
void cuda_unpin(const opal_buffer_t *region);

void cuda_pins_drop(cuda_context_t *context);
