/* Error classes and codes as the user sees them: the standard's, and those that the user adds. */
#pragma once

#include "ompi/object/object.h"

/* The highest class or code in use, which MPI_LASTUSEDCODE points at. */
extern int ompi_last_used_code;

/* Such as "MPI_ERR_RANK: invalid rank", with no detail. NULL for an unknown code. */
const char *ompi_error_summary(int code);

/* The MPI calls of these names. */
int ompi_error_class(int code, int *error_class);
int ompi_error_string(int code, char *text, int *length);
int ompi_add_error_class(int *error_class);
int ompi_add_error_code(int error_class, int *code);
int ompi_add_error_string(int code, const char *text);
int ompi_remove_error_class(int error_class);
int ompi_remove_error_code(int code);
int ompi_remove_error_string(int code);
