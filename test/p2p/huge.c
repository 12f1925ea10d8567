/* A message just over 4 GiB has the right count, and its tail lands in the right place.
 *
 * run: slow -n 2
 */
#include "test/p2p/transfer.h"

#include <sys/mman.h>

static const size_t BODY = (size_t) 4 << 30;

enum { WINDOW = 1 << 20, TAIL = 1000 };

/* The body is the same few pages over and over, so that it needs little memory. */
static char *map_message(void)
{
    char *base = mmap(NULL, BODY + WINDOW, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int window = memfd_create("window", 0);
    CHECK(base != MAP_FAILED && window >= 0 && ftruncate(window, WINDOW) == 0);
    for (size_t at = 0; at < BODY; at += WINDOW) {
        CHECK(mmap(base + at, WINDOW, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                   window, 0) != MAP_FAILED);
    }
    close(window);
    return base;
}

int main(int argc, char **argv)
{
    static char body[WINDOW];
    static char tail[TAIL + 1];
    random_t random = {4};
    random_fill(&random, body, WINDOW);
    random_fill(&random, tail, TAIL);
    MPI_Init(&argc, &argv);
    char *message = map_message();
    if (world_rank() == 0) {
        memcpy(message, body, WINDOW);
        memcpy(message + BODY, tail, TAIL);
        MPI_Send_c(message, (MPI_Count) BODY + TAIL, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Status status;
        MPI_Count count;
        MPI_Recv_c(message, (MPI_Count) BODY + WINDOW, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK_EQUAL(count, BODY + TAIL);
        CHECK(memcmp(message, body, WINDOW) == 0 && memcmp(message + BODY, tail, TAIL + 1) == 0);
    }
    return MPI_Finalize();
}
