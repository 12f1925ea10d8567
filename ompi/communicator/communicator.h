/* Communicators.
 *
 * A communicator's context is a 64-bit number that all members compute alike, as a hash of its
 * parent's context and of how it was made. So creation needs no agreement on it, and a context is
 * never reused. A message may arrive before its communicator exists here.
 */
#pragma once

#include "ompi/group/group.h"

struct ompi_comm {
    ompi_scope_t scope;
    uint64_t context; /* the same in both groups of an intercommunicator */
    int rank, size;   /* in `group` */
    int peer_count;   /* the size of `peers` */
    bool is_inter;
    ompi_group_t *group;
    ompi_group_t *peers; /* whom ranks in messages name: the remote group, or `group` itself */
    ompi_comm_t *local;  /* an intercommunicator's own group, as an intracommunicator */

    void *pml;                   /* the pml's state, from comm_open to comm_close */
    struct ompi_coll_comm *coll; /* the coll framework's; NULL until it wants some */
    struct ompi_bsend *bsend;    /* the attached buffer, or NULL */
    struct ompi_topo *topo;      /* or NULL */
    struct ompi_stream *stream;  /* referenced; or NULL */
    bool host_only;              /* the user asserted that no buffer is device memory */

    ompi_session_t *session; /* NULL in the world model */
    ompi_info_t *hints;      /* NULL while all have their defaults */
    uint64_t offspring;      /* how many collective constructors have run on it */
    opal_hash_t repeats;     /* how often MPI_Comm_create_group has had each group and tag */
    opal_link_t link;        /* among those that the pml knows */
    bool closed;             /* the pml and coll have forgotten it */
    ompi_attributes_t attributes;
    char name[MPI_MAX_OBJECT_NAME];
};

/* Makes a communicator out of `group`, which contains this process, and for an intercommunicator
 * `remote`. Every member calls it with the same context, which no other communicator of theirs has
 * ever had. It waits only if the pml must agree on something. It references the groups, and
 * inherits the session and error handler of `parent`; with NULL there, errors are fatal. */
int ompi_comm_new(ompi_group_t *group, ompi_group_t *remote, uint64_t context,
                  const ompi_comm_t *parent, ompi_comm_t **comm);

/* The same without the wait: `ready` is held until the communicator may be used. */
ompi_comm_t *ompi_comm_start(ompi_group_t *group, ompi_group_t *remote, uint64_t context,
                             const ompi_comm_t *parent, opal_work_t *ready);

/* Puts a communicator of consecutive processes behind a predefined handle, even if it fails. */
int ompi_comm_predefine(MPI_Comm handle, const char *name, opal_name_t first, int size);

/* Waits for the buffered sends on a session's communicators; with NULL, on the world model's. */
int ompi_comm_detach_buffers(const ompi_session_t *session);

/* Makes the pml and coll forget the communicators that were never freed. For the instance. */
void ompi_comm_close_all(void);

/* A fresh context. All members get the same, if they all call this at the same point in their
 * sequence of collective calls on `comm`. */
uint64_t ompi_comm_next_context(ompi_comm_t *comm);

/* As MPI_Comm_dup_with_info; with NULL for `info`, as MPI_Comm_dup. */
int ompi_comm_dup(ompi_comm_t *comm, const ompi_info_t *info, ompi_comm_t **copy);

/* The MPI calls of these names. */
int ompi_comm_idup(ompi_comm_t *comm, const ompi_info_t *info, ompi_comm_t **copy,
                   ompi_request_t **request);
int ompi_comm_split(ompi_comm_t *comm, int color, int key, ompi_comm_t **part);
int ompi_comm_split_type(ompi_comm_t *comm, int type, int key, ompi_info_t *info,
                         ompi_comm_t **part);
int ompi_comm_create(ompi_comm_t *comm, ompi_group_t *group, ompi_comm_t **part);
int ompi_comm_create_group(ompi_comm_t *comm, ompi_group_t *group, int tag, ompi_comm_t **part);
int ompi_comm_create_from_group(ompi_group_t *group, const char *tag, const ompi_info_t *info,
                                ompi_errhandler_t *errhandler, ompi_comm_t **comm);
int ompi_intercomm_create(ompi_comm_t *local, int local_leader, ompi_comm_t *peer_comm,
                          int remote_leader, int tag, ompi_comm_t **intercomm);
int ompi_intercomm_create_from_groups(ompi_group_t *group, int local_leader,
                                      const ompi_group_t *remote, int remote_leader,
                                      const char *tag, const ompi_info_t *info,
                                      ompi_errhandler_t *errhandler, ompi_comm_t **intercomm);
int ompi_intercomm_merge(ompi_comm_t *intercomm, int high, ompi_comm_t **merged);
int ompi_comm_compare(const ompi_comm_t *left, const ompi_comm_t *right, int *result);
int ompi_comm_set_info(ompi_comm_t *comm, const ompi_info_t *info);
int ompi_comm_get_info(const ompi_comm_t *comm, ompi_info_t **info);
int ompi_comm_get_attr(ompi_comm_t *comm, int keyval, void *value, int *found);

/* As MPI_Comm_free: deletes the attributes, releases the communicator and sets `*comm` to NULL. */
int ompi_comm_free(ompi_comm_t **comm);

/* MPI_COMM_WORLD or MPI_COMM_SELF; NULL outside the world model. */
static inline ompi_comm_t *ompi_comm(MPI_Comm handle)
{
    return ompi_object_of(handle, OMPI_OBJECT_COMM);
}

/* A duplicate for the library's own traffic: no attributes, topology or hints, and errors are
 * returned. Collective. Give it up with ompi_release. */
int ompi_comm_private(ompi_comm_t *comm, ompi_comm_t **copy);

/* A name for messages: the user's, or one made from its size and context. Lasts until this
 * thread's next call. */
const char *ompi_comm_label(const ompi_comm_t *comm);
