/* Times a ping-pong between the CUDA streams of two ranks, and the host's share of it.
 *
 *     nvcc -ccbin mpicxx -DWITH_CUDA stream_pingpong.c stream_pingpong.cu -o stream_pingpong
 *     mpirun -n 2 ./stream_pingpong
 */
#include <mpi.h>
#include <stdio.h>

#ifdef WITH_CUDA
int stream_pingpong(void);
#else
static int stream_pingpong(void)
{
    fputs("stream_pingpong: this was built without CUDA\n", stderr);
    return 2;
}
#endif

int main(int argc, char **argv)
{
    int ranks;
    int exit_code = 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks == 2) {
        exit_code = stream_pingpong();
    } else {
        fputs("usage: mpirun -n 2 stream_pingpong\n", stderr);
    }
    MPI_Finalize();
    return exit_code;
}
