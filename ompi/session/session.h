/* Sessions. Each holds the instance open until it is finalized. */
#pragma once

#include "ompi/object/object.h"
#include "opal/runtime/job.h"

struct ompi_session {
    ompi_scope_t scope;
    struct ompi_bsend *bsend; /* the attached buffer, or NULL */
    ompi_info_t *hints;
};

/* The size of a process set and its first member, or false if there is no such set. */
bool ompi_session_find_pset(const char *name, opal_name_t *first, int *size);

enum { OMPI_PSET_COUNT = 2 };

/* The MPI calls of these names. */
int ompi_session_init(const ompi_info_t *info, ompi_errhandler_t *errhandler,
                      ompi_session_t **session);
int ompi_session_finalize(ompi_session_t **session);
int ompi_session_get_nth_pset(int position, int *size, char *name);
int ompi_session_get_pset_info(const char *name, ompi_info_t **info);
int ompi_group_from_session_pset(ompi_session_t *session, const char *name, ompi_group_t **group);
