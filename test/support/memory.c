/* Memory of every kind for tests, from a driver that is opened at run time. */
#include "test/support/memory.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Noreturn void give_up(const char *what, const char *detail)
{
    fprintf(stderr, "test memory: %s%s\n", what, detail);
    abort();
}

static void *host_allocate(size_t bytes)
{
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory) {
        give_up("the host has no more", "");
    }
    return memory;
}

#if MEMORY_HAS_CUDA

enum { INTERIOR_MARGIN = 1040, VMM_PIECES = 2 };

/* Anything but plain host memory. */
struct allocation {
    struct allocation *next;
    memory_kind_t kind;
    CUcontext context;
    CUdeviceptr base, start; /* from the driver, and as the test got it */
    size_t size;             /* from `base` */
};

static struct allocation *allocations;
static pthread_mutex_t allocations_lock = PTHREAD_MUTEX_INITIALIZER;

void *memory_driver_symbol(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *symbol = driver ? dlsym(driver, name) : NULL;
    if (!symbol) {
        give_up("no driver has ", name);
    }
    return symbol;
}

void memory_check(CUresult result, const char *function, int line)
{
    if (result != CUDA_SUCCESS) {
        const char *name = "an unknown error";
        DRIVER(cuGetErrorName)(result, &name);
        fprintf(stderr, "line %d: %s gave %s\n", line, function, name);
        abort();
    }
}

bool memory_has_device(void)
{
    return dlopen("libcuda.so.1", RTLD_NOW) && DRIVER(cuInit)(0) == CUDA_SUCCESS;
}

void memory_use_device(int device)
{
    CUcontext context;
    MUST(cuInit, 0);
    MUST(cuDevicePrimaryCtxRetain, &context, device);
    MUST(cuCtxSetCurrent, context);
}

static CUcontext need_context(void)
{
    CUcontext context = NULL;
    if (DRIVER(cuCtxGetCurrent)(&context) != CUDA_SUCCESS || !context) {
        const char *local_rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
        int devices;
        MUST(cuInit, 0);
        MUST(cuDeviceGetCount, &devices);
        memory_use_device(local_rank ? (int) strtol(local_rank, NULL, 10) % devices : 0);
        MUST(cuCtxGetCurrent, &context);
    }
    return context;
}

