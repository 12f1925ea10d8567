/* Collectives whose counts and displacements do not fit an int.
 *
 * run: slow -n 3
 */

#include "test/support/check.h"

enum { RANKS = 3, STRIDE = 1000003 };

static const MPI_Count COUNT = ((MPI_Count) 1 << 31) + 5;

static int rank;

/* A sample of the bytes, counted from the last one, stands for all. */
static void mark(unsigned char *bytes, int factor)
{
    for (MPI_Count at = COUNT - 1; at >= 0; at -= STRIDE) {
        bytes[at] = (unsigned char) (at * factor + 1);
    }
}

static void check_marks(const unsigned char *bytes, int factor, int times)
{
    for (MPI_Count at = COUNT - 1; at >= 0; at -= STRIDE) {
        CHECK_EQUAL(bytes[at], (unsigned char) ((at * factor + 1) * times));
    }
}

/* Blocking calls go through shared memory, and the others are schedules. */
static void check_counts(unsigned char *bytes)
{
    MPI_Request request;
    mark(bytes, rank + 1);
    MPI_Ibcast_c(bytes, COUNT, MPI_UINT8_T, 2, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_marks(bytes, 3, 1);
    MPI_Iallreduce_c(MPI_IN_PLACE, bytes, COUNT, MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_marks(bytes, 3, RANKS);
    MPI_Allreduce_c(MPI_IN_PLACE, bytes, COUNT, MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD);
    check_marks(bytes, 3, RANKS * RANKS);
}

static void check_displacements(unsigned char *bytes)
{
    const MPI_Aint places[RANKS] = {COUNT - 1, 0, COUNT - 3};
    unsigned char mine = (unsigned char) (40 + rank);
    MPI_Allgatherv_c(&mine, 1, MPI_BYTE, bytes, (const MPI_Count[]){1, 1, 1}, places, MPI_BYTE,
                     MPI_COMM_WORLD);
    for (int i = 0; i < RANKS; i++) {
        CHECK_EQUAL(bytes[places[i]], 40 + i);
    }
}

int main(int argc, char **argv)
{
    if (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < 2 * COUNT * RANKS) {
        skip_test("it needs 12 GiB of memory");
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    unsigned char *bytes = calloc((size_t) COUNT, 1);
    CHECK(bytes);
    check_counts(bytes);
    check_displacements(bytes);
    free(bytes);
    MPI_Finalize();
    return 0;
}
