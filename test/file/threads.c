/* Threads write interleaved ints at once: through one handle, through handles of their own, and
 * collectively. Each write puts the gaps back, and must not undo another.
 *
 * run: -n 2 --mca file_buffer_size 1k
 */
#include "test/support/check.h"

#include <pthread.h>

enum { THREADS = 3, COUNT = 2000, APPENDS = 50, MODE = MPI_MODE_CREATE | MPI_MODE_RDWR };

static int rank, ranks;
static MPI_File journal;

typedef struct writer {
    pthread_t thread;
    int index;
    MPI_File file;
} writer_t;

static void *write_share(void *argument)
{
    const writer_t *writer = argument;
    int values[COUNT];
    for (int i = 0; i < COUNT; i++) {
        values[i] = i * ranks * THREADS + writer->index;
    }
    MPI_File_write(writer->file, values, COUNT / 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_write_all(writer->file, values + COUNT / 2, COUNT / 2, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < APPENDS; i++) {
        MPI_File_write_shared(journal, &writer->index, 1, MPI_INT, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static void check_files(void)
{
    FILE *data = fopen("data", "rb");
    FILE *entries = fopen("journal", "rb");
    CHECK(data && entries);
    int value;
    int count = 0;
    while (fread(&value, sizeof value, 1, data) == 1) {
        CHECK_EQUAL(value, count++);
    }
    CHECK_EQUAL(count, ranks * THREADS * COUNT);
    int appends[2 * THREADS] = {0};
    while (fread(&value, sizeof value, 1, entries) == 1) {
        CHECK(value >= 0 && value < 2 * THREADS);
        appends[value]++;
    }
    for (int i = 0; i < 2 * THREADS; i++) {
        CHECK_EQUAL(appends[i], APPENDS);
    }
    fclose(data);
    fclose(entries);
}

int main(void)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "journal", MODE, MPI_INFO_NULL, &journal);
    MPI_Datatype tile;
    MPI_Type_create_resized(MPI_INT, 0, (MPI_Aint) sizeof(int) * ranks * THREADS, &tile);
    MPI_Type_commit(&tile);

    writer_t writers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        writers[i].index = rank * THREADS + i;
        MPI_File_open(MPI_COMM_WORLD, "data", MODE, MPI_INFO_NULL, &writers[i].file);
        MPI_File_set_view(writers[i].file, (MPI_Offset) sizeof(int) * writers[i].index, MPI_INT,
                          tile, "native", MPI_INFO_NULL);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQUAL(pthread_create(&writers[i].thread, NULL, write_share, &writers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(writers[i].thread, NULL);
        MPI_File_close(&writers[i].file);
    }
    MPI_File_close(&journal);
    check_files();
    MPI_Type_free(&tile);
    MPI_Finalize();
    return 0;
}
