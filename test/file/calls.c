/* Opening, modes, hints, sizes, both pointers, atomic mode, and the errors of each.
 *
 * run: -n 3
 * run: -n 2 --mca file_shared_pointer_in_memory false
 */
#include "test/support/check.h"
#include "test/support/usage.h"

#include <glob.h>
#include <sys/stat.h>

#define OK(call) CHECK_CLASS(call, MPI_SUCCESS)
#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { SCRATCH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE };

static int rank, ranks;

static MPI_File open_file(const char *name, int mode)
{
    MPI_File file;
    OK(MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &file));
    return file;
}

static MPI_Offset ask(int (*query)(MPI_File, MPI_Offset *), MPI_File file)
{
    MPI_Offset answer = -1;
    OK(query(file, &answer));
    return answer;
}

static void check_refusal(const char *name, int mode, int expected)
{
    MPI_File file;
    CHECK_CLASS(MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &file), expected);
    CHECK(file == MPI_FILE_NULL);
}

static void check_modes(void)
{
    int value = 0;
    check_refusal("absent", MPI_MODE_RDONLY, MPI_ERR_NO_SUCH_FILE);
    check_refusal(".", MPI_MODE_RDONLY, MPI_ERR_BAD_FILE);
    check_refusal("modes", MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_ERR_AMODE);
    check_refusal("modes", MPI_MODE_RDWR | MPI_MODE_WRONLY, MPI_ERR_AMODE);
    check_refusal("modes", MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL, MPI_ERR_AMODE);
    check_refusal("modes", rank ? MPI_MODE_RDWR : MPI_MODE_RDONLY, MPI_ERR_NOT_SAME);
    CHECK_CLASS(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);

    MPI_File file = open_file("modes", MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL);
    check_refusal("modes", MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL, MPI_ERR_FILE_EXISTS);
    CHECK_CLASS(MPI_File_read(file, &value, 1, MPI_INT, IGNORE), MPI_ERR_ACCESS);
    OK(MPI_File_preallocate(file, 100));
    OK(MPI_File_preallocate(file, 50));
    CHECK_EQUAL(ask(MPI_File_get_size, file), 100);
    CHECK_CLASS(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME);
    OK(MPI_File_set_size(file, 40));
    OK(MPI_File_close(&file));

    file = open_file("modes", MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE);
    CHECK_EQUAL(ask(MPI_File_get_position, file), 40);
    CHECK_EQUAL(ask(MPI_File_get_position_shared, file), 40);
    CHECK_CLASS(MPI_File_write(file, &value, 1, MPI_INT, IGNORE), MPI_ERR_READ_ONLY);
    CHECK_CLASS(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY);
    OK(MPI_File_get_amode(file, &value));
    CHECK_EQUAL(value, MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE);
    OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL && access("modes", F_OK) != 0);
    CHECK_CLASS(MPI_File_sync(file), MPI_ERR_FILE);
}

static void check_prefixes(void)
{
    const char *const names[][2] = {
        {"ufs:plain", "plain"}, {"Lustre:./striped", "striped"}, {"at:noon", "at:noon"}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        MPI_File file = open_file(names[i][0], MPI_MODE_CREATE | MPI_MODE_WRONLY);
        CHECK_EQUAL(stat(names[i][1], &(struct stat){0}), 0);
        OK(MPI_File_close(&file));
        if (rank == 0) {
            OK(MPI_File_delete(names[i][0], MPI_INFO_NULL));
            CHECK_EQUAL(stat(names[i][1], &(struct stat){0}), -1);
        }
    }
}

static void check_hint(MPI_File file, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64] = "";
    OK(MPI_File_get_info(file, &info));
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &(int){0});
    CHECK_TEXT(value, expected);
    MPI_Info_free(&info);
}

