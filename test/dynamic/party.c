/* One side of a connection between separate jobs, for scripts: party server|client|quitter NAME.
 *
 * The port's name goes through the file NAME if that has a slash, and is published otherwise. Rank
 * 0 prints the sum over the other side of 100 * its size + rank. A quitter dies once connected.
 */
#include "test/support/check.h"

static void announce(const char *name, char *port)
{
    MPI_Open_port(MPI_INFO_NULL, port);
    if (strchr(name, '/')) {
        CHECK_EQUAL(symlink(port, name), 0);
    } else {
        MPI_Publish_name(name, MPI_INFO_NULL, port);
    }
}

static void find(const char *name, char *port)
{
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int tries = 0; strchr(name, '/') ? readlink(name, port, MPI_MAX_PORT_NAME - 1) < 0
                                          : MPI_Lookup_name(name, MPI_INFO_NULL, port);
         tries++) {
        CHECK(tries < 3000);
        usleep(10000);
    }
}

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 3);
    MPI_Init(NULL, NULL);
    int rank, size, sum, serves = strcmp(arguments[1], "server") == 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    char port[MPI_MAX_PORT_NAME] = "";
    if (rank == 0) {
        (serves ? announce : find)(arguments[2], port);
    }
    MPI_Comm others;
    (serves ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others);
    MPI_Allreduce(&(int){100 * size + rank}, &sum, 1, MPI_INT, MPI_SUM, others);
    if (strcmp(arguments[1], "quitter") == 0) {
        _exit(9);
    }
    MPI_Comm_disconnect(&others);
    if (rank == 0) {
        printf("%s got %d\n", arguments[1], sum);
    }
    return MPI_Finalize();
}
