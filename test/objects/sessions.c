/* Sessions open and close the library many times, unequally often in each rank, from several
 * threads, and beside the world model.
 *
 * run: -n 3
 */
#include "test/objects/members.h"

#include <pthread.h>

static MPI_Session start(MPI_Info info)
{
    MPI_Session session;
    CHECK_EQUAL(MPI_Session_init(info, MPI_ERRORS_RETURN, &session), MPI_SUCCESS);
    return session;
}

/* Talks over the world's process set, and returns our rank in it. */
static int talk(MPI_Session session, const char *tag)
{
    MPI_Group world;
    MPI_Comm comm;
    int rank = -1;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Comm_create_from_group(world, tag, MPI_INFO_NULL, MPI_ERRORS_ABORT, &comm);
    check_members(comm, world, "012", NULL);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_free(&comm);
    MPI_Group_free(&world);
    return rank;
}

static void *use_sessions(void *tag)
{
    for (int round = 0; round < 3; round++) {
        MPI_Session session = start(MPI_INFO_NULL);
        int rank = talk(session, tag);
        CHECK_EQUAL(MPI_Session_finalize(&session), MPI_SUCCESS);
        CHECK(session == MPI_SESSION_NULL);
        for (int extra = 0; extra < rank; extra++) {
            session = start(MPI_INFO_NULL);
            MPI_Session_finalize(&session);
        }
    }
    return NULL;
}

static void check_inquiries(void)
{
    MPI_Info info = info_with("thread_level", "MPI_THREAD_ANY");
    MPI_Session session;
    CHECK_EQUAL(MPI_Session_init(info, MPI_ERRORS_RETURN, &session), MPI_ERR_INFO_VALUE);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
    session = start(info);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    check_info(info, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Info_free(&info);

    int count = 0;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    CHECK_EQUAL(count, 2);
    for (int i = 0; i < count; i++) {
        char name[MPI_MAX_PSET_NAME_LEN];
        int size = 0;
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &size, NULL);
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &size, name);
        CHECK_TEXT(name, i ? "mpi://SELF" : "mpi://WORLD");
        MPI_Session_get_pset_info(session, name, &info);
        check_info(info, "mpi_size", i ? "1" : "3");
        MPI_Info_free(&info);
    }
    MPI_Group group;
    CHECK_CLASS(MPI_Group_from_session_pset(session, "mpi://MARS", &group), MPI_ERR_ARG);
    MPI_Initialized(&count);
    CHECK_EQUAL(count, 0);
    MPI_Session_finalize(&session);
}

/* Rank 0 exits, with its communicator not freed, before the others look for its messages. */
static void leave_early(void)
{
    static char large[1 << 20];
    MPI_Session session = start(MPI_INFO_NULL);
    MPI_Group world;
    MPI_Comm comm;
    int rank = -1;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Comm_create_from_group(world, "parting", MPI_INFO_NULL, MPI_ERRORS_ABORT, &comm);
    MPI_Group_rank(world, &rank);
    MPI_Group_free(&world);
    if (rank == 0) {
        memset(large, 'x', sizeof large);
        MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(large, sizeof large, MPI_CHAR, 1, 0, comm);
        MPI_Send(large, 1, MPI_CHAR, 2, 0, comm);
    } else {
        usleep(rank * 30000);
        MPI_Recv(large, sizeof large, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(large[rank == 1 ? sizeof large - 1 : 0], 'x');
    }
    CHECK_EQUAL(MPI_Session_finalize(&session), MPI_SUCCESS);
}

int main(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, use_sessions, "second thread") == 0);
    use_sessions("first thread");
    pthread_join(thread, NULL);
    check_inquiries();

    MPI_Session session = start(MPI_INFO_NULL);
    int rank = -1;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK_EQUAL(talk(session, "during"), rank);
    MPI_Finalize();
    CHECK_EQUAL(talk(session, "after"), rank);
    MPI_Session_finalize(&session);
    use_sessions("last");
    leave_early();
    return 0;
}
