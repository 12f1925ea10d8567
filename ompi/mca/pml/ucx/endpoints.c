/* Connects workers to peers, and keeps the main worker's endpoints. */
#include "ompi/mca/pml/ucx/ucx.h"

#include <stdlib.h>

ucx_recent_t ucx_recent = {.peer = UINT64_MAX};

static opal_hash_t endpoints;

int ucx_connect(const ucx_worker_t *worker, opal_name_t peer, const void *address,
                ucp_ep_h *endpoint)
{
    ucp_ep_params_t parameters = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                  .address = address};
    ucs_status_t status = ucp_ep_create(worker->handle, &parameters, endpoint);
    if (status == UCS_OK) {
        return OPAL_SUCCESS;
    }
    char *host = opal_job_host_of(peer);
    int error = opal_fail(OPAL_ERR_UNREACHABLE,
                          "UCX cannot connect %s to rank %u on %s (%s). Check UCX_TLS and "
                          "UCX_NET_DEVICES",
                          opal_job()->host, opal_name_rank(peer), host, ucs_status_string(status));
    free(host);
    return error;
}

static OPAL_COLD int connect_main(opal_name_t peer, ucp_ep_h *endpoint)
{
    void *address;
    size_t length;
    int error = opal_job_get(peer, UCX_ADDRESS_KEY, &address, &length);
    if (error) {
        return ompi_pml_unreachable(peer, error);
    }
    error = ucx_connect(&ucx_main, peer, address, endpoint);
    free(address);
    if (!error) {
        opal_hash_put(&endpoints, peer, *endpoint);
    }
    return error;
}

int ucx_endpoint_recall(opal_name_t peer)
{
    ucp_ep_h endpoint = opal_hash_get(&endpoints, peer);
    int error = endpoint ? OPAL_SUCCESS : connect_main(peer, &endpoint);
    if (!error) {
        ucx_recent = (ucx_recent_t){.peer = peer, .endpoint = endpoint};
    }
    return error;
}
