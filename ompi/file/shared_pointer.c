/* Keeps the count behind a shared file pointer, in shared memory or in a hidden file. */
#include "ompi/file/shared_pointer.h"

#include "ompi/mca/coll/collectives.h"
#include "opal/mca/mca.h"
#include "opal/util/alloc.h"
#include "opal/util/clock.h"
#include "opal/util/hash.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool may_use_memory;

static const opal_param_t params[] = {
    {"shared_pointer_in_memory", OPAL_PARAM_BOOL, &may_use_memory, "true",
     .help = "Keep the shared pointer of a file whose ranks are on one node in shared memory, not "
             "in a hidden file"},
    {0},
};

OPAL_PARAMS(file, params);

static void name_hidden_file(ompi_shared_pointer_t *pointer, const char *path, uint64_t label)
{
    const char *slash = strrchr(path, '/');
    int folder_length = slash ? (int) (slash + 1 - path) : 0;
    char *name = opal_format("%.*s.opaline-pointer-%016" PRIx64, folder_length, path, label);
    ompi_posix_init(&pointer->hidden, name);
    free(name);
}

int ompi_shared_pointer_open(ompi_shared_pointer_t *pointer, ompi_comm_t *comm, const char *path)
{
    if (comm->size == 1) {
        pointer->count = &pointer->own_count;
        return MPI_SUCCESS;
    }
    if (may_use_memory && ompi_group_is_local(comm->group) &&
        ompi_coll_share_segment(&pointer->segment, "file-pointer", sizeof(int64_t), comm) ==
            MPI_SUCCESS) {
        pointer->count = pointer->segment.base;
        return MPI_SUCCESS;
    }
    uint64_t label = opal_hash_mix(comm->context, opal_now());
    int error = ompi_coll_bcast(&label, sizeof label, 0, comm);
    name_hidden_file(pointer, path, label);
    return error;
}

void ompi_shared_pointer_close(ompi_shared_pointer_t *pointer, bool last)
{
    opal_segment_close(&pointer->segment);
    if (pointer->hidden.name) {
        if (last) {
            unlink(pointer->hidden.path);
        }
        ompi_posix_finish(&pointer->hidden);
    }
    *pointer = (ompi_shared_pointer_t){0};
}

/* Threads may race to open it, and then the loser's descriptor is closed. */
static int open_hidden_file(ompi_posix_t *hidden, bool creates)
{
    if (hidden->descriptor >= 0) {
        return MPI_SUCCESS;
    }
    ompi_posix_t opened;
    ompi_posix_init(&opened, hidden->path);
    int error = ompi_posix_open(&opened, MPI_MODE_RDWR | (creates ? MPI_MODE_CREATE : 0),
                                S_IRUSR | S_IWUSR);
    if (!error && hidden->descriptor < 0) {
        hidden->descriptor = opened.descriptor;
        opened.descriptor = -1;
    }
    ompi_posix_finish(&opened);
    return error;
}

/* Adds `etypes` to the count, or makes it zero. A missing or empty file holds zero. */
static int update_hidden_file(ompi_posix_t *hidden, bool resets, int64_t etypes, int64_t *before)
{
    *before = 0;
    int error = open_hidden_file(hidden, etypes != 0);
    if (!etypes && opal_error_kind(error) == MPI_ERR_NO_SUCH_FILE) {
        return MPI_SUCCESS;
    }
    error = error ? error : ompi_posix_lock(hidden, true, 0, sizeof *before);
    if (error) {
        return error;
    }
    size_t got;
    error = ompi_posix_read(hidden, before, sizeof *before, 0, &got);
    int64_t after = resets ? 0 : *before + etypes;
    if (!error && after != *before) {
        error = ompi_posix_write(hidden, &after, sizeof after, 0);
    }
    ompi_posix_unlock(hidden);
    return error;
}

int ompi_shared_pointer_advance(ompi_shared_pointer_t *pointer, MPI_Offset etypes,
                                MPI_Offset *before)
{
    int64_t count = pointer->count ? atomic_fetch_add(pointer->count, etypes) : 0;
    int error =
        pointer->count ? MPI_SUCCESS : update_hidden_file(&pointer->hidden, false, etypes, &count);
    *before = pointer->base + count;
    return error;
}

int ompi_shared_pointer_settle(ompi_shared_pointer_t *pointer, ompi_comm_t *comm)
{
    int64_t count = 0;
    int error = MPI_SUCCESS;
    if (comm->rank == 0 && pointer->count) {
        count = atomic_exchange(pointer->count, 0);
    } else if (comm->rank == 0) {
        error = update_hidden_file(&pointer->hidden, true, 0, &count);
    }
    int failure = ompi_coll_bcast(&count, sizeof count, 0, comm);
    pointer->base += count;
    return error ? error : failure;
}
