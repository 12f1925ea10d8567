/* Every collective, in every form, against model.h.
 *
 * A seeded generator picks the communicator, size, root, op and MPI_IN_PLACE, and in each rank the
 * datatypes, the kinds of memory and the width of the counts. Arguments that are not significant
 * are junk, and every byte outside the result must stay as it was.
 *
 * The arguments are the number of passes over all collectives and forms, and "gpu" for all kinds
 * of memory, or "stream" to have most ranks also start and wait for persistent ones on a stream.
 *
 * run: -n 1 -- 2
 * run: -n 5 -- 8
 * run: -n 10 --mca coll basic --mca coll_basic_segment_size 40k --mca coll_basic_window 4 -- 3
 * run: -n 7 --mca coll_hier_priority 90 --mca coll_hier_ranks_per_leader 3 --mca coll_hier_segment_size 1020 -- 8
 * run: gpu -n 3 -- 3 gpu
 * run: gpu -n 3 --mca mpi_stream_window 32k --mca mpi_stream_pinned_buffer 256k -- 4 stream
 * run: gpu -n 5 --mca coll_hier_priority 90 --mca coll_hier_ranks_per_leader 2 --mca coll_hier_segment_size 10004 -- 2 gpu
 * run: gpu -n 4 --mca coll basic --mca coll_basic_pipeline_size 4k -- 2 gpu
 */

#include "test/coll/model.h"
#include "test/support/memory.h"

#if MEMORY_HAS_CUDA
#include "test/stream/support.h"

static lane_t lane;
#endif

enum { MOST_RANKS = 16, GUARD = 0xa5a5a5a5, MARGIN = 4 };

typedef enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORM_COUNT } form_t;

/* An item of two words. */
typedef struct item {
    MPI_Datatype datatype;
    int count;     /* of that datatype in an item */
    int extent;    /* in words */
    int places[2]; /* of the two words */
} item_t;

enum { WORDS, PAIRS, GAPPED, SWAPPED, ITEM_COUNT };
static item_t items[ITEM_COUNT];
static MPI_Op composition;

/* One side's arguments, in both widths. */
typedef struct side {
    void *address;
    int blocks, count, counts[MOST_RANKS], displacements[MOST_RANKS];
    MPI_Count large_counts[MOST_RANKS];
    MPI_Aint large_displacements[MOST_RANKS];
    MPI_Datatype datatype, datatypes[MOST_RANKS];

    const item_t *items[MOST_RANKS];
    size_t starts[MOST_RANKS], words; /* in the image */
    uint32_t *image;                  /* what `memory` must hold */
    uint32_t *memory;
    memory_kind_t kind;
} side_t;

typedef struct trial {
    model_t model;
    member_t member;
    MPI_Comm comm;
    form_t form;
    bool large;
    side_t send, receive;
    MPI_Request request;
} trial_t;

static random_t shared = {11}, own;
static int kind_count = 1;
static MPIX_Stream stream;
static void *const junk = (void *) 0x58;

static void compose_items(void *in, void *inout, int *count, MPI_Datatype *datatype)
{
    const item_t *item = items;
    while (item->datatype != *datatype) {
        item++;
    }
    int words = 2 / item->count, extent = item->extent / item->count;
    for (int i = 0; i < *count; i++) {
        for (int word = 0; word < words; word++) {
            int at = i * extent + item->places[word];
            ((uint32_t *) inout)[at] = compose(((uint32_t *) in)[at], ((uint32_t *) inout)[at]);
        }
    }
}

static void make_items(void)
{
    items[WORDS] = (item_t){MPI_UINT32_T, 2, 2, {0, 1}};
    items[PAIRS] = (item_t){NULL, 1, 2, {0, 1}};
    items[GAPPED] = (item_t){NULL, 1, 3, {0, 2}};
    items[SWAPPED] = (item_t){NULL, 1, 5, {1, -2}};
    for (item_t *item = items + PAIRS; item < items + ITEM_COUNT; item++) {
        MPI_Datatype pair;
        MPI_Type_create_indexed_block(2, 1, item->places, MPI_UINT32_T, &pair);
        MPI_Type_create_resized(pair, 0, item->extent * (MPI_Aint) sizeof(uint32_t),
                                &item->datatype);
        MPI_Type_commit(&item->datatype);
        MPI_Type_free(&pair);
    }
    MPI_Op_create(compose_items, 0, &composition);
}

static const item_t *any_item(random_t *random)
{
    return &items[random_below(random, ITEM_COUNT)];
}

