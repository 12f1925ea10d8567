/* Splits a communicator by node, so that only one rank of each talks to the others. */

#include "ompi/mca/coll/collectives.h"
#include "ompi/mca/coll/hier/hier.h"
#include "opal/mca/mca.h"
#include "opal/util/alloc.h"
#include "opal/util/hash.h"
#include "opal/util/log.h"

static int ranks_per_leader;

static const opal_param_t params[] = {
    {"ranks_per_leader", OPAL_PARAM_INT, &ranks_per_leader, "0",
     "Most ranks of a node that share one leader, or 0 for the whole node"},
    {0},
};

/* The rank of this rank's leader, and whether that leads the whole communicator. */
static int find_leader(const ompi_comm_t *comm, bool *leads_all)
{
    int leader = 0, neighbors = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        if (!opal_job_is_local(ompi_group_member(comm->group, rank))) {
            continue;
        }
        bool leads = neighbors == 0 || (ranks_per_leader && neighbors % ranks_per_leader == 0);
        if (leads && rank <= comm->rank) {
            leader = rank;
        }
        neighbors++;
    }
    *leads_all = neighbors == comm->size && (!ranks_per_leader || neighbors <= ranks_per_leader);
    return leader;
}

void hier_insist(int error, const ompi_comm_t *comm)
{
    if (error) {
        opal_fatal("a collective on %s cannot go on: %s", ompi_comm_label(comm),
                   opal_error_text(error));
    }
}

/* Makes a communicator of `leader` and those it leads, or with -1 of all the leaders. */
static ompi_comm_t *make_part(ompi_comm_t *comm, const int *leader_of, int leader)
{
    opal_name_t *names = opal_alloc((size_t) comm->size, sizeof(opal_name_t));
    int count = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        if (leader_of[rank] == (leader < 0 ? rank : leader)) {
            names[count++] = ompi_group_member(comm->group, rank);
        }
    }
    ompi_group_t *group = ompi_group_new(names, count, comm->session);
    uint64_t context = opal_hash_mix(opal_hash_text(comm->context, "hier"), (uint64_t) leader);
    ompi_comm_t *part = NULL;
    hier_insist(ompi_comm_new(group, NULL, context, NULL, &part), comm);
    ompi_release(group);
    free(names);
    return part;
}

/* Turns each rank's leader into the number of its node, in place. */
static void number_nodes(hier_t *hier, int size)
{
    int *entries = hier->node_of;
    hier->in_rank_order = true;
    for (int rank = 0; rank < size; rank++) {
        entries[rank] = entries[rank] == rank ? hier->node_count++ : entries[entries[rank]];
        if (entries[rank] != hier->node_count - 1) {
            hier->in_rank_order = false;
        }
    }
}

static void *attach(ompi_comm_t *comm)
{
    bool leads_all;
    int leader = find_leader(comm, &leads_all);
    if (leads_all) {
        return NULL;
    }
    int *leader_of = opal_alloc((size_t) comm->size, sizeof(int));
    hier_insist(ompi_coll_allgather(&leader, leader_of, sizeof(int), comm), comm);
    bool all_lead = true;
    for (int rank = 0; rank < comm->size; rank++) {
        all_lead = all_lead && leader_of[rank] == rank;
    }
    if (all_lead) {
        free(leader_of);
        return NULL;
    }
    hier_t *hier = opal_alloc(1, sizeof(hier_t));
    hier->node = make_part(comm, leader_of, leader);
    hier->leaders = leader == comm->rank ? make_part(comm, leader_of, -1) : NULL;
    hier->node_of = leader_of;
    number_nodes(hier, comm->size);
    return hier;
}

static void detach(void *state)
{
    hier_t *hier = state;
    ompi_release(hier->node);
    ompi_release(hier->leaders);
    free(hier->node_of);
    free(hier);
}

static void *query(OPAL_UNUSED opal_reason_t *why)
{
    static ompi_coll_module_t module = {.attach = attach, .run = hier_run, .detach = detach};
    return &module;
}

OPAL_COMPONENT(coll, hier, .priority = 30, .params = params, .query = query);
