/* Answers whether a device buffer would work in this process now. */
#include "ompi/mpiext/cuda/query.h"

#include "ompi/mpi/c/call.h"
#include "opal/mca/accelerator/accelerator.h"

#include <stdio.h>
#include <string.h>

static bool is_supported(opal_reason_t *why)
{
    if (!ompi_instance.open) {
        return opal_decline(why, "it was asked %s",
                            ompi_instance.was_open ? "after MPI_Finalize" : "before MPI_Init");
    }
    return opal_accelerator_is_usable(why);
}

int ompi_query_cuda_support(void)
{
    ompi_call_t call = ompi_call_enter_early("MPIX_Query_cuda_support");
    bool supported = is_supported(NULL);
    ompi_call_leave_early(call);
    return supported;
}

int ompi_query_cuda_reason(char *text, int *length)
{
    opal_reason_t why;
    if (is_supported(&why)) {
        snprintf(text, MPI_MAX_ERROR_STRING, "CUDA buffers work: the driver sees a device");
    } else {
        snprintf(text, MPI_MAX_ERROR_STRING, "CUDA buffers do not work: %s", why.text);
    }
    *length = (int) strlen(text);
    return MPI_SUCCESS;
}