/* Blocks of a v or w form lie end to end, or backward with gaps. */
static void lay_out(side_t *side, const trial_t *trial, const item_t *item,
                    size_t (*words_in)(const model_t *, member_t, int))
{
    collective_t collective = trial->model.collective;
    bool own_types = collective == ALLTOALLW || collective == NEIGHBOR_ALLTOALLW;
    bool scattered = is_varied(collective) && !is_reduction(collective) && side->blocks > 1 &&
                     random_below(&own, 2);
    size_t next = 0;
    for (int i = 0; i < side->blocks; i++) {
        int block = scattered ? side->blocks - 1 - i : i;
        item = own_types ? any_item(&own) : item;
        size_t count = words_in(&trial->model, trial->member, block) / 2;
        next += scattered || own_types ? (size_t) item->extent : 0;
        side->items[block] = item;
        side->datatypes[block] = side->datatype = item->datatype;
        side->large_counts[block] = side->counts[block] = side->count = (int) count * item->count;
        side->large_displacements[block] = side->displacements[block] =
            own_types ? (int) (next * sizeof(uint32_t)) : (int) next / item->extent * item->count;
        side->starts[block] = MARGIN + next;
        next += count * (size_t) item->extent;
    }
    side->words = next + (size_t) 2 * MARGIN;
}

static void open_side(side_t *side, int blocks, const trial_t *trial, const item_t *item,
                      size_t (*words_in)(const model_t *, member_t, int))
{
    *side = (side_t){.address = junk, .blocks = blocks, .count = -1, .datatype = junk};
    if (blocks) {
        lay_out(side, trial, item, words_in);
        side->kind = (memory_kind_t) random_below(&own, (uint64_t) kind_count);
        side->image = malloc(side->words * sizeof(uint32_t));
        side->memory = memory_allocate(side->kind, side->words * sizeof(uint32_t));
        side->address = side->memory + MARGIN;
    }
}

/* Puts a block into the image, as model_fill or model_expect gives it. */
static void draw(side_t *side, int block, size_t count, const trial_t *trial, int model_block,
                 void (*words_of)(const model_t *, member_t, int, uint32_t *))
{
    uint32_t *words = malloc((count + 1) * sizeof(uint32_t));
    memset(words, GUARD & 0xff, count * sizeof(uint32_t));
    words_of(&trial->model, trial->member, model_block, words);
    const item_t *item = side->items[block];
    for (size_t i = 0; i < count; i++) {
        uint32_t *start = side->image + side->starts[block] + i / 2 * (size_t) item->extent;
        start[item->places[i % 2]] = words[i];
    }
    free(words);
}

/* In place, or in a broadcast, one side serves as both. */
static side_t *input_side(trial_t *trial)
{
    return trial->send.blocks ? &trial->send : &trial->receive;
}

static void open_sides(trial_t *trial)
{
    const model_t *model = &trial->model;
    collective_t collective = model->collective;
    int send_blocks = model_send_blocks(model, trial->member);
    int receive_blocks = model_receive_blocks(model, trial->member);
    const item_t *item = any_item(&shared);
    const item_t *send_item = is_reduction(collective) ? item : any_item(&own);
    const item_t *receive_item = is_reduction(collective) ? item : any_item(&own);
    bool in_place = model_in_place(model, trial->member);
    if (collective == BCAST || (in_place && is_reduction(collective))) {
        open_side(&trial->send, 0, trial, NULL, NULL);
        open_side(&trial->receive, send_blocks ? send_blocks : receive_blocks, trial, receive_item,
                  model_send_count);
    } else {
        bool scatter = is_scatter(collective);
        open_side(&trial->send, in_place && !scatter ? 0 : send_blocks, trial, send_item,
                  model_send_count);
        open_side(&trial->receive, in_place && scatter ? 0 : receive_blocks, trial, receive_item,
                  model_receive_count);
    }
    if (in_place) {
        (is_scatter(collective) ? &trial->receive : &trial->send)->address = MPI_IN_PLACE;
    }
}

static void write_inputs(trial_t *trial)
{
    side_t *sides[] = {&trial->send, &trial->receive}, *input = input_side(trial);
    for (int i = 0; i < 2; i++) {
        if (sides[i]->blocks) {
            memset(sides[i]->image, GUARD & 0xff, sides[i]->words * sizeof(uint32_t));
        }
    }
    collective_t collective = trial->model.collective;
    bool own_block = input == &trial->receive && collective >= GATHER && collective <= ALLGATHERV;
    for (int block = 0; block < model_send_blocks(&trial->model, trial->member); block++) {
        draw(input, own_block ? trial->member.rank : block,
             model_send_count(&trial->model, trial->member, block), trial, block, model_fill);
    }
    for (int i = 0; i < 2; i++) {
        if (sides[i]->blocks) {
            memory_write(sides[i]->memory, sides[i]->image, sides[i]->words * sizeof(uint32_t));
        }
    }
}

