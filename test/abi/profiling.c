/* A program's own MPI_ function replaces ours, and the library never calls it by itself.
 *
 * run: -n 2
 */
#include "test/support/check.h"

static int calls;

int MPI_Allgather(const void *in, int in_count, MPI_Datatype in_type, void *out, int out_count,
                  MPI_Datatype out_type, MPI_Comm comm)
{
    calls++;
    return PMPI_Allgather(in, in_count, in_type, out, out_count, out_type, comm);
}

int main(void)
{
    MPI_Comm comm;
    int rank = -1;
    int ranks[2] = {-1, -1};
    MPI_Init(NULL, NULL);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, comm);
    CHECK(ranks[0] == 0 && ranks[1] == 1);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    CHECK_EQUAL(calls, 1);
    return 0;
}
