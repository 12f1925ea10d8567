/* Process topologies, as the neighbourhood collectives see them. A topology never changes. */
#pragma once

#include "ompi/object/object.h"

typedef struct ompi_topo {
    int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    /* Our neighbours in the order of the standard. On a grid that is the lower and then the upper
     * one in each dimension, with MPI_PROC_NULL past an edge. */
    int source_count, destination_count;
    int *sources, *destinations;
} ompi_topo_t;
