/* A communicator that spans nodes, seen as its nodes and their leaders.
 *
 * Only calls that then send fewer bytes or messages between nodes are run in stages. A rank takes
 * part in every stage even after an error, because others wait for it there, and must learn of it.
 */
#pragma once

#include "ompi/mca/coll/coll.h"

typedef struct hier_settings {
    int ranks_per_leader;
    size_t small_block, scratch_limit;
} hier_settings_t;

extern hier_settings_t hier_settings;

/* Nodes are numbered in the order of their leaders, which are their lowest ranks. */
typedef struct hier {
    ompi_comm_t *node;
    ompi_comm_t *leaders; /* NULL unless this rank leads its node */
    int node_count, largest_node;
    int *node_of;       /* for each rank */
    int *by_node;       /* the ranks, node by node */
    int *node_start;    /* where each node starts in that, and where the last ends */
    bool in_rank_order; /* each node's ranks are consecutive */
} hier_t;

static inline int hier_node_size(const hier_t *hier, int node)
{
    return hier->node_start[node + 1] - hier->node_start[node];
}

static inline int hier_first_error(int earlier, int later)
{
    return earlier ? earlier : later;
}

static inline ompi_coll_side_t hier_one_block(opal_buffer_t buffer)
{
    return (ompi_coll_side_t){.block_count = 1, .first = buffer};
}

static inline ompi_coll_side_t hier_blocks(const opal_buffer_t *blocks, int count)
{
    return (ompi_coll_side_t){.block_count = count, .blocks = blocks};
}

static inline opal_buffer_t hier_slice(const opal_buffer_t *image, size_t offset, size_t bytes)
{
    return opal_buffer_part(image, (ptrdiff_t) offset, bytes, opal_layout_bytes);
}

/* Ends the job on an error after which the other members would wait for ever. */
void hier_insist(int error, const ompi_comm_t *comm);

/* stages.c. Each takes this rank's error so far, if it has such an argument, and returns the first.
 */

/* The root's rank within this node, or MPI_UNDEFINED. */
int hier_root_in_node(const ompi_coll_call_t *call, const hier_t *hier);

ompi_coll_call_t hier_bcast_on(ompi_comm_t *comm, opal_buffer_t data, int root);
int hier_within_node(ompi_coll_call_t stage);
int hier_between_leaders(ompi_coll_call_t stage, int earlier_error);

/* The last stage, from the leader to its node. It is left out if the leader has failed. */
int hier_conclude(const hier_t *hier, ompi_coll_call_t stage, int error);
int hier_share_result(const hier_t *hier, opal_buffer_t result, int error);

/* Between a root and its leader, by their ranks in the node. The taker fails if the giver has. */
int hier_hand_over(const hier_t *hier, int to, opal_buffer_t data, int error);
int hier_take_over(const hier_t *hier, int from, const opal_buffer_t *data);

/* Between a block for each rank and their image, in which they are packed in `by_node` order. */
int hier_pack(const ompi_coll_side_t *side, const hier_t *hier, const opal_buffer_t *image);
int hier_unpack(const ompi_coll_side_t *side, const hier_t *hier, const opal_buffer_t *image);

/* The collectives, as ompi_coll_module_t's `run`. */

typedef int hier_collective_t(const ompi_coll_call_t *call, const hier_t *hier);

hier_collective_t hier_barrier, hier_bcast, hier_reduce, hier_allreduce, hier_reduce_scatter,
    hier_allgather, hier_gather, hier_scatter, hier_alltoall;
