/* Turns a sequence of parts into the simplest nodes that describe it. */
#include "opal/datatype/layout_build.h"

#include "opal/datatype/layout_nodes.h"
#include "opal/util/alloc.h"
#include "opal/util/log.h"

enum {
    /* Runs are cut into equal parts, which need no search, if that gives at most this many each. */
    MOST_CUTS = 4,
    /* In a list of up to SHORT_LIST parts, children of up to SMALL_CHILD parts are spelled out. */
    SHORT_LIST = 32,
    SMALL_CHILD = 8,
};

typedef struct sequence {
    opal_part_t *parts;
    size_t count, capacity;
    size_t size;
} sequence_t;

struct opal_layout_builder {
    opal_node_store_t store;
    sequence_t sequence;
};

static void push(sequence_t *sequence, opal_part_t part)
{
    sequence->parts = opal_grow(sequence->parts, sequence->count, &sequence->capacity, sizeof part);
    sequence->parts[sequence->count++] = part;
    sequence->size += part.size;
}

/* Like push, but plain bytes that continue the last part become part of it. */
static void join(sequence_t *sequence, opal_part_t part)
{
    opal_part_t *last = sequence->count ? &sequence->parts[sequence->count - 1] : NULL;
    if (last && !last->child && !part.child &&
        last->displacement + (ptrdiff_t) last->size == part.displacement) {
        last->size += part.size;
        sequence->size += part.size;
    } else {
        push(sequence, part);
    }
}

static void replace(sequence_t *sequence, sequence_t replacement)
{
    free(sequence->parts);
    *sequence = replacement;
}

/* One part that stands for `count` copies of `part`. */
static opal_part_t repeat(opal_node_store_t *store, opal_part_t part, size_t count,
                          ptrdiff_t stride)
{
    opal_part_t whole = {part.displacement, part.size * count, part.child};
    if (count == 1 || (!part.child && stride == (ptrdiff_t) part.size)) {
        return whole;
    }
    const opal_layout_node_t *inner =
        part.child ? opal_layout_node(store->block, part.child) : NULL;
    if (inner && inner->kind == OPAL_NODE_STRIDED &&
        (__int128) inner->stride * inner->count == stride) {
        part = opal_node_part(inner, 0);
        count *= inner->count;
        stride = inner->stride;
    }
    whole.child = opal_node_store_strided(store, part, count, stride);
    return whole;
}

static bool has_equal_parts(const sequence_t *sequence)
{
    const opal_part_t *parts = sequence->parts;
    for (size_t i = 1; i < sequence->count; i++) {
        if (parts[i].size != parts[0].size || parts[i].child != parts[0].child) {
            return false;
        }
    }
    return true;
}

static bool is_plain(const sequence_t *sequence)
{
    for (size_t i = 0; i < sequence->count; i++) {
        if (sequence->parts[i].child) {
            return false;
        }
    }
    return true;
}

/* If the parts fall into equal rows with one stride inside them all, the length of a row. Else 0.
 */
static size_t row_length(const opal_part_t *parts, size_t count, ptrdiff_t stride)
{
    size_t length = 2;
    while (length < count &&
           parts[length].displacement - parts[length - 1].displacement == stride) {
        length++;
    }
    if (count % length) {
        return 0;
    }
    for (size_t i = length; i < count; i++) {
        if (i % length && parts[i].displacement - parts[i - 1].displacement != stride) {
            return 0;
        }
    }
    return length;
}

/* Peels one stride after another off equal parts. What is left irregular becomes a table. */
static opal_part_t fold_equal_parts(opal_node_store_t *store, sequence_t *sequence)
{
    opal_part_t *parts = sequence->parts;
    size_t count = sequence->count;
    while (count > 1) {
        ptrdiff_t stride = parts[1].displacement - parts[0].displacement;
        size_t length = row_length(parts, count, stride);
        if (!length) {
            size_t table = opal_node_store_parts(store, OPAL_NODE_TABLE, parts, count);
            return (opal_part_t){parts[0].displacement, sequence->size, table};
        }
        opal_part_t row = repeat(store, parts[0], length, stride);
        count /= length;
        for (size_t i = 0; i < count; i++) {
            parts[i] = (opal_part_t){parts[i * length].displacement, row.size, row.child};
        }
    }
    return parts[0];
}

