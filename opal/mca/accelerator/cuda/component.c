/* Lets buffers be in the memory of NVIDIA GPUs, through the CUDA driver. */
#include "opal/mca/accelerator/cuda/errand.h"
#include "opal/mca/accelerator/cuda/export.h"
#include "opal/mca/accelerator/cuda/import.h"
#include "opal/mca/accelerator/cuda/locate.h"
#include "opal/mca/accelerator/cuda/order.h"
#include "opal/mca/accelerator/cuda/pin.h"
#include "opal/mca/accelerator/cuda/proof.h"
#include "opal/mca/accelerator/cuda/ranges.h"
#include "opal/mca/accelerator/cuda/receipt.h"
#include "opal/mca/accelerator/cuda/scratch.h"
#include "opal/mca/accelerator/cuda/settings.h"
#include "opal/mca/accelerator/cuda/side_stream.h"
#include "opal/mca/accelerator/cuda/stream.h"
#include "opal/mca/accelerator/cuda/sweeper.h"
#include "opal/mca/accelerator/cuda/time_slice.h"
#include "opal/mca/accelerator/cuda/transfer.h"
#include "opal/mca/accelerator/cuda/user_stream.h"
#include "opal/mca/mca.h"

cuda_settings_t cuda_settings;

static const opal_param_t params[] = {
    {.name = "ipc",
     .type = OPAL_PARAM_BOOL,
     .storage = &cuda_settings.ipc,
     .fallback = "true",
     .help = "Whether ranks on a node map each other's GPU memory"},
    {.name = "ipc_cache_percent",
     .type = OPAL_PARAM_INT,
     .storage = &cuda_settings.ipc_cache_percent,
     .fallback = "100",
     .help =
         "0 closes each mapping of another rank's buffer before its message completes; with any "
         "other value all stay until their owners free the memory",
     .maximum = 100000},
    {.name = "linger_limit",
     .type = OPAL_PARAM_SIZE,
     .storage = &cuda_settings.linger_limit,
     .fallback = "64m",
     .help =
         "Memory that peers have freed which stays mapped until this rank's GPU work is known to "
         "be over. More is unmapped once the default stream is idle"},
    {.name = "device_limit",
     .type = OPAL_PARAM_SIZE,
     .storage = &cuda_settings.device_limit,
     .fallback = "256m",
     .help = "Most GPU memory that a rank takes for the library's own use"},
    {.name = "pinned_limit",
     .type = OPAL_PARAM_SIZE,
     .storage = &cuda_settings.pinned_limit,
     .fallback = "128m",
     .help = "Most host memory that a rank pins for the library's own use"},
    {.name = "kernels",
     .type = OPAL_PARAM_BOOL,
     .storage = &cuda_settings.kernels,
     .fallback = "true",
     .help =
         "Whether datatypes and reductions run as kernels, rather than as copies and host loops"},
    {.name = "separate_gpus",
     .type = OPAL_PARAM_BOOL,
     .storage = &cuda_settings.separate_gpus,
     .fallback = "false",
     .help = "Treat ranks that share a GPU as if each had its own"},
    {.name = "sync_before_call",
     .type = OPAL_PARAM_BOOL,
     .storage = &cuda_settings.sync_before_call,
     .fallback = "false",
     .help =
         "Wait for all work on a buffer's GPU before using the buffer, to track down races with "
         "non-blocking streams"},
    {.name = "nvtx",
     .type = OPAL_PARAM_BOOL,
     .storage = &cuda_settings.nvtx,
     .fallback = "false",
     .help = "Show MPI calls and their GPU work as NVTX ranges, for Nsight Systems"},
    {.name = "absence",
     .type = OPAL_PARAM_INT,
     .storage = &cuda_settings.absence,
     .fallback = "60",
     .help = "Microseconds outside the library after which a rank is taken to have used a GPU that "
             "it shares"},
    {.name = "small_upload",
     .type = OPAL_PARAM_SIZE,
     .storage = &cuda_settings.small_upload,
     .fallback = "32k",
     .help = "Where ranks take turns on a GPU or enqueue operations, copies to it below this size "
             "are issued in two rows, which keeps them off the compute engine"},
    {.name = "engine_rows",
     .type = OPAL_PARAM_INT,
     .storage = &cuda_settings.engine_rows,
     .fallback = "65536",
     .help = "Most evenly spaced pieces that a copy engine packs, rather than a kernel, while "
             "another rank holds the GPU"},
    {.name = "peer_copy",
     .type = OPAL_PARAM_SIZE,
     .storage = &opal_route_limits.peer_copy,
     .fallback = "256k",
     .help =
         "Contiguous copies between two GPUs from this size on use a copy engine, not a kernel"},
    {.name = "launch_size",
     .type = OPAL_PARAM_SIZE,
     .storage = &cuda_settings.launch_size,
     .fallback = "32m",
     .help = "Gathered copies are launched as soon as they reach this size, and else at the next "
             "poll"},
    {0},
};

