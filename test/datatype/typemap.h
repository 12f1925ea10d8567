/* Makes random nested datatypes, each with the naive type map that the standard defines for it. */
#pragma once

#include "test/support/check.h"

#include <stdbool.h>

typedef struct entry {
    MPI_Aint displacement;
    int size;
} entry_t;

typedef struct typemap {
    MPI_Datatype handle;
    entry_t *entries;
    size_t count, size;
    MPI_Aint low, high; /* the bounds */
    MPI_Aint alignment;
    bool marked; /* the bounds were set by resizing */
    bool named;
} typemap_t;

enum { MOST_BLOCKS = 40, MOST_ENTRIES = 3000, MOST_DIMENSIONS = 3 };

static inline MPI_Aint typemap_extent(const typemap_t *map)
{
    return map->high - map->low;
}

static inline void typemap_free(typemap_t *map)
{
    if (!map->named) {
        MPI_Type_free(&map->handle);
    }
    free(map->entries);
}

/* Appends `count` items, one extent apart. */
static inline void typemap_add(typemap_t *map, MPI_Aint displacement, int count,
                               const typemap_t *item)
{
    map->entries = realloc(map->entries, (map->count + count * item->count + 1) * sizeof(entry_t));
    CHECK(map->entries);
    for (int i = 0; i < count; i++, displacement += typemap_extent(item)) {
        if (item->marked || (item->count && !map->marked)) {
            bool is_first = item->marked ? !map->marked : !map->count;
            MPI_Aint low = item->low + displacement;
            MPI_Aint high = item->high + displacement;
            map->low = is_first || low < map->low ? low : map->low;
            map->high = is_first || high > map->high ? high : map->high;
            map->marked = item->marked;
        }
        for (size_t k = 0; k < item->count; k++) {
            map->entries[map->count++] =
                (entry_t){item->entries[k].displacement + displacement, item->entries[k].size};
        }
        map->size += item->size;
        map->alignment = item->alignment > map->alignment ? item->alignment : map->alignment;
    }
}

static inline void typemap_pad(typemap_t *map)
{
    while (!map->marked && map->alignment && typemap_extent(map) % map->alignment) {
        map->high++;
    }
}

static inline void typemap_resize(typemap_t *map, MPI_Aint low, MPI_Aint extent)
{
    map->low = low;
    map->high = low + extent;
    map->marked = true;
}

static inline typemap_t typemap_basic(random_t *random)
{
    static const MPI_Datatype handles[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_REAL16};
    int choice = (int) random_below(random, 5);
    int size = 1 << choice;
    entry_t *entry = malloc(sizeof *entry);
    CHECK(entry);
    *entry = (entry_t){0, size};
    return (typemap_t){handles[choice], entry, 1, size, 0, size, size, false, true};
}

/* From 0 to a limit that keeps the map small; zero is rare. */
static inline int typemap_count(random_t *random, int most, size_t entries_each)
{
    size_t room = MOST_ENTRIES / (entries_each + 1) + 1;
    int limit = room < (size_t) most ? (int) room : most;
    return random_below(random, 40) ? (int) random_between(random, 1, limit) : 0;
}

static inline void typemap_vector(random_t *random, const typemap_t *old, typemap_t *map)
{
    int length = typemap_count(random, 5, old->count);
    int count = typemap_count(random, MOST_BLOCKS, length * old->count);
    int stride = (length + (int) random_below(random, 4)) * (random_below(random, 4) ? 1 : -1);
    MPI_Aint bytes = stride * typemap_extent(old);
    if (random_below(random, 2)) {
        MPI_Type_vector(count, length, stride, old->handle, &map->handle);
    } else {
        bytes += (stride < 0 ? -1 : 1) * (MPI_Aint) random_below(random, 2) *
                 random_between(random, 1, 300);
        MPI_Type_create_hvector_c(count, length, bytes, old->handle, &map->handle);
    }
    typemap_t block = {0};
    typemap_add(&block, 0, length, old);
    typemap_pad(&block);
    for (int i = 0; i < count && length; i++) {
        typemap_add(map, i * bytes, 1, &block);
    }
    free(block.entries);
}

