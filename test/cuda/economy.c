/* The library is sparing with driver calls and with memory, and gives back what it took.
 * The ranks work side by side and buffer nothing, so that no count depends on their timing.
 *
 * run: standin STANDIN_MEMORY=1024 STANDIN_MPS=1 -n 2 --mca pml_ob1_buffer_after 60000000
 */
#include "test/cuda/exchange.h"

enum { MIB = 1 << 20 };

static const standin_control_t *driver;

static int sum_over_ranks(uint64_t count)
{
    int sum = (int) count;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

static uint64_t transfer_calls(void)
{
    return driver->calls("cuLaunchKernel") + driver->calls("cuMemcpyAsync") +
           driver->calls("cuMemcpy2DAsync");
}

static void nothing_is_taken_until_needed(void)
{
    int *host = new_ints(MEMORY_HOST, LARGE);
    memory_use_device(0);
    swap(host, host + 1, 1, MPI_INT);
    CHECK_EQUAL(driver->device_bytes() + driver->pinned_bytes(), 0);
    CHECK_EQUAL(driver->calls("cuModuleLoadData"), 0);
    memory_free(host);
}

/* The library also asks a few questions of its own every 5 ms, about memory that it exported. */
static void one_question_for_each_buffer(void)
{
    int *out = new_ints(MEMORY_DEVICE, 2);
    MPI_Reduce_local(out, out + 1, 1, MPI_INT, MPI_BXOR);
    uint64_t before = driver->calls("cuPointerGetAttributes");
    MPI_Sendrecv(out, 1, MPI_INT, 0, 0, out + 1, 1, MPI_INT, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    CHECK_EQUAL(driver->calls("cuPointerGetAttributes") - before, 2);
    CHECK_EQUAL(driver->calls("cuEventRecord"), 0);
    memory_free(out);
}

static void starts_share_a_question(void)
{
    enum { PARTS = 40 };
    int *in = new_ints(MEMORY_DEVICE, PARTS);
    MPI_Request requests[PARTS];
    for (int i = 0; i < PARTS; i++) {
        MPI_Recv_init(in + i, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);
    }
    MUST(cuCtxSynchronize);
    uint64_t before = driver->calls("cuPointerGetAttributes");
    MPI_Startall(PARTS, requests);
    CHECK(driver->calls("cuPointerGetAttributes") - before <= 2);
    for (int i = 0; i < PARTS; i++) {
        MPI_Send(&i, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Request_free(&requests[i]);
    }
    CHECK_HOLDS(in, PARTS, 0, 1);
    CHECK_EQUAL(driver->calls("cuMemcpy2DAsync"), 0); /* no rank would lose the GPU to an upload */
    memory_free(in);
}

static MPI_Datatype face_type(int style, int rows, int stride)
{
    if (style == 0) {
        return column_type(rows, stride);
    }
    MPI_Datatype type;
    int *places = malloc(rows * sizeof *places);
    for (int i = 0; i < rows; i++) {
        places[i] = i * stride + i * i % 7 % (stride - 1);
    }
    if (style == 1) {
        MPI_Type_create_subarray(2, (int[]){rows, stride}, (int[]){rows, 1}, (int[]){0, 0},
                                 MPI_ORDER_C, MPI_INT, &type);
    } else {
        MPI_Type_create_indexed_block(rows, 1, places, MPI_INT, &type);
    }
    free(places);
    return committed(type);
}

/* Once the buffers are known, each direction is one launch, and at worst the upload of two layouts.
 */
static void calls_do_not_grow_with_pieces(void)
{
    enum { STRIDE = 8, ROWS = LARGE / STRIDE };
    int *out = fill(new_ints(MEMORY_DEVICE, LARGE), LARGE, rank, 1);
    int *in = new_ints(MEMORY_DEVICE, LARGE);
    swap(out, in, ROWS, MPI_INT);
    swap(out, in, ROWS, MPI_INT);
    for (int style = 0; style < 3; style++) {
        MPI_Datatype face = face_type(style, ROWS, STRIDE);
        fill(in, LARGE, -1, 0);
        uint64_t before = transfer_calls();
        swap(out, in, 1, face);
        CHECK(sum_over_ranks(transfer_calls() - before) <= 6);
        CHECK_HOLDS(in, 2, other, -1 - other);
        CHECK_HOLDS(in + 7 * STRIDE, 1, other + 7 * STRIDE, 0);
        MPI_Type_free(&face);
    }
    CHECK(driver->calls("cuIpcGetMemHandle") <= 3 && driver->calls("cuIpcOpenMemHandle") <= 2);
    memory_free(out);
    memory_free(in);
}

static void pending_copies_share_a_launch(void)
{
    enum { WINDOW = 100, COUNT = 64 };
    int *out = fill(new_ints(MEMORY_DEVICE, WINDOW * COUNT), WINDOW * COUNT, 3, 1);
    int *in = new_ints(MEMORY_DEVICE, WINDOW * COUNT);
    MPI_Request requests[2 * WINDOW];
    uint64_t before = transfer_calls();
    for (int i = 0; i < WINDOW; i++) {
        MPI_Irecv(in + i * COUNT, COUNT, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);
        MPI_Isend(out + i * COUNT, COUNT, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[WINDOW + i]);
    }
    MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
    CHECK(transfer_calls() - before <= 2);
    CHECK_HOLDS(in, WINDOW * COUNT, 3, 1);
    memory_free(out);
    memory_free(in);
}

static void started_together_share_launches(void)
{
    enum { PARTS = 16, COUNT = 8192 };
    int *out = fill(new_ints(MEMORY_DEVICE, PARTS * COUNT), PARTS * COUNT, rank, 1);
    int *in = new_ints(MEMORY_DEVICE, PARTS * COUNT);
    MPI_Request halo[2 * PARTS], parted[2];
    for (int i = 0; i < PARTS; i++) {
        MPI_Send_init(out + i * COUNT, COUNT, MPI_INT, other, 1, MPI_COMM_WORLD, &halo[i]);
        MPI_Recv_init(in + i * COUNT, COUNT, MPI_INT, other, 1, MPI_COMM_WORLD, &halo[PARTS + i]);
    }
    MPI_Psend_init(out, PARTS, COUNT, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &parted[0]);
    MPI_Precv_init(in, PARTS, COUNT, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &parted[1]);
    swap(out, in, COUNT, MPI_INT);
    for (int partitioned = 0; partitioned <= 1; partitioned++) {
        fill(in, PARTS * COUNT, -1, 0);
        uint64_t before = transfer_calls();
        MPI_Startall(partitioned ? 1 : PARTS, partitioned ? parted : halo);
        for (int i = 0; partitioned && i < PARTS; i++) {
            MPI_Pready(i, parted[0]);
        }
        swap(NULL, NULL, 0, MPI_INT);
        MPI_Startall(partitioned ? 1 : PARTS, partitioned ? parted + 1 : halo + PARTS);
        MPI_Waitall(partitioned ? 2 : 2 * PARTS, partitioned ? parted : halo, MPI_STATUSES_IGNORE);
        CHECK(sum_over_ranks(transfer_calls() - before) <= 4);
        CHECK_HOLDS(in, PARTS * COUNT, other, 1);
    }
    for (int i = 0; i < 2 * PARTS; i++) {
        MPI_Request_free(&halo[i]);
    }
    MPI_Request_free(&parted[0]);
    MPI_Request_free(&parted[1]);
    memory_free(out);
    memory_free(in);
}

/* Each buffer has the address of the last, which the peer has mapped by its second message. */
static void shared_answer_ends_with_its_call(void)
{
    int *in = new_ints(MEMORY_DEVICE, LARGE);
    for (int round = 0; round < 3; round++) {
        int *out = fill(new_ints(MEMORY_DEVICE, LARGE), LARGE, 100 * round + rank, 1);
        MPI_Request send;
        MPI_Send_init(out, LARGE, MPI_INT, other, 0, MPI_COMM_WORLD, &send);
        for (int i = 0; i < 2; i++) {
            MPI_Startall(1, &send);
            MPI_Recv(in, LARGE, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Wait(&send, MPI_STATUS_IGNORE);
            CHECK_HOLDS(in, LARGE, 100 * round + other, 1);
        }
        MPI_Request_free(&send);
        memory_free(out);
    }
    memory_free(in);
}

/* Without revocation the GPU would be full after a few rounds. */
static void growing_buffers_are_freed(void)
{
    for (size_t bytes = 100 * MIB; bytes < 200 * MIB; bytes += 4 * MIB) {
        int *buffer = fill(memory_allocate(MEMORY_DEVICE, bytes), 1000, rank, 1);
        MPI_Bcast(buffer, 1000, MPI_INT, 1, MPI_COMM_WORLD);
        MPI_Bcast(buffer, 1000, MPI_INT, 1, MPI_COMM_WORLD);
        CHECK_HOLDS(buffer, 1000, 1, 1);
        memory_free(buffer);
    }
}

static void freed_memory_comes_back(void)
{
    for (int tries = 0; sum_over_ranks(driver->mapped_bytes() / MIB) > 16; tries++) {
        CHECK(tries < 200);
        usleep(5000);
    }
}

/* More layouts than any cache keeps. */
static void layouts_come_and_go(void)
{
    int *out = fill(new_ints(MEMORY_DEVICE, LARGE), LARGE, rank, 1);
    int *in = new_ints(MEMORY_DEVICE, 2);
    for (int stride = 2; stride < 4500; stride++) {
        MPI_Datatype ends = column_type(2, stride);
        MPI_Sendrecv(out, 1, ends, other, 0, in, 2, MPI_INT, other, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        CHECK_HOLDS(in, 2, other, stride);
        MPI_Type_free(&ends);
    }
    memory_free(out);
    memory_free(in);
    CHECK(driver->device_bytes() <= (size_t) 4 * MIB);
}

static void pinned_memory_is_bounded(void)
{
    enum { MESSAGES = 160 };
    int *out = fill(new_ints(MEMORY_DEVICE, LARGE), LARGE, rank, 1);
    int *in = new_ints(MEMORY_HOST, (size_t) MESSAGES * LARGE);
    MPI_Request requests[2 * MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Irecv(in + (size_t) i * LARGE, LARGE, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);
        MPI_Isend(out, LARGE, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[MESSAGES + i]);
    }
    MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    CHECK(driver->pinned_bytes() <= (size_t) 128 * MIB);
    CHECK_HOLDS(in + (size_t) (MESSAGES - 1) * LARGE, LARGE, rank, 1);
    memory_free(out);
    memory_free(in);
}

int main(void)
{
    start_pair();
    driver = standin();
    nothing_is_taken_until_needed();
    one_question_for_each_buffer();
    starts_share_a_question();
    calls_do_not_grow_with_pieces();
    pending_copies_share_a_launch();
    started_together_share_launches();
    shared_answer_ends_with_its_call();
    layouts_come_and_go();
    growing_buffers_are_freed();
    freed_memory_comes_back();
    if (rank == 0) {
        pinned_memory_is_bounded();
    }
    MPI_Finalize();
    CHECK_EQUAL(driver->device_bytes() + driver->pinned_bytes() + driver->mapped_bytes(), 0);
    return 0;
}
