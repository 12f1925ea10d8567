/* Packs and unpacks with the CPU, in loops that are specialized by the size of a piece. */
#include "opal/datatype/host_copy.h"

#include "opal/datatype/layout_nodes.h"
#include "opal/datatype/reduction.h"

#include <stdlib.h>
#include <string.h>

#define SPECIALIZED static OPAL_ALWAYS_INLINE

enum {
    /* Larger pieces are left to memcpy. */
    LARGEST_UNIT = 64,
    /* Pieces up to this size are no faster with AVX. */
    WIDE_UNIT = 32,
    /* Stores that each have a cache line of their own gain from being prefetched, this many pieces
     * ahead. Loads and tables were no faster with it. */
    LOOKAHEAD = 16,
    /* Records of up to FEW_FIELDS pieces are moved field by field, RECORD_BATCH at a time. */
    FEW_FIELDS = 8,
    RECORD_BATCH = 32,
    /* Between two scattered sides, small pieces pass through a buffer that stays in the cache. */
    BOUNCE_BYTES = 8192,
    LARGE_PIECE = 512,
};

typedef enum direction { PACK, UNPACK } direction_t;

/* Pieces of one size. Addresses are numbers, because they may count from MPI_BOTTOM. */
typedef struct row {
    uintptr_t memory;
    ptrdiff_t stride;
    const int32_t *table; /* displacements from `memory`, in place of the stride; or NULL */
    char *packed;
    size_t packed_stride;
    size_t size, count;
} row_t;

typedef char wide_unit_t __attribute__((vector_size(WIDE_UNIT), aligned(1), may_alias));
typedef char largest_unit_t __attribute__((vector_size(LARGEST_UNIT), aligned(1), may_alias));

/* How pieces are moved. Every member is a constant wherever the loops are compiled. */
typedef struct method {
    direction_t direction;
    opal_simd_t simd;
} method_t;

/* A compiler may split a memcpy into narrow moves, so wide ones are written as vectors. */
SPECIALIZED void move_unit(opal_simd_t simd, char *to, const char *from, size_t unit)
{
    if (simd == OPAL_SIMD_AVX512 && unit == LARGEST_UNIT) {
        *(largest_unit_t *) to = *(const largest_unit_t *) from;
    } else if (simd != OPAL_SIMD_PORTABLE && unit >= WIDE_UNIT) {
        for (size_t at = 0; at < unit; at += WIDE_UNIT) {
            *(wide_unit_t *) (to + at) = *(const wide_unit_t *) (from + at);
        }
    } else {
        memcpy(to, from, unit);
    }
}

/* Moves `size` bytes as one `unit`, or as two that overlap. With no unit it calls memcpy. */
SPECIALIZED void move_piece(method_t method, uintptr_t memory, char *packed, size_t size,
                            size_t unit)
{
    char *to = method.direction == PACK ? packed : (char *) memory;
    const char *from = method.direction == PACK ? (char *) memory : packed;
    if (!unit) {
        memcpy(to, from, size);
        return;
    }
    move_unit(method.simd, to, from, unit);
    if (size != unit) {
        move_unit(method.simd, to + size - unit, from + size - unit, unit);
    }
}

SPECIALIZED void move_row_of(method_t method, row_t row, size_t size, size_t unit)
{
    size_t i = 0;
    if (row.table) {
        for (; i < row.count; i++, row.packed += row.packed_stride) {
            move_piece(method, row.memory + row.table[i], row.packed, size, unit);
        }
        return;
    }
    if (method.direction == UNPACK && row.count > LOOKAHEAD &&
        labs(row.stride) >= OPAL_CACHE_LINE) {
        /* It looks past the end too, where the message's next part usually goes. */
        for (; i < row.count; i++, row.memory += row.stride, row.packed += row.packed_stride) {
            __builtin_prefetch((void *) (row.memory + LOOKAHEAD * (uintptr_t) row.stride), 1);
            move_piece(method, row.memory, row.packed, size, unit);
        }
    }
    for (; i < row.count; i++, row.memory += row.stride, row.packed += row.packed_stride) {
        move_piece(method, row.memory, row.packed, size, unit);
    }
}

