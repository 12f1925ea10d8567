/* Buffers in contexts that the program makes and destroys itself, several on one GPU.
 *
 * run: gpu -n 2
 */
#include "test/cuda/exchange.h"

struct home {
    CUcontext context;
    int *out, *in;
};

static struct home make_home(void)
{
    struct home home;
    CUdevice device;
    MUST(cuInit, 0);
    MUST(cuDeviceGet, &device, 0);
#if CUDA_VERSION >= 13000
    MUST(cuCtxCreate, &home.context, NULL, 0, device);
#else
    MUST(cuCtxCreate, &home.context, 0, device);
#endif
    home.out = new_ints(MEMORY_DEVICE, LARGE);
    home.in = new_ints(MEMORY_DEVICE, LARGE);
    return home;
}

static void destroy_home(struct home home)
{
    MPI_Barrier(MPI_COMM_WORLD);
    memory_free(home.out);
    memory_free(home.in);
    MUST(cuCtxDestroy, home.context);
}

static void use_together(int *out, int *in)
{
    enum { ROWS = 1000 };
    CUcontext before = current_context();
    exchange(out, in);

    MPI_Datatype column = column_type(ROWS, 2);
    MPI_Sendrecv(fill(out, LARGE, 0, 1), 1, column, 0, 0, in, ROWS, MPI_INT, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    CHECK_HOLDS(in, ROWS, 0, 2);
    MPI_Type_free(&column);

    MPI_Allreduce(out, in, LARGE, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Reduce_local(out, in, LARGE, MPI_INT, MPI_SUM);
    CHECK_HOLDS(in, LARGE, 0, 3);
    CHECK_EQUAL(current_context(), before);
}

static void use_with_each_kind(int *device)
{
    const memory_kind_t kinds[] = {MEMORY_PINNED, MEMORY_MANAGED, MEMORY_POOL, MEMORY_VMM};
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        int *buffer = new_ints(kinds[i], LARGE);
        use_together(device, buffer);
        use_together(buffer, device);
        memory_free(buffer);
    }
}

/* A __device__ array belongs to a module, not to an allocation. The stand-in has none. */
static void send_a_module_variable(int *device)
{
    enum { COUNT = 1000 };
    CUmodule module;
    CUdeviceptr variable;
    MUST(cuModuleLoadData, &module,
         ".version 7.0\n.target sm_50\n.address_size 64\n.visible .global .u32 table[1000];\n");
    MUST(cuModuleGetGlobal, &variable, NULL, module, "table");
    swap(fill(device, COUNT, rank, 1), (void *) variable, COUNT, MPI_INT);
    MPI_Allreduce(MPI_IN_PLACE, (void *) variable, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    swap((void *) variable, device, COUNT, MPI_INT);
    CHECK_HOLDS(device, COUNT, 1, 2);
    MUST(cuModuleUnload, module);
}

int main(void)
{
    start_pair();
    struct home first = make_home();
    struct home second = make_home();
    use_together(first.out, first.in);
    use_together(first.out, second.in);
    use_together(second.out, first.in);
    use_with_each_kind(first.in);

    destroy_home(first);
    use_together(second.out, second.in);
    exchange_new(MEMORY_HOST, MEMORY_DEVICE);
    if (!standin()) {
        send_a_module_variable(second.in);
    }
    destroy_home(second);
    MPI_Finalize();
    CHECK(!has_context(0));
    return 0;
}
