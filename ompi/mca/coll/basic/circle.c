/* Addresses runs of blocks that may pass from the last rank's block to the first. */

#include "ompi/mca/coll/basic/basic.h"

/* Bytes from the start of one block to the start of another, going forward. */
static size_t distance(const ompi_partition_t *blocks, int from, int to)
{
    size_t turn = to < from ? ompi_partition_total(blocks) : 0;
    return turn + ompi_partition_offset(blocks, to) - ompi_partition_offset(blocks, from);
}

int basic_circle_pieces(const basic_circle_t *circle, basic_arc_t arc, ompi_region_t pieces[2])
{
    const ompi_partition_t *blocks = circle->blocks;
    int beyond = arc.count - (blocks->count - arc.first);
    int end = beyond > 0 ? blocks->count : arc.first + arc.count;
    pieces[0] = ompi_region_part(circle->region, distance(blocks, circle->origin, arc.first),
                                 distance(blocks, arc.first, end));
    if (beyond <= 0) {
        return 1;
    }
    pieces[1] = ompi_region_part(circle->region, distance(blocks, circle->origin, 0),
                                 distance(blocks, 0, beyond));
    return 2;
}

ompi_region_t basic_circle_block(const basic_circle_t *circle, int index)
{
    ompi_region_t pieces[2];
    basic_circle_pieces(circle, (basic_arc_t){index, 1}, pieces);
    return pieces[0];
}

basic_circle_t basic_circle_temporary(const basic_team_t *team, const ompi_partition_t *blocks,
                                      basic_arc_t arc)
{
    basic_circle_t circle = {.blocks = blocks, .origin = arc.first};
    ompi_region_t pieces[2];
    int count = basic_circle_pieces(&circle, arc, pieces);
    ompi_region_t last = pieces[count - 1];
    circle.region = ompi_schedule_temporary(team->schedule, last.offset + last.bytes);
    return circle;
}

void basic_send_arc(const basic_team_t *team, int rank, const basic_circle_t *from, basic_arc_t arc)
{
    ompi_region_t pieces[2];
    int count = basic_circle_pieces(from, arc, pieces);
    for (int i = 0; i < count; i++) {
        basic_send(team, rank, pieces[i]);
    }
}

void basic_receive_arc(const basic_team_t *team, int rank, const basic_circle_t *to,
                       basic_arc_t arc)
{
    ompi_region_t pieces[2];
    int count = basic_circle_pieces(to, arc, pieces);
    for (int i = 0; i < count; i++) {
        basic_receive(team, rank, pieces[i]);
    }
}

int basic_halved(int size, int times)
{
    return ((size - 1) >> times) + 1;
}

int basic_halvings(int size)
{
    int times = 0;
    while (basic_halved(size, times) > 1) {
        times++;
    }
    return times;
}
