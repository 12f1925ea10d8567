/* Starts each copy and reduction on the GPU, in the way that its route says. */
#include "opal/mca/accelerator/cuda/transfer.h"

#include "opal/datatype/element_shape.h"
#include "opal/mca/accelerator/cuda/batch.h"
#include "opal/mca/accelerator/cuda/driver_copy.h"
#include "opal/mca/accelerator/cuda/launch.h"
#include "opal/mca/accelerator/cuda/proof.h"
#include "opal/mca/accelerator/cuda/settings.h"
#include "opal/mca/accelerator/cuda/stream.h"
#include "opal/mca/accelerator/cuda/time_slice.h"
#include "opal/runtime/board.h"

enum { MOST_STEPS_PER_THREAD = 4 };

bool cuda_can_reach(const opal_buffer_t *near, const opal_buffer_t *buffer)
{
    const cuda_context_t *context = near->memory.context;
    const opal_memory_t *memory = &buffer->memory;
    switch (memory->kind) {
    case OPAL_MEMORY_PINNED:
        return memory->context == context ||
               (memory->traits & CUDA_OURS && !memory->device_offset &&
                context->uses_host_addresses);
    case OPAL_MEMORY_MANAGED:
        return memory->context->ordinal == context->ordinal;
    case OPAL_MEMORY_DEVICE:
        return memory->context == context ||
               (memory->traits & CUDA_CONTEXTLESS && memory->context->ordinal == context->ordinal);
    default:
        return false;
    }
}

/* The side whose context does the work: one on a device, and from where both can be reached. */
static const opal_buffer_t *working_side(const opal_copy_t *copy)
{
    bool from_works = opal_buffer_on_host(copy->to) ||
                      (!opal_buffer_on_host(copy->from) && !cuda_can_reach(copy->to, copy->from));
    return from_works ? copy->from : copy->to;
}

static bool has_few_even_rows(const opal_buffer_t *buffer, size_t bytes)
{
    cuda_spacing_t rows = cuda_spacing_of(buffer);
    return rows.pitch && bytes / rows.width <= (size_t) cuda_settings.engine_rows;
}

bool cuda_stages_freely(const opal_buffer_t *buffer)
{
    return opal_buffer_is_contiguous(buffer) ||
           has_few_even_rows(buffer, opal_buffer_bytes(buffer));
}

static opal_route_side_t side_of(const opal_buffer_t *buffer, size_t bytes)
{
    const opal_memory_t *memory = &buffer->memory;
    opal_route_side_t side = {.obstacle = OPAL_OBSTACLE_HOST,
                              .is_scattered = !opal_buffer_is_contiguous(buffer),
                              .is_pageable = memory->kind == OPAL_MEMORY_HOST};
    if (!opal_buffer_on_host(buffer)) {
        side.obstacle = OPAL_OBSTACLE_NONE;
        side.device = memory->context->device_name + !!(memory->traits & CUDA_OTHER_GPU);
        side.needs_kernel = side.is_scattered && !has_few_even_rows(buffer, bytes);
    }
    return side;
}

/* A rank that has only just had its time slice may have lost the GPU to one that was waiting. */
static opal_route_query_t query_for(const opal_copy_t *copy, const opal_buffer_t *near)
{
    opal_route_query_t query = {.from = side_of(copy->from, copy->bytes),
                                .to = side_of(copy->to, copy->bytes),
                                .bytes = copy->bytes,
                                .distance = OPAL_DISTANCE_PROCESS,
                                .is_out_of_reach = !cuda_can_reach(near, copy->to) ||
                                                   !cuda_can_reach(near, copy->from)};
    if (query.from.device && query.to.device) {
        query.has_no_access =
            !cuda_own_pair_works(copy->to->memory.context, copy->from->memory.context);
    } else if (query.from.is_scattered || query.to.is_scattered) {
        query.is_crowded = cuda_time_slice_is_wanted(near->memory.context);
    }
    return query;
}

bool cuda_copy_by_kernel(cuda_context_t *context, const opal_copy_t *copy, opal_work_t *work,
                         opal_reason_t *why)
{
    if (!cuda_kernels_ready(context, why)) {
        return false;
    }
    if (!cuda_batch_add(context, copy, work)) {
        return opal_decline(why, "the GPU has no room for the datatype's layout");
    }
    if (!opal_buffer_is_contiguous(copy->to) || !opal_buffer_is_contiguous(copy->from)) {
        opal_path_count(OPAL_PATH_KERNEL, copy->bytes);
    }
    return true;
}

