/* Writes nodes into a growing layout block, keeping one copy of each. */
#include "opal/datatype/layout_nodes.h"

#include "opal/util/alloc.h"

#include <string.h>

void opal_node_store_open(opal_node_store_t *store)
{
    *store = (opal_node_store_t){.block = opal_alloc(1, sizeof(opal_layout_t)),
                                 .capacity = sizeof(opal_layout_t)};
    store->block->footprint = sizeof(opal_layout_t);
}

opal_layout_t *opal_node_store_close(opal_node_store_t *store)
{
    opal_hash_clear(&store->by_content);
    opal_hash_clear(&store->by_origin);
    return opal_resize(store->block, 1, store->block->footprint);
}

/* Starts a node just past the end of the block, with zeroed columns. */
static opal_layout_node_t *draft(opal_node_store_t *store, const opal_layout_node_t *head)
{
    size_t used = store->block->footprint;
    size_t bytes = opal_node_footprint(head);
    if (used + bytes > store->capacity) {
        store->capacity = 2 * used + bytes;
        store->block = opal_resize(store->block, 1, store->capacity);
    }
    opal_layout_node_t *node = memset((char *) store->block + used, 0, bytes);
    *node = *head;
    return node;
}

/* Makes the draft part of the block, unless the block has such a node already. */
static size_t keep(opal_node_store_t *store, const opal_layout_node_t *node)
{
    size_t bytes = opal_node_footprint(node);
    uint64_t hash = opal_hash_bytes(0, node, bytes);
    size_t at = (uintptr_t) opal_hash_get(&store->by_content, hash);
    if (at && memcmp(opal_layout_node(store->block, at), node, bytes) == 0) {
        return at;
    }
    at = store->block->footprint;
    store->block->footprint += bytes;
    opal_hash_put(&store->by_content, hash, (void *) at);
    return at;
}

size_t opal_node_store_strided(opal_node_store_t *store, opal_part_t part, size_t count,
                               ptrdiff_t stride)
{
    opal_layout_node_t head = {.kind = OPAL_NODE_STRIDED,
                               .count = count,
                               .part_size = part.size,
                               .child = part.child,
                               .stride = stride};
    return keep(store, draft(store, &head));
}

static void set_cell(opal_layout_node_t *node, opal_node_column_t column, size_t part,
                     int64_t value)
{
    void *cells = node + 1;
    size_t cell = column * node->count + part;
    if (node->width == sizeof(int32_t)) {
        ((int32_t *) cells)[cell] = (int32_t) value;
    } else {
        ((int64_t *) cells)[cell] = value;
    }
}

static uint32_t width_for(opal_node_kind_t kind, const opal_part_t *parts, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        ptrdiff_t displacement = parts[i].displacement - parts[0].displacement;
        size += kind == OPAL_NODE_TABLE ? 0 : parts[i].size;
        if (displacement != (int32_t) displacement || (size | parts[i].child) > INT32_MAX) {
            return sizeof(int64_t);
        }
    }
    return sizeof(int32_t);
}

size_t opal_node_store_parts(opal_node_store_t *store, opal_node_kind_t kind,
                             const opal_part_t *parts, size_t count)
{
    opal_layout_node_t head = {
        .kind = kind, .width = width_for(kind, parts, count), .count = count};
    if (kind == OPAL_NODE_TABLE) {
        head.part_size = parts[0].size;
        head.child = parts[0].child;
    }
    opal_layout_node_t *node = draft(store, &head);
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        end += parts[i].size;
        set_cell(node, OPAL_COLUMN_DISPLACEMENT, i, parts[i].displacement - parts[0].displacement);
        if (kind != OPAL_NODE_TABLE) {
            set_cell(node, OPAL_COLUMN_END, i, (int64_t) end);
        }
        if (kind == OPAL_NODE_LIST) {
            set_cell(node, OPAL_COLUMN_CHILD, i, (int64_t) parts[i].child);
        }
    }
    return keep(store, node);
}

static size_t adopt_list(opal_node_store_t *store, const opal_layout_t *source,
                         const opal_layout_node_t *node)
{
    opal_part_t *parts = opal_alloc(node->count, sizeof *parts);
    for (size_t i = 0; i < node->count; i++) {
        parts[i] = opal_node_part(node, i);
        parts[i].child = opal_node_store_adopt(store, source, parts[i].child);
    }
    size_t at = opal_node_store_parts(store, OPAL_NODE_LIST, parts, node->count);
    free(parts);
    return at;
}

size_t opal_node_store_adopt(opal_node_store_t *store, const opal_layout_t *source, size_t at)
{
    if (!at) {
        return 0;
    }
    const opal_layout_node_t *node = opal_layout_node(source, at);
    size_t adopted = (uintptr_t) opal_hash_get(&store->by_origin, (uintptr_t) node);
    if (adopted) {
        return adopted;
    }
    if (node->kind == OPAL_NODE_LIST) {
        adopted = adopt_list(store, source, node);
    } else {
        size_t child = opal_node_store_adopt(store, source, node->child);
        opal_layout_node_t *copy = memcpy(draft(store, node), node, opal_node_footprint(node));
        copy->child = child;
        adopted = keep(store, copy);
    }
    opal_hash_put(&store->by_origin, (uintptr_t) node, (void *) adopted);
    return adopted;
}
