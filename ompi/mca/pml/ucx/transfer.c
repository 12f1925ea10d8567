/* Sends, receives and probes as UCX tag operations. */
#include "ompi/mca/pml/ucx/ucx.h"

#include "opal/datatype/convertor.h"
#include "opal/runtime/board.h"
#include "opal/util/alloc.h"
#include "opal/util/pool.h"

#define TAG_MASK ((UINT64_C(1) << UCX_TAG_BITS) - 1)
#define RANK_MASK (((UINT64_C(1) << UCX_RANK_BITS) - 1) << UCX_RANK_AT)

struct transfer {
    ompi_request_t request;
    ompi_envelope_t envelope;
    bool in_ucx;
    void *handle; /* UCX's request, while it is there */
    opal_work_t unpacking;
    ucx_payload_t payload;
};

struct message {
    ompi_message_t base;
    ucp_tag_message_h handle;
    int source;
};

static opal_pool_t transfers = {.item_size = sizeof(struct transfer)};

static ucp_tag_t tag_of(const ompi_envelope_t *envelope, int source)
{
    return (uint64_t) envelope->channel << UCX_CHANNEL_AT |
           ucx_comm_id(envelope->comm) << UCX_ID_AT |
           ((uint64_t) source << UCX_RANK_AT & RANK_MASK) | ((uint64_t) envelope->tag & TAG_MASK);
}

static ucp_tag_t mask_of(const ompi_envelope_t *envelope)
{
    return ~((envelope->peer == MPI_ANY_SOURCE ? RANK_MASK : 0) |
             (envelope->tag == MPI_ANY_TAG ? TAG_MASK : 0));
}

static ompi_status_t status_of(const ucp_tag_recv_info_t *info)
{
    return (ompi_status_t){.source = (int) ((info->sender_tag & RANK_MASK) >> UCX_RANK_AT),
                           .tag = (int) (info->sender_tag & TAG_MASK),
                           .bytes = info->length};
}

/* What both directions share */

static void transfer_destroy(ompi_object_t *object)
{
    struct transfer *transfer = (struct transfer *) object;
    ompi_release(transfer->envelope.comm);
    opal_pool_put(&transfers, transfer);
}

static inline void transfer_end(struct transfer *transfer, int error)
{
    ucx_payload_close(&transfer->payload);
    ompi_request_complete(&transfer->request, error);
}

static inline struct transfer *transfer_new(const ompi_request_methods_t *methods,
                                            const ompi_envelope_t *envelope)
{
    struct transfer *transfer = opal_pool_get(&transfers);
    ompi_request_init(&transfer->request, methods, &envelope->comm->scope, transfer_destroy);
    ompi_retain(envelope->comm);
    transfer->envelope = *envelope;
    return transfer;
}

static inline int transfer_begin(const ompi_request_methods_t *methods, const opal_buffer_t *buffer,
                                 const ompi_envelope_t *envelope, ucx_arguments_t *arguments,
                                 struct transfer **made)
{
    struct transfer *transfer = *made = transfer_new(methods, envelope);
    ompi_request_activate(&transfer->request);
    transfer->in_ucx = true;

    int error = ucx_payload_open(&transfer->payload, buffer, envelope, arguments);
    arguments->parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    arguments->parameters.user_data = transfer;
    return error;
}

static int transfer_abandon(struct transfer *transfer, int error)
{
    transfer_end(transfer, error);
    ompi_release(transfer);
    return error;
}

/* Takes what the UCX call returned. Its callback may have run already. */
static void transfer_started(struct transfer *transfer, ucs_status_ptr_t handle, const char *action)
{
    transfer->handle = handle;
    if (!UCS_PTR_IS_PTR(handle)) {
        transfer->in_ucx = false;
        transfer_end(transfer, ucx_error(UCS_PTR_STATUS(handle), action));
    }
}

/* Sending. UCX cannot take a send back, so a cancelled one just goes on. */

static void describe_send(const void *transfer, char *text, size_t size)
{
    ompi_pml_describe_send(&((const struct transfer *) transfer)->envelope, text, size);
}

