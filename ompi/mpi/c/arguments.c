/* Checks and converts arguments, and words what is wrong with them. */
#include "ompi/mpi/c/arguments.h"

#include <inttypes.h>
#include <stdio.h>

enum { ELEMENT_NAME_SIZE = 80 };

static const char *element_name(char text[ELEMENT_NAME_SIZE], const char *name, int64_t position)
{
    snprintf(text, ELEMENT_NAME_SIZE, "%s[%" PRId64 "]", name, position);
    return text;
}

int ompi_bad_number(int error_class, const char *name, int64_t value, const char *rule)
{
    return opal_fail(error_class, "%s is %" PRId64 ", but %s", name, value, rule);
}

int ompi_bad_negative(int error_class, const char *name, int64_t value)
{
    return ompi_bad_number(error_class, name, value, "must not be negative");
}

int ompi_bad_range(int error_class, const char *name, int64_t value, int64_t limit)
{
    if (limit <= 0) {
        return ompi_bad_number(error_class, name, value, "there is none to choose from");
    }
    return opal_fail(error_class, "%s is %" PRId64 ", but must be from 0 to %" PRId64, name, value,
                     limit - 1);
}

int ompi_bad_element(int error_class, const char *name, int64_t position, int64_t value,
                     int64_t limit)
{
    char text[ELEMENT_NAME_SIZE];
    return ompi_bad_range(error_class, element_name(text, name, position), value, limit);
}

int ompi_bad_tag(const char *name, int tag)
{
    return ompi_bad_range(MPI_ERR_TAG, name, tag, (int64_t) ompi_pml.tag_limit + 1);
}

int ompi_bad_pointer(int error_class, const char *name)
{
    return opal_fail(error_class, "%s is NULL", name);
}

int ompi_bad_handle(ompi_object_kind_t kind, const char *name, const void *handle)
{
    const ompi_object_type_t *type = ompi_object_type(kind);
    if (handle == type->null_handle) {
        return opal_fail(type->error_class, "%s is %s", name, type->null_name);
    }
    if (kind == OMPI_OBJECT_COMM && (handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF)) {
        return opal_fail(MPI_ERR_COMM, "%s is %s, which exists only from MPI_Init to MPI_Finalize",
                         name, handle == MPI_COMM_WORLD ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    }
    return opal_fail(type->error_class, "%s is %#" PRIxPTR ", which is not %s, or has been freed",
                     name, (uintptr_t) handle, type->noun);
}

int ompi_bad_uncommitted(const char *name)
{
    return opal_fail(MPI_ERR_TYPE, "%s has not been committed: call MPI_Type_commit first", name);
}

int ompi_bad_comm(const char *name, const ompi_comm_t *comm)
{
    return opal_fail(MPI_ERR_COMM, "%s is %s, but must be an %s", name, ompi_comm_label(comm),
                     comm->is_inter ? "intracommunicator" : "intercommunicator");
}

int ompi_check_buffer(const char *name, const void *address, MPI_Count count,
                      const ompi_datatype_t *datatype)
{
    if (count == 0 || datatype->size == 0) {
        return MPI_SUCCESS;
    }
    if (address == MPI_IN_PLACE) {
        return opal_fail(MPI_ERR_BUFFER, "%s is MPI_IN_PLACE, which is not allowed here", name);
    }
    if (!address && datatype->layout->true_low == 0) {
        return opal_fail(MPI_ERR_BUFFER, "%s is NULL, but its count is %" PRId64, name, count);
    }
    return MPI_SUCCESS;
}

int ompi_check_counts(int error_class, const char *name, const MPI_Count *counts, MPI_Count length)
{
    for (MPI_Count i = 0; i < length; i++) {
        if (counts[i] < 0) {
            char text[ELEMENT_NAME_SIZE];
            return ompi_bad_negative(error_class, element_name(text, name, i), counts[i]);
        }
    }
    return MPI_SUCCESS;
}

int ompi_narrow(const char *name, MPI_Count value, int *result)
{
    if (value > INT_MAX || value < INT_MIN) {
        *result = MPI_UNDEFINED;
        return ompi_bad_number(MPI_ERR_VALUE_TOO_LARGE, name, value,
                               "must fit in an int: use the _c form of this call");
    }
    *result = (int) value;
    return MPI_SUCCESS;
}

const MPI_Count *ompi_widen(ompi_scratch_t *scratch, const int *numbers, MPI_Count length)
{
    MPI_Count *wide = ompi_scratch_get(scratch, length);
    for (MPI_Count i = 0; i < length; i++) {
        wide[i] = numbers[i];
    }
    return wide;
}

int ompi_find_datatypes(const char *name, const MPI_Datatype *handles, MPI_Count length,
                        const MPI_Count *counts, ompi_datatype_t **datatypes)
{
    char text[ELEMENT_NAME_SIZE];
    for (MPI_Count i = 0; i < length; i++) {
        datatypes[i] = ompi_datatype(counts && counts[i] == 0 ? MPI_BYTE : handles[i]);
        if (!datatypes[i]) {
            return ompi_bad_handle(OMPI_OBJECT_DATATYPE, element_name(text, name, i), handles[i]);
        }
        if (counts && !datatypes[i]->committed) {
            return ompi_bad_uncommitted(element_name(text, name, i));
        }
    }
    return MPI_SUCCESS;
}

int ompi_find_infos(const char *name, const MPI_Info *handles, MPI_Count length,
                    ompi_info_t **infos)
{
    char text[ELEMENT_NAME_SIZE];
    for (MPI_Count i = 0; i < length; i++) {
        infos[i] = ompi_object_of(handles[i], OMPI_OBJECT_INFO);
        if (!infos[i] && handles[i] != MPI_INFO_NULL) {
            return ompi_bad_handle(OMPI_OBJECT_INFO, element_name(text, name, i), handles[i]);
        }
    }
    return MPI_SUCCESS;
}
