/* Groups: ordered sets of processes. A group never changes. */
#pragma once

#include "ompi/object/object.h"
#include "opal/runtime/job.h"

struct ompi_group {
    ompi_object_t object;
    int size;
    int rank;                /* ours, or MPI_UNDEFINED */
    ompi_session_t *session; /* that it came from; NULL in the world model */
    /* Either a list, or with `names` NULL a progression, which costs nothing for each member. */
    opal_name_t *names;
    opal_name_t first;
    int64_t stride;
};

static inline opal_name_t ompi_group_member(const ompi_group_t *group, int rank)
{
    return group->names ? group->names[rank] : group->first + (uint64_t) (group->stride * rank);
}

/* A new group of copies of these names. */
ompi_group_t *ompi_group_new(const opal_name_t *names, int size, ompi_session_t *session);

/* The rank of a process, or MPI_UNDEFINED. */
int ompi_group_find(const ompi_group_t *group, opal_name_t name);
