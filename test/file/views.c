/* Random interleaved views, written and read in every way, in each representation and kind of
 * memory. The file is compared with a model through plain system calls.
 *
 * run: -n 3 -- 150
 * run: -n 2 --mca file_write_sieving false -- 30
 * run: gpu -n 2 -- 48 device
 */
#include "test/support/check.h"
#include "test/support/memory.h"

#include <fcntl.h>

enum { MOST_CELLS = 3000, MOST_TILES = 4, BACKGROUND = 0x5a, DECIMAL_DIGITS = 10 };

typedef enum representation { NATIVE, EXTERNAL32, DECIMAL, REPRESENTATIONS } representation_t;
typedef enum method {
    INDEPENDENT,
    NONBLOCKING,
    COLLECTIVE,
    NONBLOCKING_COLLECTIVE,
    SPLIT,
    METHODS
} method_t;

static const char *const names[] = {"native", "external32", "decimal"};
static const size_t cell_sizes[] = {sizeof(long), 4, DECIMAL_DIGITS};

static int rank, ranks;

/* The file is cells of one long each. Each cell of a tile belongs to a rank, or to none. */
typedef struct trial {
    int number;
    representation_t representation;
    int cells, tiles;
    int owners[MOST_CELLS];
    int displacement;
    int skipped; /* cells that each rank leaves out at the start of its view */
    int stride;  /* between longs in memory */
    memory_kind_t kind;
    MPI_File file;
    MPI_Datatype item;
    int count;
    int places[MOST_CELLS * MOST_TILES]; /* the cell of each of our items */
} trial_t;

static long value_of(const trial_t *trial, int cell)
{
    return (cell * 7919L + trial->number) * (cell % 3 ? 1 : -1);
}

static void encode(representation_t representation, long value, char *cell)
{
    char text[32];
    if (representation == DECIMAL) {
        snprintf(text, sizeof text, "%0*ld", DECIMAL_DIGITS, value);
    } else if (representation == EXTERNAL32) {
        memcpy(text, &(uint32_t){__builtin_bswap32((uint32_t) value)}, 4);
    } else {
        memcpy(text, &value, sizeof value);
    }
    memcpy(cell, text, cell_sizes[representation]);
}

static long *item_at(void *items, MPI_Datatype datatype, MPI_Offset position)
{
    MPI_Aint extent;
    MPI_Type_get_extent(datatype, &(MPI_Aint){0}, &extent);
    return (long *) ((uintptr_t) items + position * extent);
}

static int write_decimal(void *items, MPI_Datatype datatype, int count, void *cells,
                         MPI_Offset position, void *state)
{
    CHECK(state == &ranks);
    for (MPI_Offset i = 0; i < count; i++) {
        encode(DECIMAL, *item_at(items, datatype, position + i),
               (char *) cells + i * DECIMAL_DIGITS);
    }
    return MPI_SUCCESS;
}

static int read_decimal(void *items, MPI_Datatype datatype, int count, void *cells,
                        MPI_Offset position, void *state)
{
    CHECK(state == &ranks);
    for (MPI_Offset i = 0; i < count; i++) {
        char text[DECIMAL_DIGITS + 1] = "";
        memcpy(text, (char *) cells + i * DECIMAL_DIGITS, DECIMAL_DIGITS);
        *item_at(items, datatype, position + i) = strtol(text, NULL, 10);
    }
    return MPI_SUCCESS;
}

static int decimal_extent(MPI_Datatype datatype, MPI_Aint *extent, void *state)
{
    CHECK(datatype == MPI_LONG && state == &ranks);
    *extent = DECIMAL_DIGITS;
    return MPI_SUCCESS;
}

static void deal_cells(random_t *random, trial_t *trial)
{
    int longest = (int) (random_below(random, 2) ? random_between(random, 1, 4)
                                                 : random_between(random, 1, 700));
    int choices = ranks + (int) random_between(random, -1, 1); /* one rank idle, or some holes */
    int is_regular = !random_below(random, 3);
    for (int cell = 0, run = 0; cell < trial->cells; run++) {
        int owner = is_regular ? run % choices : (int) random_below(random, choices);
        int length = is_regular ? longest : (int) random_between(random, 1, longest);
        for (; length && cell < trial->cells; length--) {
            trial->owners[cell++] = owner;
        }
    }
}

