/* The life of a communicator, and what can be asked of one. */
#include "ompi/communicator/communicator.h"

#include "ompi/attribute/attribute.h"
#include "ompi/dynamic/dynamic.h"
#include "ompi/errhandler/codes.h"
#include "ompi/errhandler/errhandler.h"
#include "ompi/info/info.h"
#include "ompi/mca/coll/collectives.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/p2p/bsend.h"
#include "ompi/topo/topo.h"
#include "opal/util/alloc.h"

#include <inttypes.h>
#include <stdio.h>

/* Those that the pml knows, oldest first, and those that outlived the instance. */
static opal_list_t open_comms, closed_comms;

static void close_comm(ompi_comm_t *comm)
{
    opal_list_remove(&open_comms, &comm->link);
    opal_list_append(&closed_comms, &comm->link);
    comm->closed = true;
    ompi_coll_forget(comm);
    ompi_pml.comm_close(comm);
}

void ompi_comm_close_all(void)
{
    while (!opal_list_is_empty(&open_comms)) {
        ompi_comm_t *comm = OPAL_LIST_ITEM(open_comms.first, ompi_comm_t, link);
        ompi_retain(comm);
        close_comm(comm);
        ompi_release(comm);
    }
}

static ompi_comm_t *find_with_buffer(const ompi_session_t *session)
{
    OPAL_LIST_EACH (comm, &open_comms, ompi_comm_t, link) {
        if (comm->bsend && comm->session == session) {
            return comm;
        }
    }
    return NULL;
}

int ompi_comm_detach_buffers(const ompi_session_t *session)
{
    int error = MPI_SUCCESS;
    ompi_comm_t *comm = NULL;
    /* The list may change during each wait. */
    while (!error && (comm = find_with_buffer(session))) {
        error = ompi_bsend_release(&comm->bsend);
    }
    return error;
}

static void destroy(ompi_object_t *object)
{
    ompi_comm_t *comm = (ompi_comm_t *) object;
    if (!comm->closed) {
        close_comm(comm);
    }
    opal_list_remove(&closed_comms, &comm->link);
    ompi_release(comm->local);
    ompi_release(comm->group);
    ompi_release(comm->peers);
    ompi_release(comm->stream);
    ompi_release(comm->session);
    ompi_release(comm->hints);
    ompi_topo_release(comm->topo);
    opal_hash_clear(&comm->repeats);
    ompi_scope_finish(&comm->scope);
    free(comm);
}

static ompi_comm_t *assemble(ompi_group_t *group, ompi_group_t *remote, uint64_t context,
                             const ompi_comm_t *parent)
{
    ompi_comm_t *comm = opal_alloc(1, sizeof *comm);
    ompi_scope_init(&comm->scope, OMPI_OBJECT_COMM, destroy,
                    parent ? parent->scope.errhandler : ompi_errhandler_initial());
    comm->context = context;
    comm->rank = group->rank;
    comm->size = group->size;
    comm->is_inter = remote != NULL;
    comm->group = group;
    comm->peers = remote ? remote : group;
    comm->peer_count = comm->peers->size;
    comm->session = parent ? parent->session : group->session;
    ompi_retain(comm->group);
    ompi_retain(comm->peers);
    ompi_retain(comm->session);
    opal_list_append(&open_comms, &comm->link);
    return comm;
}

ompi_comm_t *ompi_comm_start(ompi_group_t *group, ompi_group_t *remote, uint64_t context,
                             const ompi_comm_t *parent, opal_work_t *ready)
{
    ompi_comm_t *comm = assemble(group, remote, context, parent);
    ompi_pml.comm_open(comm, ready);
    if (remote) {
        uint64_t side = opal_hash_mix(~context, ompi_group_member(group, 0));
        comm->local = ompi_comm_start(group, NULL, side, comm, ready);
    }
    return comm;
}

int ompi_comm_new(ompi_group_t *group, ompi_group_t *remote, uint64_t context,
                  const ompi_comm_t *parent, ompi_comm_t **comm)
{
    opal_work_t ready;
    opal_work_open(&ready, NULL);
    *comm = ompi_comm_start(group, remote, context, parent, &ready);
    int error = opal_work_wait(&ready);
    if (error) {
        ompi_release(*comm);
        *comm = NULL;
    }
    return error;
}

int ompi_comm_predefine(MPI_Comm handle, const char *name, opal_name_t first, int size)
{
    ompi_group_t *group = ompi_group_span(first, size, NULL);
    ompi_comm_t *comm = assemble(group, NULL, opal_hash_text(first, name), NULL);
    ompi_release(group);
    ompi_object_predefine(&comm->scope.object, handle);
    ompi_name_set(comm->name, name);
    opal_work_t ready;
    opal_work_open(&ready, NULL);
    ompi_pml.comm_open(comm, &ready);
    return opal_work_wait(&ready);
}

