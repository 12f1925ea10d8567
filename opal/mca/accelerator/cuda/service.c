/* Launches the kernel that serves a stream, and writes its orders. */
#include "opal/mca/accelerator/cuda/service.h"

#include "opal/mca/accelerator/cuda/batch.h"
#include "opal/mca/accelerator/cuda/circuit.h"
#include "opal/mca/accelerator/cuda/submission.h"
#include "opal/mca/accelerator/cuda/transfer.h"

#include <string.h>

enum {
    BLOCKS_PER_PROCESSOR = 2, /* that fit */
    BYTES_PER_BLOCK = 16 << 10,
    MOST_STAYING_BLOCKS = 32,
    PLAIN_LOADS_IN_FLIGHT = 4,
    MOST_PLAIN_WORDS = 32768,
    MOST_SCATTERED_WORDS = 4096,
};

/* Tiles */

/* A multiple of what a block does in one go, which is `each` steps a thread. Taking a tile costs as
 * much as one go, so a large job has only one for each block. */
static size_t steps_per_tile(const cuda_context_t *context, size_t steps, size_t each)
{
    size_t tiles = (size_t) context->processors * BLOCKS_PER_PROCESSOR;
    return opal_round_up(steps / tiles + 1, each * CUDA_SERVICE_THREADS);
}

uint32_t cuda_tile_copy(const cuda_context_t *context, const opal_copy_t *copy, uint64_t to_layout,
                        uint64_t from_layout, cuda_copy_t *job)
{
    *job = cuda_batch_entry(context, copy, to_layout, from_layout);
    bool is_plain = !job->to.layout && !job->from.layout;
    size_t words = (copy->bytes + job->word_size - 1) / job->word_size;
    job->block_words = (uint16_t) opal_min_size(
        steps_per_tile(context, words, is_plain ? PLAIN_LOADS_IN_FLIGHT : 1),
        is_plain ? MOST_PLAIN_WORDS : MOST_SCATTERED_WORDS);
    return (uint32_t) ((words + job->block_words - 1) / job->block_words);
}

uint32_t cuda_tile_reduction(const cuda_context_t *context, const opal_reduce_t *reduce,
                             cuda_reduction_t *job)
{
    cuda_describe_reduction(context, reduce, job);
    job->block_steps = (uint32_t) steps_per_tile(context, job->steps, 1);
    return (uint32_t) ((job->steps + job->block_steps - 1) / job->block_steps);
}

/* Orders */

static cuda_mailbox_t *mailbox_of(const opal_stream_t *base)
{
    return ((const cuda_user_stream_t *) base)->mailbox.address;
}

static void count_job(cuda_user_stream_t *stream, uint32_t tiles)
{
    uint32_t most = (uint32_t) opal_max_size(stream->order >> CUDA_ORDER_TILES_SHIFT, tiles);
    stream->order =
        (stream->order % (1U << CUDA_ORDER_TILES_SHIFT) + 1) | most << CUDA_ORDER_TILES_SHIFT;
}

/* A layout that fits goes to the device with the order. A larger one is read where it is pinned. */
static uint64_t order_layout(cuda_user_stream_t *stream, const opal_buffer_t *buffer)
{
    cuda_order_t *contents = &mailbox_of(&stream->base)->contents;
    size_t offset = stream->order_layout_bytes, footprint = buffer->layout->footprint;
    if (opal_buffer_is_contiguous(buffer) || offset + footprint > sizeof contents->layouts) {
        return cuda_user_stream_layout(stream, buffer);
    }
    memcpy((char *) contents->layouts + offset, buffer->layout, footprint);
    stream->order_layout_bytes += opal_round_up(footprint, CUDA_WIDEST_WORD);
    stream->order |= CUDA_ORDER_HAS_LAYOUTS;
    return cuda_address(stream->crew.address) + offsetof(cuda_crew_t, order.layouts) + offset;
}

bool cuda_order_copy(opal_stream_t *base, const opal_copy_t *copy)
{
    cuda_user_stream_t *stream = cuda_user_stream(base);
    uint32_t count = stream->order & CUDA_ORDER_COUNT;
    if (stream->order & CUDA_ORDER_REDUCES || count == CUDA_ORDER_COPIES) {
        return false;
    }
    uint64_t to_layout = order_layout(stream, copy->to);
    uint64_t from_layout = order_layout(stream, copy->from);
    count_job(stream, cuda_tile_copy(stream->context, copy, to_layout, from_layout,
                                     &mailbox_of(base)->contents.jobs.copies[count]));
    return true;
}

bool cuda_order_reduction(opal_stream_t *base, const opal_reduce_t *reduce)
{
    cuda_user_stream_t *stream = cuda_user_stream(base);
    if (stream->order) {
        return false;
    }
    count_job(stream, cuda_tile_reduction(stream->context, reduce,
                                          &mailbox_of(base)->contents.jobs.reduction));
    stream->order |= CUDA_ORDER_REDUCES;
    return true;
}

/* The kernel acquires the word. */
void cuda_post_order(opal_stream_t *base)
{
    __atomic_store_n(&mailbox_of(base)->order, cuda_user_stream(base)->order, __ATOMIC_RELEASE);
    cuda_user_stream(base)->order = 0;
    cuda_user_stream(base)->order_layout_bytes = 0;
}

/* The kernel fences before it zeroes the word. */
bool cuda_order_is_out(const opal_stream_t *base)
{
    return __atomic_load_n(&mailbox_of(base)->order, __ATOMIC_ACQUIRE) != 0;
}

/* Launches */

