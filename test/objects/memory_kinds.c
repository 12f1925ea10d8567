/* The info keys about memory kinds offer CUDA exactly when it is switched on, and an assertion is
 * kept only if all its kinds are supported. The argument is what the world should offer.
 *
 * run: gpu -n 1 -- mpi,system,cuda
 * run: -n 1 --mca opal_cuda_support 0 --mca mpi_memory_alloc_kinds cuda,system -- system,mpi
 */
#include "test/objects/members.h"

#define OFFERED "mpi_memory_alloc_kinds"
#define ASSERTED "mpi_assert_memory_alloc_kinds"

static void check_hint(MPI_Comm comm, const char *key, const char *expected)
{
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    check_info(info, key, expected);
    MPI_Info_free(&info);
}

static void check_assertion(const char *kinds, int kept)
{
    MPI_Comm comm;
    MPI_Info info = info_with(ASSERTED, kinds);
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    check_hint(comm, ASSERTED, kept ? kinds : NULL);
    MPI_Info_free(&info);
    MPI_Comm_free(&comm);
}

static void check_session(const char *expected)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info info = info_with(OFFERED, "rocm,cuda:managed,mpi:alloc_mem,cuda:texture");
    MPI_Session_init(info, MPI_ERRORS_ABORT, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "kinds", info, MPI_ERRORS_ABORT, &comm);
    check_hint(comm, OFFERED, expected);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    check_info(info, OFFERED, expected);
    MPI_Info_free(&info);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    int has_cuda = strstr(argv[1], "cuda") != NULL;
    MPI_Init(NULL, NULL);
    check_info(MPI_INFO_ENV, OFFERED, argv[1]);
    check_hint(MPI_COMM_WORLD, OFFERED, argv[1]);
    check_hint(MPI_COMM_WORLD, ASSERTED, NULL);
    check_assertion("system,mpi:alloc_mem", 1);
    check_assertion("system,cuda:device", has_cuda);
    check_assertion("system,rocm", 0);
    check_session(has_cuda ? "cuda:managed,mpi:alloc_mem,mpi,system,cuda"
                           : "mpi:alloc_mem,mpi,system");
    MPI_Finalize();
    return 0;
}
