/* A profiling library to preload: it says when MPI_Allreduce is called. */
#include <mpi.h>

#include <stdio.h>

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    puts("profiled");
    return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}
