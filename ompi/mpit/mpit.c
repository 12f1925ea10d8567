/* Starts and ends the tool interface, and keeps its handles. */
#include "ompi/mpit/mpit.h"

#include "opal/mca/base/catalog.h"
#include "opal/util/alloc.h"
#include "opal/util/lock.h"
#include "opal/util/log.h"

#include <stdio.h>
#include <string.h>

static int users;
static opal_hash_t handles;

static bool is_thread_level(int level)
{
    return level == MPI_THREAD_SINGLE || level == MPI_THREAD_FUNNELED ||
           level == MPI_THREAD_SERIALIZED || level == MPI_THREAD_MULTIPLE;
}

int ompi_mpit_init(int required, int *provided)
{
    if (!is_thread_level(required)) {
        return MPI_T_ERR_INVALID;
    }
    int error = opal_mca_open();
    error = error ? error : opal_catalog_load_all(false);
    if (error) {
        opal_log("MPI_T_init_thread: %s", opal_error_text(error));
        return MPI_T_ERR_CANNOT_INIT;
    }
    if (required == MPI_THREAD_MULTIPLE) {
        opal_lock_enable();
    }
    users++;
    *provided = required;
    return MPI_SUCCESS;
}

int ompi_mpit_finalize(void)
{
    if (users == 0) {
        return MPI_T_ERR_NOT_INITIALIZED;
    }
    if (--users == 0) {
        ompi_mpit_events_close();
        void *handle;
        OPAL_HASH_EACH (handle, &handles) {
            free(handle);
        }
        opal_hash_clear(&handles);
    }
    return MPI_SUCCESS;
}

int ompi_mpit_check_ready(void)
{
    return users ? MPI_SUCCESS : MPI_T_ERR_NOT_INITIALIZED;
}

void *ompi_mpit_handle_new(ompi_mpit_kind_t kind, size_t size)
{
    ompi_mpit_handle_t *handle = opal_alloc(1, size);
    handle->kind = kind;
    opal_hash_put(&handles, (uintptr_t) handle, handle);
    return handle;
}

bool ompi_mpit_handle_is(const void *handle, ompi_mpit_kind_t kind)
{
    const ompi_mpit_handle_t *found = opal_hash_get(&handles, (uintptr_t) handle);
    return found && found->kind == kind;
}

void ompi_mpit_handle_forget(void *handle)
{
    opal_hash_remove(&handles, (uintptr_t) handle);
}

void ompi_mpit_handle_free(void *handle)
{
    ompi_mpit_handle_forget(handle);
    free(handle);
}

void ompi_mpit_put_text(const char *text, char *buffer, int *length)
{
    if (!length) {
        return;
    }
    if (buffer && *length > 0) {
        snprintf(buffer, (size_t) *length, "%s", text);
    }
    *length = (int) strlen(text) + 1;
}
