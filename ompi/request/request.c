/* What can be done with any one request. */

#include "ompi/request/calls.h"

#include "ompi/errhandler/errhandler.h"
#include "opal/runtime/progress.h"
#include "opal/util/alloc.h"

static void destroy_plain(ompi_object_t *object)
{
    ompi_release(((ompi_request_t *) object)->scope);
    free(object);
}

ompi_request_t *ompi_request_new(ompi_scope_t *scope)
{
    ompi_request_t *request = opal_resize(NULL, 1, sizeof *request);
    ompi_retain(scope);
    ompi_request_init(request, NULL, scope, destroy_plain);
    ompi_request_activate(request);
    return request;
}

int ompi_request_start(ompi_request_t *request)
{
    if (!ompi_request_is_persistent(request)) {
        return opal_fail(MPI_ERR_REQUEST, "the request is not persistent");
    }
    if (request->active) {
        return opal_fail(MPI_ERR_REQUEST, "the request is active already");
    }
    ompi_request_activate(request);
    int error = request->methods->start(request);
    if (error && !request->complete) {
        request->active = false;
        ompi_release(request);
    }
    return error;
}

int ompi_request_start_all(int count, MPI_Request *handles)
{
    for (int i = 0; i < count; i++) {
        ompi_request_t *request = ompi_object_of(handles[i], OMPI_OBJECT_REQUEST);
        if (!request) {
            return opal_fail(MPI_ERR_REQUEST, "array_of_requests[%d] is MPI_REQUEST_NULL", i);
        }
        int error = ompi_request_start(request);
        if (error) {
            return ompi_error_on(request->scope, error);
        }
    }
    return MPI_SUCCESS;
}

int ompi_request_cancel(ompi_request_t *request)
{
    const ompi_request_methods_t *methods = request->methods;
    if (!methods || !methods->cancel || !request->active ||
        (request->complete && !methods->cancels_when_complete)) {
        return MPI_SUCCESS;
    }
    return methods->cancel(request);
}

int ompi_request_free(ompi_request_t **request)
{
    const ompi_request_methods_t *methods = (*request)->methods;
    int error = methods && methods->free ? methods->free(*request) : MPI_SUCCESS;
    if (!error) {
        ompi_release(*request);
        *request = NULL;
    }
    return error;
}

void ompi_request_describe(const void *request, char *text, size_t size)
{
    const ompi_request_methods_t *methods = ((const ompi_request_t *) request)->methods;
    if (methods && methods->describe) {
        methods->describe(request, text, size);
    }
}

void ompi_request_wait(ompi_request_t *request)
{
    opal_waiter_t waiter = {.describe = ompi_request_describe, .subject = request};
    while (!request->complete) {
        opal_wait_step(&waiter);
    }
    opal_wait_end(&waiter);
}

int ompi_request_finish(ompi_request_t *request, ompi_status_t *status)
{
    ompi_request_wait(request);
    if (request->methods && request->methods->report) {
        request->methods->report(request, true);
    }
    int error = request->error;
    if (status) {
        *status = request->status;
    }
    request->active = false;
    ompi_release(request);
    return error;
}