static void check_hints(void)
{
    MPI_Info info;
    MPI_File file;
    MPI_Info_create(&info);
    MPI_Info_set(info, "file_perm", "0400");
    MPI_Info_set(info, "cb_buffer_size", rank ? "1" : "65536");
    MPI_Info_set(info, "unheard_of", "1");
    OK(MPI_File_open(MPI_COMM_SELF, rank ? "/dev/null" : "hinted", MPI_MODE_CREATE | MPI_MODE_RDWR,
                     info, &file));
    OK(MPI_File_close(&file));
    struct stat status;
    CHECK(rank || (stat("hinted", &status) == 0 && (status.st_mode & ALLPERMS) == S_IRUSR));

    file = open_file("hints", SCRATCH);
    OK(MPI_File_set_info(file, info));
    check_hint(file, "cb_buffer_size", "65536");
    check_hint(file, "filename", "hints");
    check_hint(file, "unheard_of", "");
    MPI_Group group;
    int size;
    OK(MPI_File_get_group(file, &group));
    OK(MPI_File_close(&file));
    MPI_Group_size(group, &size);
    CHECK_EQUAL(size, ranks);
    MPI_Group_free(&group);
    MPI_Info_free(&info);
}

/* The view is longs 1, 2, 5, 6, 9, 10 ... after 100 bytes, and a long takes 4 bytes. */
static void check_individual_pointer(void)
{
    MPI_File file = open_file("pointer", SCRATCH);
    MPI_Datatype tile;
    MPI_Datatype etype;
    MPI_Type_create_subarray(1, (int[]){4}, (int[]){2}, (int[]){1}, MPI_ORDER_C, MPI_LONG, &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(file, 100, MPI_LONG, tile, "external32", MPI_INFO_NULL));
    MPI_Aint extent;
    OK(MPI_File_get_type_extent(file, tile, &extent));
    CHECK_EQUAL(extent, 16);
    OK(MPI_File_get_type_extent(file, MPI_LONG_INT, &extent));
    CHECK_EQUAL(extent, 8);
    MPI_Type_free(&tile);

    MPI_Offset position;
    char name[MPI_MAX_DATAREP_STRING];
    OK(MPI_File_get_view(file, &position, &etype, &tile, name));
    CHECK(position == 100 && etype == MPI_LONG && strcmp(name, "external32") == 0);
    MPI_Type_get_extent(tile, &(MPI_Aint){0}, &extent);
    CHECK_EQUAL(extent, 32);
    MPI_Type_free(&tile);

    OK(MPI_File_write_all(file, (long[]){1, 2, 3}, 3, MPI_LONG, IGNORE));
    CHECK_EQUAL(ask(MPI_File_get_position, file), 3);
    OK(MPI_File_get_byte_offset(file, 3, &position));
    CHECK_EQUAL(position, 100 + 6 * 4);
    OK(MPI_File_seek(file, -1, MPI_SEEK_END));
    OK(MPI_File_seek(file, -1, MPI_SEEK_CUR));
    long value;
    OK(MPI_File_read(file, &value, 1, MPI_LONG, IGNORE));
    CHECK_EQUAL(value, 2);
    CHECK_CLASS(MPI_File_seek(file, -3, MPI_SEEK_CUR), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_seek(file, 0, 77), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_read(file, &value, 1, MPI_SHORT, IGNORE), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_read_at(file, INT64_MAX / 4, &value, 1, MPI_LONG, IGNORE), MPI_ERR_ARG);
    CHECK_EQUAL(ask(MPI_File_get_position, file), 2);
    OK(MPI_File_close(&file));
}

/* Gives each rank every so many ints of the file. The caller frees the type. */
static MPI_Datatype interleave_ints(MPI_File file)
{
    MPI_Datatype tile;
    MPI_Type_create_resized(MPI_INT, 0, ranks * (MPI_Aint) sizeof(int), &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(file, rank * (MPI_Offset) sizeof(int), MPI_INT, tile, "native",
                         MPI_INFO_NULL));
    return tile;
}

static void check_far_offsets(void)
{
    const MPI_Offset far = (MPI_Offset) 1 << 31;
    MPI_File file = open_file("sparse", SCRATCH);
    MPI_Datatype tile = interleave_ints(file);
    int values[3] = {rank + 1, rank + 11, rank + 21};
    OK(MPI_File_write_at_all(file, far, values, 3, MPI_INT, IGNORE));
    CHECK_EQUAL(ask(MPI_File_get_size, file), (far + 3) * ranks * sizeof(int));
    OK(MPI_File_read_at_all(file, far - 1, values, 3, MPI_INT, IGNORE));
    CHECK(values[0] == 0 && values[1] == rank + 1 && values[2] == rank + 11);
    OK(MPI_File_close(&file));
    MPI_Type_free(&tile);
}

static int refuse(void *items, MPI_Datatype datatype, MPI_Count count, void *cells,
                  MPI_Offset position, void *state)
{
    (void) items, (void) datatype, (void) count, (void) cells, (void) position, (void) state;
    return MPI_ERR_OTHER;
}

