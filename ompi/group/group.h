/* Groups: ordered sets of processes. A group never changes. */
#pragma once

#include "ompi/object/object.h"
#include "opal/runtime/job.h"
#include "opal/util/hash.h"

struct ompi_group {
    ompi_object_t object;
    int size;
    int rank;                /* ours, or MPI_UNDEFINED */
    ompi_session_t *session; /* that it came from, referenced; NULL in the world model */
    /* Either a list, or with `names` NULL a progression, which costs nothing for each member. */
    opal_name_t *names;
    opal_name_t first;
    int64_t stride;
    opal_hash_t index; /* from a name to its place in a long list; made by the first search */
};

static inline opal_name_t ompi_group_member(const ompi_group_t *group, int rank)
{
    return group->names ? group->names[rank] : group->first + (uint64_t) (group->stride * rank);
}

/* The processes from `first` on, of one job. */
ompi_group_t *ompi_group_span(opal_name_t first, int size, ompi_session_t *session);

/* A new group of copies of these names. With none, it is MPI_GROUP_EMPTY. */
ompi_group_t *ompi_group_new(const opal_name_t *names, int size, ompi_session_t *session);

/* The rank of a process, or MPI_UNDEFINED. */
int ompi_group_find(const ompi_group_t *group, opal_name_t name);

/* Whether every member runs on this node. */
bool ompi_group_is_local(const ompi_group_t *group);

/* The same in every process for groups that are identical. */
uint64_t ompi_group_hash(const ompi_group_t *group);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int ompi_group_compare(const ompi_group_t *left, const ompi_group_t *right);

/* How many members of `group` are also in `other`. */
int ompi_group_overlap(const ompi_group_t *group, const ompi_group_t *other);

/* The members at these valid and distinct ranks. */
ompi_group_t *ompi_group_pick(const ompi_group_t *group, const int *ranks, int count);

/* The MPI calls of these names. With `exclude`, the excl forms. */
ompi_group_t *ompi_group_union(const ompi_group_t *left, const ompi_group_t *right);
ompi_group_t *ompi_group_intersection(const ompi_group_t *left, const ompi_group_t *right);
ompi_group_t *ompi_group_difference(const ompi_group_t *left, const ompi_group_t *right);
int ompi_group_incl(const ompi_group_t *group, int count, const int *ranks, ompi_group_t **result,
                    bool exclude);
int ompi_group_range_incl(const ompi_group_t *group, int count, int ranges[][3],
                          ompi_group_t **result, bool exclude);
int ompi_group_translate_ranks(const ompi_group_t *from, int count, const int *ranks,
                               const ompi_group_t *to, int *translated);
