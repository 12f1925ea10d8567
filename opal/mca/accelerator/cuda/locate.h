/* Asks the driver what memory an address is in. */
#pragma once

#include "opal/mca/accelerator/cuda/context.h"

/* As opal_accelerator_t.locate. */
int cuda_locate(uintptr_t address, opal_memory_t *memory);

/* Call it before opal_has_stayed is set, since cuda_locate remembers an answer while that holds. */
void cuda_locate_afresh(void);

/* The id of the allocation or registration at an address, which is never reused; zero if none. */
CUresult cuda_allocation_id(uintptr_t address, uint64_t *id);

/* Whether that allocation has been freed. If the driver cannot say, it is taken to be there. */
bool cuda_allocation_is_gone(uintptr_t address, uint64_t id);

/* CUDA_POOLED, CUDA_PIECEWISE or neither, for device memory that has no IPC handle. */
uint32_t cuda_contextless_traits(uintptr_t address);