static int native_extent(MPI_Datatype datatype, MPI_Aint *extent, void *state)
{
    (void) state;
    return MPI_Type_get_extent(datatype, &(MPI_Aint){0}, extent);
}

static void check_odd_views(void)
{
    MPI_File file = open_file("odd", SCRATCH);
    OK(MPI_File_write_at_all(file, 0, "abcdefgh", 8, MPI_CHAR, IGNORE));
    MPI_Datatype repeating;
    MPI_Type_indexed(2, (int[]){3, 3}, (int[]){0, 1}, MPI_CHAR, &repeating);
    MPI_Type_commit(&repeating);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_CHAR, repeating, "native", MPI_INFO_NULL),
                MPI_ERR_IO);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL),
                MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_set_view(file, rank - 1, MPI_INT, MPI_INT, "native", MPI_INFO_NULL),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "refusing", MPI_INFO_NULL),
                MPI_ERR_UNSUPPORTED_DATAREP);

    char text[13] = "";
    MPI_File reader = open_file("odd", MPI_MODE_RDONLY);
    OK(MPI_File_set_view(reader, 0, MPI_CHAR, repeating, "internal", MPI_INFO_NULL));
    OK(MPI_File_read_all(reader, text, 12, MPI_CHAR, IGNORE));
    CHECK_TEXT(text, "abcbcdefgfgh");
    MPI_Datatype backwards;
    MPI_Type_indexed(2, (int[]){1, 1}, (int[]){3, 0}, MPI_CHAR, &backwards);
    MPI_Type_commit(&backwards);
    CHECK_CLASS(MPI_File_set_view(reader, 0, MPI_CHAR, backwards, "native", MPI_INFO_NULL),
                MPI_ERR_IO);
    MPI_Type_free(&backwards);
    OK(MPI_File_close(&reader));
    MPI_Type_free(&repeating);

    OK(MPI_Register_datarep_c("refusing", MPI_CONVERSION_FN_NULL_C, refuse, native_extent, NULL));
    CHECK_CLASS(MPI_Register_datarep_c("native", NULL, NULL, native_extent, NULL),
                MPI_ERR_DUP_DATAREP);
    OK(MPI_File_set_view(file, 0, MPI_CHAR, MPI_CHAR, "refusing", MPI_INFO_NULL));
    CHECK_CLASS(MPI_File_write_all(file, text, rank ? 0 : 2, MPI_CHAR, IGNORE), MPI_ERR_CONVERSION);
    OK(MPI_File_read_at(file, 0, text, 8, MPI_CHAR, IGNORE));
    CHECK_TEXT(text, "abcdefghgfgh");
    OK(MPI_File_close(&file));
}

/* Each rank writes its numbers whenever it likes, and then `rank + 1` copies of its rank in order.
 */
