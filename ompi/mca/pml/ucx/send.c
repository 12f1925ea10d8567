/* Sends as UCX tag operations. UCX cannot take one back, so a cancelled send just goes on. */
#include "ompi/mca/pml/ucx/transfer.h"

#include "opal/datatype/convertor.h"
#include "opal/runtime/board.h"

static void describe(const void *transfer, char *text, size_t size)
{
    ompi_pml_describe_send(&((const ucx_transfer_t *) transfer)->envelope, text, size);
}

static const ompi_request_methods_t methods = {.describe = describe};

static opal_name_t peer_of(const ompi_envelope_t *envelope)
{
    return ompi_group_member(envelope->comm->peers, envelope->peer);
}

static void sent(void *handle, ucs_status_t status, void *transfer)
{
    ucp_request_free(handle);
    ucx_transfer_end(transfer, ucx_error(status, "send a message"));
}

/* How a device message travels. */
struct route {
    const char *why_staged; /* NULL if UCX is given device memory */
    ucp_ep_h detour;
};

static struct route choose_route(opal_name_t peer, size_t bytes)
{
    const ucx_worker_t *worker = ucx_open_second() ? &ucx_second : &ucx_main;
    if (!worker->has_cuda) {
        return (struct route){.why_staged = "UCX was built without CUDA, or UCX_TLS leaves it out"};
    }
    if (ucx_gpu_was_reset()) {
        return (struct route){.why_staged = "the GPU had been reset, which UCX does not survive"};
    }
    ucp_ep_h detour = worker == &ucx_second ? ucx_detour_find(peer, bytes) : NULL;
    if (bytes <= ucx_settings.staged_limit && !worker->has_gdrcopy && opal_job_is_local(peer)) {
        return (struct route){.why_staged = "a message was within pml_ucx_staged_limit"};
    }
    if (worker == &ucx_second && !detour) {
        return (struct route){.why_staged = "the receiver had not yet shown that it uses a GPU"};
    }
    return (struct route){.detour = detour};
}

/* Finished on return, because a later send must not overtake this one. */
static int fill_scratch(const ucx_payload_t *payload, const char *why_staged)
{
    bool is_staged = opal_buffer_on_host(&payload->scratch);
    if (is_staged) {
        opal_path_explain(OPAL_PATH_STAGED, "%s",
                          why_staged ? why_staged : "there was no device scratch space for UCX");
    }
    opal_path_count(is_staged ? OPAL_PATH_STAGED : OPAL_PATH_BOUNCED, payload->bytes);
    return opal_copy(&payload->scratch, 0, &payload->user, 0, payload->bytes);
}

static int hand_to_ucx(ucx_transfer_t *transfer, ucp_ep_h endpoint)
{
    const ompi_envelope_t *envelope = &transfer->envelope;
    const ucx_payload_t *payload = &transfer->payload;
    struct route route = ucx_payload_on_device(payload)
                             ? choose_route(peer_of(envelope), payload->bytes)
                             : (struct route){0};
    ucp_tag_t tag = ucx_tag_of(envelope, envelope->comm->rank);
    ucx_arguments_t arguments;
    int error = ucx_transfer_describe(transfer, !route.why_staged, &arguments);
    if (!error && payload->has_scratch) {
        error = fill_scratch(payload, route.why_staged);
    }
    if (!error && route.detour) {
        error = ucx_detour_announce(endpoint, payload->bytes, &tag);
    }
    if (error) {
        return error;
    }
    opal_path_count(OPAL_PATH_UCX, payload->bytes);
    arguments.parameters.cb.send = sent;
    ucs_status_ptr_t handle = (envelope->synchronous ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
        route.detour ? route.detour : endpoint, arguments.address, arguments.count, tag,
        &arguments.parameters);
    if (!UCS_PTR_IS_PTR(handle)) {
        ucx_transfer_end(transfer, ucx_error(UCS_PTR_STATUS(handle), "send a message"));
    }
    return MPI_SUCCESS;
}

static OPAL_NOINLINE int start_transfer(ucp_ep_h endpoint, const opal_buffer_t *buffer,
                                        const ompi_envelope_t *envelope, ompi_request_t **request)
{
    ucx_transfer_t *transfer = ucx_transfer_begin(&methods, buffer, envelope);
    int entered = ucx_enter();
    int error = hand_to_ucx(transfer, endpoint);
    ucx_leave(entered);
    if (error) {
        return ucx_transfer_abandon(transfer, error);
    }
    *request = &transfer->request;
    return MPI_SUCCESS;
}

/* Contiguous host memory needs no transfer, unless UCX cannot send it at once. */

static void plain_sent(void *handle, ucs_status_t status, void *argument OPAL_UNUSED)
{
    sent(handle, status, *(ucx_transfer_t **) handle);
}

static OPAL_NOINLINE int follow_plain(ucs_status_ptr_t handle, const opal_buffer_t *buffer,
                                      const ompi_envelope_t *envelope, ompi_request_t **request)
{
    if (UCS_PTR_IS_ERR(handle)) {
        return ucx_error(UCS_PTR_STATUS(handle), "send a message");
    }
    ucx_transfer_t *transfer = ucx_transfer_begin(&methods, buffer, envelope);
    *(ucx_transfer_t **) handle = transfer;
    *request = &transfer->request;
    return MPI_SUCCESS;
}

/* Gives no request if the send is done. */
static OPAL_ALWAYS_INLINE int start(const opal_buffer_t *buffer, const ompi_envelope_t *envelope,
                                    ompi_request_t **request)
{
    static const ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE |
                                                                   UCP_OP_ATTR_FIELD_CALLBACK,
                                                   .cb.send = plain_sent,
                                                   .memory_type = UCS_MEMORY_TYPE_HOST};
    ucp_ep_h endpoint;
    int error = ucx_endpoint(peer_of(envelope), &endpoint);
    if (OPAL_UNLIKELY(error || envelope->synchronous || !opal_buffer_is_plain_host(buffer))) {
        return error ? error : start_transfer(endpoint, buffer, envelope, request);
    }
    size_t bytes = opal_buffer_bytes(buffer);
    opal_path_count(OPAL_PATH_UCX, bytes);
    ucs_status_ptr_t handle =
        ucp_tag_send_nbx(endpoint, opal_buffer_first_byte(buffer), bytes,
                         ucx_tag_of(envelope, envelope->comm->rank), &parameters);
    *request = NULL;
    return handle ? follow_plain(handle, buffer, envelope, request) : MPI_SUCCESS;
}

int ucx_start_send(const opal_buffer_t *buffer, const ompi_envelope_t *envelope,
                   ompi_request_t **request)
{
    int error = start(buffer, envelope, request);
    if (!error && !*request) {
        *request = ompi_request_finished();
    }
    return error;
}

int ucx_send(const opal_buffer_t *buffer, const ompi_envelope_t *envelope)
{
    ompi_request_t *request = NULL;
    int error = start(buffer, envelope, &request);
    return error || !request ? error : ompi_request_finish(request, NULL);
}
