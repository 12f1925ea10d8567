/* Shows the MCA parameters as control variables. */
#include "ompi/mpit/mpit.h"

#include "ompi/instance/instance.h"
#include "opal/mca/base/value.h"

#include <stdio.h>
#include <string.h>

enum { LEAST_TEXT_ROOM = 1024 };

struct MPI_ABI_T_cvar_handle {
    ompi_mpit_handle_t handle;
    opal_variable_t *variable;
    int count;
};

int ompi_mpit_cvar_index(const char *name, int *index)
{
    for (size_t i = 0; i < opal_variable_count(); i++) {
        if (strcmp(opal_variable_at(i)->name, name) == 0) {
            *index = (int) i;
            return MPI_SUCCESS;
        }
    }
    return MPI_T_ERR_INVALID_NAME;
}

/* Components size their buffers and agree with their peers by these values, so they are fixed once
 * MPI has started. The MCA's own have done their work before any tool can see them. */
static bool can_be_set(const opal_variable_t *variable)
{
    return !variable->param.is_fact && strcmp(variable->framework, "mca") != 0 &&
           !ompi_instance.open && !ompi_instance.was_open;
}

/* The standard wants the same answer every time, so the first one stands. */
static int scope_of(opal_variable_t *variable)
{
    if (!variable->tool_scope) {
        int fixed = variable->param.is_fact ? MPI_T_SCOPE_CONSTANT : MPI_T_SCOPE_READONLY;
        variable->tool_scope = can_be_set(variable) ? MPI_T_SCOPE_ALL_EQ : fixed;
    }
    return variable->tool_scope;
}

static bool has_names(const opal_variable_t *variable)
{
    return variable->param.type == OPAL_PARAM_BOOL || variable->param.type == OPAL_PARAM_CHOICE;
}

int ompi_mpit_cvar_info(int index, char *name, int *name_length, int *verbosity,
                        MPI_Datatype *datatype, MPI_T_enum *enumeration, char *description,
                        int *description_length, int *bind, int *scope)
{
    opal_variable_t *variable = opal_variable_at((size_t) index);
    opal_param_type_t type = variable->param.type;
    bool is_number = type == OPAL_PARAM_INT || type == OPAL_PARAM_SIZE;
    MPI_Datatype number_type = type == OPAL_PARAM_SIZE ? MPI_UNSIGNED_LONG : MPI_INT;
    ompi_mpit_put_text(variable->name, name, name_length);
    ompi_mpit_put_text(variable->param.help, description, description_length);
    OMPI_MPIT_PUT(verbosity, is_number ? MPI_T_VERBOSITY_TUNER_BASIC : MPI_T_VERBOSITY_USER_BASIC);
    OMPI_MPIT_PUT(datatype, type == OPAL_PARAM_TEXT ? MPI_CHAR : number_type);
    OMPI_MPIT_PUT(enumeration, has_names(variable) ? (MPI_T_enum) variable : MPI_T_ENUM_NULL);
    OMPI_MPIT_PUT(bind, MPI_T_BIND_NO_OBJECT);
    OMPI_MPIT_PUT(scope, scope_of(variable));
    return MPI_SUCCESS;
}

int ompi_mpit_cvar_alloc(int index, MPI_T_cvar_handle *handle, int *count)
{
    opal_variable_t *variable = opal_variable_at((size_t) index);
    *count = 1;
    if (variable->param.type == OPAL_PARAM_TEXT) {
        const char *text = *(const char **) variable->param.storage;
        *count = (int) opal_max_size(strlen(text) + 1, LEAST_TEXT_ROOM);
    }
    *handle = ompi_mpit_handle_new(OMPI_MPIT_CVAR_HANDLE, sizeof **handle);
    (*handle)->variable = variable;
    (*handle)->count = *count;
    return MPI_SUCCESS;
}

int ompi_mpit_cvar_free(MPI_T_cvar_handle *handle)
{
    ompi_mpit_handle_free(*handle);
    *handle = MPI_T_CVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

int ompi_mpit_cvar_read(MPI_T_cvar_handle handle, void *buffer)
{
    const opal_param_t *param = &handle->variable->param;
    switch (param->type) {
    case OPAL_PARAM_TEXT:
        snprintf(buffer, (size_t) handle->count, "%s", *(const char **) param->storage);
        break;
    case OPAL_PARAM_SIZE:
        *(unsigned long *) buffer = *(size_t *) param->storage;
        break;
    case OPAL_PARAM_BOOL:
        *(int *) buffer = *(bool *) param->storage;
        break;
    default:
        *(int *) buffer = *(int *) param->storage;
    }
    return MPI_SUCCESS;
}

/* As a user would write it, so that it meets the same checks. NULL if it has no such form. */
static const char *text_of(const opal_variable_t *variable, const void *buffer,
                           opal_value_text_t *room)
{
    switch (variable->param.type) {
    case OPAL_PARAM_TEXT:
        return buffer;
    case OPAL_PARAM_SIZE:
        snprintf(room->text, sizeof room->text, "%lu", *(const unsigned long *) buffer);
        return room->text;
    case OPAL_PARAM_INT:
        snprintf(room->text, sizeof room->text, "%d", *(const int *) buffer);
        return room->text;
    default:
        return opal_value_choice(&variable->param, *(const int *) buffer, room);
    }
}

int ompi_mpit_cvar_write(MPI_T_cvar_handle handle, const void *buffer)
{
    if (!can_be_set(handle->variable)) {
        return MPI_T_ERR_CVAR_SET_NEVER;
    }
    opal_value_text_t room;
    const char *text = text_of(handle->variable, buffer, &room);
    return text ? opal_variable_assign(handle->variable, text) : MPI_T_ERR_INVALID;
}

/* An enumeration's handle is the address of its variable. */
static const opal_variable_t *variable_of(MPI_T_enum enumeration)
{
    for (size_t i = 0; i < opal_variable_count(); i++) {
        const opal_variable_t *variable = opal_variable_at(i);
        if ((const void *) variable == enumeration && has_names(variable)) {
            return variable;
        }
    }
    return NULL;
}

int ompi_mpit_enum_info(MPI_T_enum enumeration, int *count, char *name, int *name_length)
{
    const opal_variable_t *variable = variable_of(enumeration);
    if (!variable) {
        return MPI_T_ERR_INVALID_HANDLE;
    }
    opal_value_text_t room;
    int values = 0;
    while (opal_value_choice(&variable->param, values, &room)) {
        values++;
    }
    OMPI_MPIT_PUT(count, values);
    ompi_mpit_put_text(variable->name, name, name_length);
    return MPI_SUCCESS;
}

int ompi_mpit_enum_item(MPI_T_enum enumeration, int index, int *value, char *name, int *name_length)
{
    const opal_variable_t *variable = variable_of(enumeration);
    if (!variable) {
        return MPI_T_ERR_INVALID_HANDLE;
    }
    opal_value_text_t room;
    if (!opal_value_choice(&variable->param, index, &room)) {
        return MPI_T_ERR_INVALID_INDEX;
    }
    OMPI_MPIT_PUT(value, index);
    ompi_mpit_put_text(room.text, name, name_length);
    return MPI_SUCCESS;
}
