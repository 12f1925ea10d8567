/* MPI datatypes, as the rest of the library uses them. */
#pragma once

#include "ompi/object/object.h"
#include "opal/datatype/buffer.h"

struct ompi_datatype {
    ompi_object_t object;
    const opal_layout_t *layout; /* present once committed */
    size_t size;
    ptrdiff_t lower_bound, extent;
    bool committed;
    bool predefined;
    /* The one predefined type that all its data is made of (itself, if it is predefined; a pair
     * counts as one), or NULL if there are several. */
    ompi_datatype_t *element;
    ompi_attributes_t attributes;
    char name[MPI_MAX_OBJECT_NAME];
};

/* The object behind a handle that is known to be good, such as MPI_INT. */
static inline ompi_datatype_t *ompi_datatype(MPI_Datatype handle)
{
    return ompi_object_of(handle, OMPI_OBJECT_DATATYPE);
}

/* Describes and classifies what the user passed. */
static inline int ompi_buffer_init(opal_buffer_t *buffer, const void *address, MPI_Count count,
                                   const ompi_datatype_t *datatype)
{
    return opal_buffer_init(buffer, address, (size_t) count, datatype->layout);
}
