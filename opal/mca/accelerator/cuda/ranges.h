/* NVTX ranges for profilers. With none attached, or built without NVTX, these do nothing. */
#pragma once

#include <stdint.h>

/* Nested ranges in the calling thread. */
void cuda_range_push(const char *name);
void cuda_range_pop(void);

/* A range that may overlap others, and end in another thread. */
uint64_t cuda_range_start(const char *name);
void cuda_range_end(uint64_t range);
