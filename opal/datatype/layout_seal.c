/* Works out a layout's header from its nodes, checking them on the way. They may be a peer's. */
#include "opal/datatype/layout_nodes.h"

#include "opal/util/alloc.h"

#include <stdatomic.h>

/* What is known of a node, or of plain bytes. Bounds count from its first packed byte. */
typedef struct survey {
    size_t at;
    size_t size, pieces;
    ptrdiff_t low, end;
    size_t bits; /* all displacements and lengths, ORed together */
    int depth;
    bool ascending;
} survey_t;

/* The nodes seen so far, in the order of the block. */
typedef struct surveys {
    survey_t *items;
    size_t count, capacity;
} surveys_t;

/* Static layouts have the ids below the first of these. */
static _Atomic uint64_t next_id = 1024;

static int compare_names(const void *name, const void *survey)
{
    size_t left = *(const size_t *) name;
    size_t right = ((const survey_t *) survey)->at;
    return (left > right) - (left < right);
}

/* Surveys a part where it lies. False if its child is unknown or of another size. */
static bool survey_part(const surveys_t *known, opal_part_t part, survey_t *survey)
{
    if (!part.size || part.size > PTRDIFF_MAX) {
        return false;
    }
    if (part.child) {
        const survey_t *child = known->count ? bsearch(&part.child, known->items, known->count,
                                                       sizeof *child, compare_names)
                                             : NULL;
        if (!child || child->size != part.size) {
            return false;
        }
        *survey = *child;
    } else {
        *survey = (survey_t){.size = part.size,
                             .pieces = 1,
                             .end = (ptrdiff_t) part.size,
                             .bits = part.size,
                             .ascending = true};
    }
    survey->bits |= (size_t) part.displacement;
    return !__builtin_add_overflow(survey->low, part.displacement, &survey->low) &&
           !__builtin_add_overflow(survey->end, part.displacement, &survey->end);
}

static bool survey_strided(const surveys_t *known, const opal_layout_node_t *node, survey_t *survey)
{
    ptrdiff_t reach;
    if (!survey_part(known, opal_node_part(node, 0), survey) ||
        __builtin_mul_overflow(survey->size, node->count, &survey->size) ||
        __builtin_mul_overflow(node->stride, node->count - 1, &reach)) {
        return false;
    }
    survey->pieces *= node->count;
    survey->bits |= (size_t) node->stride;
    survey->ascending &= (__int128) survey->low + node->stride >= survey->end;
    ptrdiff_t *bound = reach < 0 ? &survey->low : &survey->end;
    return !__builtin_add_overflow(*bound, reach, bound);
}

static bool survey_columns(const surveys_t *known, const opal_layout_node_t *node, survey_t *survey)
{
    if (opal_node_displacement(node, 0) || !survey_part(known, opal_node_part(node, 0), survey)) {
        return false;
    }
    for (size_t i = 1; i < node->count; i++) {
        survey_t part;
        if (!survey_part(known, opal_node_part(node, i), &part) ||
            __builtin_add_overflow(survey->size, part.size, &survey->size)) {
            return false;
        }
        survey->pieces += part.pieces;
        survey->bits |= part.bits;
        survey->ascending &= part.ascending && part.low >= survey->end;
        survey->low = part.low < survey->low ? part.low : survey->low;
        survey->end = part.end > survey->end ? part.end : survey->end;
        survey->depth = part.depth > survey->depth ? part.depth : survey->depth;
    }
    return true;
}

/* Whether a node of a known kind lies within the `room` bytes that are left of the block. */
static bool is_whole(const opal_layout_node_t *node, size_t room)
{
    if (room < sizeof *node || node->count < 2) {
        return false;
    }
    if (node->kind == OPAL_NODE_STRIDED) {
        return true;
    }
    return (node->kind == OPAL_NODE_TABLE ||
            ((node->kind == OPAL_NODE_RUNS || node->kind == OPAL_NODE_LIST) && !node->child)) &&
           (node->width == sizeof(int32_t) || node->width == sizeof(int64_t)) &&
           node->count <= room && opal_node_footprint(node) <= room;
}

static bool survey_nodes(const opal_layout_t *block, surveys_t *known)
{
    for (size_t at = sizeof *block; at < block->footprint;) {
        const opal_layout_node_t *node = opal_layout_node(block, at);
        survey_t survey;
        if (!is_whole(node, block->footprint - at) ||
            !(node->kind == OPAL_NODE_STRIDED ? survey_strided(known, node, &survey)
                                              : survey_columns(known, node, &survey)) ||
            ++survey.depth > OPAL_LAYOUT_MAX_DEPTH) {
            return false;
        }
        survey.at = at;
        known->items = opal_grow(known->items, known->count, &known->capacity, sizeof survey);
        known->items[known->count++] = survey;
        at += opal_node_footprint(node);
    }
    return true;
}

bool opal_layout_seal(opal_layout_t *block)
{
    surveys_t known = {0};
    survey_t whole = {.ascending = true};
    opal_part_t part = {block->first, block->size, block->root};
    bool is_empty = !block->size && !block->root && !block->first;
    bool sound = survey_nodes(block, &known) && (is_empty || survey_part(&known, part, &whole));
    free(known.items);
    if (!sound) {
        return false;
    }
    size_t bits = whole.bits | (size_t) block->extent;
    block->id = next_id++;
    block->references = 1;
    block->true_low = whole.low;
    block->true_end = whole.end;
    block->pieces = whole.pieces;
    block->alignment = bits ? bits & -bits : 1;
    block->ascending = whole.ascending;
    block->one_piece = !block->root;
    block->dense = is_empty || (!block->root && block->extent == (ptrdiff_t) block->size);
    return true;
}