/* For sizes from `unit` up to twice that. */
SPECIALIZED void move_row_in_units(method_t method, const row_t *row, size_t unit)
{
    if (row->size == unit) {
        move_row_of(method, *row, unit, unit);
    } else {
        move_row_of(method, *row, row->size, unit);
    }
}

SPECIALIZED void move_row_toward(method_t method, const row_t *row)
{
    if (row->size >= 2 * (size_t) LARGEST_UNIT) {
        move_row_of(method, *row, row->size, 0);
    } else if (row->size >= LARGEST_UNIT) {
        move_row_in_units(method, row, LARGEST_UNIT);
    } else if (row->size >= WIDE_UNIT) {
        move_row_in_units(method, row, WIDE_UNIT);
    } else if (row->size >= 16) {
        move_row_in_units(method, row, 16);
    } else if (row->size >= 8) {
        move_row_in_units(method, row, 8);
    } else if (row->size >= 4) {
        move_row_in_units(method, row, 4);
    } else if (row->size >= 2) {
        move_row_in_units(method, row, 2);
    } else {
        move_row_of(method, *row, 1, 1);
    }
}

SPECIALIZED void move_row_with(opal_simd_t simd, direction_t direction, const row_t *row)
{
    if (direction == PACK) {
        move_row_toward((method_t){PACK, simd}, row);
    } else {
        move_row_toward((method_t){UNPACK, simd}, row);
    }
}

#ifdef __x86_64__

__attribute__((target("avx2"))) static void move_row_avx2(direction_t direction, const row_t *row)
{
    move_row_with(OPAL_SIMD_AVX2, direction, row);
}

__attribute__((target("avx512f,avx512vl"))) static void move_row_avx512(direction_t direction,
                                                                        const row_t *row)
{
    move_row_with(OPAL_SIMD_AVX512, direction, row);
}

#endif

static void move_row(direction_t direction, const row_t *row)
{
#ifdef __x86_64__
    opal_simd_t simd = row->size > WIDE_UNIT ? opal_simd() : OPAL_SIMD_PORTABLE;
    if (simd != OPAL_SIMD_PORTABLE) {
        (simd == OPAL_SIMD_AVX512 ? move_row_avx512 : move_row_avx2)(direction, row);
        return;
    }
#endif
    move_row_with(OPAL_SIMD_PORTABLE, direction, row);
}

/* Each piece of the row is really a record, which `fields` describes. */
static void move_records(direction_t direction, row_t records, const opal_layout_node_t *fields)
{
    while (records.count) {
        row_t batch = records;
        batch.count = opal_min_size(records.count, RECORD_BATCH);
        for (size_t i = 0; i < fields->count; i++) {
            opal_part_t field = opal_node_part(fields, i);
            batch.memory = records.memory + field.displacement;
            batch.size = field.size;
            move_row(direction, &batch);
            batch.packed += field.size;
        }
        if (records.table) {
            records.table += batch.count;
        } else {
            records.memory += batch.count * records.stride;
        }
        records.packed += batch.count * records.size;
        records.count -= batch.count;
    }
}

typedef struct transfer {
    direction_t direction;
    const opal_layout_t *layout;
    char *packed; /* advances */
} transfer_t;

/* Moves whole parts of a node from `index` on, if they make a row. Returns how many. */
static size_t move_as_row(transfer_t *transfer, const opal_layout_node_t *node, uintptr_t memory,
                          size_t index, size_t bytes)
{
    const opal_layout_node_t *child =
        node->child ? opal_layout_node(transfer->layout, node->child) : NULL;
    if (!opal_node_has_equal_parts(node) || node->width == sizeof(int64_t) ||
        bytes / 2 < node->part_size ||
        (child && (child->count > FEW_FIELDS || child->child || child->kind == OPAL_NODE_LIST))) {
        return 0;
    }
    row_t row = {.memory = memory + index * node->stride,
                 .stride = node->stride,
                 .table =
                     node->kind == OPAL_NODE_TABLE ? (const int32_t *) (node + 1) + index : NULL,
                 .packed = transfer->packed,
                 .packed_stride = node->part_size,
                 .size = node->part_size,
                 .count = bytes / node->part_size};
    if (child) {
        move_records(transfer->direction, row, child);
    } else {
        move_row(transfer->direction, &row);
    }
    transfer->packed += row.count * row.size;
    return row.count;
}

