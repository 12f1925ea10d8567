/* Up to 16 bytes in a thread's registers.
 *
 * This and the headers built on it are plain C, so that tests can run the kernels on a CPU. Their
 * includer defines CUDA_REACH(address, bytes), which turns a GPU address into a pointer.
 */
#pragma once

#include "opal/datatype/host_device.h"
#include "opal/mca/accelerator/cuda/kernels/arguments.h"

typedef struct __attribute__((aligned(CUDA_WIDEST_WORD), may_alias)) cuda_word {
    uint64_t low, high;
} cuda_word_t;

/* Which thread this is. */
typedef struct cuda_thread {
    unsigned block, index, block_size;
} cuda_thread_t;

/* `size` is a power of two that divides `address`. */
OPAL_HOST_DEVICE cuda_word_t cuda_load(uint64_t address, unsigned size)
{
    const void *at = CUDA_REACH(address, size);
    cuda_word_t word = {0, 0};
    switch (size) {
    case 1:
        word.low = *(const uint8_t *) at;
        break;
    case 2:
        word.low = *(const uint16_t *) at;
        break;
    case 4:
        word.low = *(const uint32_t *) at;
        break;
    case 8:
        word.low = *(const uint64_t *) at;
        break;
    default:
        word = *(const cuda_word_t *) at;
    }
    return word;
}

OPAL_HOST_DEVICE void cuda_store(uint64_t address, unsigned size, cuda_word_t word)
{
    void *at = CUDA_REACH(address, size);
    switch (size) {
    case 1:
        *(uint8_t *) at = (uint8_t) word.low;
        break;
    case 2:
        *(uint16_t *) at = (uint16_t) word.low;
        break;
    case 4:
        *(uint32_t *) at = (uint32_t) word.low;
        break;
    case 8:
        *(uint64_t *) at = word.low;
        break;
    default:
        *(cuda_word_t *) at = word;
    }
}

OPAL_HOST_DEVICE uint64_t cuda_lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}
