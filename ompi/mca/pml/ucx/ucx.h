/* The pml that leaves matching and transport to UCX's tag interface. */
#pragma once

#include "ompi/mca/pml/pml.h"

#include <ucp/api/ucp.h>

/* A UCX tag, from the top: the agreement bit, then the channel, the communicator's id, the
 * sender's rank and the MPI tag. With the agreement bit set, the rest is a hash. */
enum {
    UCX_TAG_BITS = 22,
    UCX_RANK_BITS = 22,
    UCX_ID_BITS = 17,
    UCX_RANK_AT = UCX_TAG_BITS,
    UCX_ID_AT = UCX_RANK_AT + UCX_RANK_BITS,
    UCX_CHANNEL_AT = UCX_ID_AT + UCX_ID_BITS,
    UCX_AGREEMENT_AT = 63,
};

typedef struct ucx_settings {
    const char *transports, *devices;
    size_t mapped_limit;
} ucx_settings_t;

extern ucx_settings_t ucx_settings;

/* worker.c. These last until exit, like the address that was offered for them. */

extern ucp_worker_h ucx_worker;
extern bool ucx_has_cuda;

/* Starts UCX and offers our address. Unless `demanded`, declines if it has no fast device. */
bool ucx_worker_open(bool demanded, opal_reason_t *why);

/* Call it on meeting device memory: tells the user if a choice of GPU came too late. */
void ucx_check_visible_devices(void);

typedef struct ucx_recent {
    opal_name_t peer;
    ucp_ep_h endpoint;
} ucx_recent_t;

extern ucx_recent_t ucx_recent;

int ucx_endpoint_find(opal_name_t peer, ucp_ep_h *endpoint);

/* Connects on first use. */
static inline int ucx_endpoint(opal_name_t peer, ucp_ep_h *endpoint)
{
    *endpoint = ucx_recent.endpoint;
    return *endpoint && ucx_recent.peer == peer ? OPAL_SUCCESS : ucx_endpoint_find(peer, endpoint);
}

/* Waits until UCX has delivered all that we sent. */
void ucx_worker_flush(void);

/* An error code for a status, or success. */
static inline int ucx_error(ucs_status_t status, const char *action)
{
    if (OPAL_LIKELY(status == UCS_OK)) {
        return OPAL_SUCCESS;
    }
    return opal_fail(OPAL_ERR_OTHER, "UCX could not %s (%s)", action, ucs_status_string(status));
}

/* context.c */

void ucx_comm_open(ompi_comm_t *comm, opal_work_t *ready);
void ucx_comm_close(ompi_comm_t *comm);

static inline uint64_t ucx_comm_id(const ompi_comm_t *comm)
{
    return (uintptr_t) comm->pml;
}

/* payload.c */

/* A buffer in a form that UCX can take: the user's own memory, or scratch that stands in for it. */
typedef struct ucx_payload {
    size_t bytes;
    bool is_plain; /* contiguous host memory, for which the buffers below are not set */
    bool has_scratch;
    opal_buffer_t user, scratch;
} ucx_payload_t;

/* What to pass to a UCX call. */
typedef struct ucx_arguments {
    void *address;
    size_t count;
    ucp_request_param_t parameters;
} ucx_arguments_t;

int ucx_payload_adapt(ucx_payload_t *payload, const opal_buffer_t *buffer,
                      const ompi_envelope_t *envelope, ucx_arguments_t *arguments);
void ucx_payload_release(ucx_payload_t *payload);

/* The payload must not move until it is closed. Copying to or from scratch is the caller's job. */
static inline int ucx_payload_open(ucx_payload_t *payload, const opal_buffer_t *buffer,
                                   const ompi_envelope_t *envelope, ucx_arguments_t *arguments)
{
    payload->bytes = opal_buffer_bytes(buffer);
    payload->is_plain = payload->bytes == 0 || opal_buffer_is_plain_host(buffer);
    payload->has_scratch = false;

    /* Naming the type spares UCX a lookup in a cache that misses late or static CUDA. */
    arguments->parameters.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    arguments->parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    arguments->address = opal_buffer_first_byte(buffer);
    arguments->count = payload->bytes;
    return payload->is_plain ? OPAL_SUCCESS
                             : ucx_payload_adapt(payload, buffer, envelope, arguments);
}

static inline void ucx_payload_close(ucx_payload_t *payload)
{
    if (!payload->is_plain) {
        ucx_payload_release(payload);
    }
}

/* transfer.c, as in ompi_pml_t */

int ucx_send(const opal_buffer_t *buffer, const ompi_envelope_t *envelope);
int ucx_receive(const opal_buffer_t *buffer, const ompi_envelope_t *envelope,
                ompi_status_t *status);
int ucx_start_send(const opal_buffer_t *buffer, const ompi_envelope_t *envelope,
                   ompi_request_t **request);
int ucx_start_receive(const opal_buffer_t *buffer, const ompi_envelope_t *envelope,
                      ompi_request_t **request);
bool ucx_probe(const ompi_envelope_t *envelope, ompi_status_t *status, ompi_message_t **message);
int ucx_start_matched(const opal_buffer_t *buffer, ompi_message_t *message,
                      ompi_request_t **request);