static inline void typemap_indexed(random_t *random, const typemap_t *old, typemap_t *map)
{
    int form = (int) random_below(random, 4);
    int length = typemap_count(random, 7, old->count);
    int count = typemap_count(random, MOST_BLOCKS, 4 * old->count);
    int row = (int) random_between(random, 1, 4);
    bool is_regular = !random_below(random, 3);
    int lengths[MOST_BLOCKS] = {0};
    int places[MOST_BLOCKS] = {0};
    MPI_Aint bytes[MOST_BLOCKS] = {0};
    int direction = random_below(random, 4) ? 1 : -1;
    for (int i = 0, next = (int) random_between(random, -3, 3); i < count; i++) {
        lengths[i] = form < 2 || is_regular ? length : typemap_count(random, 12, 8 * old->count);
        next += is_regular ? 1 + 2 * (i % row == 0) : (int) random_below(random, 3);
        places[i] = direction > 0 ? next : -next - lengths[i];
        next += lengths[i];
        bytes[i] = places[i] * typemap_extent(old) + (form % 2 ? 3 : 0);
        typemap_add(map, bytes[i], lengths[i], old);
    }
    if (form == 0) {
        MPI_Type_create_indexed_block(count, length, places, old->handle, &map->handle);
    } else if (form == 1) {
        MPI_Type_create_hindexed_block(count, length, bytes, old->handle, &map->handle);
    } else if (form == 2) {
        MPI_Type_indexed(count, lengths, places, old->handle, &map->handle);
    } else {
        MPI_Type_create_hindexed(count, lengths, bytes, old->handle, &map->handle);
    }
}

/* A small array, and for each place along each dimension whether it is taken. */
typedef struct grid {
    int dimensions, order;
    int sizes[MOST_DIMENSIONS];
    bool taken[MOST_DIMENSIONS][10];
} grid_t;

static inline void typemap_subarray(random_t *random, grid_t *grid, MPI_Datatype old,
                                    MPI_Datatype *made)
{
    int subsizes[MOST_DIMENSIONS];
    int starts[MOST_DIMENSIONS];
    for (int d = 0; d < grid->dimensions; d++) {
        subsizes[d] = (int) random_between(random, 1, grid->sizes[d]);
        starts[d] = (int) random_between(random, 0, grid->sizes[d] - subsizes[d]);
        memset(&grid->taken[d][starts[d]], true, subsizes[d]);
    }
    MPI_Type_create_subarray(grid->dimensions, grid->sizes, subsizes, starts, grid->order, old,
                             made);
}

