/* Keys and cached attributes, for communicators, datatypes and windows alike.
 *
 * `owner` is the object that holds `attributes`; its kind must be the key's. The user's callbacks
 * run with the lock let go, and an error that one returns is passed on. All keyval functions, and
 * the attribute functions of communicators and datatypes, are in ompi/mpi/c/attributes.api.
 */
#pragma once

#include "ompi/object/object.h"

int ompi_attribute_set(void *owner, ompi_attributes_t *attributes, int keyval, void *value);
int ompi_attribute_delete(void *owner, ompi_attributes_t *attributes, int keyval);

/* `value` points at a pointer. Predefined keys are for the caller to answer first; those that it
 * does not answer are reported as absent. */
int ompi_attribute_get(void *owner, ompi_attributes_t *attributes, int keyval, void *value,
                       int *found);

/* Runs the copy callbacks for a duplicate. After an error, `copies` holds those made so far. */
int ompi_attributes_copy(void *owner, ompi_attributes_t *attributes, ompi_attributes_t *copies);

/* Deletes all, the latest first, when the user frees the owner. Stops at an error. */
int ompi_attributes_clear(void *owner, ompi_attributes_t *attributes);

/* The callbacks of a key, any of which may be one of the predefined values. All handles are
 * pointers, so those of datatypes and windows are cast to the types for communicators. */
typedef struct ompi_keyval_callbacks {
    MPI_Comm_copy_attr_function *copy;
    MPI_Comm_delete_attr_function *erase;
    void *extra_state;
} ompi_keyval_callbacks_t;

int ompi_keyval_create(ompi_object_kind_t kind, ompi_keyval_callbacks_t callbacks, int *keyval);

/* The key lasts, and may still be used, until its last attribute is deleted. */
int ompi_keyval_free(ompi_object_kind_t kind, int *keyval);
