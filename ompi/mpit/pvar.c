/* Shows the bytes and messages of each path as performance variables. */
#include "ompi/mpit/mpit.h"

#include <stdio.h>
#include <string.h>

struct MPI_ABI_T_pvar_session {
    ompi_mpit_handle_t handle;
    opal_list_t members;
};

/* The library's totals only grow. A handle keeps its own value, so that sessions stay apart. */
struct MPI_ABI_T_pvar_handle {
    ompi_mpit_handle_t handle;
    opal_link_t link;
    MPI_T_pvar_session session;
    const uint64_t *total;
    uint64_t total_seen;
    unsigned long long value;
    bool started;
};

struct description {
    char name[64], text[128];
    int var_class;
    const uint64_t *total;
};

static struct description describe(int index)
{
    opal_path_t path = (opal_path_t) (index / OMPI_MPIT_PVARS_OF_PATH);
    bool is_bytes = index % OMPI_MPIT_PVARS_OF_PATH == 0;
    const char *unit = is_bytes ? "bytes" : "messages";
    struct description variable = {
        .var_class = is_bytes ? MPI_T_PVAR_CLASS_AGGREGATE : MPI_T_PVAR_CLASS_COUNTER,
        .total = is_bytes ? &opal_path_traffic[path].bytes : &opal_path_traffic[path].messages,
    };
    snprintf(variable.name, sizeof variable.name, "path_%s_%s", opal_path_name(path), unit);
    snprintf(variable.text, sizeof variable.text,
             "The %s that this process has counted on the %s path", unit, opal_path_name(path));
    return variable;
}

int ompi_mpit_pvar_index(const char *name, int var_class, int *index)
{
    for (int i = 0; i < OMPI_MPIT_PVAR_COUNT; i++) {
        struct description variable = describe(i);
        if (variable.var_class == var_class && strcmp(variable.name, name) == 0) {
            *index = i;
            return MPI_SUCCESS;
        }
    }
    return MPI_T_ERR_INVALID_NAME;
}

int ompi_mpit_pvar_info(int index, char *name, int *name_length, int *verbosity, int *var_class,
                        MPI_Datatype *datatype, MPI_T_enum *enumeration, char *description,
                        int *description_length, int *bind, int *readonly, int *continuous,
                        int *atomic)
{
    struct description variable = describe(index);
    ompi_mpit_put_text(variable.name, name, name_length);
    ompi_mpit_put_text(variable.text, description, description_length);
    OMPI_MPIT_PUT(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    OMPI_MPIT_PUT(var_class, variable.var_class);
    OMPI_MPIT_PUT(datatype, MPI_UNSIGNED_LONG_LONG);
    OMPI_MPIT_PUT(enumeration, MPI_T_ENUM_NULL);
    OMPI_MPIT_PUT(bind, MPI_T_BIND_NO_OBJECT);
    OMPI_MPIT_PUT(readonly, false);
    OMPI_MPIT_PUT(continuous, false);
    OMPI_MPIT_PUT(atomic, true);
    return MPI_SUCCESS;
}

int ompi_mpit_session_create(MPI_T_pvar_session *session)
{
    *session = ompi_mpit_handle_new(OMPI_MPIT_PVAR_SESSION, sizeof **session);
    return MPI_SUCCESS;
}

int ompi_mpit_session_free(MPI_T_pvar_session *session)
{
    OPAL_LIST_EACH (member, &(*session)->members, struct MPI_ABI_T_pvar_handle, link) {
        ompi_mpit_handle_free(member);
    }
    ompi_mpit_handle_free(*session);
    *session = MPI_T_PVAR_SESSION_NULL;
    return MPI_SUCCESS;
}

int ompi_mpit_pvar_alloc(MPI_T_pvar_session session, int index, MPI_T_pvar_handle *handle,
                         int *count)
{
    *handle = ompi_mpit_handle_new(OMPI_MPIT_PVAR_HANDLE, sizeof **handle);
    (*handle)->session = session;
    (*handle)->total = describe(index).total;
    opal_list_append(&session->members, &(*handle)->link);
    *count = 1;
    return MPI_SUCCESS;
}

static bool is_member(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return ompi_mpit_handle_is(handle, OMPI_MPIT_PVAR_HANDLE) && handle->session == session;
}

int ompi_mpit_pvar_free(MPI_T_pvar_session session, MPI_T_pvar_handle *handle)
{
    if (!is_member(session, *handle)) {
        return MPI_T_ERR_INVALID_HANDLE;
    }
    opal_list_remove(&session->members, &(*handle)->link);
    ompi_mpit_handle_free(*handle);
    *handle = MPI_T_PVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

static void catch_up(MPI_T_pvar_handle handle)
{
    if (handle->started) {
        handle->value += *handle->total - handle->total_seen;
    }
    handle->total_seen = *handle->total;
}

static void act(MPI_T_pvar_handle handle, ompi_mpit_action_t action)
{
    catch_up(handle);
    if (action == OMPI_MPIT_RESET) {
        handle->value = 0;
    } else {
        handle->started = action == OMPI_MPIT_START;
    }
}

int ompi_mpit_pvar_act(MPI_T_pvar_session session, MPI_T_pvar_handle handle,
                       ompi_mpit_action_t action)
{
    if (handle == MPI_T_PVAR_ALL_HANDLES) {
        OPAL_LIST_EACH (member, &session->members, struct MPI_ABI_T_pvar_handle, link) {
            act(member, action);
        }
        return MPI_SUCCESS;
    }
    if (!is_member(session, handle)) {
        return MPI_T_ERR_INVALID_HANDLE;
    }
    act(handle, action);
    return MPI_SUCCESS;
}

int ompi_mpit_pvar_exchange(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *old,
                            const void *new)
{
    if (!is_member(session, handle)) {
        return MPI_T_ERR_INVALID_HANDLE;
    }
    catch_up(handle);
    if (old) {
        memcpy(old, &handle->value, sizeof handle->value);
    }
    if (new) {
        memcpy(&handle->value, new, sizeof handle->value);
    }
    return MPI_SUCCESS;
}
