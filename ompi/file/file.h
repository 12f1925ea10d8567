/* MPI files, and the calls that manage them. Reading and writing is in access.h. */
#pragma once

#include "ompi/communicator/communicator.h"
#include "ompi/file/posix.h"
#include "ompi/file/shared_pointer.h"
#include "ompi/file/view.h"
#include "opal/util/list.h"

/* How data is moved. It is the same on all ranks. */
typedef struct ompi_file_tuning {
    size_t buffer_size; /* the most that is staged, or read or written around gaps, at a time */
    int aggregators;
    bool collective_buffering;
} ompi_file_tuning_t;

struct ompi_file {
    ompi_scope_t scope;
    ompi_comm_t *comm; /* private */
    int mode;
    ompi_posix_t posix;
    ompi_info_t *hints;
    ompi_file_tuning_t tuning;

    ompi_view_t view;
    MPI_Offset position; /* the individual pointer, in etypes */
    ompi_shared_pointer_t shared;

    opal_list_t collectives; /* that have not finished; they run one at a time */
    ompi_request_t *split;   /* the split collective that has begun, or NULL */
    int split_kind;
};

int ompi_file_open(ompi_comm_t *comm, const char *name, int mode, const ompi_info_t *info,
                   ompi_file_t **opened);
int ompi_file_close(ompi_file_t **file);
int ompi_file_sync(ompi_file_t *file);
int ompi_file_set_size(ompi_file_t *file, MPI_Offset size);
int ompi_file_preallocate(ompi_file_t *file, MPI_Offset size);
int ompi_file_set_atomicity(ompi_file_t *file, bool atomic);
int ompi_file_set_info(ompi_file_t *file, const ompi_info_t *info);
int ompi_file_set_view(ompi_file_t *file, MPI_Offset displacement, ompi_datatype_t *etype,
                       ompi_datatype_t *filetype, const char *representation,
                       const ompi_info_t *info);

/* Errors unless the file was opened for that use. */
int ompi_file_check_readable(const ompi_file_t *file);
int ompi_file_check_writable(const ompi_file_t *file);
int ompi_file_check_seekable(const ompi_file_t *file);
