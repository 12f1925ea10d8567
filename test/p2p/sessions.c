/* A session's end delivers the sends that were freed or buffered, and messages may arrive while
 * their receiver is between two sessions.
 *
 * run: -n 2
 */
#include "test/support/check.h"

enum { BYTES = 1 << 20 };

static char expected[BYTES], data[BYTES];

static void one_session(int round)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int rank;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    MPI_Comm_rank(comm, &rank);
    random_fill(&(random_t){(uint64_t) round}, expected, BYTES);
    if (rank != round / 2) {
        usleep(30000);
        MPI_Recv(data, BYTES, MPI_BYTE, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
        CHECK(memcmp(data, expected, BYTES) == 0);
    } else if (round % 2) {
        MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(expected, BYTES, MPI_BYTE, 1 - rank, 0, comm);
    } else {
        MPI_Request request;
        MPI_Isend(expected, BYTES, MPI_BYTE, 1 - rank, 0, comm, &request);
        MPI_Request_free(&request);
    }
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    memset(expected, 0, BYTES);
}

int main(void)
{
    for (int round = 0; round < 4; round++) {
        one_session(round);
    }
    return 0;
}