static cuda_copy_t describe_part(const cuda_user_stream_t *stream, const opal_stream_copy_t *part,
                                 bool to_host)
{
    opal_buffer_t pinned = opal_buffer_host(part->pinned, part->bytes);
    pinned.memory = part->block->memory;
    const opal_buffer_t *buffer = &part->buffer;
    opal_copy_t copy = to_host ? (opal_copy_t){&pinned, buffer, 0, part->offset, part->bytes}
                               : (opal_copy_t){buffer, &pinned, part->offset, 0, part->bytes};
    uint64_t layout = cuda_user_stream_layout(stream, buffer);
    cuda_copy_t job = cuda_batch_entry(stream->context, &copy, layout, layout);
    job.block_words = (uint16_t) ((part->bytes + job.word_size - 1) / job.word_size);
    return job;
}

/* The waiting kernels of all processes on a GPU fit it together, and those blocks that stay through
 * a long wait leave half of its processors free. */
static unsigned describe(const cuda_user_stream_t *stream, const opal_service_t *service,
                         cuda_service_t *arguments)
{
    size_t processors = (size_t) stream->context->processors / (size_t) service->sharers;
    *arguments = (cuda_service_t){
        .mailbox = stream->base.bell_address,
        .crew = cuda_address(stream->crew.address),
        .ending = service->ending,
        .position = service->position,
        .number = service->number,
        .rings = service->rings,
        .takes_orders = service->takes_orders,
        .is_aside = stream->is_aside,
        .load_count = (uint8_t) service->load_count,
        .store_count = (uint8_t) service->store_count,
        .circuit_count = (uint8_t) service->circuit_count,
        .staying_blocks = (uint16_t) opal_min_size(processors / 2, MOST_STAYING_BLOCKS),
    };
    for (int i = 0; i < service->load_count + service->store_count; i++) {
        arguments->parts[i] = describe_part(stream, &service->parts[i], i < service->load_count);
    }
    for (int i = 0; i < service->circuit_count; i++) {
        arguments->circuits[i] = cuda_circuit_use(&service->circuits[i]);
    }
    size_t blocks =
        opal_min_size(service->bytes / BYTES_PER_BLOCK, processors * BLOCKS_PER_PROCESSOR);
    return (unsigned) opal_max_size(blocks, 1);
}

/* A copy on another stream could be stuck behind a wait, so the stream zeroes its own counters. */
CUresult cuda_prepare_crew(cuda_user_stream_t *stream)
{
    CUresult result = CUDA_SUCCESS;
    for (size_t at = 0; at < offsetof(cuda_crew_t, batch) && !stream->has_zeroed_crew && !result;
         at += sizeof(uint64_t)) {
        result =
            cu.cuStreamWriteValue64(stream->handle, cuda_address(stream->crew.address) + at, 0, 0);
    }
    stream->has_zeroed_crew |= !result && !stream->is_captured;
    return result;
}

CUresult cuda_launch_in(const cuda_user_stream_t *stream, cuda_kernel_t kernel, unsigned blocks,
                        const void *arguments)
{
    unsigned threads = kernel == CUDA_KERNEL_SERVE   ? CUDA_SERVICE_THREADS
                       : kernel == CUDA_KERNEL_STEPS ? 1
                                                     : CUDA_BLOCK_THREADS;
    return cu.cuLaunchKernel(stream->context->kernels.functions[kernel], blocks, 1, 1, threads, 1,
                             1, 0, stream->handle, (void *[]){(void *) arguments}, NULL);
}

static CUresult launch(cuda_user_stream_t *stream, const cuda_service_t *arguments, unsigned blocks)
{
    CUresult result = cuda_prepare_crew(stream);
    return result ? result : cuda_launch_in(stream, CUDA_KERNEL_SERVE, blocks, arguments);
}

int cuda_add_steps_kernel(opal_stream_t *base, const opal_word_step_t *steps, size_t count,
                          uint64_t ending)
{
    cuda_user_stream_t *stream = cuda_user_stream(base);
    cuda_visit_t visit;
    int error = cuda_user_stream_enter(stream, &visit);
    if (error) {
        return error;
    }
    CUresult result = cuda_prepare_crew(stream);
    for (size_t first = 0; first < count && !result; first += CUDA_MOST_STEPS) {
        cuda_steps_t list = {.crew = cuda_address(stream->crew.address),
                             .ending = ending,
                             .count = (uint32_t) opal_min_size(count - first, CUDA_MOST_STEPS)};
        memcpy(list.steps, steps + first, list.count * sizeof *steps);
        result = cuda_launch_in(stream, CUDA_KERNEL_STEPS, 1, &list);
    }
    return cuda_user_stream_leave(&visit, result, "adding a kernel to the stream");
}

int cuda_serve(opal_stream_t *base, const opal_service_t *service)
{
    cuda_user_stream_t *stream = cuda_user_stream(base);
    cuda_service_t arguments;
    unsigned blocks = describe(stream, service, &arguments);
    cuda_visit_t visit;
    int error = cuda_user_stream_enter(stream, &visit);
    return error ? error
                 : cuda_user_stream_leave(&visit, launch(stream, &arguments, blocks),
                                          "adding a kernel to the stream");
}

int cuda_serve_aside(opal_stream_t *base, const opal_service_t *service)
{
    cuda_user_stream_t *stream = cuda_user_stream(base);
    cuda_service_t arguments;
    unsigned blocks = describe(stream, service, &arguments);
    cuda_visit_t visit;
    CUresult result = cuda_make_current(stream->context->handle, &visit);
    if (!result) {
        cuda_submission_begin();
        result = launch(stream, &arguments, blocks);
        cuda_submission_end();
        result = result ? result : cu.cuStreamSynchronize(stream->handle);
        cuda_leave(&visit);
    }
    return (int) result;
}
