/* Starts UCX, explains why if it will not start, and keeps the endpoints. */
#include "ompi/mca/pml/ucx/ucx.h"

#include "ompi/instance/instance.h"
#include "opal/util/alloc.h"
#include "opal/util/hash.h"
#include "opal/util/log.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <ucs/debug/log_def.h>

#define ADDRESS_KEY "pml.ucx"

ucp_worker_h ucx_worker;
bool ucx_has_cuda;
ucx_recent_t ucx_recent;

static opal_hash_t endpoints;
static char *devices_at_start;

/* Whether UCX is worth having */

static bool matches_any(const char *patterns, const char *name)
{
    char *copy = opal_strdup(patterns), *rest = NULL;
    bool matches = false;
    for (char *item = strtok_r(copy, ",", &rest); item; item = strtok_r(NULL, ",", &rest)) {
        matches |= strcmp(item, "any") == 0 || fnmatch(item, name, 0) == 0;
    }
    free(copy);
    return matches;
}

/* Saves starting UCX, and with it CUDA, on a node where the answer is plain. */
static bool may_have_fast_device(void)
{
    glob_t found;
    bool has_rdma = glob("/sys/class/infiniband/*", GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return has_rdma || matches_any(ucx_settings.transports, "tcp");
}

/* UCX has no call that lists a context's resources, but prints each as "TRANSPORT/DEVICE" at the
 * end of a line. */
static bool has_fast_device(ucp_context_h context)
{
    char *text = NULL, *rest = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream) {
        return false;
    }
    ucp_context_print_info(context, stream);
    fclose(stream);

    bool found = false;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *transport = strrchr(line, ' ');
        char *device = transport && strstr(line, "resource") ? strchr(transport, '/') : NULL;
        if (device) {
            *device = '\0';
            found |= matches_any(ucx_settings.transports, transport + 1) &&
                     matches_any(ucx_settings.devices, device + 1);
        }
    }
    free(text);
    return found;
}

/* Starting */

/* A failed call returns a bare status, and the cause goes only to UCX's log. */
static char first_complaint[200];

static ucs_log_func_rc_t note_complaint(const char *file OPAL_UNUSED, unsigned line OPAL_UNUSED,
                                        const char *function OPAL_UNUSED, ucs_log_level_t level,
                                        const ucs_log_component_config_t *source OPAL_UNUSED,
                                        const char *format, va_list arguments)
{
    if (level <= UCS_LOG_LEVEL_ERROR && !first_complaint[0]) {
        vsnprintf(first_complaint, sizeof first_complaint, format, arguments);
    }
    return UCS_LOG_FUNC_RC_CONTINUE;
}

static void explain_failure(ucs_status_t status, const char *action, opal_reason_t *why)
{
    opal_decline(why, "UCX could not %s (%s)%s%s.%s", action, ucs_status_string(status),
                 first_complaint[0] ? ": " : "", first_complaint,
                 strcasestr(first_complaint, "ptx")
                     ? "\nThe program holds PTX that this driver cannot load. Compile it with "
                       "-arch for this GPU, or with a toolkit that matches the driver."
                     : "");
}

/* UCX's CUDA modules start the driver as they load, even if UCX_TLS leaves them out. */
static bool user_left_cuda_out(void)
{
    const char *transports = getenv("UCX_TLS");
    if (!transports || getenv("UCX_MODULES") || strstr(transports, "all")) {
        return false;
    }
    return transports[0] == '^' ? matches_any(transports + 1, "cuda") : !strstr(transports, "cuda");
}

static const char *visible_devices(void)
{
    const char *devices = getenv("CUDA_VISIBLE_DEVICES");
    return devices ? devices : "all";
}

void ucx_check_visible_devices(void)
{
    if (devices_at_start && strcmp(devices_at_start, visible_devices()) != 0) {
        opal_log_once(
            "pml.ucx.devices",
            "CUDA_VISIBLE_DEVICES was changed after MPI_Init, too late to take effect: UCX "
            "had started the CUDA driver.\nSet it before MPI_Init, choose the GPU with "
            "cudaSetDevice, or leave CUDA out of UCX_TLS.");
    }
    free(devices_at_start);
    devices_at_start = NULL;
}

static ucs_status_t open_context(ucp_context_h *context)
{
    if (user_left_cuda_out()) {
        ucs_global_opts_set_value("MODULES", "^cuda,gda");
    }
    ucp_config_t *config;
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }
    ucp_params_t parameters = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_TAG_SENDER_MASK |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
        .features = UCP_FEATURE_TAG,
        .tag_sender_mask = ~UINT64_C(0) << UCX_RANK_AT,
        .estimated_num_eps = (size_t) opal_job()->size,
        .estimated_num_ppn = (size_t) opal_job()->local_size,
    };
    status = ucp_init(&parameters, config, context);
    ucp_config_release(config);
    return status;
}