static void sent(void *handle, ucs_status_t status, void *transfer)
{
    ucp_request_free(handle);
    transfer_end(transfer, ucx_error(status, "send a message"));
}

/* Finished on return, because a later send must not overtake this one. */
static int fill_scratch(const ucx_payload_t *payload, size_t bytes)
{
    opal_path_count(opal_buffer_on_host(&payload->scratch) ? OPAL_PATH_STAGED : OPAL_PATH_BOUNCED,
                    bytes);
    return opal_copy(&payload->scratch, 0, &payload->user, 0, bytes);
}

/* The whole of a short send, if UCX has room for it now. */
static inline bool send_at_once(ucp_ep_h endpoint, const opal_buffer_t *buffer,
                                const ompi_envelope_t *envelope)
{
    static const ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE |
                                                                   UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL,
                                                   .memory_type = UCS_MEMORY_TYPE_HOST};
    size_t bytes = opal_buffer_bytes(buffer);
    if (envelope->synchronous || !opal_buffer_is_plain_host(buffer) ||
        ucp_tag_send_nbx(endpoint, opal_buffer_first_byte(buffer), bytes,
                         tag_of(envelope, envelope->comm->rank), &parameters)) {
        return false;
    }
    opal_path_count(OPAL_PATH_UCX, bytes);
    return true;
}

static const ompi_request_methods_t send_methods = {.describe = describe_send};

static int start_slowly(ucp_ep_h endpoint, const opal_buffer_t *buffer,
                        const ompi_envelope_t *envelope, ompi_request_t **request)
{
    struct transfer *transfer;
    ucx_arguments_t arguments;
    int error = transfer_begin(&send_methods, buffer, envelope, &arguments, &transfer);
    if (!error && transfer->payload.has_scratch) {
        error = fill_scratch(&transfer->payload, arguments.count);
    }
    if (error) {
        return transfer_abandon(transfer, error);
    }
    opal_path_count(OPAL_PATH_UCX, opal_buffer_bytes(buffer));
    arguments.parameters.cb.send = sent;
    transfer_started(transfer,
                     (envelope->synchronous ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
                         endpoint, arguments.address, arguments.count,
                         tag_of(envelope, envelope->comm->rank), &arguments.parameters),
                     "send a message");
    *request = &transfer->request;
    return MPI_SUCCESS;
}

int ucx_start_send(const opal_buffer_t *buffer, const ompi_envelope_t *envelope,
                   ompi_request_t **request)
{
    ucp_ep_h endpoint;
    int error = ucx_endpoint(ompi_group_member(envelope->comm->peers, envelope->peer), &endpoint);
    if (error || !send_at_once(endpoint, buffer, envelope)) {
        return error ? error : start_slowly(endpoint, buffer, envelope, request);
    }
    *request = &transfer_new(&send_methods, envelope)->request;
    (*request)->active = true;
    (*request)->complete = true;
    return MPI_SUCCESS;
}

int ucx_send(const opal_buffer_t *buffer, const ompi_envelope_t *envelope)
{
    ucp_ep_h endpoint;
    int error = ucx_endpoint(ompi_group_member(envelope->comm->peers, envelope->peer), &endpoint);
    if (error || send_at_once(endpoint, buffer, envelope)) {
        return error;
    }
    ompi_request_t *request;
    error = start_slowly(endpoint, buffer, envelope, &request);
    return error ? error : ompi_request_finish(request, NULL);
}

/* Receiving */

static void describe_receive(const void *transfer, char *text, size_t size)
{
    ompi_pml_describe_receive(&((const struct transfer *) transfer)->envelope, text, size);
}

static int cancel_receive(ompi_request_t *request)
{
    struct transfer *transfer = (struct transfer *) request;
    if (transfer->in_ucx) {
        ucp_request_cancel(ucx_worker, transfer->handle);
    }
    return MPI_SUCCESS;
}

static void unpacked(opal_work_t *work)
{
    transfer_end(OPAL_CONTAINER_OF(work, struct transfer, unpacking), work->error);
}

