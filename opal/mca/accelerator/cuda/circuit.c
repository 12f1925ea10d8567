/* Writes a circuit's plan in the form that the kernel reads: one block, with its layouts inside. */
#include "opal/mca/accelerator/cuda/circuit.h"

#include "opal/mca/accelerator/cuda/batch.h"
#include "opal/mca/accelerator/cuda/scratch.h"
#include "opal/mca/accelerator/cuda/service.h"
#include "opal/mca/accelerator/cuda/transfer.h"
#include "opal/util/alloc.h"
#include "opal/util/clock.h"

#include <string.h>

enum { SERIAL_BITS = 56 };

/* All the jobs of a phase, for one of the ordinary kernels. */
typedef struct plain_launch {
    cuda_kernel_t kernel;
    unsigned blocks;
    void *arguments; /* NULL if there are none */
} plain_launch_t;

struct opal_circuit {
    opal_buffer_t original, copy;
    uint64_t serial;
    bool is_plain;
    plain_launch_t launches[OPAL_PHASE_COUNT];
};

/* It goes over the plan twice, and the first time only counts. */
typedef struct writer {
    const cuda_context_t *context;
    char *block; /* NULL the first time */
    uint64_t address;
    size_t used;
    opal_hash_t layouts; /* the offset of each */
} writer_t;

static size_t reserve(writer_t *writer, size_t bytes)
{
    size_t offset = writer->used;
    writer->used += opal_round_up(bytes, CUDA_WIDEST_WORD);
    return offset;
}

static void put(const writer_t *writer, size_t offset, const void *data, size_t bytes)
{
    if (writer->block && bytes) {
        memcpy(writer->block + offset, data, bytes);
    }
}

static uint64_t append(writer_t *writer, const void *data, size_t bytes)
{
    size_t offset = reserve(writer, bytes);
    put(writer, offset, data, bytes);
    return writer->address + offset;
}

static uint64_t append_layout(writer_t *writer, const opal_buffer_t *buffer)
{
    if (opal_buffer_is_contiguous(buffer)) {
        return 0;
    }
    const opal_layout_t *layout = buffer->layout;
    uint64_t address = (uintptr_t) opal_hash_get(&writer->layouts, (uintptr_t) layout);
    if (!address) {
        address = append(writer, layout, layout->footprint);
        opal_hash_put(&writer->layouts, (uintptr_t) layout, (void *) (uintptr_t) address);
    }
    return address;
}

static cuda_jobs_t append_jobs(writer_t *writer, const opal_circuit_jobs_t *jobs)
{
    size_t size = jobs->reductions ? sizeof(cuda_reduction_t) : sizeof(cuda_copy_t);
    size_t offset = reserve(writer, jobs->count * size);
    cuda_jobs_t array = {.address = writer->address + offset,
                         .count = (uint32_t) jobs->count,
                         .are_reductions = jobs->reductions != NULL};
    for (size_t i = 0; i < jobs->count; i++) {
        cuda_job_t job;
        const opal_copy_t *copy = jobs->reductions ? NULL : &jobs->copies[i];
        uint32_t tiles =
            copy ? cuda_tile_copy(writer->context, copy, append_layout(writer, copy->to),
                                  append_layout(writer, copy->from), &job.copy)
                 : cuda_tile_reduction(writer->context, &jobs->reductions[i], &job.reduction);
        put(writer, offset + i * size, &job, size);
        array.tiles_each = (uint32_t) opal_max_size(array.tiles_each, tiles);
    }
    return array;
}

/* Returns the size of the block. */
static size_t write_plan(writer_t writer, const opal_circuit_plan_t *plan)
{
    cuda_circuit_t head = {.state = plan->state,
                           .news = plan->news,
                           .readies = plan->readies,
                           .dones = plan->dones,
                           .ready_count = plan->ready_count,
                           .done_count = plan->done_count,
                           .peers_ready_count = plan->peers_ready_count,
                           .peers_done_count = plan->peers_done_count,
                           .is_on_one_gpu = plan->is_on_one_gpu,
                           .has_gates = plan->has_gates};
    reserve(&writer, sizeof head);
    head.peers_readies =
        append(&writer, plan->peers_readies, plan->peers_ready_count * sizeof(uint64_t));
    head.peers_dones =
        append(&writer, plan->peers_dones, plan->peers_done_count * sizeof(uint64_t));
    head.before = append_jobs(&writer, &plan->before);
    head.main = append_jobs(&writer, &plan->main);
    head.after = append_jobs(&writer, &plan->after);
    if (plan->has_partitions) {
        head.main.partition_flags = plan->readies;
        head.main.count = plan->ready_count;
    }
    head.words = writer.used / sizeof(uint64_t);
    put(&writer, 0, &head, sizeof head);
    opal_hash_clear(&writer.layouts);
    return writer.used;
}

