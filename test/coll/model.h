/* What each collective must do, stated naively, on blocks of 32-bit words. */
#pragma once

#include "test/support/check.h"

#include <stdbool.h>

typedef enum collective {
    BARRIER,
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER_BLOCK,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLGATHERV,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLTOALLV,
    NEIGHBOR_ALLTOALLW,
    COLLECTIVE_COUNT,
} collective_t;

static const char *const collective_names[COLLECTIVE_COUNT] = {
    "barrier",
    "bcast",
    "gather",
    "gatherv",
    "scatter",
    "scatterv",
    "allgather",
    "allgatherv",
    "alltoall",
    "alltoallv",
    "alltoallw",
    "reduce",
    "allreduce",
    "reduce_scatter_block",
    "reduce_scatter",
    "scan",
    "exscan",
    "neighbor_allgather",
    "neighbor_allgatherv",
    "neighbor_alltoall",
    "neighbor_alltoallv",
    "neighbor_alltoallw",
};

/* Neighbours are those of a size x 1 x 1 grid that is periodic but in its last dimension. So there
 * are repeated ones, the rank itself, and missing ones. */
enum { NEIGHBORS = 6 };

typedef struct model {
    collective_t collective;
    int sizes[2]; /* the second is zero on an intracommunicator */
    int root;     /* in group 0 */
    size_t count; /* words in a block; in a v or w form, about the mean */
    bool in_place, commutative;
    uint32_t *reduced[2]; /* for each group, from model_open */
} model_t;

typedef struct member {
    int group, rank;
} member_t;

static inline bool is_reduction(collective_t collective)
{
    return collective >= REDUCE && collective <= EXSCAN;
}

static inline bool is_scan(collective_t collective)
{
    return collective == SCAN || collective == EXSCAN;
}

static inline bool is_reduce_scatter(collective_t collective)
{
    return collective == REDUCE_SCATTER_BLOCK || collective == REDUCE_SCATTER;
}

static inline bool is_alltoall(collective_t collective)
{
    return collective >= ALLTOALL && collective <= ALLTOALLW;
}

static inline bool is_gather(collective_t collective)
{
    return collective == GATHER || collective == GATHERV;
}

static inline bool is_scatter(collective_t collective)
{
    return collective == SCATTER || collective == SCATTERV;
}

static inline bool is_rooted(collective_t collective)
{
    return (collective >= BCAST && collective <= SCATTERV) || collective == REDUCE;
}

static inline bool is_varied(collective_t collective)
{
    const unsigned varied = 1U << GATHERV | 1U << SCATTERV | 1U << ALLGATHERV | 1U << ALLTOALLV |
                            1U << ALLTOALLW | 1U << REDUCE_SCATTER | 1U << NEIGHBOR_ALLGATHERV |
                            1U << NEIGHBOR_ALLTOALLV | 1U << NEIGHBOR_ALLTOALLW;
    return varied >> collective & 1;
}

static inline bool allows_in_place(collective_t collective)
{
    return collective >= GATHER && collective <= EXSCAN;
}

static inline bool allows_inter(collective_t collective)
{
    return collective < SCAN;
}

/* The op that does not commute: each word is a map x -> high * x + low, and they compose. */
static inline uint32_t compose(uint32_t left, uint32_t right)
{
    return (left >> 16) * (right >> 16) << 16 | (((left >> 16) * right + left) & 0xffff);
}

/* What a rank sends. The high half is odd, so that composing loses nothing. */
static inline uint32_t model_input(member_t member, int block, size_t word)
{
    uint32_t bits = (uint32_t) (member.rank * 2 + member.group) * 0x9e3779b1U +
                    (uint32_t) block * 0x85ebca6bU + (uint32_t) word * 0xc2b2ae35U;
    return (bits ^ bits >> 15) | 0x10000;
}

static inline int model_other_group(const model_t *model, member_t member)
{
    return model->sizes[1] ? !member.group : 0;
}

static inline bool model_is_root(const model_t *model, member_t member)
{
    return member.group == 0 && member.rank == model->root;
}

static inline bool model_faces_root(const model_t *model, member_t member)
{
    return model_other_group(model, member) == 0;
}

static inline int model_root_argument(const model_t *model, member_t member)
{
    if (model_faces_root(model, member)) {
        return model->root;
    }
    return model_is_root(model, member) ? MPI_ROOT : MPI_PROC_NULL;
}

static inline bool model_in_place(const model_t *model, member_t member)
{
    return model->in_place && (!is_rooted(model->collective) || model_is_root(model, member));
}

static inline int model_neighbor(const model_t *model, int rank, int index)
{
    int size = model->sizes[0];
    const int neighbors[NEIGHBORS] = {
        (rank + size - 1) % size, (rank + 1) % size, rank, rank, MPI_PROC_NULL, MPI_PROC_NULL};
    return neighbors[index];
}

static inline int model_send_blocks(const model_t *model, member_t member)
{
    collective_t collective = model->collective;
    int peers = model->sizes[model_other_group(model, member)];
    if (collective == BCAST || is_scatter(collective)) {
        return !model_is_root(model, member) ? 0 : collective == BCAST ? 1 : peers;
    }
    if (is_rooted(collective)) {
        return model_faces_root(model, member);
    }
    if (is_reduce_scatter(collective)) {
        return model->sizes[member.group];
    }
    if (collective >= NEIGHBOR_ALLTOALL) {
        return NEIGHBORS;
    }
    return is_alltoall(collective) ? peers : collective != BARRIER;
}

