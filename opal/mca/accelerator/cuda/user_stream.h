/* Opens the streams that operations are enqueued on, and adds commands to them. */
#pragma once

#include "opal/mca/accelerator/cuda/context.h"
#include "opal/mca/accelerator/cuda/kernels/service.h"
#include "opal/mca/accelerator/stream.h"

typedef struct cuda_user_stream {
    opal_stream_t base;
    cuda_context_t *context;
    CUstream handle;
    bool is_aside;
    bool is_captured; /* when it was last asked */
    opal_link_t link;
    CUevent *points; /* recorded by each launch of a graph that has them */
    size_t point_count, point_capacity;
    opal_buffer_t mailbox, crew;
    bool has_zeroed_crew;
    uint32_t order; /* that is being put together */
    size_t order_layout_bytes;
    /* Pinned copies of layouts, by id. A kernel reads them there, so that no upload has to be
     * ordered before it, or repeated for a graph. */
    opal_hash_t layouts;
} cuda_user_stream_t;

extern const opal_stream_module_t cuda_user_stream_module;

static inline cuda_user_stream_t *cuda_user_stream(opal_stream_t *stream)
{
    return (cuda_user_stream_t *) stream;
}

/* Driver calls for a stream are made between these two, without the lock and as a submission. Leave
 * only if entering succeeded. `action` is as for cuda_fail. */
int cuda_user_stream_enter(const cuda_user_stream_t *stream, cuda_visit_t *visit);
int cuda_user_stream_leave(cuda_visit_t *visit, CUresult result, const char *action);

/* Where a kernel finds the layout of a buffer that has been admitted; zero if it is contiguous. */
uint64_t cuda_user_stream_layout(const cuda_user_stream_t *stream, const opal_buffer_t *buffer);

/* Whether one of them may be on its way to a doorbell. If so, a driver call that waits for the
 * context must be put off, since it would hold the lock that the doorbell needs. */
bool cuda_user_streams_may_wait(void);

/* Whether the program has given us any. It needs no lock. */
bool cuda_user_streams_exist(void);
