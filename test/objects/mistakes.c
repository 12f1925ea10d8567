/* Makes the mistake that its argument names, for fatal.sh. Exits with 0 if that is survived. */
#include "test/support/check.h"

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    int number = 0;
    if (strcmp(argv[1], "early") == 0) {
        return MPI_Comm_size(MPI_COMM_WORLD, &number) != MPI_ERR_OTHER;
    }
    MPI_Init(NULL, NULL);
    if (strcmp(argv[1], "rank") == 0) {
        CHECK_EQUAL(MPI_Send(&number, 1, MPI_INT, 7, 0, MPI_COMM_WORLD), MPI_ERR_RANK);
    }
    MPI_Finalize();
    if (strcmp(argv[1], "late") == 0) {
        return MPI_Barrier(MPI_COMM_WORLD) != MPI_ERR_OTHER;
    }
    return 0;
}
