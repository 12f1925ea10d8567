/* Small parts that the point-to-point calls share. */

#include "ompi/p2p/p2p.h"

#include "opal/datatype/convertor.h"

ompi_request_t *ompi_p2p_without_peer(ompi_scope_t *scope)
{
    ompi_request_t *request = ompi_request_new(scope);
    request->status = OMPI_STATUS_PROC_NULL;
    ompi_request_complete(request, MPI_SUCCESS);
    return request;
}

int ompi_p2p_snapshot(const opal_buffer_t *buffer, opal_buffer_t *copy)
{
    size_t bytes = opal_buffer_bytes(buffer);
    int error = opal_scratch_get(buffer, bytes, copy);
    if (error) {
        return error;
    }
    error = opal_copy(copy, 0, buffer, 0, bytes);
    if (error) {
        opal_scratch_put(copy);
    }
    return error;
}
