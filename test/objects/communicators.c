/* Every constructor gives the right members, and a space of messages apart from all others.
 *
 * run: -n 5
 */
#include "test/objects/members.h"

static MPI_Group world;
static int rank;

static void check_and_free(MPI_Comm comm, const char *local, const char *remote)
{
    if (!local) {
        CHECK(comm == MPI_COMM_NULL);
        return;
    }
    check_members(comm, world, local, remote);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
}

static int compare(MPI_Comm left, MPI_Comm right)
{
    int result = 0;
    MPI_Comm_compare(left, right, &result);
    return result;
}

static void check_split(void)
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 3 ? MPI_UNDEFINED : rank % 2, -rank, &comm);
    check_and_free(comm, (const char *[]){"420", "1", "420", NULL, "420"}[rank], NULL);
    MPI_Comm_split(MPI_COMM_WORLD, INT32_MAX, rank < 2 ? INT32_MAX : INT32_MIN, &comm);
    CHECK_EQUAL(compare(comm, MPI_COMM_WORLD), MPI_SIMILAR);
    CHECK_EQUAL(compare(comm, MPI_COMM_SELF), MPI_UNEQUAL);
    CHECK_EQUAL(compare(comm, comm), MPI_IDENT);
    check_and_free(comm, "23401", NULL);
}

static void check_create(void)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_incl(world, 2, rank % 2 ? (int[]){3, 1} : (int[]){0, 4}, &group);
    const char *expected = (const char *[]){"04", "31", NULL, "31", "04"}[rank];
    MPI_Comm_create(MPI_COMM_WORLD, group, &comm);
    check_and_free(comm, expected, NULL);
    /* The two groups get out of step with each other, and rank 2 takes no part. */
    for (int round = 0; expected && round < 1 + rank % 2; round++) {
        MPI_Comm_create_group(MPI_COMM_WORLD, group, 5, &comm);
        check_and_free(comm, expected, NULL);
    }
    MPI_Group_free(&group);
}

/* Messages with one tag, sent on many congruent communicators, each come out of their own. */
static void check_separation(void)
{
    enum { WAYS = 6, COUNT = 20 * WAYS };
    MPI_Comm comms[COUNT];
    MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT; i += WAYS) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        MPI_Comm_idup(comms[i], &comms[i + 1], &requests[0]);
        MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comms[i + 2]);
        MPI_Comm_create(comms[i], world, &comms[i + 3]);
        MPI_Comm_create_group(MPI_COMM_WORLD, world, 0, &comms[i + 4]);
        MPI_Comm_create_from_group(world, "again", MPI_INFO_NULL, MPI_ERRORS_ABORT, &comms[i + 5]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    }
    int numbers[COUNT];
    for (int i = 0; i < COUNT; i++) {
        CHECK_EQUAL(compare(comms[i], MPI_COMM_WORLD), MPI_CONGRUENT);
        numbers[i] = i;
        MPI_Isend(&numbers[i], 1, MPI_INT, (rank + 1) % 5, 0, comms[i], &requests[i]);
    }
    for (int i = COUNT - 1; i >= 0; i--) {
        int number = -1;
        MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
        CHECK_EQUAL(number, i);
        MPI_Comm_free(&comms[i]);
    }
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
}