static inline void typemap_darray(random_t *random, grid_t *grid, MPI_Datatype old,
                                  MPI_Datatype *made)
{
    static const int kinds[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    int distributions[MOST_DIMENSIONS];
    int blocks[MOST_DIMENSIONS];
    int processes[MOST_DIMENSIONS];
    int size = 1;
    int rank = 0;
    for (int d = 0; d < grid->dimensions; d++) {
        distributions[d] = kinds[random_below(random, 3)];
        processes[d] =
            distributions[d] == MPI_DISTRIBUTE_NONE ? 1 : (int) random_between(random, 1, 3);
        int least =
            distributions[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (grid->sizes[d] - 1) / processes[d] + 1;
        int block = least + (int) random_below(random, 3);
        blocks[d] = block == least ? MPI_DISTRIBUTE_DFLT_DARG : block;
        int coordinate = (int) random_below(random, processes[d]);
        rank = rank * processes[d] + coordinate;
        size *= processes[d];
        for (int i = 0; i < grid->sizes[d]; i++) {
            grid->taken[d][i] = i / block % processes[d] == coordinate;
        }
    }
    MPI_Type_create_darray(size, rank, grid->dimensions, grid->sizes, distributions, blocks,
                           processes, grid->order, old, made);
}

static inline void typemap_array(random_t *random, const typemap_t *old, typemap_t *map)
{
    grid_t grid = {.dimensions = (int) random_between(random, 1, MOST_DIMENSIONS),
                   .order = random_below(random, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN};
    int cells = 1;
    for (int d = 0; d < grid.dimensions; d++) {
        grid.sizes[d] = 1 + typemap_count(random, 9, cells * old->count);
        cells *= grid.sizes[d];
    }
    (random_below(random, 2) ? typemap_subarray : typemap_darray)(random, &grid, old->handle,
                                                                  &map->handle);
    for (int cell = 0; cell < cells; cell++) {
        bool taken = true;
        for (int i = 0, rest = cell; i < grid.dimensions; i++) {
            int d = grid.order == MPI_ORDER_C ? grid.dimensions - 1 - i : i;
            taken = taken && grid.taken[d][rest % grid.sizes[d]];
            rest /= grid.sizes[d];
        }
        typemap_add(map, cell * typemap_extent(old), taken, old);
    }
    typemap_resize(map, 0, cells * typemap_extent(old));
}

static inline typemap_t typemap_random(random_t *random, int depth);

static inline void typemap_struct(random_t *random, int depth, typemap_t *map)
{
    enum { MOST_MEMBERS = 4 };
    int count = (int) random_between(random, 1, MOST_MEMBERS);
    typemap_t members[MOST_MEMBERS];
    MPI_Datatype handles[MOST_MEMBERS];
    int lengths[MOST_MEMBERS];
    MPI_Aint places[MOST_MEMBERS];
    MPI_Aint next = random_between(random, -8, 8);
    for (int i = 0; i < count; i++) {
        members[i] = typemap_random(random, (int) random_below(random, depth));
        handles[i] = members[i].handle;
        lengths[i] = typemap_count(random, 3, count * members[i].count);
        places[i] = next - members[i].low;
        next +=
            lengths[i] * labs(typemap_extent(&members[i])) + 4 * (MPI_Aint) random_below(random, 3);
        typemap_add(map, places[i], lengths[i], &members[i]);
    }
    MPI_Type_create_struct(count, lengths, places, handles, &map->handle);
    for (int i = 0; i < count; i++) {
        typemap_free(&members[i]);
    }
}

/* A type that is `depth` constructors deep at most, and not committed. */
static inline typemap_t typemap_random(random_t *random, int depth)
{
    if (!depth) {
        return typemap_basic(random);
    }
    typemap_t map = {0};
    int choice = (int) random_below(random, 11);
    if (choice < 2) {
        typemap_struct(random, depth, &map);
        typemap_pad(&map);
        return map;
    }
    typemap_t old = typemap_random(random, depth - 1);
    if (choice < 4) {
        typemap_vector(random, &old, &map);
    } else if (choice < 7) {
        typemap_indexed(random, &old, &map);
    } else if (choice < 9) {
        typemap_array(random, &old, &map);
    } else if (choice < 10) {
        int count = typemap_count(random, 6, old.count);
        MPI_Type_contiguous(count, old.handle, &map.handle);
        typemap_add(&map, 0, count, &old);
    } else {
        MPI_Aint extent = (typemap_extent(&old) + random_between(random, 0, 9)) *
                          (random_below(random, 5) ? 1 : -1);
        typemap_add(&map, 0, 1, &old);
        typemap_resize(&map, old.low + random_between(random, -4, 4), extent);
        MPI_Type_create_resized(old.handle, map.low, extent, &map.handle);
    }
    typemap_pad(&map);
    typemap_free(&old);
    return map;
}

/* Where each packed byte of `count` items lies, within a span of memory that holds them all. */
typedef struct placement {
    size_t *places;
    size_t bytes, span;
    MPI_Aint origin; /* from the start of the span to the buffer's address */
    bool overlaps;
} placement_t;

static inline placement_t typemap_place(const typemap_t *map, int count)
{
    enum { GUARD = 16 };
    placement_t placement = {.bytes = count * map->size};
    placement.places = calloc(placement.bytes + 1, sizeof(size_t));
    CHECK(placement.places);
    MPI_Aint low = 0;
    MPI_Aint high = 0;
    for (size_t i = 0, at = 0; i < count * map->count; i++) {
        entry_t entry = map->entries[i % map->count];
        MPI_Aint start = (MPI_Aint) (i / map->count) * typemap_extent(map) + entry.displacement;
        low = !i || start < low ? start : low;
        high = !i || start + entry.size > high ? start + entry.size : high;
        for (int k = 0; k < entry.size; k++) {
            placement.places[at++] = start + k;
        }
    }
    placement.origin = GUARD - (low & -(MPI_Aint) GUARD);
    placement.span = placement.origin + high + GUARD;
    bool *seen = calloc(placement.span, sizeof *seen);
    CHECK(seen);
    for (size_t at = 0; at < placement.bytes; at++) {
        placement.places[at] += placement.origin;
        placement.overlaps |= seen[placement.places[at]];
        seen[placement.places[at]] = true;
    }
    free(seen);
    return placement;
}

/* A committed type and a count, whose span stays small enough to fill and compare quickly. */
static inline typemap_t typemap_sample(random_t *random, int *count)
{
    enum { WIDEST = 200000 };
    for (;;) {
        typemap_t map = typemap_random(random, (int) random_between(random, 1, 4));
        *count = random_below(random, 2) ? 1 : typemap_count(random, 100, map.count);
        MPI_Aint true_low;
        MPI_Aint true_extent;
        MPI_Type_get_true_extent(map.handle, &true_low, &true_extent);
        if (true_extent + *count * labs(typemap_extent(&map)) < WIDEST) {
            MPI_Type_commit(&map.handle);
            return map;
        }
        typemap_free(&map);
    }
}

static inline unsigned char *random_bytes(random_t *random, size_t length)
{
    unsigned char *bytes = malloc(length + sizeof(uint64_t));
    CHECK(bytes);
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        memcpy(bytes + at, &(uint64_t){random_next(random)}, sizeof(uint64_t));
    }
    return bytes;
}
