/* The convertor, between all kinds of memory: copies at any offset and alignment, and reductions
 * with many operands, against the same work done byte by byte or on the host.
 *
 * run: unit gpu
 * run: unit gpu OMPI_MCA_accelerator_cuda_kernels=0 OMPI_MCA_opal_staging_chunk_size=4k
 */
#include "test/cuda/exchange.h"

#include "opal/datatype/convertor.h"
#include "opal/datatype/layout_build.h"

enum { AREA = 1 << 16, OPERANDS = 6, TRIALS = 400 };

static const memory_kind_t KINDS[] = {MEMORY_HOST,   MEMORY_DEVICE,  MEMORY_DEVICE,
                                      MEMORY_PINNED, MEMORY_MANAGED, MEMORY_VMM};
enum { KIND_COUNT = sizeof KINDS / sizeof KINDS[0] };

static random_t generator = {11};
static char *areas[OPERANDS][KIND_COUNT];

/* An operand, and the bytes that its area should hold. */
struct side {
    char *area;
    size_t start;
    _Alignas(16) char expected[AREA];
};

static struct side sides[OPERANDS];

static void choose_side(int index, size_t alignment, size_t used)
{
    struct side *side = &sides[index];
    side->area = areas[index][random_below(&generator, KIND_COUNT)];
    side->start = random_below(&generator, 32) / alignment * alignment;
    random_fill(&generator, side->expected, used);
    memory_write(side->area, side->expected, used);
}

static void check_side(int index, size_t used, int trial)
{
    static char actual[AREA];
    memory_read(actual, sides[index].area, used);
    CHECK_THAT(memcmp(actual, sides[index].expected, used) == 0, "operand %d of trial %d", index,
               trial);
}

static void try_copy(int trial)
{
    size_t alignment = (size_t) 1 << random_below(&generator, 5);
    size_t bytes = random_below(&generator, random_below(&generator, 2) ? 70 : 15000);
    size_t used = 2 * bytes + 1000;
    opal_buffer_t buffers[2];
    size_t offsets[2];
    size_t blocks[2];
    size_t strides[2];
    for (int i = 0; i < 2; i++) {
        choose_side(i, alignment, used);
        offsets[i] = alignment * random_below(&generator, 5);
        blocks[i] = alignment * (1 + random_below(&generator, 6));
        strides[i] = blocks[i] + alignment * random_below(&generator, 2);
        opal_layout_builder_t *builder = opal_layout_begin();
        opal_layout_add(builder, 0, blocks[i], 1, opal_layout_bytes);
        const opal_layout_t *layout = opal_layout_finish(builder, (ptrdiff_t) strides[i]);
        CHECK_EQUAL(opal_buffer_init(&buffers[i], sides[i].area + sides[i].start,
                                     (offsets[i] + bytes) / blocks[i] + 1, layout),
                    0);
    }
    for (size_t at = 0; at < bytes; at++) {
        size_t to = offsets[0] + at;
        size_t from = offsets[1] + at;
        sides[0].expected[sides[0].start + to / blocks[0] * strides[0] + to % blocks[0]] =
            sides[1].expected[sides[1].start + from / blocks[1] * strides[1] + from % blocks[1]];
    }
    CHECK_EQUAL(opal_copy(&buffers[0], offsets[0], &buffers[1], offsets[1], bytes), 0);
    for (int i = 0; i < 2; i++) {
        check_side(i, used, trial);
        opal_layout_release(buffers[i].layout);
    }
}

static opal_reduction_t choose_reduction(void)
{
    opal_reduction_t reduction;
    do {
        reduction.operation = random_below(&generator, OPAL_OP_COUNT);
        reduction.element = random_below(&generator, OPAL_ELEMENT_FIRST_HOST_ONLY);
    } while (!opal_reduce_loop(reduction));
    return reduction;
}

/* The outputs follow the inputs, and may overlap them. */
static void try_reduction(int trial)
{
    opal_reduction_t reduction = choose_reduction();
    size_t extent = opal_element_extent(reduction.element);
    size_t count = 1 + random_below(&generator, random_below(&generator, 2) ? 40 : 9000 / extent);
    size_t used = count * extent + 64;
    size_t alignment = (size_t[]){1, extent, extent, 32}[random_below(&generator, 4)];
    int inputs = (int) random_between(&generator, 2, OPERANDS - 2);
    int first_output = (int) random_between(&generator, 0, inputs);
    int outputs = (int) random_between(&generator, 1, 2);
    opal_buffer_t buffers[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        choose_side(i, alignment, used);
        CHECK_EQUAL(opal_buffer_init(&buffers[i], sides[i].area + sides[i].start, count * extent,
                                     opal_layout_bytes),
                    0);
    }

    static char partial[AREA];
    static char last[AREA];
    opal_reduce_loop_t *loop = opal_reduce_loop(reduction);
    memcpy(partial, sides[0].expected + sides[0].start, count * extent);
    memcpy(last, sides[inputs - 1].expected + sides[inputs - 1].start, count * extent);
    for (int i = 1; i < inputs - 1; i++) {
        loop(partial, partial, sides[i].expected + sides[i].start, count);
    }
    for (int i = first_output; i < first_output + outputs; i++) {
        loop(sides[i].expected + sides[i].start, partial, last, count);
    }

    opal_work_t work;
    opal_work_open(&work, NULL);
    opal_reduce_start(reduction, count, buffers + first_output, outputs, buffers, inputs, &work);
    CHECK_EQUAL(opal_convertor_finish(&work), 0);
    for (int i = 0; i < OPERANDS; i++) {
        check_side(i, used, trial);
    }
}

static bool has_run;

static void note_done(opal_work_t *work OPAL_UNUSED)
{
    has_run = true;
}

static void finishing_runs_nobody_elses_callback(void)
{
    opal_buffer_t device;
    CHECK_EQUAL(opal_buffer_init(&device, areas[0][1], AREA, opal_layout_bytes), 0);
    opal_work_t work;
    opal_work_open(&work, note_done);
    opal_copy_start(&device, 0, &device, 100, 8, &work);
    opal_work_drop(&work, 0);
    CHECK_EQUAL(opal_copy(&device, 200, &device, 300, 8), 0);
    CHECK(!has_run);
    while (!has_run) {
        opal_progress();
    }
}

int main(void)
{
    MPI_Init(NULL, NULL);
    for (int i = 0; i < OPERANDS; i++) {
        for (int kind = 0; kind < KIND_COUNT; kind++) {
            areas[i][kind] = memory_allocate(KINDS[kind], AREA);
        }
    }
    for (int trial = 0; trial < TRIALS; trial++) {
        try_copy(trial);
        try_reduction(trial);
    }
    finishing_runs_nobody_elses_callback();
    MPI_Finalize();
    return 0;
}