/* Rank 0 starts a duplicate before a message that rank 1 awaits before it starts its own. */
static void check_idup_does_not_wait(void)
{
    MPI_Comm comm;
    MPI_Request request;
    if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
    if (rank == 0) {
        MPI_Ssend(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_and_free(comm, "01234", NULL);
}

static void check_derived_from(MPI_Comm inter, const char *local, const char *remote)
{
    MPI_Comm comm;
    MPI_Comm_dup(inter, &comm);
    CHECK_EQUAL(compare(comm, inter), MPI_CONGRUENT);
    check_and_free(comm, local, remote);
    MPI_Intercomm_merge(inter, rank % 2 ? 0 : 7, &comm);
    check_and_free(comm, "13024", NULL);
    MPI_Intercomm_merge(inter, 1, &comm);
    check_and_free(comm, "02413", NULL);

    MPI_Comm_split(inter, rank / 2 == 1 ? 0 : rank, -rank, &comm);
    check_and_free(comm, (const char *[]){"20", NULL, "20", "3", NULL}[rank],
                   rank == 3 ? "20" : "3");

    MPI_Group group;
    MPI_Group_incl(world, 2, rank % 2 ? (int[]){3, 1} : (int[]){4, 0}, &group);
    MPI_Comm_create(inter, group, &comm);
    check_and_free(comm, (const char *[]){"40", "31", NULL, "31", "40"}[rank],
                   rank % 2 ? "40" : "31");
    MPI_Group_free(&group);
}

static void check_intercommunicators(void)
{
    const char *local = rank % 2 ? "13" : "024";
    const char *remote = rank % 2 ? "024" : "13";
    MPI_Comm half;
    MPI_Comm inter;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    MPI_Comm peer = rank == 2 || rank == 3 ? MPI_COMM_WORLD : MPI_COMM_NULL;
    MPI_Intercomm_create(half, 1, peer, rank % 2 ? 2 : 3, 9, &inter);
    check_derived_from(inter, local, remote);

    MPI_Group ours;
    MPI_Group theirs;
    MPI_Comm_group(inter, &ours);
    MPI_Comm_remote_group(inter, &theirs);
    check_and_free(inter, local, remote);
    MPI_Intercomm_create_from_groups(ours, 0, rank < 2 ? theirs : MPI_GROUP_NULL, 0, "halves",
                                     MPI_INFO_NULL, MPI_ERRORS_RETURN, &inter);
    CHECK_CLASS(MPI_Comm_create_group(inter, ours, 0, &peer), MPI_ERR_COMM);
    check_and_free(inter, local, remote);
    MPI_Group_free(&ours);
    MPI_Group_free(&theirs);
    MPI_Comm_free(&half);
}

static void check_name(MPI_Comm comm, const char *expected)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length = -1;
    MPI_Comm_get_name(comm, name, &length);
    CHECK_TEXT(name, expected);
    CHECK_EQUAL(length, strlen(expected));
}

static void check_hint(MPI_Comm comm, const char *key, const char *expected)
{
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    check_info(info, key, expected);
    MPI_Info_free(&info);
}

static void check_names_and_hints(void)
{
    MPI_Comm comm;
    MPI_Comm copy;
    MPI_Info info = info_with("mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "mpi_assert_exact_length", "perhaps");
    MPI_Info_set(info, "unknown", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    MPI_Comm_set_name(comm, " halo  ");
    MPI_Comm_dup(comm, &copy);
    check_name(MPI_COMM_WORLD, "MPI_COMM_WORLD");
    check_name(MPI_COMM_NULL, "MPI_COMM_NULL");
    check_name(comm, " halo");
    check_name(copy, "");
    check_hint(comm, "mpi_assert_no_any_tag", "true");
    check_hint(comm, "mpi_assert_exact_length", "false");
    check_hint(comm, "unknown", NULL);
    check_hint(copy, "mpi_assert_no_any_tag", "false");
    MPI_Comm_set_info(copy, info);
    check_hint(copy, "mpi_assert_no_any_tag", "true");
    MPI_Info_free(&info);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
}

static void check_mistakes(void)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK(comm == MPI_COMM_WORLD);
    CHECK_CLASS(MPI_Comm_split(MPI_COMM_WORLD, -2, 0, &comm), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_create(MPI_COMM_SELF, world, &comm), MPI_ERR_GROUP);
    CHECK_CLASS(MPI_Comm_remote_size(MPI_COMM_WORLD, &(int){0}), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Intercomm_merge(MPI_COMM_WORLD, 0, &comm), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, 0, 0, &comm), MPI_ERR_COMM);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    check_split();
    check_create();
    check_separation();
    check_idup_does_not_wait();
    check_intercommunicators();
    check_names_and_hints();
    check_mistakes();
    MPI_Group_free(&world);
    MPI_Finalize();
    return 0;
}
