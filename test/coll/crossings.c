/* Prints how many messages one small collective sends over TCP. Run by launch/two_hosts.sh. */
#include "opal/runtime/board.h"
#include "test/support/check.h"

#define WORLD MPI_COMM_WORLD

enum { MOST_RANKS = 16, ROOT = 1 };

static void call(const char *name)
{
    int in[MOST_RANKS] = {0}, out[MOST_RANKS], ones[MOST_RANKS], places[MOST_RANKS];
    for (int i = 0; i < MOST_RANKS; i++) {
        ones[i] = 1;
        places[i] = i;
    }
    if (strcmp(name, "barrier") == 0) {
        MPI_Barrier(WORLD);
    } else if (strcmp(name, "bcast") == 0) {
        MPI_Bcast(in, 1, MPI_INT, ROOT, WORLD);
    } else if (strcmp(name, "reduce") == 0) {
        MPI_Reduce(in, out, 1, MPI_INT, MPI_SUM, ROOT, WORLD);
    } else if (strcmp(name, "allreduce") == 0) {
        MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, WORLD);
    } else if (strcmp(name, "reduce_scatter") == 0) {
        MPI_Reduce_scatter(in, out, ones, MPI_INT, MPI_SUM, WORLD);
    } else if (strcmp(name, "gather") == 0) {
        MPI_Gather(in, 1, MPI_INT, out, 1, MPI_INT, ROOT, WORLD);
    } else if (strcmp(name, "scatter") == 0) {
        MPI_Scatter(in, 1, MPI_INT, out, 1, MPI_INT, ROOT, WORLD);
    } else if (strcmp(name, "allgather") == 0) {
        MPI_Allgather(in, 1, MPI_INT, out, 1, MPI_INT, WORLD);
    } else if (strcmp(name, "allgatherv") == 0) {
        MPI_Allgatherv(in, 1, MPI_INT, out, ones, places, MPI_INT, WORLD);
    } else {
        CHECK_TEXT(name, "alltoall");
        MPI_Alltoall(in, 1, MPI_INT, out, 1, MPI_INT, WORLD);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    MPI_Init(&argc, &argv);
    call(argv[1]);
    uint64_t sent = opal_path_traffic[OPAL_PATH_TCP].messages, total;
    call(argv[1]);
    sent = opal_path_traffic[OPAL_PATH_TCP].messages - sent;
    MPI_Reduce(&sent, &total, 1, MPI_UINT64_T, MPI_SUM, 0, WORLD);
    int rank;
    MPI_Comm_rank(WORLD, &rank);
    if (rank == 0) {
        printf("%d\n", (int) total);
    }
    MPI_Finalize();
    return 0;
}
