/* A communicator that spans nodes, seen as its nodes and their leaders. */
#pragma once

#include "ompi/mca/coll/coll.h"

/* Nodes are numbered in the order of their leaders, which are their lowest ranks. */
typedef struct hier {
    ompi_comm_t *node;
    ompi_comm_t *leaders; /* NULL unless this rank leads its node */
    int node_count;
    int *node_of;       /* for each rank */
    bool in_rank_order; /* each node's ranks are consecutive */
} hier_t;

int hier_run(const ompi_coll_call_t *call, void *state);

/* Ends the job on an error after which the other members would wait for ever. */
void hier_insist(int error, const ompi_comm_t *comm);
