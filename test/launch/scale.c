/* Many ranks on one node start, talk and finish. Rank 0 prints what it held after MPI_Init.
 *
 * run: -n 40
 * run: slow -n 256
 */
#include "test/support/check.h"

#include <malloc.h>

static long kilobytes_of(const char *field)
{
    char line[256];
    long kilobytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    while (fgets(line, sizeof line, status)) {
        if (strncmp(line, field, strlen(field)) == 0) {
            kilobytes = strtol(line + strlen(field), NULL, 10);
        }
    }
    fclose(status);
    return kilobytes;
}

int main(void)
{
    int rank, size, sum, left = -1;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) {
        struct mallinfo2 heap = mallinfo2();
        printf("%d ranks: heap %zu bytes, private %ld KiB, shared %ld KiB\n", size,
               heap.uordblks + heap.hblkhd, kilobytes_of("RssAnon:"), kilobytes_of("RssShmem:"));
    }
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &left, 1, MPI_INT, MPI_ANY_SOURCE, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(left, (rank + size - 1) % size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, size * (size - 1) / 2);
    return MPI_Finalize();
}
