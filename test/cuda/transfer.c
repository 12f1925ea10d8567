/* A helper for scripts: a checked exchange, column and sum in the kind of memory that is named. */
#include "test/cuda/exchange.h"

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    memory_kind_t kind = 0;
    while (strcmp(memory_kind_name(kind), argv[1]) != 0) {
        CHECK(++kind < MEMORY_KIND_COUNT);
    }
    start_pair();
    int *out = new_ints(kind, LARGE);
    int *in = new_ints(kind, LARGE);
    exchange(out, in);

    enum { ROWS = 100 };
    MPI_Datatype column = column_type(ROWS, 3);
    MPI_Sendrecv(fill(out, LARGE, rank, 1), 1, column, other, 0, in, ROWS, MPI_INT, other, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_HOLDS(in, ROWS, other, 3);
    MPI_Type_free(&column);

    MPI_Allreduce(out, in, ROWS, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    CHECK_HOLDS(in, ROWS, rank + other, 1);
    memory_free(out);
    memory_free(in);
    MPI_Finalize();
    return 0;
}
