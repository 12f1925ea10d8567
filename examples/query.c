/* Asks whether this MPI can take buffers in GPU memory, at compile time and at run time.
 *
 *     mpicc query.c -o query && ./query
 */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    char reason[MPI_MAX_ERROR_STRING];
    int length;
    MPIX_Query_cuda_reason(reason, &length);
    printf("Built with CUDA support: %s\n", MPIX_CUDA_AWARE_SUPPORT ? "yes" : "no");
    printf("CUDA support now: %s\n", MPIX_Query_cuda_support() ? "yes" : "no");
    printf("%s\n", reason);
    MPI_Finalize();
    return 0;
}
