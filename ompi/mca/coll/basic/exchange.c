/* Barrier, allgather, all-to-all and the neighbourhood collectives. */

#include "ompi/mca/coll/basic/basic.h"

/* Up to here, forwarding blocks saves too few messages to pay for its copies. */
enum { MOST_RANKS_WITHOUT_FORWARDING = 8 };

void basic_barrier(const basic_team_t *team)
{
    for (int round = 0; round < basic_halvings(team->size); round++) {
        basic_receive(team, basic_around(team, team->rank, -(1 << round)), (ompi_region_t){0});
        basic_send(team, basic_around(team, team->rank, 1 << round), (ompi_region_t){0});
        basic_wait(team);
    }
}

/* Each rank holds an arc that begins with its own block, and about doubles it in each round. No
 * block arrives twice, so this is the best in both rounds and volume, for any number of ranks. */
void basic_allgather(const basic_team_t *team, ompi_region_t all, const ompi_partition_t *blocks,
                     int holder)
{
    basic_circle_t circle = {.blocks = blocks, .region = all};
    for (int round = basic_halvings(team->size); round > 0; round--) {
        int held = basic_halved(team->size, round);
        int added = basic_halved(team->size, round - 1) - held;
        int ahead = basic_around(team, team->rank, held);
        int behind = basic_around(team, team->rank, -held);
        if (team->rank != holder) {
            basic_receive_arc(team, ahead, &circle, (basic_arc_t){ahead, added});
        }
        if (behind != holder) {
            basic_send_arc(team, behind, &circle, (basic_arc_t){team->rank, added});
        }
        basic_wait(team);
    }
}

/* Moves the blocks whose index has `bit` set between `all` and `packed`, where they lie end to end.
 * Returns the part of `packed` that they take. */
static ompi_region_t sift(const basic_team_t *team, ompi_region_t all, ompi_region_t packed,
                          size_t bit, bool packing)
{
    size_t run = all.bytes / (size_t) team->size * bit;
    size_t runs = (size_t) team->size / (2 * bit);
    size_t rest_at = (2 * runs + 1) * run;
    size_t rest = all.bytes > rest_at ? all.bytes - rest_at : 0;
    ompi_region_t spread = ompi_region_part(all, run, run);
    ompi_region_t dense = ompi_region_part(packed, 0, run);
    ompi_region_t spread_rest = ompi_region_part(all, rest_at, rest);
    ompi_region_t dense_rest = ompi_region_part(packed, runs * run, rest);
    ptrdiff_t stride = (ptrdiff_t) run;
    if (packing) {
        ompi_schedule_copy_repeatedly(team->schedule, dense, spread,
                                      (ompi_repeat_t){runs, stride, 2 * stride});
        ompi_schedule_copy(team->schedule, dense_rest, spread_rest);
    } else {
        ompi_schedule_copy_repeatedly(team->schedule, spread, dense,
                                      (ompi_repeat_t){runs, 2 * stride, stride});
        ompi_schedule_copy(team->schedule, spread_rest, dense_rest);
    }
    basic_wait(team);
    return ompi_region_part(packed, 0, runs * run + rest);
}

/* Bruck's algorithm. The block at index i has i places to go, and goes them bit by bit. */
static void alltoall_by_forwarding(const basic_team_t *team, const ompi_coll_shape_t *shape)
{
    ompi_schedule_t *schedule = team->schedule;
    size_t block = shape->send_blocks.unit_bytes, total = shape->send.bytes;
    size_t before = (size_t) team->rank * block, after = total - before;
    ompi_region_t all = ompi_schedule_temporary(schedule, total);
    ompi_region_t outgoing = ompi_schedule_temporary(schedule, total / 2);
    ompi_region_t incoming = ompi_schedule_temporary(schedule, total / 2);
    ompi_schedule_copy(schedule, ompi_region_part(all, 0, after),
                       ompi_region_part(shape->send, before, after));
    ompi_schedule_copy(schedule, ompi_region_part(all, after, before),
                       ompi_region_part(shape->send, 0, before));
    basic_wait(team);

    for (int round = 0; round < basic_halvings(team->size); round++) {
        int bit = 1 << round;
        ompi_region_t packed = sift(team, all, outgoing, (size_t) bit, true);
        basic_receive(team, basic_around(team, team->rank, -bit),
                      ompi_region_part(incoming, 0, packed.bytes));
        basic_send(team, basic_around(team, team->rank, bit), packed);
        basic_wait(team);
        sift(team, all, incoming, (size_t) bit, false);
    }

    /* Now the block at index i is from the rank i places back. */
    ompi_repeat_t backward = {.times = (size_t) team->rank + 1,
                              .to_stride = -(ptrdiff_t) shape->receive_blocks.unit_bytes,
                              .from_stride = (ptrdiff_t) block};
    ompi_schedule_copy_repeatedly(
        schedule, ompi_partition_block(&shape->receive_blocks, shape->receive, team->rank),
        ompi_region_part(all, 0, block), backward);
    backward.times = (size_t) team->size - backward.times;
    ompi_schedule_copy_repeatedly(
        schedule, ompi_partition_block(&shape->receive_blocks, shape->receive, team->size - 1),
        ompi_region_part(all, before + block, block), backward);
    basic_wait(team);
}