bool cuda_copy(const opal_copy_t *copy, bool may_stage, opal_work_t *work)
{
    const opal_buffer_t *near = working_side(copy);
    opal_route_query_t query = query_for(copy, near);
    if (!may_stage) {
        opal_route_rule_out(&query, OPAL_WAY_STAGE);
    }
    opal_route_t route = opal_route_choose(&query, &opal_route_limits);
    const char *no_kernel = query.is_out_of_reach ? route.reason : NULL;
    opal_reason_t why;
    if (route.way == OPAL_WAY_KERNEL) {
        if (cuda_copy_by_kernel(near->memory.context, copy, work, &why)) {
            return true;
        }
        no_kernel = why.text;
        opal_route_rule_out(&query, OPAL_WAY_KERNEL);
        route = opal_route_choose(&query, &opal_route_limits);
    }
    if (route.way != OPAL_WAY_ENGINE) {
        return false;
    }
    if (no_kernel && (query.from.is_scattered || query.to.is_scattered)) {
        opal_path_explain(OPAL_PATH_HOST_FALLBACK, "%s", no_kernel);
        opal_path_count(OPAL_PATH_HOST_FALLBACK, copy->bytes);
    }
    cuda_copy_by_driver(near->memory.context, copy, work);
    return true;
}

bool cuda_can_reduce(const opal_reduce_t *reduce, const opal_buffer_t *near, opal_reason_t *why)
{
    if (reduce->reduction.element >= OPAL_ELEMENT_FIRST_HOST_ONLY) {
        return opal_decline(why, "a GPU has no long double or 128-bit numbers");
    }
    if (reduce->input_count + reduce->output_count > CUDA_MOST_OPERANDS) {
        return opal_decline(why, "a kernel reduces among at most %d buffers", CUDA_MOST_OPERANDS);
    }
    return cuda_kernels_ready(near->memory.context, why);
}

/* Whole words serve if they hold no padding, and all arrays reach a boundary at the same element.
 */
static void order_steps(cuda_reduction_t *arguments, size_t count)
{
    opal_element_shape_t shape = opal_element_shape(arguments->element);
    uint64_t differences = 0;
    for (int i = 1; i < arguments->input_count + arguments->output_count; i++) {
        differences |= arguments->operands[i] ^ arguments->operands[0];
    }
    size_t head_bytes = (0 - arguments->operands[0]) % CUDA_WIDEST_WORD;
    size_t per_word = CUDA_WIDEST_WORD / shape.extent;
    if (!opal_shape_is_padded(shape) && differences % CUDA_WIDEST_WORD == 0 &&
        head_bytes % shape.extent == 0) {
        arguments->head = opal_min_size(head_bytes / shape.extent, count);
        arguments->words = (count - arguments->head) / per_word;
    }
    arguments->steps = count - arguments->words * (per_word - 1);
}

void cuda_describe_reduction(const cuda_context_t *context, const opal_reduce_t *reduce,
                             cuda_reduction_t *arguments)
{
    *arguments = (cuda_reduction_t){.operation = (uint8_t) reduce->reduction.operation,
                                    .element = (uint8_t) reduce->reduction.element,
                                    .input_count = (uint8_t) reduce->input_count,
                                    .output_count = (uint8_t) reduce->output_count};
    for (int i = 0; i < reduce->input_count; i++) {
        arguments->operands[i] = opal_device_address(&reduce->inputs[i], reduce->inputs[i].address);
    }
    for (int i = 0; i < reduce->output_count; i++) {
        arguments->operands[reduce->input_count + i] =
            opal_device_address(&reduce->outputs[i], reduce->outputs[i].address);
    }
    order_steps(arguments, reduce->count);
    arguments->block_steps = cuda_block_share(context, arguments->steps, 1, MOST_STEPS_PER_THREAD);
}

void cuda_reduce(const opal_reduce_t *reduce, const opal_buffer_t *near, opal_work_t *work)
{
    cuda_context_t *context = near->memory.context;
    cuda_reduction_t arguments;
    cuda_describe_reduction(context, reduce, &arguments);
    if (!reduce->is_gathered) {
        cuda_batch_launch(context);
    }
    cuda_batch_add_reduction(context, &arguments, work);
    if (!reduce->is_gathered) {
        cuda_batch_launch(context);
    }
}
