/* Bad buffers and a failing driver give right data or an error that says why, and never a hang.
 *
 * run: gpu -n 2 -- program
 * run: standin STANDIN_MEMORY=64 -n 2 -- full
 * run: standin -n 2 -- each
 * run: slow standin -n 2 --mca accelerator_cuda_ipc 0 -- each
 */
#include "test/cuda/exchange.h"

enum { COUNT = 20000, ROWS = COUNT / 2 };

static void overrun_is_refused(void)
{
    enum { INTS = 1 << 20 };
    int *buffer = new_ints(MEMORY_DEVICE, INTS);
    int code = MPI_Send(buffer + 1, INTS, MPI_INT, other, 0, MPI_COMM_WORLD);
    CHECK_CLASS(code, MPI_ERR_BUFFER);
    CHECK_CONTAINS(error_text(code),
                   "spans 4194304 bytes from offset 4, and the allocation has 4194304 bytes");

    MPI_Datatype too_long = column_type(2, 1 << 27);
    MPI_Datatype backwards = column_type(2, -(1 << 10));
    CHECK_CLASS(MPI_Recv(buffer, 1, too_long, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Bcast(buffer, 1, backwards, 0, MPI_COMM_WORLD), MPI_ERR_BUFFER);
    MPI_Type_free(&too_long);
    MPI_Type_free(&backwards);
    exchange(buffer, buffer + INTS - LARGE);
    memory_free(buffer);
}

struct buffers {
    int *out, *in;
    MPI_Datatype column;
};

/* Each step leaves first + i * step in its first ROWS ints. */
static int plain_swap(const struct buffers *buffers, int *first, int *step)
{
    *first = other;
    *step = 1;
    return swap(buffers->out, buffers->in, COUNT, MPI_INT);
}

static int column_swap(const struct buffers *buffers, int *first, int *step)
{
    *first = other;
    *step = 2;
    return MPI_Sendrecv(buffers->out, 1, buffers->column, other, 0, buffers->in, ROWS, MPI_INT,
                        other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int sum(const struct buffers *buffers, int *first, int *step)
{
    *first = 1;
    *step = 2;
    return MPI_Allreduce(buffers->out, buffers->in, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

typedef int step_t(const struct buffers *buffers, int *first, int *step);

static step_t *const STEPS[] = {plain_swap, column_swap, sum};

static bool in_any_rank(bool condition)
{
    int any = condition;
    MPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    return any;
}

static void start_afresh(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MUST(cuDevicePrimaryCtxReset, 0);
    memory_use_device(0);
}

/* Returns whether the call that was to fail was ever made. */
static bool fail_one_call(step_t *run, memory_kind_t kind, int victim, int calls_before)
{
    struct buffers buffers = {fill(new_ints(kind, COUNT), COUNT, rank, 1),
                              fill(new_ints(MEMORY_DEVICE, COUNT), COUNT, -1, 0),
                              column_type(ROWS, 2)};
    uint64_t failures = standin()->failures();
    int first;
    int step;
    standin()->fail(NULL, CUDA_ERROR_UNKNOWN, calls_before, rank == victim);
    int code = run(&buffers, &first, &step);
    standin()->fail(NULL, 0, 0, 0);
    bool failed = in_any_rank(standin()->failures() > failures);
    if (code == MPI_SUCCESS) {
        CHECK_HOLDS(buffers.in, ROWS, first, step);
    } else {
        CHECK(failed);
        CHECK(rank != victim || strstr(error_text(code), "CUDA_ERROR_"));
    }
    MPI_Type_free(&buffers.column);
    memory_free(buffers.out);
    memory_free(buffers.in);
    start_afresh();
    return failed;
}

/* Late calls fail first, because a failure to map is remembered and changes the path for good. */
static void fail_each_call(void)
{
    enum { MOST_CALLS = 150 };
    const struct {
        step_t *run;
        memory_kind_t kind;
    } cases[] = {{plain_swap, MEMORY_DEVICE},
                 {column_swap, MEMORY_DEVICE},
                 {sum, MEMORY_DEVICE},
                 {column_swap, MEMORY_POOL},
                 {plain_swap, MEMORY_HOST}};
    int failures = 0;
    for (int calls_before = MOST_CALLS; calls_before >= 0; calls_before--) {
        for (int i = 0; i < (int) (sizeof cases / sizeof cases[0]); i++) {
            failures +=
                fail_one_call(cases[i].run, cases[i].kind, (calls_before + i) % 2, calls_before);
        }
    }
    CHECK(failures > MOST_CALLS);
}

static void run_bad_kernel(void)
{
    if (standin()) {
        standin()->poison(CUDA_ERROR_LAUNCH_FAILED);
        return;
    }
    CUmodule module;
    CUfunction kernel;
    MUST(cuModuleLoadData, &module,
         ".version 7.0\n.target sm_50\n.address_size 64\n.entry bad() { trap; }\n");
    MUST(cuModuleGetFunction, &kernel, module, "bad");
    MUST(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
    CHECK_EQUAL(DRIVER(cuCtxSynchronize)(), CUDA_ERROR_LAUNCH_FAILED);
}

/* Rank 1 may get through, since its own context can still reach the memory of both. */
static void earlier_kernel_is_blamed(void)
{
    struct buffers buffers = {fill(new_ints(MEMORY_DEVICE, COUNT), COUNT, rank, 1),
                              new_ints(MEMORY_DEVICE, COUNT), column_type(ROWS, 2)};
    if (rank == 0) {
        run_bad_kernel();
    }
    for (size_t i = 0; i < sizeof STEPS / sizeof STEPS[0]; i++) {
        int first;
        int step;
        int code = STEPS[i](&buffers, &first, &step);
        if (rank == 0) {
            CHECK_CONTAINS(error_text(code), "CUDA_ERROR_LAUNCH_FAILED");
            CHECK_CONTAINS(error_text(code), "earlier kernel of the program");
        } else if (code == MPI_SUCCESS) {
            CHECK_HOLDS(buffers.in, ROWS, first, step);
        }
    }
    MPI_Type_free(&buffers.column);
}

static void gpu_is_full(void)
{
    struct buffers buffers = {fill(new_ints(MEMORY_POOL, COUNT), COUNT, rank, 1),
                              new_ints(MEMORY_POOL, COUNT), column_type(ROWS, 2)};
    MPI_Barrier(MPI_COMM_WORLD);
    CUdeviceptr ballast;
    while (DRIVER(cuMemAlloc)(&ballast, 1 << 20) == CUDA_SUCCESS) {
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (size_t i = 0; i < sizeof STEPS / sizeof STEPS[0]; i++) {
        int first;
        int step;
        CHECK_EQUAL(STEPS[i](&buffers, &first, &step), MPI_SUCCESS);
        CHECK_HOLDS(buffers.in, ROWS, first, step);
    }
    MPI_Type_free(&buffers.column);
    memory_free(buffers.out);
    memory_free(buffers.in);
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    start_pair();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (strcmp(argv[1], "program") == 0) {
        overrun_is_refused();
        earlier_kernel_is_blamed();
    } else if (strcmp(argv[1], "each") == 0) {
        fail_each_call();
    } else {
        gpu_is_full();
    }
    MPI_Finalize();
    return 0;
}