/* False if one launch cannot take them, or would need layouts on the device. */
static bool plan_launch(const cuda_context_t *context, const opal_circuit_jobs_t *jobs,
                        plain_launch_t *launch)
{
    if (jobs->count == 0 || jobs->count > (jobs->reductions ? 1 : CUDA_MANY_COPIES)) {
        return jobs->count == 0;
    }
    if (jobs->reductions) {
        cuda_reduction_t *job = launch->arguments = opal_alloc(1, sizeof *job);
        cuda_describe_reduction(context, jobs->reductions, job);
        launch->kernel = CUDA_KERNEL_REDUCE;
        launch->blocks = (unsigned) ((job->steps + job->block_steps - 1) / job->block_steps);
        return true;
    }
    bool are_few = jobs->count <= CUDA_FEW_COPIES, are_contiguous = true;
    void *batch = opal_alloc(1, are_few ? sizeof(cuda_few_copies_t) : sizeof(cuda_many_copies_t));
    cuda_copy_t *entries = (cuda_copy_t *) ((char *) batch + offsetof(cuda_many_copies_t, copies));
    *launch = (plain_launch_t){are_few ? CUDA_KERNEL_COPY_FEW : CUDA_KERNEL_COPY_MANY, 0, batch};
    for (size_t i = 0; i < (are_few ? CUDA_FEW_COPIES : CUDA_MANY_COPIES); i++) {
        if (i < jobs->count) {
            const opal_copy_t *copy = &jobs->copies[i];
            are_contiguous &=
                opal_buffer_is_contiguous(copy->to) && opal_buffer_is_contiguous(copy->from);
            entries[i] = cuda_batch_entry(context, copy, 0, 0);
            launch->blocks += entries[i].end_block;
        }
        entries[i].end_block = i < jobs->count ? launch->blocks : UINT32_MAX;
    }
    return are_contiguous;
}

bool cuda_circuit_is_plain(const opal_circuit_t *circuit)
{
    return circuit->is_plain;
}

int cuda_circuit_add_jobs(opal_stream_t *base, const opal_circuit_t *circuit,
                          opal_circuit_phase_t phase)
{
    const plain_launch_t *launch = &circuit->launches[phase];
    cuda_visit_t visit;
    int error = launch->arguments ? cuda_user_stream_enter(cuda_user_stream(base), &visit) : 0;
    if (error || !launch->arguments) {
        return error;
    }
    CUresult result =
        cuda_launch_in(cuda_user_stream(base), launch->kernel, launch->blocks, launch->arguments);
    return cuda_user_stream_leave(&visit, result, "adding a kernel to the stream");
}

/* The copy's memory may hold anything, so this must not be a likely number. */
static uint64_t new_serial(void)
{
    static uint64_t last;
    last = opal_hash_mix(last, opal_now());
    return last >> (64 - SERIAL_BITS);
}

opal_circuit_t *cuda_make_circuit(opal_stream_t *base, const opal_circuit_plan_t *plan,
                                  opal_reason_t *why)
{
    cuda_context_t *context = cuda_user_stream(base)->context;
    size_t bytes = write_plan((writer_t){.context = context}, plan);
    opal_circuit_t *circuit = opal_alloc(1, sizeof *circuit);
    if (!cuda_scratch_get(context, OPAL_MEMORY_PINNED, bytes, &circuit->original) ||
        !cuda_scratch_get(context, OPAL_MEMORY_DEVICE, bytes, &circuit->copy)) {
        cuda_free_circuit(circuit);
        return opal_decline(why, "the library's device or pinned memory is used up");
    }
    circuit->serial = new_serial();
    circuit->is_plain =
        !plan->has_partitions &&
        plan_launch(context, &plan->before, &circuit->launches[OPAL_PHASE_BEFORE]) &&
        plan_launch(context, &plan->main, &circuit->launches[OPAL_PHASE_MAIN]) &&
        plan_launch(context, &plan->after, &circuit->launches[OPAL_PHASE_AFTER]);
    write_plan((writer_t){.context = context,
                          .block = circuit->original.address,
                          .address = cuda_address(circuit->copy.address)},
               plan);
    return circuit;
}

void cuda_free_circuit(opal_circuit_t *circuit)
{
    if (circuit->original.address) {
        cuda_scratch_put(&circuit->original);
    }
    if (circuit->copy.address) {
        cuda_scratch_put(&circuit->copy);
    }
    for (int phase = 0; phase < OPAL_PHASE_COUNT; phase++) {
        free(circuit->launches[phase].arguments);
    }
    free(circuit);
}

cuda_circuit_use_t cuda_circuit_use(const opal_circuit_use_t *use)
{
    const opal_circuit_t *circuit = use->circuit;
    return (cuda_circuit_use_t){
        .original = opal_device_address(&circuit->original, circuit->original.address),
        .copy = cuda_address(circuit->copy.address),
        .serial = circuit->serial,
        .roles = use->roles};
}
