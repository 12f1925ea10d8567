/* Checks who is in a communicator, by its groups and by talking over it. */
#pragma once

#include "test/support/check.h"

/* The members' ranks in the world, as digits. */
static inline void check_group(MPI_Group group, MPI_Group world, const char *expected)
{
    char digits[10] = "";
    int size = 0;
    MPI_Group_size(group, &size);
    for (int rank = 0; rank < size; rank++) {
        int member = -1;
        MPI_Group_translate_ranks(group, 1, &rank, world, &member);
        digits[rank] = (char) ('0' + member);
    }
    CHECK_TEXT(digits, expected);
    MPI_Group_free(&group);
}

/* `remote` is NULL for an intracommunicator. */
static inline void check_members(MPI_Comm comm, MPI_Group world, const char *local,
                                 const char *remote)
{
    MPI_Group group;
    int is_inter = -1;
    MPI_Comm_test_inter(comm, &is_inter);
    CHECK_EQUAL(is_inter, remote != NULL);
    MPI_Comm_group(comm, &group);
    check_group(group, world, local);
    if (remote) {
        MPI_Comm_remote_group(comm, &group);
        check_group(group, world, remote);
    }
    int world_rank = -1;
    MPI_Group_rank(world, &world_rank);
    char digit = (char) ('0' + world_rank);
    char heard[10] = "";
    MPI_Allgather(&digit, 1, MPI_CHAR, heard, 1, MPI_CHAR, comm);
    CHECK_TEXT(heard, remote ? remote : local);
}

static inline void check_info(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL] = "";
    int found = -1;
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &found);
    CHECK_THAT(found == (expected != NULL), "key %s is %s", key, found ? "present" : "absent");
    if (expected) {
        CHECK_TEXT(value, expected);
    }
}

static inline MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}
