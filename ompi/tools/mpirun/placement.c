/* Deals ranks out to nodes: first into the free slots, then evenly over all. */
#include "ompi/tools/mpirun/placement.h"

#include "opal/util/alloc.h"

/* One host's part in placing one program. */
struct share {
    mpirun_host_t *node;
    int free_slots, room, ranks;
};

struct deal {
    struct share *shares;
    size_t count;
    int64_t slots, free_slots, room;
};

static int clamp(int value, int most)
{
    return value < 0 ? 0 : value > most ? most : value;
}

static struct deal open_deal(mpirun_placement_t *placement, const mpirun_hosts_t *hosts,
                             int per_node, bool no_oversubscribing)
{
    struct deal deal = {.shares = opal_alloc(hosts->count, sizeof *deal.shares),
                        .count = hosts->count};
    for (size_t i = 0; i < hosts->count; i++) {
        const mpirun_host_t *host = hosts->items[i];
        struct share *share = &deal.shares[i];
        int slots = per_node ? per_node : host->slots;
        int most = per_node || no_oversubscribing ? slots : MPIRUN_MOST_RANKS_PER_NODE;
        most = clamp(most, host->most_slots ? host->most_slots : MPIRUN_MOST_RANKS_PER_NODE);

        share->node = mpirun_hosts_get(&placement->nodes, host->name);
        share->room = clamp(most - share->node->slots, most);
        share->free_slots = clamp(slots - share->node->slots, share->room);
        deal.slots += slots;
        deal.free_slots += share->free_slots;
        deal.room += share->room;
    }
    return deal;
}

/* Gives each host one more rank in turn, up to its free slots or to all its room. Returns how many
 * are left. */
static int deal_in_turn(struct deal *deal, int left, bool past_slots)
{
    for (int before = 0; left > 0 && left != before;) {
        before = left;
        for (size_t i = 0; left > 0 && i < deal->count; i++) {
            struct share *share = &deal->shares[i];
            if (share->ranks < (past_slots ? share->room : share->free_slots)) {
                share->ranks++;
                left--;
            }
        }
    }
    return left;
}

static void count_ranks(struct deal *deal, int left, bool spread)
{
    for (size_t i = 0; !spread && i < deal->count; i++) {
        deal->shares[i].ranks = clamp(left, deal->shares[i].free_slots);
        left -= deal->shares[i].ranks;
    }
    deal_in_turn(deal, deal_in_turn(deal, left, false), true);
}

static void seat_ranks(mpirun_placement_t *placement, struct deal *deal, int app, int count,
                       bool across_nodes)
{
    int end = placement->size + count;
    placement->seats = opal_resize(placement->seats, (size_t) end, sizeof *placement->seats);
    while (placement->size < end) {
        for (struct share *share = deal->shares; share < deal->shares + deal->count; share++) {
            for (int run = across_nodes ? clamp(share->ranks, 1) : share->ranks; run > 0; run--) {
                share->ranks--;
                placement->is_local &= share->node->is_local;
                placement->seats[placement->size++] = (mpirun_seat_t){
                    .app = app, .local_rank = share->node->slots++, .node = share->node};
            }
        }
    }
}

static int place_app(mpirun_placement_t *placement, mpirun_command_t *command, int app,
                     const mpirun_hosts_t *hosts, int per_node)
{
    const mpirun_policy_t *policy = &command->policy;
    struct deal deal = open_deal(placement, hosts, per_node, policy->no_oversubscribing);
    int64_t count = command->apps[app].count;
    if (count == 0) {
        count = deal.free_slots > 0 ? deal.free_slots : 1;
    }
    int error = OPAL_SUCCESS;
    if (placement->size + count > MPIRUN_MOST_RANKS) {
        error = opal_fail(OPAL_ERR_BAD_VALUE, "the job has more ranks than the limit of %d",
                          MPIRUN_MOST_RANKS);
    } else if (count > deal.room) {
        error = opal_fail(OPAL_ERR_BAD_VALUE,
                          "%d ranks do not fit on %zu host(s), which have room for %d.\nRoom is "
                          "limited by -N, ppr, max_slots, NOOVERSUBSCRIBE, and to %d ranks a node",
                          (int) count, deal.count, (int) deal.room, MPIRUN_MOST_RANKS_PER_NODE);
    } else {
        command->apps[app].count = (int) count;
        count_ranks(&deal, (int) count, policy->map_by == MPIRUN_LEVEL_NODE && !per_node);
        seat_ranks(placement, &deal, app, (int) count, policy->rank_across_nodes);
        if (deal.slots > placement->universe_size) {
            placement->universe_size = (int) opal_min_size((size_t) deal.slots, MPIRUN_MOST_RANKS);
        }
    }
    free(deal.shares);
    return error;
}

int mpirun_place(mpirun_placement_t *placement, mpirun_command_t *command, int cpus, int objects)
{
    const mpirun_policy_t *policy = &command->policy;
    int per_node = policy->per_node ? policy->per_node : policy->per_object * objects;
    *placement = (mpirun_placement_t){.is_local = true};

    mpirun_hosts_t first;
    int error = mpirun_hosts_of(&first, &command->apps[0]);
    if (!error && first.count == 0) {
        int slots = policy->cpus_per_rank ? cpus / policy->cpus_per_rank : cpus;
        mpirun_hosts_get(&first, "localhost")->slots = slots > 0 ? slots : 1;
    }
    for (int i = 0; !error && i < command->app_count; i++) {
        mpirun_hosts_t own = {0};
        if (i > 0 && (command->apps[i].host_list || command->apps[i].hostfile)) {
            error = mpirun_hosts_of(&own, &command->apps[i]);
        }
        if (!error) {
            error = place_app(placement, command, i, own.count ? &own : &first, per_node);
        }
        mpirun_hosts_free(&own);
    }
    mpirun_hosts_free(&first);
    if (placement->universe_size < placement->size) {
        placement->universe_size = placement->size;
    }
    return error;
}

void mpirun_placement_free(mpirun_placement_t *placement)
{
    free(placement->seats);
    mpirun_hosts_free(&placement->nodes);
    *placement = (mpirun_placement_t){0};
}
