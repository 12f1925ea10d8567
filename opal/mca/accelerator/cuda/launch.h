/* Loads the kernels into a context, and launches them. */
#pragma once

#include "opal/mca/accelerator/cuda/context.h"

/* Whether the context can run the kernels, which are loaded at the first call. If they cannot be,
 * the job is told once. */
bool cuda_kernels_ready(cuda_context_t *context, opal_reason_t *why);

/* How many of `steps` each block takes, so that a small job has a thread for each step and a large
 * one does not spend its time starting blocks. */
unsigned cuda_block_share(const cuda_context_t *context, size_t steps);

/* Launches on the kernels' lane, with its next ticket. `signal` is the first member of the kernel's
 * argument. A failure goes to the work that is held for that ticket. */
void cuda_launch(cuda_context_t *context, cuda_kernel_t kernel, size_t blocks,
                 cuda_signal_t *signal);

void cuda_kernels_drop(cuda_context_t *context);