static void move_node(transfer_t *transfer, const opal_layout_node_t *node, uintptr_t memory,
                      size_t offset, size_t bytes)
{
    size_t index = offset ? opal_node_find(node, offset) : 0;
    offset -= opal_node_start(node, index);
    while (bytes) {
        size_t moved = offset ? 0 : move_as_row(transfer, node, memory, index, bytes);
        if (moved) {
            index += moved;
            bytes -= moved * node->part_size;
            continue;
        }
        opal_part_t part = opal_node_part(node, index++);
        uintptr_t place = memory + part.displacement;
        size_t length = opal_min_size(part.size - offset, bytes);
        if (part.child) {
            move_node(transfer, opal_layout_node(transfer->layout, part.child), place, offset,
                      length);
        } else {
            move_piece((method_t){transfer->direction, OPAL_SIMD_PORTABLE}, place + offset,
                       transfer->packed, length, 0);
            transfer->packed += length;
        }
        bytes -= length;
        offset = 0;
    }
}

SPECIALIZED void move(direction_t direction, const opal_buffer_t *buffer, size_t offset,
                      char *packed, size_t bytes)
{
    uintptr_t memory = (uintptr_t) opal_buffer_first_byte(buffer);
    if (!bytes) {
        return;
    }
    if (opal_buffer_is_contiguous(buffer)) {
        move_piece((method_t){direction, OPAL_SIMD_PORTABLE}, memory + offset, packed, bytes, 0);
        return;
    }
    transfer_t transfer = {.direction = direction, .layout = buffer->layout, .packed = packed};
    opal_layout_node_t items = opal_layout_items(buffer->layout);
    move_node(&transfer, &items, memory, offset, bytes);
}

void opal_pack_host(void *packed, const opal_buffer_t *from, size_t offset, size_t bytes)
{
    move(PACK, from, offset, packed, bytes);
}

void opal_unpack_host(const opal_buffer_t *to, size_t offset, const void *packed, size_t bytes)
{
    move(UNPACK, to, offset, (char *) packed, bytes);
}

static bool has_large_pieces(const opal_buffer_t *buffer)
{
    return opal_buffer_is_contiguous(buffer) ||
           buffer->layout->size / LARGE_PIECE >= buffer->layout->pieces;
}

/* Each piece of one side is packed data to the other. */
typedef struct pairing {
    direction_t direction;
    uintptr_t origin;
    const opal_buffer_t *other;
    size_t other_offset;
} pairing_t;

static int move_against_other(void *context, ptrdiff_t displacement, size_t length)
{
    pairing_t *pairing = context;
    move(pairing->direction, pairing->other, pairing->other_offset,
         (char *) (pairing->origin + displacement), length);
    pairing->other_offset += length;
    return 0;
}

void opal_copy_host(const opal_buffer_t *to, size_t to_offset, const opal_buffer_t *from,
                    size_t from_offset, size_t bytes)
{
    if (opal_buffer_is_contiguous(to)) {
        opal_pack_host((char *) ((uintptr_t) opal_buffer_first_byte(to) + to_offset), from,
                       from_offset, bytes);
    } else if (has_large_pieces(from)) {
        pairing_t pairing = {UNPACK, (uintptr_t) from->address, to, to_offset};
        opal_layout_visit(from->layout, from_offset, bytes, move_against_other, &pairing);
    } else if (has_large_pieces(to)) {
        pairing_t pairing = {PACK, (uintptr_t) to->address, from, from_offset};
        opal_layout_visit(to->layout, to_offset, bytes, move_against_other, &pairing);
    } else {
        char bounce[BOUNCE_BYTES];
        for (size_t done = 0; done < bytes; done += sizeof bounce) {
            size_t length = opal_min_size(bytes - done, sizeof bounce);
            opal_pack_host(bounce, from, from_offset + done, length);
            opal_unpack_host(to, to_offset + done, bounce, length);
        }
    }
}
