/* The kernels of kernels.c. */

enum { THREADS = 256, BLOCKS = 64, DELAY_CYCLES = 5000000 };

static __global__ void fill_after_delay(int *numbers, int count, int first)
{
    for (long long start = clock64(); clock64() - start < DELAY_CYCLES;) {
    }
    for (int i = blockIdx.x * THREADS + threadIdx.x; i < count; i += BLOCKS * THREADS) {
        numbers[i] = first + i;
    }
}

static __global__ void increment(int *numbers, int count)
{
    for (int i = blockIdx.x * THREADS + threadIdx.x; i < count; i += BLOCKS * THREADS) {
        numbers[i]++;
    }
}

extern "C" int fill_slowly(cudaStream_t stream, int *numbers, int count, int first)
{
    fill_after_delay<<<BLOCKS, THREADS, 0, stream>>>(numbers, count, first);
    return cudaGetLastError();
}

extern "C" int add_one(cudaStream_t stream, int *numbers, int count)
{
    increment<<<BLOCKS, THREADS, 0, stream>>>(numbers, count);
    return cudaGetLastError();
}