/* A list that is most of its parent is always spelled out. So the size halves at least at every
 * second step down, which keeps any nesting within OPAL_LAYOUT_MAX_DEPTH. */
static bool should_spell_out(const sequence_t *sequence, opal_part_t part,
                             const opal_layout_node_t *child)
{
    if (child->kind == OPAL_NODE_LIST) {
        return part.size > sequence->size / 2;
    }
    return sequence->count <= SHORT_LIST && child->count <= SMALL_CHILD && !child->child;
}

/* Replaces some children by their own parts. */
static void spell_out(const opal_node_store_t *store, sequence_t *sequence)
{
    sequence_t result = {0};
    for (size_t i = 0; i < sequence->count; i++) {
        opal_part_t part = sequence->parts[i];
        const opal_layout_node_t *child = opal_layout_node(store->block, part.child);
        if (!part.child || !should_spell_out(sequence, part, child)) {
            join(&result, part);
            continue;
        }
        for (size_t k = 0; k < child->count; k++) {
            opal_part_t inner = opal_node_part(child, k);
            inner.displacement += part.displacement;
            join(&result, inner);
        }
    }
    replace(sequence, result);
}

static size_t common_divisor(size_t a, size_t b)
{
    while (b) {
        size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void cut_evenly(sequence_t *sequence)
{
    size_t unit = 0;
    for (size_t i = 0; i < sequence->count; i++) {
        unit = common_divisor(sequence->parts[i].size, unit);
    }
    if (!unit || sequence->size / unit > MOST_CUTS * sequence->count) {
        return;
    }
    sequence_t result = {0};
    for (size_t i = 0; i < sequence->count; i++) {
        opal_part_t part = sequence->parts[i];
        for (size_t offset = 0; offset < part.size; offset += unit) {
            push(&result, (opal_part_t){part.displacement + (ptrdiff_t) offset, unit, 0});
        }
    }
    replace(sequence, result);
}

/* One part that stands for the whole sequence, which is used up. */
static opal_part_t fold(opal_node_store_t *store, sequence_t *sequence)
{
    if (!sequence->count) {
        return (opal_part_t){0};
    }
    if (!has_equal_parts(sequence) && !is_plain(sequence)) {
        spell_out(store, sequence);
    }
    if (!has_equal_parts(sequence) && is_plain(sequence)) {
        cut_evenly(sequence);
    }
    if (has_equal_parts(sequence)) {
        return fold_equal_parts(store, sequence);
    }
    opal_node_kind_t kind = is_plain(sequence) ? OPAL_NODE_RUNS : OPAL_NODE_LIST;
    size_t node = opal_node_store_parts(store, kind, sequence->parts, sequence->count);
    return (opal_part_t){sequence->parts[0].displacement, sequence->size, node};
}

opal_layout_builder_t *opal_layout_begin(void)
{
    opal_layout_builder_t *builder = opal_alloc(1, sizeof *builder);
    opal_node_store_open(&builder->store);
    return builder;
}

void opal_layout_add(opal_layout_builder_t *builder, ptrdiff_t displacement, size_t count,
                     ptrdiff_t stride, const opal_layout_t *item)
{
    if (!count || !item->size) {
        return;
    }
    opal_part_t part = {.displacement = displacement + item->first,
                        .size = item->size,
                        .child = opal_node_store_adopt(&builder->store, item, item->root)};
    join(&builder->sequence, repeat(&builder->store, part, count, stride));
}

const opal_layout_t *opal_layout_finish(opal_layout_builder_t *builder, ptrdiff_t extent)
{
    opal_part_t whole = fold(&builder->store, &builder->sequence);
    opal_layout_t *workings = opal_node_store_close(&builder->store);
    free(builder->sequence.parts);
    free(builder);

    /* A fresh copy leaves behind the nodes that folding made unnecessary. */
    opal_node_store_t store;
    opal_node_store_open(&store);
    size_t root = opal_node_store_adopt(&store, workings, whole.child);
    opal_layout_t *layout = opal_node_store_close(&store);
    free(workings);

    layout->root = root;
    layout->size = whole.size;
    layout->first = whole.displacement;
    layout->extent = extent;
    if (!opal_layout_seal(layout)) {
        opal_fatal("a datatype of %zu bytes has displacements that overflow", whole.size);
    }
    return layout;
}