static void compare(const trial_t *trial, const side_t *side, const char *name)
{
    if (!side->blocks) {
        return;
    }
    uint32_t *actual = malloc(side->words * sizeof(uint32_t));
    memory_read(actual, side->memory, side->words * sizeof(uint32_t));
    for (size_t i = 0; i < side->words; i++) {
        CHECK_THAT(actual[i] == side->image[i],
                   "%s, form %d: word %zu of the %s buffer (%s, item %d) is %#x, not %#x",
                   model_label(&trial->model), trial->form, i, name, memory_kind_name(side->kind),
                   (int) (side->items[0] - items), actual[i], side->image[i]);
    }
    free(actual);
}

static void check_results(trial_t *trial)
{
    int blocks = trial->receive.blocks ? model_receive_blocks(&trial->model, trial->member) : 0;
    for (int block = 0; block < blocks; block++) {
        draw(&trial->receive, block, model_receive_count(&trial->model, trial->member, block),
             trial, block, model_expect);
    }
    compare(trial, &trial->send, "send");
    compare(trial, &trial->receive, "receive");
}

/* Calls the function of the trial's form; CALL and CALL_V also choose its width. */
#define CALL_FORM(Name, Iname, suffix, ...) \
    (trial->form == BLOCKING ? MPI_##Name##suffix(__VA_ARGS__, trial->comm) \
     : trial->form == NONBLOCKING \
         ? MPI_##Iname##suffix(__VA_ARGS__, trial->comm, &trial->request) \
         : MPI_##Name##_init##suffix(__VA_ARGS__, trial->comm, MPI_INFO_NULL, &trial->request))
#define CALL(Name, Iname, ...) \
    (trial->large ? CALL_FORM(Name, Iname, _c, __VA_ARGS__) : CALL_FORM(Name, Iname, , __VA_ARGS__))
#define CALL_V(Name, Iname, ARGUMENTS) \
    (trial->large ? CALL_FORM(Name, Iname, _c, ARGUMENTS(large_counts, large_displacements)) \
                  : CALL_FORM(Name, Iname, , ARGUMENTS(counts, displacements)))

#define ONE(side) trial->side.address, trial->side.count, trial->side.datatype
#define MANY(side, counts, displacements, types) \
    trial->side.address, trial->side.blocks ? trial->side.counts : junk, \
        trial->side.blocks ? trial->side.displacements : junk, trial->side.types
#define GATHERED(counts, displacements) ONE(send), MANY(receive, counts, displacements, datatype)
#define GATHERED_AT_ROOT(counts, displacements) GATHERED(counts, displacements), root
#define SCATTERED(counts, displacements) \
    MANY(send, counts, displacements, datatype), ONE(receive), root
#define EXCHANGED(counts, displacements) \
    MANY(send, counts, displacements, datatype), MANY(receive, counts, displacements, datatype)
#define TYPED(counts, displacements) \
    MANY(send, counts, displacements, datatypes), MANY(receive, counts, displacements, datatypes)
#define TYPED_WIDE(counts, displacements) TYPED(counts, large_displacements)
#define SHARED_OUT(counts, displacements) in, out, input->counts, input->datatype, op

static int call_reduction(trial_t *trial, int root)
{
    const side_t *input = input_side(trial);
    void *in = trial->send.address, *out = trial->receive.address;
    MPI_Op op = trial->model.commutative ? MPI_SUM : composition;
    switch (trial->model.collective) {
    case REDUCE:
        return CALL(Reduce, Ireduce, in, out, input->count, input->datatype, op, root);
    case ALLREDUCE:
        return CALL(Allreduce, Iallreduce, in, out, input->count, input->datatype, op);
    case REDUCE_SCATTER_BLOCK:
        return CALL(Reduce_scatter_block, Ireduce_scatter_block, in, out, input->count,
                    input->datatype, op);
    case REDUCE_SCATTER:
        return CALL_V(Reduce_scatter, Ireduce_scatter, SHARED_OUT);
    case SCAN:
        return CALL(Scan, Iscan, in, out, input->count, input->datatype, op);
    default:
        return CALL(Exscan, Iexscan, in, out, input->count, input->datatype, op);
    }
}

static int call(trial_t *trial)
{
    int root = model_root_argument(&trial->model, trial->member);
    switch (trial->model.collective) {
    case BARRIER:
        return trial->form == BLOCKING ? MPI_Barrier(trial->comm)
               : trial->form == NONBLOCKING
                   ? MPI_Ibarrier(trial->comm, &trial->request)
                   : MPI_Barrier_init(trial->comm, MPI_INFO_NULL, &trial->request);
    case BCAST:
        return CALL(Bcast, Ibcast, ONE(receive), root);
    case GATHER:
        return CALL(Gather, Igather, ONE(send), ONE(receive), root);
    case GATHERV:
        return CALL_V(Gatherv, Igatherv, GATHERED_AT_ROOT);
    case SCATTER:
        return CALL(Scatter, Iscatter, ONE(send), ONE(receive), root);
    case SCATTERV:
        return CALL_V(Scatterv, Iscatterv, SCATTERED);
    case ALLGATHER:
        return CALL(Allgather, Iallgather, ONE(send), ONE(receive));
    case ALLGATHERV:
        return CALL_V(Allgatherv, Iallgatherv, GATHERED);
    case ALLTOALL:
        return CALL(Alltoall, Ialltoall, ONE(send), ONE(receive));
    case ALLTOALLV:
        return CALL_V(Alltoallv, Ialltoallv, EXCHANGED);
    case ALLTOALLW:
        return CALL_V(Alltoallw, Ialltoallw, TYPED);
    case NEIGHBOR_ALLGATHER:
        return CALL(Neighbor_allgather, Ineighbor_allgather, ONE(send), ONE(receive));
    case NEIGHBOR_ALLGATHERV:
        return CALL_V(Neighbor_allgatherv, Ineighbor_allgatherv, GATHERED);
    case NEIGHBOR_ALLTOALL:
        return CALL(Neighbor_alltoall, Ineighbor_alltoall, ONE(send), ONE(receive));
    case NEIGHBOR_ALLTOALLV:
        return CALL_V(Neighbor_alltoallv, Ineighbor_alltoallv, EXCHANGED);
    case NEIGHBOR_ALLTOALLW:
        return CALL_V(Neighbor_alltoallw, Ineighbor_alltoallw, TYPED_WIDE);
    default:
        return call_reduction(trial, root);
    }
}

/* The ranks below `split` and the rest, each as a grid, and the two as an intercommunicator. */
typedef struct venue {
    MPI_Comm world, half, inter;
    int rank, size, split;
} venue_t;

static MPI_Comm with_stream(MPI_Comm comm)
{
    MPI_Comm bound = comm;
    if (stream) {
        MPIX_Stream_comm_create(comm, stream, &bound);
        MPI_Comm_free(&comm);
    }
    return bound;
}

static MPI_Comm as_grid(MPI_Comm comm)
{
    int dimensions[3] = {0, 1, 1};
    MPI_Comm grid;
    MPI_Comm_size(comm, &dimensions[0]);
    MPI_Cart_create(comm, 3, dimensions, (const int[]){1, 1, 0}, 0, &grid);
    return with_stream(grid);
}

static venue_t open_venue(void)
{
    venue_t venue = {.world = as_grid(MPI_COMM_WORLD), .inter = MPI_COMM_NULL};
    MPI_Comm_rank(MPI_COMM_WORLD, &venue.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &venue.size);
    CHECK(venue.size <= MOST_RANKS);
    venue.split = venue.size > 1 ? (int) random_between(&shared, 1, venue.size - 1) : 1;
    bool upper = venue.rank >= venue.split;
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, upper, 0, &half);
    venue.half = as_grid(half);
    if (venue.size > 1) {
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, upper ? 0 : venue.split, 3, &venue.inter);
        venue.inter = with_stream(venue.inter);
    }
    MPI_Comm_free(&half);
    return venue;
}