static void set_view(random_t *random, trial_t *trial)
{
    int mine = 0;
    for (int cell = 0; cell < trial->cells * trial->tiles; cell++) {
        if (trial->owners[cell % trial->cells] == rank) {
            trial->places[mine++] = cell;
        }
    }
    MPI_Datatype picked;
    MPI_Datatype tile;
    MPI_Type_create_indexed_block(mine / trial->tiles, 1, trial->places, MPI_LONG, &picked);
    MPI_Type_create_resized(picked, 0, trial->cells * (MPI_Aint) cell_sizes[trial->representation],
                            &tile);
    MPI_Type_commit(&tile);
    trial->count = mine > trial->skipped ? mine - trial->skipped : 0;
    memmove(trial->places, trial->places + trial->skipped, trial->count * sizeof(int));

    char text[32];
    MPI_Info info;
    MPI_Info_create(&info);
    snprintf(text, sizeof text, "%d",
             (int) random_between(random, 300, random_below(random, 2) ? 9000 : 400000));
    MPI_Info_set(info, "cb_buffer_size", text);
    snprintf(text, sizeof text, "%d", (int) random_between(random, 1, ranks));
    MPI_Info_set(info, "cb_nodes", text);
    MPI_File_set_view(trial->file, trial->displacement, MPI_LONG, tile,
                      names[trial->representation], info);
    MPI_File_set_atomicity(trial->file, !random_below(random, 8));
    MPI_Info_free(&info);
    MPI_Type_free(&picked);
    MPI_Type_free(&tile);
}

/* The calls for reading and for writing have the same form. */
#define DEFINE_TRANSFER(verb) \
    static int verb##_items(const trial_t *trial, method_t method, void *items) \
    { \
        MPI_File file = trial->file; \
        MPI_Request request; \
        MPI_Status status; \
        MPI_File_seek(file, trial->skipped, MPI_SEEK_SET); \
        if (method == INDEPENDENT) { \
            MPI_File_##verb(file, items, trial->count, trial->item, &status); \
        } else if (method == NONBLOCKING) { \
            MPI_File_i##verb##_at(file, trial->skipped, items, trial->count, trial->item, \
                                  &request); \
            MPI_Wait(&request, &status); \
        } else if (method == COLLECTIVE) { \
            MPI_File_##verb##_at_all_c(file, trial->skipped, items, trial->count, trial->item, \
                                       &status); \
        } else if (method == NONBLOCKING_COLLECTIVE) { \
            MPI_File_i##verb##_all(file, items, trial->count, trial->item, &request); \
            MPI_Wait(&request, &status); \
        } else { \
            MPI_File_##verb##_all_begin(file, items, trial->count, trial->item); \
            MPI_File_##verb##_all_end(file, items, &status); \
        } \
        int count; \
        MPI_Get_count(&status, trial->item, &count); \
        return count; \
    }

DEFINE_TRANSFER(write)
DEFINE_TRANSFER(read)

static size_t position_of(const trial_t *trial, int cell)
{
    return trial->displacement + cell * cell_sizes[trial->representation];
}

/* The file began as `old_size` bytes of background. Returns its size now. */
static size_t check_file(const trial_t *trial, size_t old_size)
{
    size_t room = position_of(trial, trial->cells * trial->tiles) + 1;
    char *expected = calloc(2, room);
    CHECK(expected);
    memset(expected, BACKGROUND, old_size);
    size_t size = old_size;
    int seen[8] = {0};
    for (int cell = 0; cell < trial->cells * trial->tiles; cell++) {
        int owner = trial->owners[cell % trial->cells];
        if (owner < ranks && seen[owner]++ >= trial->skipped) {
            encode(trial->representation, value_of(trial, cell),
                   expected + position_of(trial, cell));
            size = position_of(trial, cell + 1) > size ? position_of(trial, cell + 1) : size;
        }
    }
    int descriptor = open("data", O_RDONLY);
    CHECK_EQUAL(read(descriptor, expected + room, room), size);
    CHECK_THAT(memcmp(expected, expected + room, size) == 0, "trial %d wrote a wrong file",
               trial->number);
    close(descriptor);
    free(expected);
    return size;
}

