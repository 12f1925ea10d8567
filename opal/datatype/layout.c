/* Keeps layouts alive, takes them in from other processes, and walks their pieces. */
#include "opal/datatype/layout.h"

#include "opal/datatype/layout_nodes.h"
#include "opal/util/error.h"

#include <stdlib.h>
#include <string.h>

static const opal_layout_t one_byte = OPAL_LAYOUT_DENSE(1);

const opal_layout_t *const opal_layout_bytes = &one_byte;

void opal_layout_retain(const opal_layout_t *layout)
{
    if (layout && layout->references) {
        ((opal_layout_t *) layout)->references++;
    }
}

void opal_layout_release(const opal_layout_t *layout)
{
    if (layout && layout->references && --((opal_layout_t *) layout)->references == 0) {
        free((void *) layout);
    }
}

int opal_layout_import(const void *block, size_t footprint, const opal_layout_t **layout)
{
    if (footprint < sizeof(opal_layout_t)) {
        return opal_fail(OPAL_ERR_BAD_VALUE, "a peer's datatype of %zu bytes is cut short",
                         footprint);
    }
    opal_layout_t *copy = malloc(footprint);
    if (!copy) {
        return opal_fail(OPAL_ERR_NO_MEMORY, "no memory for a peer's datatype of %zu bytes",
                         footprint);
    }
    memcpy(copy, block, footprint);
    if (copy->footprint != footprint || !opal_layout_seal(copy)) {
        free(copy);
        return opal_fail(OPAL_ERR_BAD_VALUE, "a peer's datatype of %zu bytes is malformed",
                         footprint);
    }
    *layout = copy;
    return OPAL_SUCCESS;
}

typedef struct walk {
    const opal_layout_t *layout;
    int (*visit)(void *context, ptrdiff_t displacement, size_t length);
    void *context;
    opal_layout_piece_t pending; /* held back in case the next piece continues it */
} walk_t;

static int meet(walk_t *walk, ptrdiff_t displacement, size_t length)
{
    opal_layout_piece_t pending = walk->pending;
    if (pending.displacement + (ptrdiff_t) pending.length == displacement) {
        walk->pending.length += length;
        return 0;
    }
    walk->pending = (opal_layout_piece_t){displacement, length};
    return pending.length ? walk->visit(walk->context, pending.displacement, pending.length) : 0;
}

static int walk_node(walk_t *walk, const opal_layout_node_t *node, ptrdiff_t origin, size_t offset,
                     size_t bytes)
{
    size_t index = opal_node_find(node, offset);
    offset -= opal_node_start(node, index);
    int result = 0;
    for (; bytes && !result; index++, offset = 0) {
        opal_part_t part = opal_node_part(node, index);
        ptrdiff_t place = origin + part.displacement;
        size_t length = opal_min_size(part.size - offset, bytes);
        result = part.child ? walk_node(walk, opal_layout_node(walk->layout, part.child), place,
                                        offset, length)
                            : meet(walk, place + (ptrdiff_t) offset, length);
        bytes -= length;
    }
    return result;
}

int opal_layout_visit(const opal_layout_t *layout, size_t offset, size_t bytes,
                      int (*visit)(void *context, ptrdiff_t displacement, size_t length),
                      void *context)
{
    if (!bytes) {
        return 0;
    }
    if (layout->dense) {
        return visit(context, layout->first + (ptrdiff_t) offset, bytes);
    }
    walk_t walk = {.layout = layout, .visit = visit, .context = context};
    opal_layout_node_t items = opal_layout_items(layout);
    int result = walk_node(&walk, &items, layout->first, offset, bytes);
    return result ? result : visit(context, walk.pending.displacement, walk.pending.length);
}
