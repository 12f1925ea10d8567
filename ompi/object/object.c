/* The predefined handles, and the numbers that stand for handles. */
#include "ompi/object/object.h"

#include "opal/util/hash.h"
#include "opal/util/lock.h"

#include <limits.h>

/* The ABI keeps the numbers below this for predefined handles. */
enum { FIRST_NUMBER = 4096 };

ompi_object_t *ompi_predefined[OMPI_PREDEFINED_LIMIT];

static opal_hash_t numbered;
static int latest_number = FIRST_NUMBER - 1;

#define TYPE(KIND, text, class) \
    [OMPI_OBJECT_##KIND - OMPI_OBJECT_COMM] = {.noun = (text), \
                                               .null_name = "MPI_" #KIND "_NULL", \
                                               .null_handle = MPI_##KIND##_NULL, \
                                               .error_class = (class)}

static const ompi_object_type_t types[] = {
    TYPE(COMM, "a communicator", MPI_ERR_COMM),
    TYPE(GROUP, "a group", MPI_ERR_GROUP),
    TYPE(DATATYPE, "a datatype", MPI_ERR_TYPE),
    TYPE(OP, "an operation", MPI_ERR_OP),
    TYPE(INFO, "an info", MPI_ERR_INFO),
    TYPE(ERRHANDLER, "an error handler", MPI_ERR_ERRHANDLER),
    TYPE(REQUEST, "a request", MPI_ERR_REQUEST),
    TYPE(MESSAGE, "a message", MPI_ERR_REQUEST),
    TYPE(SESSION, "a session", MPI_ERR_SESSION),
    TYPE(WIN, "a window", MPI_ERR_WIN),
    TYPE(FILE, "a file", MPI_ERR_FILE),
};

const ompi_object_type_t *ompi_object_type(ompi_object_kind_t kind)
{
    return &types[kind - OMPI_OBJECT_COMM];
}

void ompi_object_predefine(ompi_object_t *object, const void *handle)
{
    object->number = (int) (uintptr_t) handle;
    ompi_predefined[object->number] = object;
}

void ompi_object_unnumber(ompi_object_t *object)
{
    if (object->number < OMPI_PREDEFINED_LIMIT) {
        ompi_predefined[object->number] = NULL;
    } else {
        opal_hash_remove(&numbered, (uint64_t) object->number);
    }
    object->number = 0;
}

static void give_number(ompi_object_t *object)
{
    do {
        latest_number = latest_number == INT_MAX ? FIRST_NUMBER : latest_number + 1;
    } while (opal_hash_get(&numbered, (uint64_t) latest_number));
    object->number = latest_number;
    opal_hash_put(&numbered, (uint64_t) latest_number, object);
}

int ompi_handle_to_int(const void *handle, ompi_object_kind_t kind)
{
    if ((uintptr_t) handle < FIRST_NUMBER) {
        return (int) (uintptr_t) handle;
    }
    opal_lock();
    ompi_object_t *object = ompi_object_of(handle, kind);
    if (object && !object->number) {
        give_number(object);
    }
    int number = object ? object->number : 0;
    opal_unlock();
    return number;
}

void *ompi_handle_from_int(int number, ompi_object_kind_t kind)
{
    if (number >= 0 && number < OMPI_PREDEFINED_LIMIT) {
        return (void *) (uintptr_t) number;
    }
    opal_lock();
    ompi_object_t *object = ompi_object_of(opal_hash_get(&numbered, (uint64_t) number), kind);
    opal_unlock();
    return object;
}
