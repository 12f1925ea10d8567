/* The MPI calls of these names: memory, the clock, and what the binary interface is like. */
#pragma once

#include "ompi/object/object.h"

int ompi_alloc_mem(MPI_Aint size, const ompi_info_t *info, void *base_pointer);
int ompi_free_mem(void *base);

double ompi_wtime(void);
double ompi_wtick(void);

int ompi_get_library_version(char *version, int *length);

int ompi_abi_get_info(ompi_info_t **info);
int ompi_abi_get_fortran_info(ompi_info_t **info);
int ompi_abi_set_fortran_info(const ompi_info_t *info);
int ompi_abi_get_fortran_booleans(int size, void *true_value, void *false_value, int *is_set);
int ompi_abi_set_fortran_booleans(int size, const void *true_value, const void *false_value);
