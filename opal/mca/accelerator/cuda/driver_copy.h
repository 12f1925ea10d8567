/* Copies that the driver makes, with no kernel of ours. */
#pragma once

#include "opal/mca/accelerator/cuda/context.h"
#include "opal/mca/accelerator/module.h"

/* Equal pieces, `pitch` bytes apart, which the driver copies in one call. */
typedef struct cuda_spacing {
    size_t width, pitch;
} cuda_spacing_t;

/* The pitch is zero if the buffer is not like that. */
cuda_spacing_t cuda_spacing_of(const opal_buffer_t *buffer);

/* At least one side is contiguous. Evenly spaced pieces of the other share a call. */
void cuda_copy_by_driver(cuda_context_t *context, const opal_copy_t *copy, opal_work_t *work);

/* The driver calls for such a copy, on any stream of the context that has been entered. */
CUresult cuda_issue_copy(cuda_context_t *context, const opal_copy_t *copy, CUstream stream);

/* One call for `count` pieces of `width` bytes. */
CUresult cuda_copy_rows(CUdeviceptr to, size_t to_pitch, CUdeviceptr from, size_t from_pitch,
                        size_t width, size_t count, CUstream stream);