uint64_t ompi_comm_next_context(ompi_comm_t *comm)
{
    return opal_hash_mix(comm->context, ++comm->offspring);
}

int ompi_comm_free(ompi_comm_t **comm)
{
    ompi_comm_t *leaving = *comm;
    if (leaving == ompi_comm(MPI_COMM_WORLD) || leaving == ompi_comm(MPI_COMM_SELF)) {
        return opal_fail(MPI_ERR_COMM, "comm is %s, which cannot be freed",
                         ompi_comm_label(leaving));
    }
    int error = ompi_attributes_clear(leaving, &leaving->attributes);
    if (!error && leaving->bsend) {
        error = ompi_bsend_release(&leaving->bsend);
    }
    if (!error && leaving == ompi_comm_parent) {
        ompi_comm_parent = NULL;
    }
    return error ? error : OMPI_FREE_HANDLE(comm);
}

const char *ompi_comm_label(const ompi_comm_t *comm)
{
    static OPAL_THREAD_LOCAL char label[56];
    if (comm->name[0]) {
        return comm->name;
    }
    snprintf(label, sizeof label, "%scommunicator %04" PRIx64 " of %d ranks",
             comm->is_inter ? "inter" : "", comm->context & 0xffff, comm->size);
    return label;
}

int ompi_comm_compare(const ompi_comm_t *left, const ompi_comm_t *right, int *result)
{
    int local = ompi_group_compare(left->group, right->group);
    int remote = left->is_inter ? ompi_group_compare(left->peers, right->peers) : local;
    if (left == right) {
        *result = MPI_IDENT;
    } else if (left->is_inter != right->is_inter || local == MPI_UNEQUAL || remote == MPI_UNEQUAL) {
        *result = MPI_UNEQUAL;
    } else {
        *result = local == MPI_IDENT && remote == MPI_IDENT ? MPI_CONGRUENT : MPI_SIMILAR;
    }
    return MPI_SUCCESS;
}

static ompi_info_t *default_hints(const ompi_comm_t *comm)
{
    static const char *const assertions[] = {
        "mpi_assert_no_any_tag",
        "mpi_assert_no_any_source",
        "mpi_assert_exact_length",
        "mpi_assert_allow_overtaking",
        "mpi_assert_strict_persistent_collective_ordering",
    };
    ompi_info_t *hints = ompi_info_new();
    for (size_t i = 0; i < OPAL_COUNT_OF(assertions); i++) {
        ompi_info_put(hints, assertions[i], "false");
    }
    ompi_info_put_memory_kinds(hints, NULL, comm->session);
    return hints;
}

int ompi_comm_set_info(ompi_comm_t *comm, const ompi_info_t *info)
{
    if (info) {
        comm->hints = comm->hints ? comm->hints : default_hints(comm);
        ompi_info_update(comm->hints, info);
        comm->host_only = ompi_info_put_memory_kinds(comm->hints, info, comm->session);
    }
    return MPI_SUCCESS;
}

int ompi_comm_get_info(const ompi_comm_t *comm, ompi_info_t **info)
{
    *info = comm->hints ? ompi_info_copy(comm->hints) : default_hints(comm);
    return MPI_SUCCESS;
}

static const int *predefined_attribute(int keyval)
{
    static const int no_host = MPI_PROC_NULL;
    static const int every_rank = MPI_ANY_SOURCE;
    static const int truth[] = {false, true};
    switch (keyval) {
    case MPI_TAG_UB:
        return &ompi_pml.tag_limit;
    case MPI_HOST:
        return &no_host;
    case MPI_IO:
        return &every_rank;
    case MPI_WTIME_IS_GLOBAL:
        return &truth[opal_job()->node_count == 1];
    case MPI_APPNUM:
        return &opal_job()->app_number;
    case MPI_UNIVERSE_SIZE:
        return &opal_job()->universe_size;
    case MPI_LASTUSEDCODE:
        return &ompi_last_used_code;
    default:
        return NULL;
    }
}

int ompi_comm_get_attr(ompi_comm_t *comm, int keyval, void *value, int *found)
{
    const int *predefined = predefined_attribute(keyval);
    if (!predefined) {
        return ompi_attribute_get(comm, &comm->attributes, keyval, value, found);
    }
    *(const int **) value = predefined;
    *found = true;
    return MPI_SUCCESS;
}
