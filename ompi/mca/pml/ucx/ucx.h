/* The pml that leaves matching and transport to UCX's tag interface. */
#pragma once

#include "ompi/mca/pml/pml.h"
#include "opal/mca/accelerator/accelerator.h"
#include "opal/util/hash.h"

#include <ucp/api/ucp.h>

/* A UCX tag, from the top: the channel, the communicator's id, the sender's rank and the MPI tag.
 */
enum {
    UCX_TAG_BITS = 22,
    UCX_RANK_BITS = 22,
    UCX_ID_BITS = 17,
    UCX_RANK_AT = UCX_TAG_BITS,
    UCX_ID_AT = UCX_RANK_AT + UCX_RANK_BITS,
    UCX_CHANNEL_AT = UCX_ID_AT + UCX_ID_BITS,
    UCX_OWN_CHANNEL = 7,
};

#define UCX_ADDRESS_KEY "pml.ucx"

/* A tag for the pml's own messages. */
static inline ucp_tag_t ucx_hashed_tag(uint64_t subject, uint64_t detail)
{
    return opal_hash_mix(subject, detail) | (uint64_t) UCX_OWN_CHANNEL << UCX_CHANNEL_AT;
}

typedef struct ucx_settings {
    const char *transports, *devices;
    size_t mapped_limit, staged_limit;
    bool early_cuda;
} ucx_settings_t;

extern ucx_settings_t ucx_settings;

/* modules.c */

/* Call it before the first context. Keeps UCX from loading its CUDA modules, unless the settings
 * want them now. Returns whether they may be loaded later. */
bool ucx_modules_withhold_cuda(void);
void ucx_modules_load_cuda(void);

/* worker.c. Workers last until exit, like the addresses that were given out for them. */

typedef struct ucx_worker {
    ucp_worker_h handle; /* NULL until it is open */
    bool has_cuda, has_gdrcopy;
    ucp_address_t *address;
    size_t address_length;
} ucx_worker_t;

/* The main worker matches every message. The other is for detours. */
extern ucx_worker_t ucx_main, ucx_second;

/* Whether a list of patterns with commas between has one for `name`, or has "any". */
bool ucx_matches_any(const char *patterns, const char *name);

/* Starts UCX and offers our address. Unless `demanded`, declines if it has no fast device. */
bool ucx_open_main(bool demanded, opal_reason_t *why);

/* Call it on meeting device memory. Returns whether there is a second worker, which has CUDA. */
bool ucx_open_second(void);

/* Whether the program has reset a GPU since that was first called. UCX keeps using mappings that
 * died in the reset, so it gets no more device memory. */
bool ucx_gpu_was_reset(void);

/* Waits until the workers have delivered all that we sent. */
void ucx_flush(void);

/* endpoints.c */

int ucx_connect(const ucx_worker_t *worker, opal_name_t peer, const void *address,
                ucp_ep_h *endpoint);

typedef struct ucx_recent {
    opal_name_t peer;
    ucp_ep_h endpoint;
} ucx_recent_t;

extern ucx_recent_t ucx_recent;

/* Makes `peer` the recent one. */
int ucx_endpoint_recall(opal_name_t peer);

/* The main worker's endpoint. Connects on first use. */
static inline int ucx_endpoint(opal_name_t peer, ucp_ep_h *endpoint)
{
    int error = OPAL_LIKELY(ucx_recent.peer == peer) ? OPAL_SUCCESS : ucx_endpoint_recall(peer);
    *endpoint = ucx_recent.endpoint;
    return error;
}

/* detour.c, whose opening comment explains detours. */

/* A signpost's length is this, plus a serial number, plus the data's size in the lowest bits. */
#define UCX_SIGNPOST ((size_t) 1 << 62)
enum { UCX_SIZE_BITS = 36 };

/* Tells a peer the second worker's address, unless that was done before. The second form is for
 * use in a poller. */
void ucx_detour_invite(opal_name_t peer);
void ucx_detour_invite_soon(opal_name_t peer);

/* The way to a peer's second worker for a message of `bytes`, or NULL if there is none yet. */
ucp_ep_h ucx_detour_find(opal_name_t peer, size_t bytes);

/* Sends a signpost with `tag` through the main worker, and changes that to the data's tag. */
int ucx_detour_announce(ucp_ep_h endpoint, size_t bytes, ucp_tag_t *tag);

/* The tag of the data that a signpost stands for. */
ucp_tag_t ucx_detour_tag(const ucp_tag_recv_info_t *signpost);

/* Waits until all our signposts have been matched. */
void ucx_detour_drain(void);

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
    void *first_byte;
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

/* How many payloads are in device memory. UCX's work on them goes between these two, so that it
 * keeps clear of stream captures. */
extern size_t ucx_device_payloads;

static inline int ucx_enter(void)
{
    return OPAL_UNLIKELY(ucx_device_payloads) ? opal_device_avoid_captures() : -1;
}

static inline void ucx_leave(int entered)
{
    if (OPAL_UNLIKELY(entered >= 0)) {
        opal_device_restore_captures(entered);
    }
}

int ucx_payload_adapt(ucx_payload_t *payload, bool with_cuda, const ompi_envelope_t *envelope,
                      ucx_arguments_t *arguments);
void ucx_payload_release(ucx_payload_t *payload);

/* The payload must not move until it is closed. */
static inline void ucx_payload_open(ucx_payload_t *payload, const opal_buffer_t *buffer,
                                    bool is_plain)
{
    payload->first_byte = opal_buffer_first_byte(buffer);
    payload->bytes = opal_buffer_bytes(buffer);
    payload->is_plain = is_plain || payload->bytes == 0;
    payload->has_scratch = false;
    if (!payload->is_plain) {
        payload->user = *buffer;
        opal_layout_retain(buffer->layout);
        ucx_device_payloads += !opal_buffer_on_host(buffer);
    }
}

static inline bool ucx_payload_on_device(const ucx_payload_t *payload)
{
    return !payload->is_plain && !opal_buffer_on_host(&payload->user);
}

/* Makes it fit for UCX, again if need be. The caller copies to or from scratch. */
static inline int ucx_payload_describe(ucx_payload_t *payload, bool with_cuda,
                                       const ompi_envelope_t *envelope, ucx_arguments_t *arguments)
{
    /* Naming the type spares UCX a lookup in a cache that misses late or static CUDA. */
    arguments->parameters.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    arguments->parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    arguments->address = payload->first_byte;
    arguments->count = payload->bytes;
    return payload->is_plain ? OPAL_SUCCESS
                             : ucx_payload_adapt(payload, with_cuda, envelope, arguments);
}

static inline void ucx_payload_close(ucx_payload_t *payload)
{
    if (!payload->is_plain) {
        ucx_payload_release(payload);
    }
}

/* send.c and receive.c, as in ompi_pml_t */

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