static void close_venue(venue_t *venue)
{
    MPI_Comm_free(&venue->world);
    MPI_Comm_free(&venue->half);
    if (venue->inter != MPI_COMM_NULL) {
        MPI_Comm_free(&venue->inter);
    }
}

static void choose_communicator(trial_t *trial, const venue_t *venue)
{
    int *sizes = trial->model.sizes;
    bool upper = venue->rank >= venue->split;
    int rank_in_half = upper ? venue->rank - venue->split : venue->rank;
    uint64_t choice = random_below(&shared, 4);
    if (choice == 0 && venue->size > 1 && allows_inter(trial->model.collective)) {
        trial->comm = venue->inter;
        trial->member = (member_t){upper, rank_in_half};
        sizes[0] = venue->split;
        sizes[1] = venue->size - venue->split;
    } else if (choice == 1) {
        trial->comm = venue->half;
        trial->member = (member_t){0, rank_in_half};
        sizes[0] = upper ? venue->size - venue->split : venue->split;
    } else {
        trial->comm = venue->world;
        trial->member = (member_t){0, venue->rank};
        sizes[0] = venue->size;
    }
}

static void open_trial(trial_t *trial, collective_t collective, form_t form, const venue_t *venue)
{
    static const size_t counts[] = {0, 2, 2, 14, 126, 1030, 9002, 40006};
    *trial =
        (trial_t){.model.collective = collective, .form = form, .large = random_below(&own, 2)};
    model_t *model = &trial->model;
    choose_communicator(trial, venue);
    model->count = counts[random_below(&shared, sizeof counts / sizeof counts[0])];
    if (model->count > 9002 && collective != BCAST &&
        (!is_reduction(collective) || is_reduce_scatter(collective))) {
        model->count = 5000;
    }
    model->root = (int) random_below(&shared, (uint64_t) model->sizes[0]);
    model->in_place = random_below(&shared, 2) && allows_in_place(collective) && !model->sizes[1];
    model->commutative = random_below(&shared, 3) || !is_reduction(collective);
    model_open(model);
    open_sides(trial);
}

