/* Device data is never stale: not just after a copy into it, not when another stream reads it at
 * once, and not when its address has been used before. A real GPU also gets a message past 4 GiB.
 *
 * run: gpu -n 2
 * run: gpu -n 2 --mca accelerator_cuda_separate_gpus 1
 */
#include "test/p2p/transfer.h"
#include "test/standin/standin.h"

#define WORLD MPI_COMM_WORLD

enum { ROUNDS = 12, BYTES = 60000 };

#if MEMORY_HAS_CUDA
/* A copy from pageable memory may return before its data has landed. */
static void sent_straight_after_a_copy(void)
{
    region_t region = region_new((side_t){.kind = MEMORY_DEVICE}, BYTES, 0, 0);
    for (unsigned round = 0; round < ROUNDS; round++) {
        if (world_rank() == 0) {
            unsigned char *image = region_image(&region, BYTES, round);
            MUST(cuMemcpyHtoD, (CUdeviceptr) region.memory, image, region.span);
            MPI_Send(region.start, BYTES, MPI_BYTE, 1, 0, WORLD);
            free(image);
        } else {
            MPI_Recv(region.start, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            region_check(&region, BYTES, round);
        }
    }
    region_free(&region);
}
#endif

/* Each transfer allocates and frees both of its buffers. */
static void addresses_recur(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        size_t bytes = (size_t) (1 + round % 3) << 20;
        side_t side = {.kind = round % 4 ? MEMORY_DEVICE : MEMORY_INTERIOR};
        transfer_run(&(transfer_t){.source = round / 2 % 2,
                                   .destination = 1 - round / 2 % 2,
                                   .from = side,
                                   .to = side,
                                   .bytes = bytes,
                                   .room = bytes});
    }
}

static void past_4_gib(void)
{
    const size_t bytes = ((size_t) 4 << 30) + 8;
    char tail[16] = "the last bytes";
    char *memory = memory_allocate(MEMORY_DEVICE, bytes);
    if (world_rank() == 0) {
        memory_write(memory + bytes - sizeof tail, tail, sizeof tail);
        MPI_Send_c(memory, (MPI_Count) bytes, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Status status;
        MPI_Count count;
        memory_fill(memory + bytes - sizeof tail, 0, sizeof tail);
        MPI_Recv_c(memory, (MPI_Count) bytes, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK_EQUAL(count, bytes);
        memory_read(tail, memory + bytes - sizeof tail, sizeof tail);
        CHECK_TEXT(tail, "the last bytes");
    }
    memory_free(memory);
}

int main(int argc, char **argv)
{
    memory_require_device();
    MPI_Init(&argc, &argv);
#if MEMORY_HAS_CUDA
    sent_straight_after_a_copy();
#endif
    addresses_recur();
    if (!standin()) {
        past_4_gib();
    }
    return MPI_Finalize();
}
