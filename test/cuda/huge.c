/* Device messages just over 2 GiB and 4 GiB have the right count and tail.
 *
 * The stand-in would take too long and too much memory to move so much, so there only the offsets
 * pass 4 GiB.
 *
 * run: gpu -n 2
 */
#include "test/cuda/exchange.h"

enum { TAIL = 1000 };

static const size_t GIB_INTS = ((size_t) 1 << 30) / sizeof(int);

static void send_whole(int *buffer, size_t body)
{
    MPI_Status status;
    MPI_Count count;
    fill(buffer + body, TAIL + 1, rank ? -1 : 5, rank ? 0 : 1);
    fill(buffer, TAIL, rank, 2);
    if (rank == 0) {
        MPI_Send_c(buffer, (MPI_Count) ((body + TAIL) * sizeof(int)), MPI_BYTE, 1, 0,
                   MPI_COMM_WORLD);
        return;
    }
    MPI_Recv_c(buffer, (MPI_Count) ((body + TAIL + 1) * sizeof(int)), MPI_BYTE, 0, 0,
               MPI_COMM_WORLD, &status);
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    CHECK_EQUAL(count, (body + TAIL) * sizeof(int));
    CHECK_HOLDS(buffer, TAIL, 0, 2);
    CHECK_HOLDS(buffer + body, TAIL, 5, 1);
    CHECK_HOLDS(buffer + body + TAIL, 1, -1, 0);
}

static void sum_whole(int *buffer, size_t body)
{
    fill(buffer + body, TAIL + 1, rank, 1);
    MPI_Allreduce_c(MPI_IN_PLACE, buffer, (MPI_Count) (body + TAIL), MPI_INT, MPI_SUM,
                    MPI_COMM_WORLD);
    CHECK_HOLDS(buffer + body, TAIL, 1, 2);
    CHECK_HOLDS(buffer + body + TAIL, 1, rank + TAIL, 0);
}

static void swap_both_ends(int *buffer, size_t body)
{
    MPI_Datatype ends;
    MPI_Type_vector_c(2, TAIL, (MPI_Count) body, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    fill(buffer, TAIL, rank, 1);
    fill(buffer + body, TAIL, rank, 3);
    swap(buffer, buffer + TAIL, 1, ends);
    CHECK_HOLDS(buffer + TAIL, TAIL, other, 1);
    CHECK_HOLDS(buffer + body + TAIL, TAIL, other, 3);
    MPI_Type_free(&ends);
}

int main(void)
{
    start_pair();
    int *buffer = new_ints(MEMORY_DEVICE, 4 * GIB_INTS + (size_t) 2 * TAIL);
    swap_both_ends(buffer, 4 * GIB_INTS);
    if (!standin()) {
        send_whole(buffer, 2 * GIB_INTS);
        send_whole(buffer, 4 * GIB_INTS);
        sum_whole(buffer, 4 * GIB_INTS);
    }
    memory_free(buffer);
    MPI_Finalize();
    return 0;
}
