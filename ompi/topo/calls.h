/* The MPI calls about topologies, and what their implementations share.
 *
 * Ranks are never reordered. A call that asks about a topology is given a communicator that has one
 * of the right kind.
 */
#pragma once

#include "ompi/communicator/communicator.h"
#include "ompi/topo/topo.h"

/* A topology with room for `count` numbers, with one reference. */
ompi_topo_t *ompi_topo_new(int kind, size_t count);

/* Makes a communicator of the first `size` ranks with this topology, whose reference it takes over.
 * The other ranks pass NULL and get NULL. Collective. */
int ompi_topo_attach(ompi_comm_t *comm, int size, ompi_topo_t *topo, ompi_comm_t **result);

/* MPI_ERR_TOPOLOGY unless the communicator has this kind of topology. */
int ompi_topo_check(const ompi_comm_t *comm, int kind);

/* Copies `count` numbers, or as many as there is room for. */
int ompi_topo_copy_out(int *to, int room, const int *from, int count);

int ompi_dims_create(int node_count, int count, int *sizes);

int ompi_cart_create(ompi_comm_t *comm, int count, const int *sizes, const int *periods,
                     ompi_comm_t **result);
int ompi_cart_map(const ompi_comm_t *comm, int count, const int *sizes, int *rank);
int ompi_cart_sub(ompi_comm_t *comm, const int *remain, ompi_comm_t **result);
int ompi_cart_get(const ompi_comm_t *comm, int room, int *sizes, int *periods, int *coordinates);
int ompi_cart_coords(const ompi_comm_t *comm, int rank, int room, int *coordinates);
int ompi_cart_rank(const ompi_comm_t *comm, const int *coordinates, int *rank);
int ompi_cart_shift(const ompi_comm_t *comm, int direction, int distance, int *source,
                    int *destination);

int ompi_graph_create(ompi_comm_t *comm, int node_count, const int *index, const int *edges,
                      ompi_comm_t **result);
int ompi_graph_map(const ompi_comm_t *comm, int node_count, const int *index, const int *edges,
                   int *rank);
int ompi_graphdims_get(const ompi_comm_t *comm, int *node_count, int *edge_count);
int ompi_graph_get(const ompi_comm_t *comm, int index_room, int edge_room, int *index, int *edges);
int ompi_graph_neighbors_count(const ompi_comm_t *comm, int rank, int *count);
int ompi_graph_neighbors(const ompi_comm_t *comm, int rank, int room, int *neighbors);

int ompi_dist_graph_create_adjacent(ompi_comm_t *comm, int source_count, const int *sources,
                                    const int *source_weights, int destination_count,
                                    const int *destinations, const int *destination_weights,
                                    const ompi_info_t *info, ompi_comm_t **result);
int ompi_dist_graph_create(ompi_comm_t *comm, int count, const int *sources, const int *degrees,
                           const int *destinations, const int *weights, const ompi_info_t *info,
                           ompi_comm_t **result);
int ompi_dist_graph_neighbors_count(const ompi_comm_t *comm, int *source_count,
                                    int *destination_count, int *weighted);
int ompi_dist_graph_neighbors(const ompi_comm_t *comm, int source_room, int *sources,
                              int *source_weights, int destination_room, int *destinations,
                              int *destination_weights);

/* Each number must be from 0 to limit - 1. */
int ompi_topo_check_numbers(int error_class, const char *name, const int *numbers, int64_t count,
                            int64_t limit);
