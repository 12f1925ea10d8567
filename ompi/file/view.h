/* A rank's view of a file, and the way from offsets in etypes to positions in bytes. */
#pragma once

#include "ompi/file/region.h"
#include "ompi/file/representation.h"

typedef struct ompi_view {
    MPI_Offset displacement;
    ompi_datatype_t *etype, *filetype; /* the user's */
    ompi_representation_t *representation;
    /* In the file's representation: */
    ompi_datatype_t *tile; /* the filetype */
    size_t etype_size;
    ptrdiff_t etype_extent;
} ompi_view_t;

/* Checks the types and references them. The displacement is zero. Finish it even after an error. */
int ompi_view_init(ompi_view_t *view, ompi_datatype_t *etype, ompi_datatype_t *filetype,
                   const char *representation, bool for_writing);
void ompi_view_finish(ompi_view_t *view);

/* The region of `etypes` etypes from `offset` on. Fails if that is not within any file. */
int ompi_view_region(const ompi_view_t *view, MPI_Offset offset, MPI_Offset etypes,
                     ompi_region_t *region);

/* The offset of the first etype that has nothing before the end of a file of this size. */
MPI_Offset ompi_view_end(const ompi_view_t *view, MPI_Offset size);

int ompi_view_byte_offset(const ompi_view_t *view, MPI_Offset offset, MPI_Offset *position);
int ompi_view_type_extent(const ompi_view_t *view, ompi_datatype_t *datatype, MPI_Count *extent);
int ompi_view_get(const ompi_view_t *view, MPI_Offset *displacement, MPI_Datatype *etype,
                  MPI_Datatype *filetype, char *representation);
