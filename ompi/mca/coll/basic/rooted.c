/* Broadcast, gather and scatter. */

#include "ompi/mca/coll/basic/basic.h"

/* Up to here a tree saves the root a message at most. */
enum { MOST_RANKS_WITHOUT_TREE = 4 };

static int min_int(int a, int b)
{
    return a < b ? a : b;
}

basic_tree_t basic_tree(const basic_team_t *team, int root)
{
    int place = basic_around(team, team->rank, -root);
    int lowest_bit = place & -place;
    int members = place ? min_int(lowest_bit, team->size - place) : team->size;
    basic_tree_t tree = {.parent = place ? basic_around(team, team->rank, -lowest_bit) : -1,
                         .subtree = {team->rank, members},
                         .child_count = basic_halvings(members)};
    for (int i = 0; i < tree.child_count; i++) {
        int distance = 1 << i;
        tree.children[i] = (basic_arc_t){basic_around(team, team->rank, distance),
                                         min_int(distance, members - distance)};
    }
    return tree;
}

bool basic_prefers_tree(int ranks, size_t block_bytes)
{
    return ranks > MOST_RANKS_WITHOUT_TREE && block_bytes <= basic_settings.small_block;
}

static size_t mean_block(const ompi_partition_t *blocks)
{
    return ompi_partition_total(blocks) / (size_t) blocks->count;
}

/* Where a rank keeps the blocks of its subtree. A leaf needs no more than its own block. */
static basic_circle_t subtree_space(const basic_team_t *team, const basic_tree_t *tree,
                                    basic_circle_t at_root, ompi_region_t mine)
{
    if (tree->parent < 0) {
        return at_root;
    }
    if (tree->child_count == 0) {
        return (basic_circle_t){.blocks = at_root.blocks, .region = mine, .origin = team->rank};
    }
    return basic_circle_temporary(team, at_root.blocks, tree->subtree);
}

static void scatter_down(const basic_team_t *team, const basic_tree_t *tree,
                         const basic_circle_t *held)
{
    if (tree->parent >= 0) {
        basic_receive_arc(team, tree->parent, held, tree->subtree);
        basic_wait(team);
    }
    for (int i = tree->child_count - 1; i >= 0; i--) {
        basic_send_arc(team, tree->children[i].first, held, tree->children[i]);
    }
}

void basic_scatter_directly(const basic_team_t *team, ompi_region_t all,
                            const ompi_partition_t *blocks, ompi_region_t mine, int root)
{
    if (team->rank == root) {
        for (int i = 1; i < team->size; i++) {
            int rank = basic_around(team, root, i);
            basic_send(team, rank, ompi_partition_block(blocks, all, rank));
        }
        ompi_schedule_copy(team->schedule, mine, ompi_partition_block(blocks, all, root));
    } else {
        basic_receive(team, root, mine);
    }
    basic_wait(team);
}

void basic_scatter(const basic_team_t *team, ompi_region_t all, const ompi_partition_t *blocks,
                   ompi_region_t mine, int root)
{
    if (!basic_prefers_tree(team->size, mean_block(blocks))) {
        basic_scatter_directly(team, all, blocks, mine, root);
        return;
    }
    basic_tree_t tree = basic_tree(team, root);
    basic_circle_t held =
        subtree_space(team, &tree, (basic_circle_t){.blocks = blocks, .region = all}, mine);
    scatter_down(team, &tree, &held);
    ompi_schedule_copy(team->schedule, mine, basic_circle_block(&held, team->rank));
    basic_wait(team);
}

void basic_gather_directly(const basic_team_t *team, ompi_region_t all,
                           const ompi_partition_t *blocks, ompi_region_t mine, int root)
{
    if (team->rank == root) {
        for (int i = 1; i < team->size; i++) {
            int rank = basic_around(team, root, i);
            basic_receive(team, rank, ompi_partition_block(blocks, all, rank));
        }
        ompi_schedule_copy(team->schedule, ompi_partition_block(blocks, all, root), mine);
    } else {
        basic_send(team, root, mine);
    }
    basic_wait(team);
}

void basic_gather(const basic_team_t *team, ompi_region_t all, const ompi_partition_t *blocks,
                  ompi_region_t mine, int root)
{
    if (!basic_prefers_tree(team->size, mean_block(blocks))) {
        basic_gather_directly(team, all, blocks, mine, root);
        return;
    }
    basic_tree_t tree = basic_tree(team, root);
    basic_circle_t held =
        subtree_space(team, &tree, (basic_circle_t){.blocks = blocks, .region = all}, mine);
    for (int i = 0; i < tree.child_count; i++) {
        basic_receive_arc(team, tree.children[i].first, &held, tree.children[i]);
    }
    ompi_schedule_copy(team->schedule, basic_circle_block(&held, team->rank), mine);
    basic_wait(team);
    if (tree.parent >= 0) {
        basic_send_arc(team, tree.parent, &held, tree.subtree);
        basic_wait(team);
    }
}

/* Large data is scattered and then gathered by all, so no rank sends it more than twice. */
void basic_bcast(const basic_team_t *team, ompi_region_t data, int root)
{
    basic_tree_t tree = basic_tree(team, root);
    if (team->size > 2 && data.bytes >= basic_settings.large_size) {
        ompi_partition_t blocks = basic_share_out(team, data.bytes);
        scatter_down(team, &tree, &(basic_circle_t){.blocks = &blocks, .region = data});
        basic_wait(team);
        basic_allgather(team, data, &blocks, root);
        return;
    }
    if (tree.parent >= 0) {
        basic_receive(team, tree.parent, data);
        basic_wait(team);
    }
    for (int i = tree.child_count - 1; i >= 0; i--) {
        basic_send(team, tree.children[i].first, data);
    }
    basic_wait(team);
}
