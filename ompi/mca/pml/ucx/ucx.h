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

/* For the process's exit. Does nothing in a forked child. */
void ucx_worker_close(void);

/* Call it on meeting device memory: tells the user if a choice of GPU came too late. */
void ucx_check_visible_devices(void);

/* Connects on first use. */
int ucx_endpoint(opal_name_t peer, ucp_ep_h *endpoint);

/* Waits until UCX has delivered all that we sent. */
void ucx_worker_flush(void);

/* An error code for a status, or success. */
int ucx_error(ucs_status_t status, const char *action);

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
    opal_buffer_t user;
    opal_buffer_t scratch;
    bool has_scratch;
} ucx_payload_t;

/* What to pass to a UCX call. */
typedef struct ucx_arguments {
    void *address;
    size_t count;
    ucp_request_param_t parameters;
} ucx_arguments_t;

/* The payload must not move until it is closed. Copying to or from scratch is the caller's job. */
int ucx_payload_open(ucx_payload_t *payload, const opal_buffer_t *buffer,
                     const ompi_envelope_t *envelope, ucx_arguments_t *arguments);
void ucx_payload_close(ucx_payload_t *payload);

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
