/* More senders than a rank watches or has bell bits for keep their order under wildcards, and
 * ranks that meet many others find each of them.
 *
 * run: -n 70
 */
#include "test/p2p/transfer.h"

enum { MESSAGES = 100, NEIGHBOURS = 12 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int i = 0; world_rank() > 0 && i < MESSAGES; i++) {
        int data[MESSAGES];
        data[0] = world_rank();
        data[i] = world_rank();
        MPI_Send(data, i + 1, MPI_INT, 0, i, MPI_COMM_WORLD);
    }
    int *next = calloc((size_t) world_size(), sizeof *next);
    for (int i = 0; world_rank() == 0 && i < MESSAGES * (world_size() - 1); i++) {
        int data[MESSAGES];
        MPI_Status status;
        MPI_Recv(data, MESSAGES, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        CHECK_EQUAL(status.MPI_TAG, next[status.MPI_SOURCE]++);
        CHECK(data[0] == status.MPI_SOURCE && data[status.MPI_TAG] == status.MPI_SOURCE);
    }
    free(next);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int distance = 1; distance <= NEIGHBOURS; distance++) {
        int value = world_rank();
        int left = (value + world_size() - distance) % world_size();
        MPI_Sendrecv_replace(&value, 1, MPI_INT, (value + distance) % world_size(), MESSAGES, left,
                             MESSAGES, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, left);
    }
    return MPI_Finalize();
}