static bool scratch_get(const opal_buffer_t *near, opal_memory_kind_t kind, size_t bytes,
                        opal_buffer_t *scratch)
{
    return cuda_scratch_get(near->memory.context, kind, bytes, scratch);
}

static bool enter(const opal_buffer_t *buffer, opal_device_visit_t *visit)
{
    return cuda_enter(buffer->memory.context, visit) == CUDA_SUCCESS;
}

static bool is_plain(const opal_memory_t *memory)
{
    return memory->traits & CUDA_EXPORTABLE;
}

static uint64_t device_of(const opal_buffer_t *buffer)
{
    return buffer->memory.context->device_name;
}

static int poll_all(void)
{
    return cuda_errands_serve() | cuda_errands_poll() | cuda_poll();
}

static void cuda_close(void)
{
    cuda_sweeper_stop();
    cuda_errands_close();
    cuda_receipts_close();
    cuda_time_slices_close();
    cuda_exports_close();
    cuda_contexts_close();
    cuda_imports_close();
    cuda_proofs_close();
}

static opal_accelerator_t module = {
    .close = cuda_close,
    .is_usable = cuda_driver_start,
    .locate = cuda_locate,
    .order = cuda_order,
    .event_is_reached = cuda_event_is_reached,
    .event_put = cuda_event_put,
    .copy = cuda_copy,
    .can_reduce = cuda_can_reduce,
    .can_reach = cuda_can_reach,
    .reduce = cuda_reduce,
    .poll = poll_all,
    .submit = cuda_submit,
    .scratch_get = scratch_get,
    .scratch_room = cuda_scratch_room,
    .scratch_put = cuda_scratch_put,
    .pin = cuda_pin,
    .unpin = cuda_unpin,
    .share = cuda_share,
    .share_part = cuda_share_part,
    .open_shared = cuda_open_shared,
    .close_shared = cuda_close_shared,
    .describe = cuda_describe,
    .survey = cuda_survey,
    .issue_receipt = cuda_receipt_issue,
    .receipt_covers = cuda_kernels_are_all_of,
    .is_honoured = cuda_receipt_is_honoured,
    .start_errand = cuda_errand_start,
    .avoid_captures = cuda_avoid_captures,
    .restore_captures = cuda_restore_captures,
    .enter = enter,
    .leave = cuda_leave,
    .side_stream_open = cuda_side_stream_open,
    .side_stream_query = cuda_side_stream_query,
    .side_stream_close = cuda_side_stream_close,
    .is_plain = is_plain,
    .device_of = device_of,
    .is_shared = cuda_is_shared,
    .note_arrival = cuda_note_arrival,
    .holder = cuda_holder,
    .streams = &cuda_user_stream_module,
};

/* Whether there is a driver or a device is not asked: the program may change that later. */
static void *cuda_query(opal_reason_t *why)
{
    if (!opal_cuda_support) {
        return opal_decline(why, "opal_cuda_support is off");
    }
    if (cuda_settings.sync_before_call) {
        opal_first_ordered_kind = OPAL_MEMORY_PINNED;
    }
    cuda_time_slices_open();
    module.range_push = cuda_settings.nvtx ? cuda_range_push : NULL;
    module.range_pop = cuda_range_pop;
    return &module;
}

OPAL_COMPONENT(accelerator, cuda, .priority = 50, .params = params, .query = cuda_query);
