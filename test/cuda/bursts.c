/* In a program with one thread, work that is queued between two calls, or by a callback inside one,
 * is waited for, and memory that is replaced between two calls is told apart.
 *
 * run: gpu -n 2
 */
#include "test/cuda/exchange.h"

enum { MESSAGES = 32, ROUNDS = 8 };

static int *late_buffer;

static int queue_work(void *state, MPI_Status *status)
{
    MUST(cuMemsetD32Async, (CUdeviceptr) late_buffer, *(int *) state, 1, NULL);
    return MPI_Status_set_cancelled(status, 0);
}

static void after_a_callback(int *out, int *in, int value)
{
    MPI_Request request;
    late_buffer = out;
    MPI_Grequest_start(queue_work, NULL, NULL, &value, &request);
    MPI_Grequest_complete(request);
    swap(out, in, 1, MPI_INT);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    swap(out, in, 1, MPI_INT);
    CHECK_HOLDS(in, 1, value, 0);
}

/* The new buffer mostly has the old one's address, which the peer has mapped. */
static void after_a_free(int *in, int value)
{
    int *out = fill(new_ints(MEMORY_DEVICE, LARGE), MESSAGES, value, 1);
    MPI_Request requests[2 * MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Isend(out + i, 1, MPI_INT, other, 0, MPI_COMM_WORLD, &requests[MESSAGES + i]);
    }
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Irecv(in + i, 1, MPI_INT, other, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    CHECK_HOLDS(in, MESSAGES, value, 1);
    for (int i = 0; i < 3; i++) {
        MPI_Reduce_local(out, out + 1, 1, MPI_INT, MPI_SUM);
    }
    memory_free(out);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = 1 - rank;
    int *out = new_ints(MEMORY_DEVICE, MESSAGES), *in = new_ints(MEMORY_DEVICE, MESSAGES);
    for (int round = 1; round <= ROUNDS; round++) {
        MPI_Request sends[MESSAGES], receives[MESSAGES];
        int first_late = 3 * round;
        fill(out, MESSAGES, 0, 0);
        for (int i = 0; i < MESSAGES; i++) {
            MPI_Irecv(in + i, 1, MPI_INT, other, 0, MPI_COMM_WORLD, &receives[i]);
        }
        for (int i = 0; i < MESSAGES; i++) {
            if (i == first_late) {
                MUST(cuMemsetD32Async, (CUdeviceptr) (out + i), round, MESSAGES - i, NULL);
            }
            MPI_Isend(out + i, 1, MPI_INT, other, 0, MPI_COMM_WORLD, &sends[i]);
        }
        MPI_Waitall(MESSAGES, receives, MPI_STATUSES_IGNORE);
        MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
        CHECK_HOLDS(in, first_late, 0, 0);
        CHECK_HOLDS(in + first_late, MESSAGES - first_late, round, 0);
        after_a_callback(out, in, 100 + round);
        after_a_free(in, 1000 * round);
        after_a_free(in, -1000 * round);
    }
    MPI_Finalize();
    return 0;
}