static void close_trial(trial_t *trial)
{
    model_close(&trial->model);
    memory_free(trial->send.memory);
    memory_free(trial->receive.memory);
    free(trial->send.image);
    free(trial->receive.image);
}

static void wait_on_stream(MPI_Request *request)
{
    MPIX_Wait_enqueue(request, MPI_STATUS_IGNORE);
#if MEMORY_HAS_CUDA
    lane_wait(&lane);
#endif
}

/* All are in flight at once, and are completed in reverse. Persistent ones are started twice, in
 * an order that differs between ranks. */
static void run_form(form_t form, const venue_t *venue)
{
    static trial_t trials[COLLECTIVE_COUNT];
    bool enqueued = stream && venue->rank != 1;
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        open_trial(&trials[collective], collective, form, venue);
        write_inputs(&trials[collective]);
        CHECK_EQUAL(call(&trials[collective]), MPI_SUCCESS);
    }
    for (int repeat = 0; repeat < (form == PERSISTENT ? 2 : 1); repeat++) {
        for (int i = 0; i < COLLECTIVE_COUNT && form == PERSISTENT; i++) {
            trial_t *trial = &trials[(i + venue->rank) % COLLECTIVE_COUNT];
            write_inputs(trial);
            (enqueued ? MPIX_Start_enqueue : MPI_Start)(&trial->request);
        }
        for (int i = COLLECTIVE_COUNT - 1; i >= 0; i--) {
            if (enqueued) {
                wait_on_stream(&trials[i].request);
            } else if (form != BLOCKING) {
                MPI_Wait(&trials[i].request, MPI_STATUS_IGNORE);
            }
            check_results(&trials[i]);
        }
    }
    for (int i = 0; i < COLLECTIVE_COUNT; i++) {
        if (form == PERSISTENT) {
            MPI_Request_free(&trials[i].request);
        }
        close_trial(&trials[i]);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (argc > 2) {
        memory_require_device();
        kind_count = memory_kind_count();
    }
    MPI_Init(&argc, &argv);
#if MEMORY_HAS_CUDA
    if (argc > 2 && strcmp(argv[2], "stream") == 0) {
        lane = lane_open(MPI_COMM_WORLD);
        stream = lane.handle;
    }
#endif
    make_items();
    for (long pass = strtol(argv[1], NULL, 10); pass > 0; pass--) {
        venue_t venue = open_venue();
        own.state = (uint64_t) (pass * MOST_RANKS + venue.rank);
        /* Blocking calls have the most ways to be run. */
        const form_t forms[] = {BLOCKING, NONBLOCKING, BLOCKING, PERSISTENT};
        for (size_t i = 0; i < sizeof forms / sizeof forms[0]; i++) {
            if (!stream || forms[i] == PERSISTENT) {
                run_form(forms[i], &venue);
            }
        }
        close_venue(&venue);
    }
    for (int i = PAIRS; i < ITEM_COUNT; i++) {
        MPI_Type_free(&items[i].datatype);
    }
    MPI_Op_free(&composition);
    MPI_Finalize();
    return 0;
}