/* UCX's destructors run after CUDA has shut down, and complain of that. Closing the worker first
 * would end the complaints, but is not safe once the program has reset its GPU. */
static void silence_destructors(void)
{
    if (!ompi_instance.open) {
        ucs_global_opts_set_value("LOG_LEVEL", "fatal");
    }
}

static ucs_status_t open_worker(ucp_context_h context)
{
    /* The library lock serializes all calls. */
    ucp_worker_params_t parameters = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_worker_h worker;
    ucs_status_t status = ucp_worker_create(context, &parameters, &worker);
    if (status != UCS_OK) {
        return status;
    }
    ucp_worker_attr_t facts = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    status = ucp_worker_query(worker, &facts);
    if (status == UCS_OK) {
        status = opal_job_put(ADDRESS_KEY, facts.address, facts.address_length) ? UCS_ERR_IO_ERROR
                                                                                : UCS_OK;
        ucp_worker_release_address(worker, facts.address);
    }
    if (status != UCS_OK) {
        ucp_worker_destroy(worker);
        return status;
    }
    ucp_context_attr_t abilities = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    ucx_has_cuda = ucp_context_query(context, &abilities) == UCS_OK &&
                   abilities.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    if (ucx_has_cuda) {
        devices_at_start = opal_strdup(visible_devices());
        atexit(silence_destructors);
    }
    ucx_worker = worker;
    return UCS_OK;
}

static void *no_fast_device(opal_reason_t *why)
{
    return opal_decline(why, "no RDMA device here fits pml_ucx_tls and pml_ucx_devices");
}

/* False after a failure, as opposed to finding UCX not worth having. */
static bool start(bool demanded, opal_reason_t *why)
{
    ucp_context_h context;
    ucs_status_t status = open_context(&context);
    if (status != UCS_OK) {
        explain_failure(status, "start", why);
        return false;
    }
    if (!demanded && !has_fast_device(context)) {
        no_fast_device(why);
    } else if ((status = open_worker(context)) != UCS_OK) {
        explain_failure(status, "create its worker", why);
    }
    if (!ucx_worker) {
        ucp_cleanup(context);
    }
    return status == UCS_OK;
}

bool ucx_worker_open(bool demanded, opal_reason_t *why)
{
    if (!demanded && !may_have_fast_device()) {
        return no_fast_device(why);
    }
    ucs_log_push_handler(note_complaint);
    bool sound = start(demanded, why);
    ucs_log_pop_handler();
    if (!sound && !demanded) {
        opal_log_once("pml.ucx", "%s\nThe job goes on over shared memory and TCP.", why->text);
    }
    return ucx_worker;
}

/* Endpoints */

static OPAL_COLD int connect_to(opal_name_t peer, ucp_ep_h *endpoint)
{
    void *address;
    size_t length;
    int error = opal_job_get(peer, ADDRESS_KEY, &address, &length);
    if (error) {
        return ompi_pml_unreachable(peer, error);
    }
    ucp_ep_params_t parameters = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                  .address = address};
    ucs_status_t status = ucp_ep_create(ucx_worker, &parameters, endpoint);
    free(address);
    if (status != UCS_OK) {
        char *host = opal_job_host_of(peer);
        error = opal_fail(OPAL_ERR_UNREACHABLE,
                          "UCX cannot connect %s to rank %u on %s (%s). Check UCX_TLS and "
                          "UCX_NET_DEVICES",
                          opal_job()->host, opal_name_rank(peer), host, ucs_status_string(status));
        free(host);
        return error;
    }
    opal_hash_put(&endpoints, peer, *endpoint);
    return OPAL_SUCCESS;
}

int ucx_endpoint_find(opal_name_t peer, ucp_ep_h *endpoint)
{
    *endpoint = opal_hash_get(&endpoints, peer);
    int error = *endpoint ? OPAL_SUCCESS : connect_to(peer, endpoint);
    if (!error) {
        ucx_recent = (ucx_recent_t){.peer = peer, .endpoint = *endpoint};
    }
    return error;
}

void ucx_worker_flush(void)
{
    void *flush = ucp_worker_flush_nbx(ucx_worker, &(ucp_request_param_t){0});
    if (UCS_PTR_IS_PTR(flush)) {
        opal_waiter_t waiter = {0};
        while (ucp_request_check_status(flush) == UCS_INPROGRESS) {
            opal_wait_step(&waiter);
        }
        opal_wait_end(&waiter);
        ucp_request_free(flush);
    }
}
