/* Keeps track of which of the job's ranks last had each GPU of the node. */
#include "opal/mca/accelerator/cuda/time_slice.h"

#include "opal/mca/accelerator/cuda/proof.h"
#include "opal/mca/accelerator/cuda/settings.h"
#include "opal/mca/common/sm/segment.h"
#include "opal/runtime/job.h"
#include "opal/util/clock.h"

#include <stdatomic.h>
#include <stdlib.h>

#define TABLE_KEY "accelerator.cuda.time_slices"

enum {
    MOST_DEVICES = 64,
    TIMED_RANKS = 63,
    WATCH_TIME = 100 * OPAL_MILLISECOND,
    CONTENDED_FOR = 20 * OPAL_MILLISECOND,
    CROWD = 3,
};

struct cuda_time_slice {
    _Alignas(OPAL_CACHE_LINE) _Atomic uint64_t device;
    atomic_int holder; /* the local rank, plus one */
    _Alignas(OPAL_CACHE_LINE) _Atomic uint64_t errand_count;
    _Alignas(OPAL_CACHE_LINE) _Atomic uint64_t taken_at[TIMED_RANKS]; /* higher ranks share these */
};

static int note_presence(void);

/* Like the key that names it, the segment lasts for the life of the process. The ranks' desks
 * follow the table in it. */
static opal_segment_t segment;
static struct cuda_time_slice own_table[MOST_DEVICES];
static struct cuda_time_slice *table;

/* While device buffers keep arriving, each iteration of progress notes that we are in the library,
 * and looks for errands. */
static opal_poller_t watcher = {.poll = note_presence};
static uint64_t present_at, arrived_at;

void cuda_time_slices_open(void)
{
    const opal_job_t *job = opal_job();
    if (job->local_size > 1 && job->local_rank == 0 && !table &&
        !opal_segment_create(&segment, "cuda-time_slices",
                             sizeof own_table + (size_t) job->local_size * sizeof(cuda_desk_t))) {
        table = segment.base;
        opal_job_put(TABLE_KEY, &segment.key, sizeof segment.key);
    }
}

void cuda_time_slices_close(void)
{
    opal_poller_remove(&watcher);
}

static struct cuda_time_slice *attach_table(void)
{
    const opal_job_t *job = opal_job();
    void *key;
    size_t length;
    if (job->local_rank == 0 || opal_job_get(opal_name(job->number, (uint32_t) job->local_peers[0]),
                                             TABLE_KEY, &key, &length)) {
        return own_table;
    }
    bool attached = length == sizeof segment.key &&
                    !opal_segment_attach(&segment, *(const opal_sm_key_t *) key);
    free(key);
    return attached ? segment.base : own_table;
}

static OPAL_COLD struct cuda_time_slice *claim_entry(uint64_t device)
{
    table = table ? table : attach_table();
    struct cuda_time_slice *entry = table;
    for (; entry < table + MOST_DEVICES - 1; entry++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&entry->device, &found, device) || found == device) {
            break;
        }
    }
    return entry;
}

static atomic_int *holder_word(cuda_context_t *context)
{
    if (!context->time_slice) {
        context->time_slice = claim_entry(context->device_name);
    }
    return &context->time_slice->holder;
}

void cuda_time_slice_take(cuda_context_t *context)
{
    atomic_int *holder = holder_word(context);
    int self = opal_job()->local_rank + 1;
    if (atomic_load_explicit(holder, memory_order_relaxed) != self) {
        atomic_store_explicit(holder, self, memory_order_relaxed);
    }
    atomic_store_explicit(&context->time_slice->taken_at[(self - 1) % TIMED_RANKS], opal_now(),
                          memory_order_relaxed);
}

int cuda_time_slice_users(cuda_context_t *context)
{
    int users = 0;
    holder_word(context);
    for (int i = 0; i < TIMED_RANKS; i++) {
        users += atomic_load_explicit(&context->time_slice->taken_at[i], memory_order_relaxed) != 0;
    }
    return users;
}

int cuda_holder_of(cuda_context_t *context)
{
    return atomic_load_explicit(holder_word(context), memory_order_relaxed) - 1;
}

int cuda_holder(const opal_buffer_t *buffer)
{
    return cuda_holder_of(buffer->memory.context);
}

bool cuda_time_slice_seize(cuda_context_t *context, int holder)
{
    int expected = holder + 1;
    return atomic_compare_exchange_strong(holder_word(context), &expected,
                                          opal_job()->local_rank + 1);
}

cuda_desk_t *cuda_desk(int local_rank)
{
    return table && table != own_table ? (cuda_desk_t *) (table + MOST_DEVICES) + local_rank : NULL;
}

_Atomic uint64_t *cuda_errand_count(cuda_context_t *context)
{
    holder_word(context);
    return &context->time_slice->errand_count;
}

static bool is_time_sliced(const cuda_context_t *context)
{
    return !context->under_mps && !cuda_settings.separate_gpus;
}

bool cuda_time_slice_is_shared(cuda_context_t *context)
{
    return is_time_sliced(context) && cuda_time_slice_users(context) > 1;
}

/* How many ranks have had the GPU in the last moments, leaving out `except`. */
static int recent_holders(const cuda_context_t *context, int except)
{
    int recent = 0;
    uint64_t now = opal_now();
    for (int i = 0; i < opal_job()->local_size && i < TIMED_RANKS; i++) {
        uint64_t at = atomic_load_explicit(&context->time_slice->taken_at[i], memory_order_relaxed);
        recent += i != except && at && now < at + CONTENDED_FOR;
    }
    return recent;
}

bool cuda_time_slice_is_wanted(cuda_context_t *context)
{
    int holder = cuda_holder_of(context);
    int self = opal_job()->local_rank;
    return is_time_sliced(context) && holder >= 0 &&
           (holder != self || recent_holders(context, self % TIMED_RANKS) > 0);
}

bool cuda_is_shared(const opal_buffer_t *mine, uint64_t device)
{
    return device == mine->memory.context->device_name && is_time_sliced(mine->memory.context);
}

/* The table knows only the ranks of this job. */
void cuda_survey(opal_route_query_t *query, const opal_buffer_t *near)
{
    cuda_context_t *context = near->memory.context;
    query->has_no_access = !cuda_pair_may_work(context, query->from.device, NULL);
    query->takes_turns = cuda_is_shared(near, query->from.device);
    if (query->takes_turns && query->from.local_rank >= 0) {
        query->holder = (int16_t) cuda_holder_of(context);
        query->is_crowded = opal_job()->local_size >= CROWD && recent_holders(context, -1) >= CROWD;
    }
}

static int note_presence(void)
{
    present_at = opal_now();
    if (present_at - arrived_at > WATCH_TIME) {
        opal_poller_remove(&watcher);
    }
    return cuda_errands_serve();
}

void cuda_note_arrival(const opal_buffer_t *buffer)
{
    if (opal_job()->local_size == 1) {
        return;
    }
    arrived_at = opal_now();
    if (arrived_at - present_at > (uint64_t) cuda_settings.absence * OPAL_MICROSECOND) {
        cuda_time_slice_take(buffer->memory.context);
    }
    holder_word(buffer->memory.context);
    present_at = arrived_at;
    opal_poller_add(&watcher);
}
