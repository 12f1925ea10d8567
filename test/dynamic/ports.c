/* Ports, published names and MPI_Comm_join within one job, with wrong names and stray callers.
 *
 * run: -n 3
 */
#include "test/support/check.h"

#include <netinet/in.h>
#include <sys/socket.h>

static int rank;
static char service[64];

static void check_talk(MPI_Comm intercomm, int remote_size, int remote_sum)
{
    int size, sum;
    MPI_Comm_remote_size(intercomm, &size);
    CHECK_EQUAL(size, remote_size);
    MPI_Allreduce(&(int){rank + 1}, &sum, 1, MPI_INT, MPI_SUM, intercomm);
    CHECK_EQUAL(sum, remote_sum);
    CHECK_EQUAL(MPI_Comm_disconnect(&intercomm), MPI_SUCCESS);
}

static int call_loopback(int number)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t) number),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(connect(connection, (struct sockaddr *) &address, sizeof address), 0);
    return connection;
}

/* Callers that say nothing, too little or the wrong thing must not keep the real one out. */
static void call_as_strangers(const char *port, int *connections, int count)
{
    const char *number = port;
    for (int field = 0; field < 3; field++) {
        number = strchr(number, ':') + 1;
    }
    char noise[100];
    random_fill(&(random_t){3}, noise, sizeof noise);
    for (int i = 0; i < count; i++) {
        connections[i] = call_loopback((int) strtol(number, NULL, 10));
        CHECK_EQUAL(write(connections[i], noise, (size_t) i), i);
    }
}

static void serve(MPI_Comm side)
{
    char port[MPI_MAX_PORT_NAME];
    CHECK_EQUAL(MPI_Open_port(MPI_INFO_NULL, port), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    CHECK_CLASS(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < 2; round++) {
        MPI_Comm clients;
        CHECK_EQUAL(MPI_Comm_accept(port, MPI_INFO_NULL, 0, side, &clients), MPI_SUCCESS);
        check_talk(clients, 2, 2 + 3);
    }
    CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, "another port"), MPI_ERR_SERVICE);
    CHECK_EQUAL(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Close_port(port), MPI_SUCCESS);
    CHECK_CLASS(MPI_Close_port(port), MPI_ERR_PORT);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void be_client(MPI_Comm side)
{
    enum { STRANGERS = 80 };
    char port[MPI_MAX_PORT_NAME], forged[MPI_MAX_PORT_NAME];
    int strangers[STRANGERS];
    MPI_Comm server;
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    call_as_strangers(port, strangers, STRANGERS);
    memcpy(forged, port, sizeof forged);
    forged[strlen("opaline:") + 31] ^= 1;
    CHECK_CLASS(MPI_Comm_connect(forged, MPI_INFO_NULL, 0, side, &server), MPI_ERR_PORT);
    for (int root = 0; root < 2; root++) {
        CHECK_EQUAL(
            MPI_Comm_connect(rank == root + 1 ? port : NULL, MPI_INFO_NULL, root, side, &server),
            MPI_SUCCESS);
        check_talk(server, 1, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_CLASS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, side, &server), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Comm_connect("no port", MPI_INFO_NULL, 0, side, &server), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME);
    for (int i = 0; i < STRANGERS; i++) {
        close(strangers[i]);
    }
}

static int socket_to_other_rank(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int number;
    if (rank == 1) {
        MPI_Recv(&number, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return call_loopback(number);
    }
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(bind(listener, (struct sockaddr *) &address, sizeof address), 0);
    CHECK_EQUAL(listen(listener, 1), 0);
    getsockname(listener, (struct sockaddr *) &address, &(socklen_t){sizeof address});
    number = ntohs(address.sin_port);
    MPI_Send(&number, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    int connection = accept(listener, NULL, NULL);
    close(listener);
    return connection;
}

/* The socket is the user's again afterwards, with nothing of ours left in it. */
static void join(void)
{
    int connection = socket_to_other_rank(), other = -1;
    MPI_Comm joined;
    CHECK_EQUAL(MPI_Comm_join(connection, &joined), MPI_SUCCESS);
    CHECK_EQUAL(write(connection, &rank, sizeof rank), sizeof rank);
    CHECK_EQUAL(read(connection, &other, sizeof other), sizeof other);
    CHECK_EQUAL(other, 1 - rank);
    check_talk(joined, 1, 2 - rank);
    close(connection);
    CHECK_CLASS(MPI_Comm_join(connection, &joined), MPI_ERR_ARG);
}

static void give_up_waiting(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Info info;
    MPI_Comm nobody;
    MPI_Info_create(&info);
    MPI_Info_set(info, "timeout", "1");
    MPI_Open_port(MPI_INFO_NULL, port);
    CHECK_CLASS(MPI_Comm_connect(port, info, 0, MPI_COMM_SELF, &nobody), MPI_ERR_PORT);
    MPI_Info_free(&info);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(service, sizeof service, "a service of %d", getpid());
    MPI_Bcast(service, sizeof service, MPI_CHAR, 0, MPI_COMM_WORLD);

    MPI_Comm side, world = MPI_COMM_WORLD;
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &side);
    (rank == 0 ? serve : be_client)(side);
    (rank < 2 ? join : give_up_waiting)();
    CHECK_CLASS(MPI_Comm_disconnect(&world), MPI_ERR_COMM);
    CHECK_EQUAL(MPI_Comm_disconnect(&side), MPI_SUCCESS);
    return MPI_Finalize();
}
