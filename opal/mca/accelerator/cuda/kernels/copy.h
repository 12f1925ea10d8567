/* One thread's part of a batch of copies, each from any layout to any other. */
#pragma once

#include "opal/datatype/layout_seek.h"
#include "opal/mca/accelerator/cuda/kernels/word.h"

/* Moves words [at, end), `step` apart. Four loads are in flight at once, which a thread needs to
 * keep up with the memory. */
OPAL_HOST_DEVICE void cuda_move_words(uint64_t to, uint64_t from, unsigned size, unsigned at,
                                      unsigned end, unsigned step)
{
    uint64_t stride = (uint64_t) step * size;
    to += (uint64_t) at * size;
    from += (uint64_t) at * size;
    for (; at + 3 * step < end; at += 4 * step, to += 4 * stride, from += 4 * stride) {
        cuda_word_t first = cuda_load(from, size);
        cuda_word_t second = cuda_load(from + stride, size);
        cuda_word_t third = cuda_load(from + 2 * stride, size);
        cuda_word_t fourth = cuda_load(from + 3 * stride, size);
        cuda_store(to, size, first);
        cuda_store(to + stride, size, second);
        cuda_store(to + 2 * stride, size, third);
        cuda_store(to + 3 * stride, size, fourth);
    }
    for (; at < end; at += step, to += stride, from += stride) {
        cuda_store(to, size, cuda_load(from, size));
    }
}

/* Both addresses are equally far from a whole word. The first block also takes the odd bytes. */
OPAL_HOST_DEVICE void cuda_copy_plain(const cuda_copy_t *copy, unsigned size, cuda_thread_t thread)
{
    uint64_t to = copy->to.address;
    uint64_t from = copy->from.address;
    uint64_t head = cuda_lesser((0 - to) % size, copy->bytes);
    uint64_t words = (copy->bytes - head) / size;
    uint64_t first = cuda_lesser((uint64_t) thread.block * copy->block_words, words);
    uint64_t start = head + first * size;
    cuda_move_words(to + start, from + start, size, thread.index,
                    (unsigned) cuda_lesser(copy->block_words, words - first), thread.block_size);

    uint64_t odd_bytes = thread.block == 0 ? copy->bytes - words * size : 0;
    for (unsigned odd = thread.index; odd < odd_bytes; odd += thread.block_size) {
        uint64_t at = odd < head ? odd : odd + words * size;
        cuda_store(to + at, 1, cuda_load(from + at, 1));
    }
}

/* The address of a packed byte. Lowers `*length` to what is contiguous from there. */
OPAL_HOST_DEVICE uint64_t cuda_find(const cuda_copy_side_t *side, uint64_t at, uint64_t *length)
{
    if (!side->layout) {
        return side->address + at;
    }
    const opal_layout_t *layout =
        (const opal_layout_t *) CUDA_REACH(side->layout, sizeof(opal_layout_t));
    opal_layout_piece_t piece = opal_layout_seek(layout, side->offset + at);
    *length = cuda_lesser(*length, piece.length);
    return side->address + (uint64_t) piece.displacement;
}

/* Here a word is a window on the packed bytes. As a rule it is one aligned piece on both sides. */
OPAL_HOST_DEVICE void cuda_copy_scattered(const cuda_copy_t *copy, cuda_thread_t thread)
{
    for (unsigned word = thread.index; word < copy->block_words; word += thread.block_size) {
        uint64_t at = ((uint64_t) thread.block * copy->block_words + word) * copy->word_size;
        uint64_t end = cuda_lesser(at + copy->word_size, copy->bytes);
        while (at < end) {
            uint64_t length = end - at;
            uint64_t from = cuda_find(&copy->from, at, &length);
            uint64_t to = cuda_find(&copy->to, at, &length);
            unsigned bits = (unsigned) (to | from | length);
            unsigned size = bits & (0 - bits);
            for (unsigned done = 0; done < length; done += size) {
                cuda_store(to + done, size, cuda_load(from + done, size));
            }
            at += length;
        }
    }
}

/* Unused entries of `copies` have the greatest `end_block`. */
OPAL_HOST_DEVICE void cuda_copy_thread(const cuda_copy_t *copies, unsigned capacity,
                                       cuda_thread_t thread)
{
    unsigned low = 0;
    for (unsigned high = capacity - 1; low < high;) {
        unsigned middle = (low + high) / 2;
        if (copies[middle].end_block > thread.block) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    const cuda_copy_t *copy = &copies[low];
    thread.block -= low ? copies[low - 1].end_block : 0;

    if (copy->to.layout || copy->from.layout) {
        cuda_copy_scattered(copy, thread);
    } else if (copy->word_size == 16) {
        cuda_copy_plain(copy, 16, thread);
    } else if (copy->word_size == 8) {
        cuda_copy_plain(copy, 8, thread);
    } else if (copy->word_size == 4) {
        cuda_copy_plain(copy, 4, thread);
    } else if (copy->word_size == 2) {
        cuda_copy_plain(copy, 2, thread);
    } else {
        cuda_copy_plain(copy, 1, thread);
    }
}
