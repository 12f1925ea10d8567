/* Asks about CUDA as other packages do: PyTorch through mpi.h alone, GROMACS through mpi-ext.h. */
#include <mpi.h>

#if defined(OPEN_MPI) || !defined(MPIX_CUDA_AWARE_SUPPORT) || !defined(MPI_ABI_VERSION)
#error "mpi.h must declare CUDA support and the standard ABI, and must not pose as Open MPI"
#endif

#include <mpi-ext.h>

#include <stdio.h>
#include <stdlib.h>

static void finalize(void)
{
    MPI_Finalize();
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    atexit(finalize);
    printf("built %d, works %d, threads %d, local rank %s\n", MPIX_CUDA_AWARE_SUPPORT,
           MPIX_Query_cuda_support(), provided == MPI_THREAD_MULTIPLE,
           getenv("OMPI_COMM_WORLD_LOCAL_RANK"));
    return 0;
}
