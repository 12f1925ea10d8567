/* What the library keeps for each CUDA context in which it has seen a buffer.
 *
 * A record is made without taking anything from the driver. The program may destroy its context at
 * any time, so whoever holds no live buffer of it asks cuda_context_is_alive before entering. A
 * record outlives its context, marked dead, until the component closes.
 */
#pragma once

#include "opal/datatype/buffer.h"
#include "opal/mca/accelerator/accelerator.h"
#include "opal/mca/accelerator/cuda/driver.h"
#include "opal/mca/accelerator/cuda/kernels/arguments.h"
#include "opal/mca/common/sm/segment.h"
#include "opal/runtime/progress.h"
#include "opal/util/hash.h"

/* The bits of opal_memory_t.traits. */
enum {
    CUDA_EXPORTABLE = 1 << 0,  /* has an IPC handle */
    CUDA_CONTEXTLESS = 1 << 1, /* pool or VMM memory, which every context on its device can use */
    CUDA_OURS = 1 << 2,        /* the library's own; if pinned, then for every context */
    CUDA_OTHER_GPU = 1 << 3,   /* mapped from a peer on another GPU */
    CUDA_PIECEWISE = 1 << 4,   /* VMM memory whose pieces can be exported as descriptors */
    CUDA_POOLED = 1 << 5,
};

/* A stream for each kind of work, so that the engines run side by side. */
typedef enum cuda_stream_kind {
    CUDA_STREAM_KERNELS,
    CUDA_STREAM_UPLOAD,
    CUDA_STREAM_DOWNLOAD,
    CUDA_STREAM_DEVICE_TO_DEVICE,
    CUDA_STREAM_COUNT,
} cuda_stream_kind_t;

typedef enum cuda_kernel {
    CUDA_KERNEL_COPY_FEW,
    CUDA_KERNEL_COPY_MANY,
    CUDA_KERNEL_REDUCE_MANY,
    CUDA_KERNEL_REDUCE,
    CUDA_KERNEL_SERVE,
    CUDA_KERNEL_STEPS,
    CUDA_KERNEL_COUNT,
} cuda_kernel_t;

/* Belongs to stream.c. */
typedef struct cuda_stream {
    CUstream handle;
    uint64_t *flag; /* where the GPU writes the sequence numbers that it has reached */
    CUdeviceptr flag_on_device;
    bool ignores_flag; /* since only the driver's word gives managed memory back to the CPU */
    uint64_t issued, confirmed;
    uint64_t queried_at;
    opal_list_t holds;
    bool has_unsignalled;
} cuda_stream_t;

typedef struct opal_device_context {
    opal_link_t link;
    CUcontext handle;
    unsigned long long id;
    unsigned long long green_id; /* of the last green context that was found to be part of it */
    CUdevice device;
    int ordinal;
    uint64_t device_name; /* as opal_device_of */
    size_t device_bytes;
    int processors;
    CUresult dead; /* the error that entering gives, once it has died */
    bool under_mps, is_primary, retained;
    bool uses_host_addresses;  /* its kernels find registered memory where the CPU does */
    bool locks_managed_memory; /* against the CPU, from a launch until a synchronization */

    /* A pinned page for the streams' flags. Its registration lasts as long as the context. */
    uint64_t *page;
    opal_segment_t page_segment;   /* with no base if the page is private */
    uint64_t page_id, page_offset; /* the second is as opal_memory_t.device_offset */

    cuda_stream_t streams[CUDA_STREAM_COUNT];

    struct {
        CUmodule module;
        CUfunction functions[CUDA_KERNEL_COUNT];
        CUresult failure;
    } kernels;

    struct {
        cuda_many_copies_t arguments;
        unsigned count;
        size_t bytes;
        cuda_many_reductions_t reductions; /* only while there are no copies */
        unsigned reduction_count, word_count;
    } batch;

    struct {
        opal_hash_t by_id;
        size_t bytes;
    } layouts;

    struct {
        opal_buffer_t memory; /* with no address until it is made */
        uint32_t slot;        /* in the catalogue */
    } witness;

    struct {
        CUevent spare[16];
        size_t spare_count;
        CUstream follower;
        bool syncs_all_copies;
    } order;

    struct cuda_time_slice *time_slice;
    uint64_t errands_seen; /* of those posted for its GPU */
} cuda_context_t;

extern opal_list_t cuda_contexts;

/* The record of a live context. A green one may be current in only one thread and shares all its
 * memory with the primary context, so it gets the record of that. */
CUresult cuda_context_find(CUcontext handle, cuda_context_t **context);

/* A context for memory that has none: the thread's if it is on that device, else the primary. */
CUresult cuda_context_for_device(int ordinal, cuda_context_t **context);

/* A dead context that stands for one that could not be reached. */
cuda_context_t *cuda_context_unreachable(CUresult why);

/* Lets go of all that was kept for a context that has died. It makes one cheap driver call. */
bool cuda_context_is_alive(cuda_context_t *context);

/* Asks that of every context. */
void cuda_contexts_reap(void);
void cuda_contexts_close(void);

/* Driver calls are made between these two, which may nest. They leave the thread as they found it,
 * and keep clear of a stream capture in another thread. Leave only if entering succeeded. */
typedef opal_device_visit_t cuda_visit_t;

CUresult cuda_enter(cuda_context_t *context, cuda_visit_t *visit);
void cuda_leave(cuda_visit_t *visit);

/* Enters without a look at the record, so any thread may call it. */
CUresult cuda_make_current(CUcontext handle, cuda_visit_t *visit);

/* As in accelerator.h. */
int cuda_avoid_captures(void);
void cuda_restore_captures(int before);

static inline CUdeviceptr cuda_address(const void *pointer)
{
    return (uintptr_t) pointer;
}
