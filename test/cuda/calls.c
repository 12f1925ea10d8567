/* Calls beyond send and receive take device buffers, with kernels and without.
 *
 * run: gpu -n 2
 * run: gpu -n 2 --mca accelerator_cuda_kernels 0 --mca accelerator_cuda_ipc 0
 * run: standin -n 2 --mca accelerator_cuda_device_limit 0 --mca accelerator_cuda_pinned_limit 0
 */
#include "test/cuda/exchange.h"

static int *out, *in;

static void refill(void)
{
    fill(out, LARGE, rank, 1);
    fill(in, LARGE, 7, 0);
}

static void sendrecv_replace(void)
{
    MPI_Sendrecv_replace(out, LARGE, MPI_INT, other, 0, other, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    CHECK_HOLDS(out, LARGE, other, 1);
}

static void buffered_send(void)
{
    int size = LARGE * sizeof(int) + MPI_BSEND_OVERHEAD;
    void *space = malloc(size);
    MPI_Buffer_attach(space, size);
    MPI_Bsend(out, LARGE, MPI_INT, other, 0, MPI_COMM_WORLD);
    fill(out, LARGE, -1, 0);
    MPI_Recv(in, LARGE, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_HOLDS(in, LARGE, other, 1);
    MPI_Buffer_detach((void *) &space, &size);
    free(space);
}

static void pack(void)
{
    enum { ROWS = 1024, BYTES = ROWS * sizeof(int) };
    MPI_Datatype column = column_type(ROWS, 4);
    int position = 0;
    MPI_Pack(out, 1, column, in, BYTES, &position, MPI_COMM_WORLD);
    CHECK_EQUAL(position, BYTES);
    CHECK_HOLDS(in, ROWS, rank, 4);

    MPI_Aint wide_position = 0;
    MPI_Pack_external("external32", out + 1, 1, column, in, BYTES, &wide_position);
    unsigned char first[4];
    memory_read(first, in, sizeof first);
    CHECK(first[0] == 0 && first[3] == rank + 1);
    wide_position = 0;
    MPI_Unpack_external("external32", in, BYTES, &wide_position, out, ROWS, MPI_INT);
    CHECK_HOLDS(out, ROWS, rank + 1, 4);
    MPI_Type_free(&column);
}

/* Every second int, forwards, goes to every third, backwards. */
static void layout_to_layout(void)
{
    enum { ROWS = 100 };
    MPI_Datatype forwards = column_type(ROWS, 2);
    MPI_Datatype backwards = column_type(ROWS, -3);
    MPI_Sendrecv(out, 1, forwards, other, 0, in + 3 * (ROWS - 1), 1, backwards, other, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int values[3 * ROWS];
    memory_read(values, in, sizeof values);
    for (int i = 0; i < 3 * ROWS; i++) {
        CHECK_EQUAL(values[i], i % 3 ? 7 : other + 2 * (ROWS - 1 - i / 3));
    }
    MPI_Type_free(&forwards);
    MPI_Type_free(&backwards);
}

static void truncation(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Sendrecv(out, LARGE, MPI_INT, other, 0, in, LARGE / 2, MPI_INT, other, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    CHECK_HOLDS(in + LARGE / 2, LARGE / 2, 7, 0);
}

static void allreduce_in_place(void)
{
    MPI_Allreduce(MPI_IN_PLACE, out, LARGE, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_HOLDS(out, LARGE, 1, 2);
}

static void allreduce_host_with_device(void)
{
    int *buffer = rank ? out : fill(new_ints(MEMORY_HOST, LARGE), LARGE, rank, 1);
    MPI_Allreduce(MPI_IN_PLACE, buffer, LARGE, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_HOLDS(buffer, LARGE, 1, 2);
    memory_free(rank ? NULL : buffer);
}

static void allreduce_alone(void)
{
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    CHECK_HOLDS(in, 2, rank, 7 - rank);
}

static void reductions_finish_in_reverse(void)
{
    enum { PART = LARGE / 4 };
    MPI_Request requests[3];
    MPI_Allreduce_init(out, in, PART, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &requests[0]);
    MPI_Start(&requests[0]);
    MPI_Iallreduce(out, in + PART, PART, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &requests[1]);
    MPI_Iscan(out, in + 2 * PART, PART, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[2]);
    for (int i = 2; i >= 0; i--) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    CHECK_HOLDS(in, PART, 1, 2);
    CHECK_HOLDS(in + PART, PART, 1, 1);
    CHECK_HOLDS(in + 2 * PART, PART, rank, 1 + rank);
    CHECK_HOLDS(in + 3 * PART, PART, 7, 0);
}

static void reduce_scatter(void)
{
    int counts[] = {LARGE / 4 + 1, LARGE / 2};
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_HOLDS(in, counts[rank], 1 + rank * 2 * counts[0], 2);
    CHECK_HOLDS(in + counts[rank], 1, 7, 0);
}

static void reduce_local(void)
{
    MPI_Reduce_local(out, in, LARGE, MPI_INT, MPI_SUM);
    CHECK_HOLDS(in, LARGE, 7 + rank, 1);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's
static void add_on_host(void *from, void *to, int *count, MPI_Datatype *type)
{
    CHECK_EQUAL(*type, MPI_INT);
    for (int i = 0; i < *count; i++) {
        ((int *) to)[i] += ((int *) from)[i];
    }
}

static void user_operation(void)
{
    MPI_Op add;
    MPI_Op_create(add_on_host, 1, &add);
    MPI_Allreduce(out, in, LARGE, MPI_INT, add, MPI_COMM_WORLD);
    CHECK_HOLDS(in, LARGE, 1, 2);
    MPI_Op_free(&add);
}

static void neighbours(void)
{
    MPI_Comm line;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){0}, 0, &line);
    MPI_Neighbor_alltoall(out, LARGE / 2, MPI_INT, in, LARGE / 2, MPI_INT, line);
    CHECK_HOLDS(in + other * LARGE / 2, LARGE / 2, other + rank * LARGE / 2, 1);
    CHECK_HOLDS(in + rank * LARGE / 2, LARGE / 2, 7, 0);
    MPI_Comm_free(&line);
}

static void put_and_accumulate(void)
{
    MPI_Win window;
    MPI_Win_create(in, LARGE * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, LARGE, MPI_INT, other, 0, LARGE, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(out, LARGE, MPI_INT, other, 0, LARGE, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK_HOLDS(in, LARGE, 2 * other, 2);
    MPI_Win_free(&window);
}

static void write_and_read_a_file(void)
{
    const MPI_Offset bytes = LARGE * sizeof(int);
    MPI_File file;
    CHECK_EQUAL(MPI_File_open(MPI_COMM_WORLD, "device.tmp",
                              MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                              MPI_INFO_NULL, &file),
                MPI_SUCCESS);
    MPI_File_write_at_all(file, rank * bytes, out, LARGE, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_File_read_at(file, other * bytes, in, LARGE, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_HOLDS(in, LARGE, other, 1);
    MPI_File_close(&file);
}

int main(void)
{
    void (*const cases[])(void) = {
        sendrecv_replace,
        buffered_send,
        pack,
        layout_to_layout,
        truncation,
        allreduce_in_place,
        allreduce_host_with_device,
        allreduce_alone,
        reductions_finish_in_reverse,
        reduce_scatter,
        reduce_local,
        user_operation,
        neighbours,
        put_and_accumulate,
        write_and_read_a_file,
    };
    start_pair();
    out = new_ints(MEMORY_DEVICE, LARGE);
    in = new_ints(MEMORY_DEVICE, LARGE);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        refill();
        cases[i]();
    }
    memory_free(out);
    memory_free(in);
    MPI_Finalize();
    return 0;
}