static void check_shared_pointer(void)
{
    enum { EACH = 100 };
    MPI_File file = open_file("shared", SCRATCH);
    OK(MPI_File_set_view(file, 8, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    for (int i = 0; i < EACH; i++) {
        OK(MPI_File_write_shared(file, &(int){rank * EACH + i}, 1, MPI_INT, IGNORE));
    }
    int values[EACH * 3] = {rank, rank, rank};
    OK(MPI_File_write_ordered(file, values, rank + 1, MPI_INT, IGNORE));
    int ordered = ranks * (ranks + 1) / 2;
    CHECK_EQUAL(ask(MPI_File_get_position_shared, file), ranks * EACH + ordered);

    OK(MPI_File_read_at(file, 0, values, ranks * EACH, MPI_INT, IGNORE));
    int next[3] = {0};
    for (int i = 0; i < ranks * EACH; i++) {
        CHECK_EQUAL(values[i] % EACH, next[values[i] / EACH]++);
    }
    CHECK_CLASS(MPI_File_seek_shared(file, -1, MPI_SEEK_SET), MPI_ERR_ARG);
    OK(MPI_File_seek_shared(file, -ordered, MPI_SEEK_CUR));
    OK(MPI_File_read_ordered_begin(file, values, rank + 1, MPI_INT));
    CHECK_CLASS(MPI_File_read_all_begin(file, values, 1, MPI_INT), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_write_ordered_end(file, values, IGNORE), MPI_ERR_IO);
    OK(MPI_File_read_ordered_end(file, values, IGNORE));
    CHECK(values[0] == rank && values[rank] == rank);
    OK(MPI_File_close(&file));
    CHECK_EQUAL(glob(".opaline*", 0, NULL, &(glob_t){0}), GLOB_NOMATCH);
}

/* An open file takes one descriptor. The earlier checks have made any connections. */
static void check_descriptors(void)
{
    MPI_File first = open_file("first", SCRATCH);
    long before = usage_now().descriptors;
    MPI_File files[8];
    for (int i = 0; i < 8; i++) {
        files[i] = open_file("first", MPI_MODE_RDONLY);
    }
    /* The thread that hands out shared memory may still hold its last connection. */
    long added = usage_now().descriptors - before;
    CHECK(added >= 7 && added <= 9);
    for (int i = 0; i < 8; i++) {
        OK(MPI_File_close(&files[i]));
    }
    OK(MPI_File_close(&first));
}

static void check_sequential(void)
{
    MPI_File file = open_file("tape", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    CHECK_CLASS(MPI_File_write(file, "x", 1, MPI_CHAR, IGNORE), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_CLASS(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION);
    OK(MPI_File_write_ordered(file, "x", 1, MPI_CHAR, IGNORE));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native",
                         MPI_INFO_NULL));
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE));
    CHECK_EQUAL(ask(MPI_File_get_size, file), 5 * ranks);
    OK(MPI_File_close(&file));
}

/* All ranks write the same scattered bytes, in many steps, and nobody may see a mixture. */
static void check_atomic_mode(void)
{
    enum { COUNT = 2000 };
    MPI_File file = open_file("atomic", SCRATCH);
    MPI_Datatype tile;
    MPI_Info info;
    MPI_Type_create_resized(MPI_CHAR, 0, 3, &tile);
    MPI_Type_commit(&tile);
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "256");
    OK(MPI_File_set_view(file, 0, MPI_CHAR, tile, "native", info));
    OK(MPI_File_set_atomicity(file, 1));
    for (int round = 0; round < 40; round++) {
        char bytes[COUNT];
        memset(bytes, round * ranks + rank, COUNT);
        OK(MPI_File_write_at(file, 0, bytes, COUNT, MPI_CHAR, IGNORE));
        OK(MPI_File_read_at(file, 0, bytes, COUNT, MPI_CHAR, IGNORE));
        CHECK(memcmp(bytes, bytes + 1, COUNT - 1) == 0);
    }
    OK(MPI_File_close(&file));
    MPI_Info_free(&info);
    MPI_Type_free(&tile);
}

/* Starting must not wait for the others, who here start only once rank 0 has. */
static void check_outstanding_collectives(void)
{
    enum { CALLS = 4, COUNT = 50 };
    MPI_File file = open_file("queue", SCRATCH);
    MPI_Datatype tile = interleave_ints(file);
    int values[CALLS * COUNT];
    MPI_Request requests[CALLS];
    for (int i = 0; i < CALLS * COUNT; i++) {
        values[i] = i * ranks + rank;
    }
    MPI_Recv(NULL, 0, MPI_INT, rank ? rank - 1 : MPI_PROC_NULL, 0, WORLD, IGNORE);
    for (long i = 0; i < CALLS; i++) {
        OK(MPI_File_iwrite_all(file, values + i * COUNT, COUNT, MPI_INT, &requests[i]));
    }
    MPI_Send(NULL, 0, MPI_INT, rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL, 0, WORLD);
    for (int i = CALLS - 1; i >= 0; i--) {
        OK(MPI_Wait(&requests[i], IGNORE));
    }
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    OK(MPI_File_read_at(file, (MPI_Offset) rank * CALLS * COUNT, values, CALLS * COUNT, MPI_INT,
                        IGNORE));
    for (int i = 0; i < CALLS * COUNT; i++) {
        CHECK_EQUAL(values[i], rank * CALLS * COUNT + i);
    }
    OK(MPI_File_close(&file));
    MPI_Type_free(&tile);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    check_modes();
    check_prefixes();
    check_hints();
    check_individual_pointer();
    check_far_offsets();
    check_odd_views();
    check_shared_pointer();
    check_descriptors();
    check_sequential();
    check_atomic_mode();
    check_outstanding_collectives();
    MPI_Finalize();
    return 0;
}