static void received(void *handle, ucs_status_t outcome, const ucp_tag_recv_info_t *info,
                     void *argument)
{
    struct transfer *transfer = argument;
    const ucx_payload_t *payload = &transfer->payload;
    ompi_status_t *status = &transfer->request.status;
    if (outcome == UCS_OK || outcome == UCS_ERR_MESSAGE_TRUNCATED) {
        *status = status_of(info);
    }
    status->cancelled = outcome == UCS_ERR_CANCELED;
    transfer->in_ucx = false;
    ucp_request_free(handle);

    if (outcome == UCS_ERR_MESSAGE_TRUNCATED) {
        size_t length = status->bytes;
        status->bytes = payload->bytes;
        transfer_end(transfer, ompi_pml_truncated(status, length, status->bytes));
    } else if (outcome == UCS_OK && payload->has_scratch) {
        opal_work_open(&transfer->unpacking, unpacked);
        opal_copy_start(&payload->user, 0, &payload->scratch, 0, status->bytes,
                        &transfer->unpacking);
        opal_work_drop(&transfer->unpacking, MPI_SUCCESS);
    } else {
        transfer_end(transfer,
                     ucx_error(status->cancelled ? UCS_OK : outcome, "receive a message"));
    }
}

static int post_receive(const opal_buffer_t *buffer, const ompi_envelope_t *envelope,
                        ucp_tag_message_h matched, ompi_request_t **request)
{
    static const ompi_request_methods_t methods = {.cancel = cancel_receive,
                                                   .describe = describe_receive};
    struct transfer *transfer;
    ucx_arguments_t arguments;
    int error = transfer_begin(&methods, buffer, envelope, &arguments, &transfer);
    if (error) {
        return transfer_abandon(transfer, error);
    }
    /* Before 1.16 a receive that completes at once tells neither its sender nor its length. */
    arguments.parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    arguments.parameters.cb.recv = received;
    ucs_status_ptr_t handle =
        matched ? ucp_tag_msg_recv_nbx(ucx_worker, arguments.address, arguments.count, matched,
                                       &arguments.parameters)
                : ucp_tag_recv_nbx(ucx_worker, arguments.address, arguments.count,
                                   tag_of(envelope, envelope->peer), mask_of(envelope),
                                   &arguments.parameters);
    transfer_started(transfer, handle, "receive a message");
    *request = &transfer->request;
    return MPI_SUCCESS;
}

int ucx_start_receive(const opal_buffer_t *buffer, const ompi_envelope_t *envelope,
                      ompi_request_t **request)
{
    return post_receive(buffer, envelope, NULL, request);
}

int ucx_receive(const opal_buffer_t *buffer, const ompi_envelope_t *envelope, ompi_status_t *status)
{
    ompi_request_t *request;
    int error = post_receive(buffer, envelope, NULL, &request);
    return error ? error : ompi_request_finish(request, status);
}

/* Probing */

static void message_destroy(ompi_object_t *object)
{
    ompi_release(((ompi_message_t *) object)->comm);
    free(object);
}

bool ucx_probe(const ompi_envelope_t *envelope, ompi_status_t *status, ompi_message_t **taken)
{
    ucp_tag_recv_info_t info;
    ucp_tag_message_h handle = ucp_tag_probe_nb(ucx_worker, tag_of(envelope, envelope->peer),
                                                mask_of(envelope), taken != NULL, &info);
    if (!handle) {
        return false;
    }
    *status = status_of(&info);
    if (taken) {
        struct message *message = opal_alloc(1, sizeof *message);
        ompi_object_init(&message->base.object, OMPI_OBJECT_MESSAGE, message_destroy);
        message->base.comm = envelope->comm;
        ompi_retain(envelope->comm);
        message->handle = handle;
        message->source = status->source;
        *taken = &message->base;
    }
    return true;
}

int ucx_start_matched(const opal_buffer_t *buffer, ompi_message_t *taken, ompi_request_t **request)
{
    const struct message *message = (struct message *) taken;
    ompi_envelope_t envelope = {.comm = taken->comm, .peer = message->source, .tag = MPI_ANY_TAG};
    int error = post_receive(buffer, &envelope, message->handle, request);
    ompi_release(taken);
    return error;
}
