/* CUDA may start before MPI, after it, differently in each rank, in a child, or never; and it may
 * be reset at any time. The argument names the story.
 *
 * run: gpu -n 2 -- late
 * run: gpu -n 2 -- early
 * run: gpu -n 2 -- hidden
 */
#include "test/cuda/exchange.h"

#include <pthread.h>
#include <sys/wait.h>

static bool driver_is_loaded(void)
{
    return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

static void check_query(int answer, const char *reason)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_EQUAL(MPIX_Query_cuda_support(), answer);
    CHECK_EQUAL(MPIX_Query_cuda_reason(text, &length), MPI_SUCCESS);
    CHECK_CONTAINS(text, reason);
    CHECK_EQUAL(length, strlen(text));
}

static void *query_in_thread(void *unused)
{
    check_query(1, "buffers work");
    return unused;
}

static void child_starts_cuda(void)
{
    pid_t child = fork();
    if (child == 0) {
        CHECK_HOLDS(fill(new_ints(MEMORY_DEVICE, SMALL), SMALL, 4, 1), SMALL, 4, 1);
        exit(0);
    }
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

/* A child shares nothing with the GPU, whatever the parent writes while it lives. */
static void child_outlives_an_exchange(void)
{
    int gate[2];
    CHECK_EQUAL(pipe(gate), 0);
    pid_t child = fork();
    if (child == 0) {
        char byte;
        close(gate[1]);
        _exit((int) read(gate[0], &byte, 1));
    }
    exchange_new(MEMORY_HOST, MEMORY_DEVICE);
    close(gate[0]);
    close(gate[1]);
    CHECK_EQUAL(waitpid(child, NULL, 0), child);
}

struct handover {
    int *buffer;
    MPI_Request requests[2];
};

static void *start_without_context(void *argument)
{
    struct handover *job = argument;
    MPI_Irecv(job->buffer + LARGE, LARGE, MPI_INT, other, 0, MPI_COMM_WORLD, &job->requests[0]);
    MPI_Isend(job->buffer, LARGE, MPI_INT, other, 0, MPI_COMM_WORLD, &job->requests[1]);
    CHECK(!current_context());
    return NULL;
}

static void *wait_without_context(void *argument)
{
    MPI_Waitall(2, ((struct handover *) argument)->requests, MPI_STATUSES_IGNORE);
    CHECK(!current_context());
    return NULL;
}

static void in_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, body, argument), 0);
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
}

static void threads_without_context(memory_kind_t kind)
{
    struct handover job = {.buffer = fill(new_ints(kind, 2 * LARGE), 2 * LARGE, rank, 1)};
    CUcontext before = current_context();
    in_thread(start_without_context, &job);
    in_thread(wait_without_context, &job);
    CHECK_EQUAL(current_context(), before);
    CHECK_HOLDS(job.buffer + LARGE, LARGE, other, 1);
    memory_free(job.buffer);
}

/* Leaves the library with streams, kernels, layouts, mappings and both kinds of scratch space. */
static void use_everything(void)
{
    exchange_new(MEMORY_DEVICE, MEMORY_DEVICE);
    exchange_new(MEMORY_HOST, MEMORY_DEVICE);
    exchange_new(MEMORY_POOL, MEMORY_POOL);
    int *grid = fill(new_ints(MEMORY_DEVICE, 4), 4, rank, 10);
    MPI_Datatype column = column_type(2, 2);
    swap(grid, grid + 1, 1, column);
    MPI_Allreduce(MPI_IN_PLACE, grid, 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_HOLDS(grid, 2, 1, 0);
    CHECK_HOLDS(grid + 2, 2, 41, 0);
    MPI_Type_free(&column);
    memory_free(grid);
}

struct capture {
    int *out, *in;
};

static void *swap_during_capture(void *argument)
{
    const struct capture *job = argument;
    MPI_Datatype column = column_type(SMALL, 2);
    MPI_Sendrecv(job->out, 1, column, other, 0, job->in, SMALL, MPI_INT, other, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Type_free(&column);
    return NULL;
}

/* A global capture forbids other threads to allocate or wait, which a first transfer must do. */
static void another_thread_captures(void)
{
    struct capture job = {fill(new_ints(MEMORY_DEVICE, LARGE), LARGE, rank, 1),
                          new_ints(MEMORY_DEVICE, SMALL)};
    CUstream stream;
    CUgraph graph;
    MUST(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    MUST(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    in_thread(swap_during_capture, &job);
    MUST(cuStreamEndCapture, stream, &graph);
    MUST(cuGraphDestroy, graph);
    MUST(cuStreamDestroy, stream);
    CHECK_HOLDS(job.in, SMALL, other, 2);
    memory_free(job.out);
    memory_free(job.in);
}

static void load_ptx_from_the_future(void)
{
    CUmodule module;
    const char *ptx = ".version 99.9\n.target sm_75\n.address_size 64\n";
    CHECK(standin() || DRIVER(cuModuleLoadData)(&module, ptx) != CUDA_SUCCESS);
}

static void reset_device(void)
{
    CUdevice device;
    MUST(cuCtxGetDevice, &device);
    MUST(cuDevicePrimaryCtxReset, device);
}

static void start_late(void)
{
    check_query(0, "before MPI_Init");
    start_pair();
    exchange_new(MEMORY_HOST, MEMORY_HOST);
    CHECK(!driver_is_loaded());
    if (rank == 0) {
        child_starts_cuda();
    }
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, query_in_thread, NULL), 0);
    query_in_thread(NULL);
    CHECK_EQUAL(pthread_join(thread, NULL), 0);

    exchange_new(rank ? MEMORY_HOST : MEMORY_DEVICE, rank ? MEMORY_HOST : MEMORY_DEVICE);
    CHECK_EQUAL(has_context(0), rank == 0);
    use_everything();
    threads_without_context(MEMORY_DEVICE);
    threads_without_context(MEMORY_POOL);
    child_outlives_an_exchange();

    MPI_Barrier(MPI_COMM_WORLD);
    reset_device();
    MPI_Finalize();
    check_query(0, "after MPI_Finalize");
    CHECK(!has_context(0));
}

static void finalize(void)
{
    CHECK_EQUAL(MPI_Finalize(), MPI_SUCCESS);
}

/* The handler is registered first, so it runs after any of the driver's. */
static void start_early(void)
{
    atexit(finalize);
    memory_use_device(0);
    load_ptx_from_the_future();
    start_pair();
    another_thread_captures();
    use_everything();
    for (int resetting = 1; resetting <= 2; resetting++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank < resetting) {
            reset_device();
            memory_use_device(0);
        }
        use_everything();
    }
}

/* The driver reads the variable once, so this holds only if MPI has not started it. */
static void hide_devices(void)
{
    CHECK(dlopen("libcuda.so.1", RTLD_LAZY));
    start_pair();
    exchange_new(MEMORY_HOST, MEMORY_HOST);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    CHECK_EQUAL(DRIVER(cuInit)(0), CUDA_ERROR_NO_DEVICE);
    check_query(0, "sees no device");
    exchange_new(MEMORY_HOST, MEMORY_HOST);
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    if (strcmp(argv[1], "late") == 0) {
        start_late();
    } else if (strcmp(argv[1], "early") == 0) {
        start_early();
    } else {
        hide_devices();
    }
    return 0;
}
