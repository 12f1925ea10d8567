/* NVTX ranges for profilers. NVTX is all in its header, and finds the profiler at the first call.
 */
#include "opal/mca/accelerator/cuda/ranges.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) (void) (name)
#define nvtxRangePop()
#define nvtxRangeStartA(name) ((void) (name), 0)
#define nvtxRangeEnd(range) (void) (range)
#endif

void cuda_range_push(const char *name)
{
    nvtxRangePushA(name);
}

void cuda_range_pop(void)
{
    nvtxRangePop();
}

uint64_t cuda_range_start(const char *name)
{
    return nvtxRangeStartA(name);
}

void cuda_range_end(uint64_t range)
{
    nvtxRangeEnd(range);
}