static inline int model_receive_blocks(const model_t *model, member_t member)
{
    collective_t collective = model->collective;
    int peers = model->sizes[model_other_group(model, member)];
    if (collective == BCAST || is_scatter(collective)) {
        return model_faces_root(model, member);
    }
    if (is_rooted(collective)) {
        return !model_is_root(model, member) ? 0 : collective == REDUCE ? 1 : peers;
    }
    if (is_reduction(collective)) {
        return collective != EXSCAN || member.rank > 0;
    }
    return collective >= NEIGHBOR_ALLGATHER ? NEIGHBORS : collective == BARRIER ? 0 : peers;
}

/* The first word of a rank's share of a reduce-scatter. Both groups have the same total. */
static inline size_t model_share_start(const model_t *model, int group, int rank)
{
    size_t mean = model->count * (size_t) (model->sizes[1] ? model->sizes[!group] : 1);
    bool shifted = model->collective == REDUCE_SCATTER && rank % 3 == 1;
    return mean * (size_t) (shifted && rank < model->sizes[group] ? rank - 1 : rank);
}

/* Words in a block that a rank sends. All-to-all counts are symmetric, as working in place needs.
 */
static inline size_t model_send_count(const model_t *model, member_t member, int block)
{
    if (is_reduce_scatter(model->collective)) {
        return model_share_start(model, member.group, block + 1) -
               model_share_start(model, member.group, block);
    }
    if (!is_varied(model->collective)) {
        return model->count;
    }
    return (size_t) ((member.rank + block + 1) % 3) * model->count;
}

typedef struct origin {
    member_t member; /* whose rank may be MPI_PROC_NULL */
    int block;
} origin_t;

/* Where a received block comes from, in a collective that only moves data. */
static inline origin_t model_origin(const model_t *model, member_t member, int block)
{
    collective_t collective = model->collective;
    if (collective == BCAST || is_scatter(collective)) {
        return (origin_t){{0, model->root}, collective == BCAST ? 0 : member.rank};
    }
    if (collective >= NEIGHBOR_ALLGATHER) {
        return (origin_t){{0, model_neighbor(model, member.rank, block)},
                          collective >= NEIGHBOR_ALLTOALL ? block ^ 1 : 0};
    }
    return (origin_t){{model_other_group(model, member), block},
                      is_alltoall(collective) ? member.rank : 0};
}

static inline size_t model_receive_count(const model_t *model, member_t member, int block)
{
    if (is_reduction(model->collective)) {
        return model_send_count(model, member, member.rank);
    }
    origin_t origin = model_origin(model, member, block);
    return origin.member.rank == MPI_PROC_NULL
               ? model->count
               : model_send_count(model, origin.member, origin.block);
}

/* What a rank must receive in a block. Nothing is written where nothing arrives. */
static inline void model_expect(const model_t *model, member_t member, int block, uint32_t *words)
{
    size_t count = model_receive_count(model, member, block);
    int group = model_other_group(model, member);
    if (is_reduction(model->collective)) {
        size_t first = 0;
        if (is_scan(model->collective)) {
            first = count * (size_t) (member.rank - (model->collective == EXSCAN));
        } else if (is_reduce_scatter(model->collective)) {
            first = model_share_start(model, member.group, member.rank);
        }
        memcpy(words, model->reduced[group] + first, count * sizeof(uint32_t));
        return;
    }
    origin_t origin = model_origin(model, member, block);
    for (size_t word = 0; word < count && origin.member.rank != MPI_PROC_NULL; word++) {
        words[word] = model_input(origin.member, origin.block, word);
    }
}

/* What a rank sends in a block. The input of a reduce-scatter is one vector. */
static inline void model_fill(const model_t *model, member_t member, int block, uint32_t *words)
{
    bool one_vector = is_reduce_scatter(model->collective);
    size_t first = one_vector ? model_share_start(model, member.group, block) : 0;
    size_t count = model_send_count(model, member, block);
    for (size_t word = 0; word < count; word++) {
        words[word] = model_input(member, one_vector ? 0 : block, first + word);
    }
}

/* Reduces in rank order. A scan keeps each rank's result, one after another. */
static inline uint32_t *model_reduce(const model_t *model, int group)
{
    int size = model->sizes[group];
    size_t count =
        is_reduce_scatter(model->collective) ? model_share_start(model, group, size) : model->count;
    size_t step = is_scan(model->collective) ? count : 0;
    uint32_t *results = calloc(count + step * (size_t) size + 1, sizeof(uint32_t));
    CHECK(results);
    for (int rank = 0; rank < size; rank++) {
        uint32_t *result = results + step * (size_t) rank;
        for (size_t word = 0; word < count; word++) {
            uint32_t value = model_input((member_t){group, rank}, 0, word);
            if (rank > 0) {
                uint32_t before = (result - step)[word];
                value = model->commutative ? before + value : compose(before, value);
            }
            result[word] = value;
        }
    }
    return results;
}

static inline void model_open(model_t *model)
{
    for (int group = 0; group < 2; group++) {
        bool needed = is_reduction(model->collective) && model->sizes[group];
        model->reduced[group] = needed ? model_reduce(model, group) : NULL;
    }
}

static inline void model_close(model_t *model)
{
    free(model->reduced[0]);
    free(model->reduced[1]);
}

/* Lasts until the next call. */
static inline const char *model_label(const model_t *model)
{
    static char text[200];
    snprintf(text, sizeof text, "%s of %zu words on %d+%d ranks, root %d%s%s",
             collective_names[model->collective], model->count, model->sizes[0], model->sizes[1],
             model->root, model->in_place ? ", in place" : "",
             model->commutative ? "" : ", not commutative");
    return text;
}
