/* The nodes that follow a layout's header, and the way from a packed offset to a displacement.
 *
 * A node is a sequence of two or more parts. A part is either plain bytes or another node, its
 * child. Nodes are named by their byte offset in the block, where zero stands for plain bytes. A
 * child comes before its parents, and equal nodes are stored once. A node's displacements count
 * from its own first packed byte, so the first is always zero.
 *
 * Kernels compile this too.
 */
#pragma once

#include "opal/datatype/host_device.h"
#include "opal/datatype/layout.h"

typedef enum opal_node_kind {
    OPAL_NODE_STRIDED = 1, /* equal parts, `stride` apart; no columns */
    OPAL_NODE_TABLE,       /* equal parts; a column of displacements */
    OPAL_NODE_RUNS,        /* plain parts of any size; displacements and ends */
    OPAL_NODE_LIST,        /* any parts; displacements, ends and children */
} opal_node_kind_t;

/* The columns of `count` numbers that follow a node, as far as its kind has them. */
typedef enum opal_node_column {
    OPAL_COLUMN_DISPLACEMENT,
    OPAL_COLUMN_END, /* the packed bytes in this part and all before it */
    OPAL_COLUMN_CHILD,
} opal_node_column_t;

typedef struct opal_layout_node {
    uint32_t kind;
    uint32_t width;   /* bytes in each number of the columns: 4 if all fit an int32_t, else 8 */
    size_t count;     /* parts */
    size_t part_size; /* packed bytes in each part, if they are equal */
    size_t child;     /* what each part is, if they are equal */
    ptrdiff_t stride;
} opal_layout_node_t;

/* No path from the root has more nodes. Building keeps any type that fits in memory below this. */
enum { OPAL_LAYOUT_MAX_DEPTH = 128 };

typedef struct opal_layout_piece {
    ptrdiff_t displacement; /* from the buffer's address */
    size_t length;          /* at least this many packed bytes are contiguous from there */
} opal_layout_piece_t;

OPAL_HOST_DEVICE const opal_layout_node_t *opal_layout_node(const opal_layout_t *layout, size_t at)
{
    return (const opal_layout_node_t *) (const void *) ((const char *) layout + at);
}

OPAL_HOST_DEVICE int64_t opal_node_cell(const opal_layout_node_t *node, opal_node_column_t column,
                                        size_t part)
{
    const void *cells = node + 1;
    size_t cell = (size_t) column * node->count + part;
    return node->width == 4 ? ((const int32_t *) cells)[cell] : ((const int64_t *) cells)[cell];
}

/* A GPU divides 32-bit numbers several times faster than 64-bit ones. */
OPAL_HOST_DEVICE size_t opal_layout_divide(size_t dividend, size_t divisor)
{
    return (dividend | divisor) >> 32 ? dividend / divisor
                                      : (uint32_t) dividend / (uint32_t) divisor;
}

OPAL_HOST_DEVICE bool opal_node_has_equal_parts(const opal_layout_node_t *node)
{
    return node->kind <= OPAL_NODE_TABLE;
}

/* The part that holds a packed offset, which must lie inside the node. */
OPAL_HOST_DEVICE size_t opal_node_find(const opal_layout_node_t *node, size_t offset)
{
    if (opal_node_has_equal_parts(node)) {
        return opal_layout_divide(offset, node->part_size);
    }
    size_t low = 0;
    size_t high = node->count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((size_t) opal_node_cell(node, OPAL_COLUMN_END, middle) > offset) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

/* The packed bytes before a part. `part` may be `count`, which gives the node's size. */
OPAL_HOST_DEVICE size_t opal_node_start(const opal_layout_node_t *node, size_t part)
{
    if (opal_node_has_equal_parts(node)) {
        return part * node->part_size;
    }
    return part ? (size_t) opal_node_cell(node, OPAL_COLUMN_END, part - 1) : 0;
}

OPAL_HOST_DEVICE ptrdiff_t opal_node_displacement(const opal_layout_node_t *node, size_t part)
{
    return node->kind == OPAL_NODE_STRIDED ? (ptrdiff_t) part * node->stride
                                           : opal_node_cell(node, OPAL_COLUMN_DISPLACEMENT, part);
}

OPAL_HOST_DEVICE size_t opal_node_child(const opal_layout_node_t *node, size_t part)
{
    return node->kind == OPAL_NODE_LIST ? (size_t) opal_node_cell(node, OPAL_COLUMN_CHILD, part)
                                        : node->child;
}

/* Where the byte at a packed offset lies, among items laid end to end. The layout is not empty. */
OPAL_HOST_DEVICE opal_layout_piece_t opal_layout_seek(const opal_layout_t *layout, size_t offset)
{
    opal_layout_piece_t piece;
    if (layout->dense) {
        piece.displacement = layout->first + (ptrdiff_t) offset;
        piece.length = PTRDIFF_MAX - offset;
        return piece;
    }
    size_t size = layout->size;
    size_t item = offset < size ? 0 : opal_layout_divide(offset, size);
    ptrdiff_t displacement = layout->first + (ptrdiff_t) item * layout->extent;
    offset -= item * size;
    for (size_t at = layout->root; at;) {
        const opal_layout_node_t *node = opal_layout_node(layout, at);
        size_t part = opal_node_find(node, offset);
        size_t start = opal_node_start(node, part);
        size = opal_node_start(node, part + 1) - start;
        offset -= start;
        displacement += opal_node_displacement(node, part);
        at = opal_node_child(node, part);
    }
    piece.displacement = displacement + (ptrdiff_t) offset;
    piece.length = size - offset;
    return piece;
}
