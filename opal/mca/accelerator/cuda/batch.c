/* Gathers copies or reductions, so that many share one kernel launch. */
#include "opal/mca/accelerator/cuda/batch.h"

#include "opal/mca/accelerator/cuda/launch.h"
#include "opal/mca/accelerator/cuda/layout_cache.h"
#include "opal/mca/accelerator/cuda/settings.h"
#include "opal/mca/accelerator/cuda/stream.h"

#include <string.h>

enum {
    SMALLEST_WINDOW = 4, /* a thread takes this many scattered bytes, even if not aligned */
    PLAIN_LOADS_IN_FLIGHT = 4,
    MOST_BYTES_PER_THREAD = 128,
    MOST_STEPS_PER_THREAD = 4, /* of a reduction */
};

static cuda_copy_side_t describe_side(const opal_buffer_t *buffer, size_t offset, uint64_t layout)
{
    if (opal_buffer_is_contiguous(buffer)) {
        return (cuda_copy_side_t){
            .address = opal_device_address(buffer, opal_buffer_first_byte(buffer)) + offset};
    }
    return (cuda_copy_side_t){.address = opal_device_address(buffer, buffer->address),
                              .layout = layout,
                              .offset = offset};
}

static uint64_t alignment_bits(const cuda_copy_side_t *side, const opal_buffer_t *buffer)
{
    return side->address | (side->layout ? side->offset | buffer->layout->alignment : 0);
}

static bool is_plain(const cuda_copy_t *entry)
{
    return !entry->to.layout && !entry->from.layout;
}

/* A thread's plain loads overlap, so a few cost no more than one. Its seeks do not. */
static unsigned block_words(const cuda_context_t *context, const cuda_copy_t *entry, size_t words)
{
    return cuda_block_share(context, words, is_plain(entry) ? PLAIN_LOADS_IN_FLIGHT : 1,
                            MOST_BYTES_PER_THREAD / entry->word_size);
}

static unsigned word_size(const cuda_copy_t *entry, const opal_copy_t *copy)
{
    bool plain = is_plain(entry);
    uint64_t bits =
        plain ? entry->to.address - entry->from.address
              : alignment_bits(&entry->to, copy->to) | alignment_bits(&entry->from, copy->from);
    unsigned size = 1U << __builtin_ctzll(bits | CUDA_WIDEST_WORD);
    return plain || size > SMALLEST_WINDOW ? size : SMALLEST_WINDOW;
}

cuda_copy_t cuda_batch_entry(const cuda_context_t *context, const opal_copy_t *copy,
                             uint64_t to_layout, uint64_t from_layout)
{
    cuda_copy_t entry = {.to = describe_side(copy->to, copy->to_offset, to_layout),
                         .from = describe_side(copy->from, copy->from_offset, from_layout),
                         .bytes = copy->bytes};
    entry.word_size = (uint16_t) word_size(&entry, copy);
    size_t words = (copy->bytes + entry.word_size - 1) / entry.word_size;
    entry.block_words = (uint16_t) block_words(context, &entry, words);
    entry.end_block = (uint32_t) ((words + entry.block_words - 1) / entry.block_words);
    return entry;
}

static bool find_layout(cuda_context_t *context, const opal_buffer_t *buffer, uint64_t *layout)
{
    bool needed = !opal_buffer_is_contiguous(buffer);
    *layout = needed ? cuda_layout_on_device(context, buffer->layout) : 0;
    return *layout || !needed;
}

static cuda_reduction_t *reduction_at(cuda_many_reductions_t *arguments, unsigned index)
{
    return (cuda_reduction_t *) &arguments->words[arguments->starts[index]];
}

/* The blocks are sized for all the work together. A single reduction takes the shorter argument. */
static void launch_reductions(cuda_context_t *context)
{
    cuda_many_reductions_t *arguments = &context->batch.reductions;
    unsigned count = context->batch.reduction_count;
    if (count == 0) {
        return;
    }
    uint64_t steps = 0;
    for (unsigned i = 0; i < count; i++) {
        steps += reduction_at(arguments, i)->steps;
    }
    uint32_t block_steps = cuda_block_share(context, steps, 1, MOST_STEPS_PER_THREAD), blocks = 0;
    for (unsigned i = 0; i < count; i++) {
        cuda_reduction_t *reduction = reduction_at(arguments, i);
        reduction->block_steps = block_steps;
        blocks += (uint32_t) ((reduction->steps + block_steps - 1) / block_steps);
        arguments->end_blocks[i] = blocks;
    }
    context->batch.reduction_count = context->batch.word_count = 0;
    cuda_launch(context, count == 1 ? CUDA_KERNEL_REDUCE : CUDA_KERNEL_REDUCE_MANY, blocks,
                count == 1 ? &reduction_at(arguments, 0)->signal : &arguments->signal);
}

void cuda_batch_add_reduction(cuda_context_t *context, const cuda_reduction_t *reduction,
                              opal_work_t *work)
{
    cuda_many_reductions_t *arguments = &context->batch.reductions;
    unsigned words = offsetof(cuda_reduction_t, operands) / sizeof(uint64_t) +
                     reduction->input_count + reduction->output_count;
    if (context->batch.count > 0 || context->batch.reduction_count == CUDA_MANY_REDUCTIONS ||
        context->batch.word_count + words > CUDA_REDUCTION_WORDS) {
        cuda_batch_launch(context);
    }
    arguments->starts[context->batch.reduction_count++] = (uint8_t) context->batch.word_count;
    memcpy(&arguments->words[context->batch.word_count], reduction, words * sizeof(uint64_t));
    context->batch.word_count += words;
    cuda_stream_hold(context, CUDA_STREAM_KERNELS, work);
}

bool cuda_batch_add(cuda_context_t *context, const opal_copy_t *copy, opal_work_t *work)
{
    uint64_t to_layout, from_layout;
    launch_reductions(context);
    cuda_layouts_trim(context);
    if (!find_layout(context, copy->to, &to_layout) ||
        !find_layout(context, copy->from, &from_layout)) {
        return false;
    }
    cuda_copy_t entry = cuda_batch_entry(context, copy, to_layout, from_layout);
    cuda_copy_t *next = &context->batch.arguments.copies[context->batch.count++];
    entry.end_block += context->batch.count > 1 ? next[-1].end_block : 0;
    *next = entry;
    context->batch.bytes += copy->bytes;
    cuda_stream_hold(context, CUDA_STREAM_KERNELS, work);
    if (context->batch.count == CUDA_MANY_COPIES ||
        context->batch.bytes >= cuda_settings.launch_size) {
        cuda_batch_launch(context);
    }
    return true;
}

void cuda_batch_launch(cuda_context_t *context)
{
    cuda_many_copies_t *arguments = &context->batch.arguments;
    unsigned count = context->batch.count;
    if (count == 0) {
        launch_reductions(context);
        return;
    }
    bool few = count <= CUDA_FEW_COPIES;
    for (unsigned i = count; i < (few ? CUDA_FEW_COPIES : CUDA_MANY_COPIES); i++) {
        arguments->copies[i].end_block = UINT32_MAX;
    }
    context->batch.count = 0;
    context->batch.bytes = 0;
    cuda_launch(context, few ? CUDA_KERNEL_COPY_FEW : CUDA_KERNEL_COPY_MANY,
                arguments->copies[count - 1].end_block, &arguments->signal);
}
