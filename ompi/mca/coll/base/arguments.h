/* From the arguments of an MPI collective to its call. ompi/mpi/c/coll.api uses this. */
#pragma once

#include "ompi/mca/coll/coll.h"

/* One side's arguments. Counts and datatypes have been checked if they are significant; the
 * address has not. A function leaves out the members that it does not have. */
typedef struct ompi_coll_data {
    const void *address;
    MPI_Count count;
    ompi_datatype_t *datatype;
    const MPI_Count *counts, *displacements;
    ompi_datatype_t **datatypes; /* with these, displacements count bytes */
} ompi_coll_data_t;

typedef struct ompi_coll_arguments {
    ompi_coll_kind_t kind;
    int root;
    ompi_comm_t *comm;
    ompi_op_t *op;
    ompi_coll_data_t send, receive;
} ompi_coll_arguments_t;

/* Whether this rank has a block for the root, or from it. */
static inline bool ompi_coll_faces_root(int root)
{
    return root != MPI_ROOT && root != MPI_PROC_NULL;
}

/* Checks and classifies the buffers that are significant here, and makes the call. */
int ompi_coll_invoke(const ompi_coll_arguments_t *arguments, ompi_coll_form_t form,
                     ompi_request_t **request);