static CUstream private_stream(void)
{
    CUstream stream;
    MUST(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    return stream;
}

static void finish_stream(CUstream stream)
{
    MUST(cuStreamSynchronize, stream);
    MUST(cuStreamDestroy, stream);
}

/* Places the test's bytes so that the seam between the mappings runs through their middle. */
static void map_pieces(struct allocation *allocation, size_t bytes)
{
    CUmemAllocationProp where = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    if (allocation->kind == MEMORY_VMM_EXPORTED) {
        where.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    }
    size_t unit;
    MUST(cuCtxGetDevice, &where.location.id);
    MUST(cuMemGetAllocationGranularity, &unit, &where, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    size_t before_seam = bytes / 2 / 16 * 16;
    size_t piece = (bytes - before_seam + unit - 1) / unit * unit;
    allocation->size = VMM_PIECES * piece;
    MUST(cuMemAddressReserve, &allocation->base, allocation->size, 0, 0, 0);
    for (size_t i = 0; i < VMM_PIECES; i++) {
        CUmemGenericAllocationHandle handle;
        MUST(cuMemCreate, &handle, piece, &where, 0);
        MUST(cuMemMap, allocation->base + i * piece, piece, 0, handle, 0);
        MUST(cuMemRelease, handle);
    }
    CUmemAccessDesc access = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    MUST(cuMemSetAccess, allocation->base, allocation->size, &access, 1);
    allocation->start = allocation->base + piece - before_seam;
}

static void take_from_driver(struct allocation *allocation, size_t bytes)
{
    size_t margin = allocation->kind == MEMORY_INTERIOR ? INTERIOR_MARGIN : 0;
    allocation->size = bytes + 2 * margin;
    if (allocation->kind == MEMORY_MANAGED) {
        MUST(cuMemAllocManaged, &allocation->base, bytes, CU_MEM_ATTACH_GLOBAL);
    } else if (allocation->kind == MEMORY_PINNED) {
        void *pinned;
        MUST(cuMemAllocHost, &pinned, bytes);
        allocation->base = (uintptr_t) pinned;
    } else if (allocation->kind == MEMORY_POOL) {
        CUstream stream = private_stream();
        MUST(cuMemAllocAsync, &allocation->base, bytes, stream);
        finish_stream(stream);
    } else {
        MUST(cuMemAlloc, &allocation->base, allocation->size);
    }
    allocation->start = allocation->base + margin;
}

static void *driver_allocate(memory_kind_t kind, size_t bytes)
{
    struct allocation *allocation = host_allocate(sizeof *allocation);
    *allocation = (struct allocation){.kind = kind, .context = need_context()};
    (kind >= MEMORY_VMM ? map_pieces : take_from_driver)(allocation, bytes ? bytes : 1);
    pthread_mutex_lock(&allocations_lock);
    allocation->next = allocations;
    allocations = allocation;
    pthread_mutex_unlock(&allocations_lock);
    return (void *) (uintptr_t) allocation->start;
}

/* A copy of the record of the allocation around `address`; its kind is MEMORY_HOST if none is. */
static struct allocation look_up(const void *address, bool forget)
{
    struct allocation found = {.kind = MEMORY_HOST};
    pthread_mutex_lock(&allocations_lock);
    struct allocation **link = &allocations;
    while (*link && (uintptr_t) address - (*link)->base >= (*link)->size) {
        link = &(*link)->next;
    }
    if (*link) {
        found = **link;
        if (forget) {
            free(*link);
            *link = found.next;
        }
    }
    pthread_mutex_unlock(&allocations_lock);
    return found;
}

static bool driver_free(void *memory)
{
    struct allocation allocation = look_up(memory, true);
    if (allocation.kind == MEMORY_HOST) {
        return false;
    }
    MUST(cuCtxPushCurrent, allocation.context);
    if (allocation.kind >= MEMORY_VMM) {
        size_t piece = allocation.size / VMM_PIECES;
        for (size_t i = 0; i < VMM_PIECES; i++) {
            MUST(cuMemUnmap, allocation.base + i * piece, piece);
        }
        MUST(cuMemAddressFree, allocation.base, allocation.size);
    } else if (allocation.kind == MEMORY_PINNED) {
        MUST(cuMemFreeHost, memory);
    } else {
        MUST(cuMemFree, allocation.base);
    }
    MUST(cuCtxPopCurrent, &allocation.context);
    return true;
}

/* False if the CPU can make the copy. `tested` is the side that may be the driver's. */
static bool driver_copy(void *to, const void *from, size_t bytes, const void *tested)
{
    struct allocation allocation = look_up(tested, false);
    if (allocation.kind == MEMORY_HOST || allocation.kind == MEMORY_PINNED) {
        return false;
    }
    MUST(cuCtxPushCurrent, allocation.context);
    CUstream stream = private_stream();
    MUST(cuMemcpyAsync, (uintptr_t) to, (uintptr_t) from, bytes, stream);
    finish_stream(stream);
    MUST(cuCtxPopCurrent, &allocation.context);
    return true;
}

#else

bool memory_has_device(void)
{
    return false;
}

void memory_use_device(int device)
{
    (void) device;
    give_up("built without CUDA", "");
}

static void *driver_allocate(memory_kind_t kind, size_t bytes)
{
    (void) bytes;
    give_up("built without CUDA, so there is none of the kind ", memory_kind_name(kind));
}

static bool driver_free(const void *memory)
{
    (void) memory;
    return false;
}

static bool driver_copy(const void *to, const void *from, size_t bytes, const void *tested)
{
    (void) to, (void) from, (void) bytes, (void) tested;
    return false;
}

#endif

int memory_kind_count(void)
{
    return memory_has_device() ? MEMORY_KIND_COUNT : 1;
}

void memory_require_device(void)
{
    if (!memory_has_device()) {
        puts("no CUDA device can be used");
        exit(77);
    }
}

const char *memory_kind_name(memory_kind_t kind)
{
    static const char *const names[MEMORY_KIND_COUNT] = {
        [MEMORY_HOST] = "host",         [MEMORY_DEVICE] = "device",
        [MEMORY_INTERIOR] = "interior", [MEMORY_MANAGED] = "managed",
        [MEMORY_PINNED] = "pinned",     [MEMORY_POOL] = "pool",
        [MEMORY_VMM] = "vmm",           [MEMORY_VMM_EXPORTED] = "vmm-exported",
    };
    return names[kind];
}

void *memory_allocate(memory_kind_t kind, size_t bytes)
{
    return kind == MEMORY_HOST ? host_allocate(bytes) : driver_allocate(kind, bytes);
}

void *memory_duplicate(memory_kind_t kind, const void *data, size_t bytes)
{
    void *memory = memory_allocate(kind, bytes);
    memory_write(memory, data, bytes);
    return memory;
}

void memory_free(void *memory)
{
    if (!driver_free(memory)) {
        free(memory);
    }
}

void memory_write(void *to, const void *data, size_t bytes)
{
    if (bytes && !driver_copy(to, data, bytes, to)) {
        memcpy(to, data, bytes);
    }
}

void memory_read(void *data, const void *from, size_t bytes)
{
    if (bytes && !driver_copy(data, from, bytes, from)) {
        memcpy(data, from, bytes);
    }
}

void memory_fill(void *to, int byte, size_t bytes)
{
    void *data = memset(host_allocate(bytes), byte, bytes);
    memory_write(to, data, bytes);
    free(data);
}