/* In a v or w form most blocks may be empty, and both ends know which. */
static bool travels(const ompi_coll_shape_t *shape, ompi_region_t block)
{
    return block.bytes || shape->kind == OMPI_COLL_ALLTOALL;
}

/* Ranks pair off anew in each round, so one block's worth of temporary space is enough. */
static void alltoall_in_place(const basic_team_t *team, const ompi_coll_shape_t *shape)
{
    ompi_schedule_t *schedule = team->schedule;
    size_t in_use = schedule->temporaries_in_use;
    for (int round = 0; round < team->size; round++) {
        int partner = basic_around(team, round, -team->rank);
        ompi_region_t block = ompi_partition_block(&shape->receive_blocks, shape->receive, partner);
        if (partner == team->rank || !travels(shape, block)) {
            continue;
        }
        ompi_region_t outgoing = ompi_schedule_temporary(schedule, block.bytes);
        ompi_schedule_copy(schedule, outgoing, block);
        basic_wait(team);
        basic_receive(team, partner, block);
        basic_send(team, partner, outgoing);
        basic_wait(team);
        schedule->temporaries_in_use = in_use;
    }
}

/* Serves intercommunicators too: the smaller group is thought of as padded with idle ranks. */
static void alltoall_directly(ompi_schedule_t *schedule, const ompi_coll_shape_t *shape)
{
    int peers = shape->remote_size ? shape->remote_size : shape->size;
    basic_team_t padded = {.size = peers > shape->size ? peers : shape->size};
    for (int shift = shape->remote_size ? 0 : 1; shift < padded.size; shift++) {
        ompi_peer_t source = {.rank = basic_around(&padded, shape->rank, -shift)};
        ompi_peer_t target = {.rank = basic_around(&padded, shape->rank, shift)};
        if (source.rank < peers) {
            ompi_region_t block =
                ompi_partition_block(&shape->receive_blocks, shape->receive, source.rank);
            if (travels(shape, block)) {
                ompi_schedule_receive(schedule, source, block);
            }
        }
        if (target.rank < peers) {
            ompi_region_t block =
                ompi_partition_block(&shape->send_blocks, shape->send, target.rank);
            if (travels(shape, block)) {
                ompi_schedule_send(schedule, target, block);
            }
        }
        if ((shift + 1) % basic_settings.window == 0) {
            ompi_schedule_wait(schedule);
        }
    }
    if (!shape->remote_size) {
        ompi_schedule_copy(
            schedule, ompi_partition_block(&shape->receive_blocks, shape->receive, shape->rank),
            ompi_partition_block(&shape->send_blocks, shape->send, shape->rank));
    }
    ompi_schedule_wait(schedule);
}

void basic_alltoall(const basic_team_t *team, const ompi_coll_shape_t *shape)
{
    if (shape->kind == OMPI_COLL_ALLTOALL && !shape->remote_size &&
        team->size > MOST_RANKS_WITHOUT_FORWARDING &&
        shape->send_blocks.unit_bytes <= basic_settings.small_block) {
        alltoall_by_forwarding(team, shape);
    } else if (shape->in_place) {
        alltoall_in_place(team, shape);
    } else {
        alltoall_directly(team->schedule, shape);
    }
}

void basic_neighbor_exchange(ompi_schedule_t *schedule, const ompi_coll_shape_t *shape)
{
    const ompi_topo_t *topo = shape->topo;
    for (int i = 0; i < topo->source_count; i++) {
        /* On a periodic grid, both neighbours in a dimension may be one rank. What it sends
         * downward, which comes first, is from above here. */
        int index = topo->kind == MPI_CART ? i ^ 1 : i;
        if (topo->sources[index] != MPI_PROC_NULL) {
            ompi_schedule_receive(
                schedule, (ompi_peer_t){.rank = topo->sources[index]},
                ompi_partition_block(&shape->receive_blocks, shape->receive, index));
        }
    }
    for (int i = 0; i < topo->destination_count; i++) {
        int index = shape->kind == OMPI_COLL_NEIGHBOR_ALLGATHER ? 0 : i;
        if (topo->destinations[i] != MPI_PROC_NULL) {
            ompi_schedule_send(schedule, (ompi_peer_t){.rank = topo->destinations[i]},
                               ompi_partition_block(&shape->send_blocks, shape->send, index));
        }
    }
    ompi_schedule_wait(schedule);
}
