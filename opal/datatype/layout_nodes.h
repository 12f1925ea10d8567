/* What the files that make and walk layouts share about nodes. Not for use outside this folder. */
#pragma once

#include "opal/datatype/layout_seek.h"
#include "opal/util/hash.h"

/* One part of a node. */
typedef struct opal_part {
    ptrdiff_t displacement;
    size_t size;
    size_t child;
} opal_part_t;

static inline opal_part_t opal_node_part(const opal_layout_node_t *node, size_t index)
{
    return (opal_part_t){.displacement = opal_node_displacement(node, index),
                         .size = opal_node_start(node, index + 1) - opal_node_start(node, index),
                         .child = opal_node_child(node, index)};
}

/* The bytes of a node and its columns, padded for the next node. */
static inline size_t opal_node_footprint(const opal_layout_node_t *node)
{
    size_t columns = node->kind - OPAL_NODE_STRIDED;
    return opal_round_up(sizeof *node + columns * node->count * node->width, sizeof(int64_t));
}

/* Items laid end to end, seen as the parts of one endless node that starts at `first`. */
static inline opal_layout_node_t opal_layout_items(const opal_layout_t *layout)
{
    return (opal_layout_node_t){.kind = OPAL_NODE_STRIDED,
                                .count = SIZE_MAX,
                                .part_size = layout->size,
                                .child = layout->root,
                                .stride = layout->extent};
}

/* A block under construction, in which equal nodes are stored once. It moves as it grows. */
typedef struct opal_node_store {
    opal_layout_t *block;
    size_t capacity;
    opal_hash_t by_content;
    opal_hash_t by_origin; /* the nodes adopted so far, under their old addresses */
} opal_node_store_t;

void opal_node_store_open(opal_node_store_t *store);

/* Returns the block, for the caller to free. */
opal_layout_t *opal_node_store_close(opal_node_store_t *store);

/* These return the new node's name. */
size_t opal_node_store_strided(opal_node_store_t *store, opal_part_t part, size_t count,
                               ptrdiff_t stride);
size_t opal_node_store_parts(opal_node_store_t *store, opal_node_kind_t kind,
                             const opal_part_t *parts, size_t count);

/* Copies a node of another block, with all below it. That block must outlast the store. */
size_t opal_node_store_adopt(opal_node_store_t *store, const opal_layout_t *source, size_t at);

/* Makes a block into a layout with a new id and one reference. It works out the rest of the header
 * from the nodes and from footprint, size, extent, first and root. False if they are not sound. */
bool opal_layout_seal(opal_layout_t *block);
