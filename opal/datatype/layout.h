/* The layout of one item of a datatype: where its bytes are, in the order that they travel.
 *
 * A layout is one block of memory with no pointer in it, so the same bytes serve the CPU, a GPU
 * kernel, another process and a file view. Its size follows the description of the type, not the
 * number of its elements, and any packed offset can be found without walking from the start. It
 * never changes once it is built.
 */
#pragma once

#include "opal/util/compiler.h"

typedef struct opal_layout {
    uint64_t id;                  /* never reused in this process; keys caches of copies */
    int64_t references;           /* zero in a static layout, which is never freed */
    size_t footprint;             /* bytes in this block, header included */
    size_t size;                  /* data bytes in one item */
    ptrdiff_t extent;             /* from one item to the next */
    ptrdiff_t true_low, true_end; /* the data of an item lies in [true_low, true_end) */
    ptrdiff_t first;              /* where the first packed byte is */
    size_t root;                  /* the top node (layout_seek.h); zero if one_piece */
    size_t pieces;                /* contiguous pieces in an item, at most */
    size_t alignment; /* the largest power of two in `extent`, all displacements and lengths */
    bool ascending;   /* each piece of an item lies wholly after the one before */
    bool one_piece;   /* an item is `size` bytes in order, from `first` */
    bool dense;       /* and items follow each other with no gap */
} opal_layout_t;

/* Initializes a static layout of `bytes` contiguous bytes, a power of two. Its id is its size. */
#define OPAL_LAYOUT_DENSE(bytes) \
    { \
        .id = (bytes), .footprint = sizeof(opal_layout_t), .size = (bytes), .extent = (bytes), \
        .true_end = (bytes), .pieces = 1, .alignment = (bytes), .ascending = true, \
        .one_piece = true, .dense = true \
    }

/* One byte an item. */
extern const opal_layout_t *const opal_layout_bytes;

void opal_layout_retain(const opal_layout_t *layout);
void opal_layout_release(const opal_layout_t *layout);

/* The displacements [low, end). */
typedef struct opal_span {
    ptrdiff_t low, end;
} opal_span_t;

/* Where the data of `count` items lies. No items span as much as one. */
static inline opal_span_t opal_layout_span(const opal_layout_t *layout, size_t count)
{
    ptrdiff_t last = count ? (ptrdiff_t) (count - 1) * layout->extent : 0;
    opal_span_t span = {layout->true_low + (last < 0 ? last : 0),
                        layout->true_end + (last > 0 ? last : 0)};
    return span;
}

/* Checks `footprint` bytes that another process sent, and makes a layout with a new id. */
int opal_layout_import(const void *block, size_t footprint, const opal_layout_t **layout);

/* Calls `visit` for each contiguous piece of the packed range [offset, offset + bytes) of items
 * laid end to end, in order, until it returns nonzero. Returns that value, or zero. */
int opal_layout_visit(const opal_layout_t *layout, size_t offset, size_t bytes,
                      int (*visit)(void *context, ptrdiff_t displacement, size_t length),
                      void *context);
