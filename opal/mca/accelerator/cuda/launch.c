/* Loads the kernels into a context, and launches them. */
#include "opal/mca/accelerator/cuda/launch.h"

#include "opal/mca/accelerator/cuda/settings.h"
#include "opal/mca/accelerator/cuda/stream.h"
#include "opal/mca/accelerator/cuda/submission.h"
#include "opal/mca/accelerator/cuda/time_slice.h"
#include "opal/util/log.h"

enum { BLOCKS_PER_PROCESSOR = 4 };

extern const unsigned char opal_fatbin_kernels[];

static const char *const kernel_names[CUDA_KERNEL_COUNT] = {
    [CUDA_KERNEL_COPY_FEW] = "opaline_copy_few",
    [CUDA_KERNEL_COPY_MANY] = "opaline_copy_many",
    [CUDA_KERNEL_REDUCE_MANY] = "opaline_reduce_many",
    [CUDA_KERNEL_REDUCE] = "opaline_reduce",
    [CUDA_KERNEL_SERVE] = "opaline_serve",
    [CUDA_KERNEL_STEPS] = "opaline_steps",
};

static CUresult load(cuda_context_t *context)
{
    CUmodule module;
    CUresult result = cuda_stream_open(context, CUDA_STREAM_KERNELS);
    result = result ? result : cu.cuModuleLoadData(&module, opal_fatbin_kernels);
    if (result) {
        return result;
    }
    for (int i = 0; !result && i < CUDA_KERNEL_COUNT; i++) {
        result = cu.cuModuleGetFunction(&context->kernels.functions[i], module, kernel_names[i]);
    }
    if (result) {
        cu.cuModuleUnload(module);
    } else {
        context->kernels.module = module;
    }
    return result;
}

static const char *remedy(CUresult result)
{
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        return "Leave a few megabytes of the GPU's memory free.";
    }
    return cu.version < CUDA_VERSION ? "Update the driver, or rebuild with --with-cuda pointing at "
                                       "a CUDA that it supports."
                                     : "Rebuild with this GPU's architecture in --with-cuda-arch.";
}

static OPAL_COLD void try_loading(cuda_context_t *context)
{
    cuda_visit_t visit;
    CUresult result = cuda_enter(context, &visit);
    if (!result) {
        result = load(context);
        cuda_leave(&visit);
    }
    context->kernels.failure = result;
    if (result && !context->dead && !cuda_is_kernel_fault(result)) {
        opal_log_once("cuda kernels",
                      "the GPU kernels could not be loaded (%s).\n"
                      "They were built with CUDA %d.%d, and the driver supports up to %d.%d.\n"
                      "Results stay correct, but datatypes and reductions now run on the host.\n%s",
                      cuda_error_name(result), CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10,
                      cu.version / 1000, cu.version % 1000 / 10, remedy(result));
    }
}

bool cuda_kernels_ready(cuda_context_t *context, opal_reason_t *why)
{
    if (!cuda_settings.kernels) {
        return opal_decline(why, "accelerator_cuda_kernels is off");
    }
    if (!context->kernels.module && !context->kernels.failure) {
        try_loading(context);
    }
    if (context->kernels.failure) {
        return opal_decline(why, "the GPU kernels could not be loaded (%s)",
                            cuda_error_name(context->kernels.failure));
    }
    return true;
}

unsigned cuda_block_share(const cuda_context_t *context, size_t steps, unsigned fewest,
                          unsigned most)
{
    size_t threads = (size_t) context->processors * BLOCKS_PER_PROCESSOR * CUDA_BLOCK_THREADS;
    unsigned rounds = fewest;
    while (rounds < most && steps >= threads * rounds * 2) {
        rounds *= 2;
    }
    return rounds * CUDA_BLOCK_THREADS;
}

void cuda_launch(cuda_context_t *context, cuda_kernel_t kernel, size_t blocks,
                 cuda_signal_t *signal)
{
    cuda_stream_t *stream = &context->streams[CUDA_STREAM_KERNELS];
    *signal = cuda_stream_sequence(stream);
    cuda_visit_t visit;
    CUresult result = cuda_enter(context, &visit);
    if (!result) {
        void *arguments[] = {signal};
        cuda_submission_begin();
        result = cu.cuLaunchKernel(context->kernels.functions[kernel], (unsigned) blocks, 1, 1,
                                   CUDA_BLOCK_THREADS, 1, 1, 0, stream->handle, arguments, NULL);
        cuda_submission_end();
        cuda_leave(&visit);
    }
    if (result) {
        cuda_stream_fail_sequence(stream, cuda_fail(result, "launching a kernel"));
    }
    cuda_time_slice_take(context);
    cuda_stream_unlock_managed(context, CUDA_STREAM_KERNELS);
}

void cuda_kernels_drop(cuda_context_t *context)
{
    if (context->kernels.module && !context->dead) {
        cu.cuModuleUnload(context->kernels.module);
    }
    context->kernels.module = NULL;
}
