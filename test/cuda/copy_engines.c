/* Where ranks take turns on a GPU, data that goes through the host keeps off the compute engine.
 *
 * run: standin -n 2 --mca accelerator_cuda_ipc 0
 */
#include "test/cuda/exchange.h"
#include "test/stream/support.h"

/* The ranks know of each other only after the first message. */
static void short_upload_goes_in_rows(void)
{
    int *out = fill(new_ints(MEMORY_DEVICE, SMALL), SMALL, rank, 1);
    int *in = new_ints(MEMORY_DEVICE, SMALL);
    swap(out, in, SMALL, MPI_INT);
    fill(in, SMALL, -1, 0);
    uint64_t before = standin()->calls("cuMemcpy2DAsync");
    swap(out, in, SMALL, MPI_INT);
    CHECK_EQUAL(standin()->calls("cuMemcpy2DAsync") - before, 1);
    CHECK_HOLDS(in, SMALL, other, 1);
    memory_free(out);
    memory_free(in);
}

/* Each is longer than the window, and together they are longer than the pinned buffer. */
static void enqueued_messages_need_no_kernel(void)
{
    enum { COUNT = 3 * LARGE, MESSAGES = 5 };
    lane_t lane = lane_open(MPI_COMM_WORLD);
    int *numbers = fill(new_ints(MEMORY_DEVICE, COUNT), COUNT, 7 * rank, 1);
    uint64_t before = standin()->calls("cuLaunchKernel");
    for (int i = 0; i < MESSAGES; i++) {
        if (rank == 1) {
            MPIX_Send_enqueue(numbers, COUNT, MPI_INT, other, 0, lane.comm);
        } else {
            MPIX_Recv_enqueue(numbers, COUNT, MPI_INT, other, 0, lane.comm, MPI_STATUS_IGNORE);
        }
    }
    lane_wait(&lane);
    CHECK_EQUAL(standin()->calls("cuLaunchKernel") - before, 0);
    CHECK_HOLDS(numbers, COUNT, 7, 1);
    memory_free(numbers);
    lane_close(&lane);
}

int main(void)
{
    start_pair();
    short_upload_goes_in_rows();
    enqueued_messages_need_no_kernel();
    MPI_Finalize();
    return 0;
}
