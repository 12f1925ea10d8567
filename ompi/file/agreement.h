/* Makes the collective calls on a file end alike on all ranks. */
#pragma once

#include "ompi/file/file.h"

/* A rank's outcome as a number, whose maximum over the ranks names one that failed, if any did. */
int64_t ompi_file_vote(const ompi_file_t *file, int error);

/* The rank's own error, or else one of the same class as that of the rank in the highest vote. */
int ompi_file_verdict(const ompi_file_t *file, int error, int64_t highest_vote);

/* Waits for the file's collective transfers and then for all ranks, and returns the verdict. */
int ompi_file_agree(ompi_file_t *file, int error);

/* The same. It also gives MPI_ERR_NOT_SAME unless all ranks pass one value. */
int ompi_file_agree_on(ompi_file_t *file, int error, const char *name, int64_t value);
