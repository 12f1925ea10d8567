/* Blocking collectives for the library's own use, on host memory, over any communicator.
 *
 * Arguments mean what they do in MPI, MPI_IN_PLACE included.
 */
#pragma once

#include "ompi/communicator/communicator.h"
#include "opal/mca/common/sm/segment.h"

int ompi_coll_open(void);
void ompi_coll_close(void);

/* Frees what the framework keeps for a communicator. Not collective. */
void ompi_coll_forget(ompi_comm_t *comm);

int ompi_coll_barrier(ompi_comm_t *comm);
int ompi_coll_bcast(void *data, size_t bytes, int root, ompi_comm_t *comm);
int ompi_coll_allreduce(const void *in, void *out, size_t count, MPI_Datatype datatype, MPI_Op op,
                        ompi_comm_t *comm);
int ompi_coll_exscan(const void *in, void *out, size_t count, MPI_Datatype datatype, MPI_Op op,
                     ompi_comm_t *comm);

/* `bytes` for each rank. */
int ompi_coll_allgather(const void *in, void *out, size_t bytes, ompi_comm_t *comm);
int ompi_coll_alltoall(const void *in, void *out, size_t bytes, ompi_comm_t *comm);

/* Blocks of different sizes, laid end to end in rank order. */
int ompi_coll_allgatherv(const void *in, size_t in_bytes, void *out, const size_t *out_bytes,
                         ompi_comm_t *comm);
int ompi_coll_alltoallv(const void *in, const size_t *in_bytes, void *out, const size_t *out_bytes,
                        ompi_comm_t *comm);

/* Non-blocking forms, for operations that must not wait. */
int ompi_coll_start_barrier(ompi_comm_t *comm, ompi_request_t **request);
int ompi_coll_start_allreduce(const void *in, void *out, size_t count, MPI_Datatype datatype,
                              MPI_Op op, ompi_comm_t *comm, ompi_request_t **request);

/* Gives every rank the error of the lowest rank that has one, with its text. */
int ompi_coll_agree(ompi_comm_t *comm, int error);

/* As opal_segment_create, for ranks on one node. Either all of them map it, or none. */
int ompi_coll_share_segment(opal_segment_t *segment, const char *label, size_t size,
                            ompi_comm_t *comm);