/* The memory of the first `count` items, with background in the gaps and after them. */
static long *model_memory(const trial_t *trial, int count, size_t bytes)
{
    long *longs = memory_allocate(MEMORY_HOST, bytes);
    memset(longs, BACKGROUND, bytes);
    for (long i = 0; i < count; i++) {
        longs[i * trial->stride] = value_of(trial, trial->places[i]);
    }
    return longs;
}

static void check_reading(const trial_t *trial, method_t method, void *items, size_t bytes,
                          size_t file_size)
{
    int present = 0;
    while (present < trial->count && position_of(trial, trial->places[present]) < file_size) {
        present++;
    }
    memory_fill(items, BACKGROUND, bytes);
    CHECK_EQUAL(read_items(trial, method, items), present);
    long *expected = model_memory(trial, present, bytes);
    long *actual = memory_allocate(MEMORY_HOST, bytes);
    memory_read(actual, items, bytes);
    CHECK_THAT(memcmp(actual, expected, bytes) == 0, "trial %d read wrong data", trial->number);
    memory_free(actual);
    memory_free(expected);
}

static void write_background(MPI_File file, size_t bytes)
{
    char *background = memory_allocate(MEMORY_HOST, bytes);
    memset(background, BACKGROUND, bytes);
    MPI_File_write_all(file, background, rank ? 0 : (int) bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    memory_free(background);
}

static void run_trial(random_t *random, trial_t *trial)
{
    trial->representation = random_below(random, REPRESENTATIONS);
    trial->cells = (int) random_between(random, 1, MOST_CELLS);
    trial->tiles = (int) random_between(random, 1, MOST_TILES);
    trial->displacement = (int) random_below(random, 1000);
    trial->skipped = (int) random_below(random, 5);
    trial->stride = (int) random_between(random, 1, 2);
    deal_cells(random, trial);
    MPI_Type_create_resized(MPI_LONG, 0, trial->stride * (MPI_Aint) sizeof(long), &trial->item);
    MPI_Type_commit(&trial->item);

    MPI_File_open(MPI_COMM_WORLD, "data",
                  MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &trial->file);
    size_t old_size = random_below(random, position_of(trial, trial->cells * trial->tiles));
    write_background(trial->file, old_size);
    set_view(random, trial);

    size_t bytes = (trial->count * trial->stride + 1) * sizeof(long);
    long *source = model_memory(trial, trial->count, bytes);
    void *items = memory_duplicate(trial->kind, source, bytes);
    CHECK_EQUAL(write_items(trial, random_below(random, METHODS), items), trial->count);
    MPI_Barrier(MPI_COMM_WORLD);
    check_reading(trial, random_below(random, METHODS), items, bytes, check_file(trial, old_size));

    size_t cut =
        position_of(trial, (int) random_below(random, (uint64_t) trial->cells * trial->tiles));
    MPI_File_set_size(trial->file, (MPI_Offset) cut);
    check_reading(trial, random_below(random, METHODS), items, bytes, cut);

    MPI_File_close(&trial->file);
    MPI_Type_free(&trial->item);
    memory_free(items);
    memory_free(source);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    int kinds = argc > 2 ? memory_kind_count() : 1;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Register_datarep("decimal", read_decimal, write_decimal, decimal_extent, &ranks);
    random_t random = {strtoul(argv[1], NULL, 10)};
    static trial_t trial;
    for (; trial.number < strtol(argv[1], NULL, 10); trial.number++) {
        trial.kind = (trial.number + rank) % kinds;
        run_trial(&random, &trial);
    }
    MPI_Finalize();
    return 0;
}
