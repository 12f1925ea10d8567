/* Marks the inline functions that both the C compiler and the CUDA C++ compiler take. */
#pragma once

#ifdef __CUDACC__
#define OPAL_HOST_DEVICE static __host__ __device__ __forceinline__
#else
#define OPAL_HOST_DEVICE static inline __attribute__((always_inline, unused))
#endif
