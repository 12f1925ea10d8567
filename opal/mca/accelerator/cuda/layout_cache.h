/* Copies of layouts in device memory, for the kernels. */
#pragma once

#include "opal/mca/accelerator/cuda/context.h"

/* Where the next kernel finds the layout, until cuda_layouts_trim. Zero if there is no room. */
uint64_t cuda_layout_on_device(cuda_context_t *context, const opal_layout_t *layout);

/* Empties the cache if it has outgrown its bound, once the kernels that use it have finished. */
void cuda_layouts_trim(cuda_context_t *context);

/* Empties it. No kernel is using it. */
void cuda_layouts_drop(cuda_context_t *context);
