/* Where this process runs in its node's hardware, by the binding of the thread that asks. */
#pragma once

#include "ompi/object/object.h"

enum { OMPI_HARDWARE_LEVELS = 10 };

/* The names of the kinds of resource, such as "hwloc://Core", from the largest down. */
extern const char *const ompi_hardware_levels[OMPI_HARDWARE_LEVELS];

/* A number for the one resource of this kind that the process is confined to, which is the same in
 * all processes that share it. Zero if there is no such resource, or the kind is unknown. */
uint64_t ompi_hardware_place(const char *kind);

/* As MPI_Get_hw_resource_info. */
int ompi_hardware_describe(ompi_info_t **info);
