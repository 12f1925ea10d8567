/* Starts UCX's workers, and explains why if they will not start. */
#include "ompi/mca/pml/ucx/ucx.h"

#include "ompi/instance/instance.h"
#include "opal/util/alloc.h"
#include "opal/util/log.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <ucs/debug/log_def.h>

ucx_worker_t ucx_main, ucx_second;

static bool cuda_is_withheld;
static char *devices_at_start;

/* Whether UCX is worth having */

bool ucx_matches_any(const char *patterns, const char *name)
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
    return has_rdma || ucx_matches_any(ucx_settings.transports, "tcp");
}

/* UCX has no call that lists a context's resources, but prints each as "TRANSPORT/DEVICE" at the
 * end of a line. */
static bool has_resource(ucp_context_h context, const char *transports, const char *devices)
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
            found |=
                ucx_matches_any(transports, transport + 1) && ucx_matches_any(devices, device + 1);
        }
    }
    free(text);
    return found;
}

static bool has_fast_device(ucp_context_h context)
{
    return has_resource(context, ucx_settings.transports, ucx_settings.devices);
}

/* Starting */

/* A failed call returns a bare status, and the cause goes only to UCX's log. */
static char first_complaint[200];

static ucs_log_func_rc_t note_complaint(const char *file OPAL_UNUSED, unsigned line OPAL_UNUSED,
                                        const char *function OPAL_UNUSED, ucs_log_level_t level,
                                        const ucs_log_component_config_t *source OPAL_UNUSED,
                                        const char *format, va_list arguments)
{
    char text[sizeof first_complaint];
    vsnprintf(text, sizeof text, format, arguments);
    if (level <= UCS_LOG_LEVEL_ERROR && !first_complaint[0]) {
        memcpy(first_complaint, text, sizeof text);
    }
    /* UCX warns of settings for modules that it does not have yet. */
    bool is_premature = cuda_is_withheld && level == UCS_LOG_LEVEL_WARN &&
                        (strcasestr(text, "cuda") || strcasestr(text, "gdr"));
    return is_premature ? UCS_LOG_FUNC_RC_STOP : UCS_LOG_FUNC_RC_CONTINUE;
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

static ucs_status_t open_context(ucp_context_h *context)
{
    ucp_config_t *config;
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }
    ucp_params_t parameters = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_TAG_SENDER_MASK |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN |
                      UCP_PARAM_FIELD_REQUEST_SIZE,
        .request_size = sizeof(void *), /* a send's transfer */
        .features = UCP_FEATURE_TAG,
        .tag_sender_mask = ~UINT64_C(0) << UCX_RANK_AT,
        .estimated_num_eps = (size_t) opal_job()->size,
        .estimated_num_ppn = (size_t) opal_job()->local_size,
    };
    status = ucp_init(&parameters, config, context);
    ucp_config_release(config);
    return status;
}

static bool has_cuda(ucp_context_h context)
{
    ucp_context_attr_t abilities = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    return ucp_context_query(context, &abilities) == UCS_OK &&
           abilities.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA);
}

/* UCX's destructors run after CUDA has shut down, and complain of that. Closing the worker first
 * would end the complaints, but is not safe once the program has reset its GPU. */
static void silence_destructors(void)
{
    if (!ompi_instance.open) {
        ucs_global_opts_set_value("LOG_LEVEL", "fatal");
    }
}

static ucs_status_t open_worker(ucp_context_h context, ucx_worker_t *worker)
{
    /* The library lock serializes all calls. */
    ucp_worker_params_t parameters = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_worker_h handle;
    ucs_status_t status = ucp_worker_create(context, &parameters, &handle);
    if (status != UCS_OK) {
        return status;
    }
    ucp_worker_attr_t facts = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    status = ucp_worker_query(handle, &facts);
    if (status == UCS_OK && worker == &ucx_main &&
        opal_job_put(UCX_ADDRESS_KEY, facts.address, facts.address_length)) {
        ucp_worker_release_address(handle, facts.address);
        status = UCS_ERR_IO_ERROR;
    }
    if (status != UCS_OK) {
        ucp_worker_destroy(handle);
        return status;
    }
    *worker = (ucx_worker_t){.handle = handle,
                             .has_cuda = has_cuda(context),
                             .address = facts.address,
                             .address_length = facts.address_length};
    if (worker->has_cuda) {
        worker->has_gdrcopy = has_resource(context, "gdr_copy", "any");
        atexit(silence_destructors);
    }
    return UCS_OK;
}

/* Opens the worker if `is_wanted` is NULL or likes its context. False after a failure. */
static bool start(ucx_worker_t *worker, bool (*is_wanted)(ucp_context_h), opal_reason_t *why)
{
    first_complaint[0] = '\0';
    ucs_log_push_handler(note_complaint);
    ucp_context_h context;
    ucs_status_t status = open_context(&context);
    if (status != UCS_OK) {
        explain_failure(status, "start", why);
    } else {
        if ((!is_wanted || is_wanted(context)) &&
            (status = open_worker(context, worker)) != UCS_OK) {
            explain_failure(status, "create its worker", why);
        }
        if (!worker->handle) {
            ucp_cleanup(context);
        }
    }
    ucs_log_pop_handler();
    return status == UCS_OK;
}

static const char *visible_devices(void)
{
    const char *devices = getenv("CUDA_VISIBLE_DEVICES");
    return devices ? devices : "all";
}

bool ucx_open_main(bool demanded, opal_reason_t *why)
{
    opal_decline(why, "no RDMA device here fits pml_ucx_tls and pml_ucx_devices");
    if (!demanded && !may_have_fast_device()) {
        return false;
    }
    cuda_is_withheld = ucx_modules_withhold_cuda();
    if (!start(&ucx_main, demanded ? NULL : has_fast_device, why) && !demanded) {
        opal_log_once("pml.ucx", "%s\nThe job goes on over shared memory and TCP.", why->text);
    }
    if (ucx_main.has_cuda) {
        devices_at_start = opal_strdup(visible_devices());
    }
    return ucx_main.handle;
}

static void check_visible_devices(void)
{
    if (strcmp(devices_at_start, visible_devices()) != 0) {
        opal_log_once(
            "pml.ucx.devices",
            "CUDA_VISIBLE_DEVICES was changed after MPI_Init, too late to take effect: UCX "
            "had started the CUDA driver.\nSet it before MPI_Init, or choose the GPU with "
            "cudaSetDevice.");
    }
    free(devices_at_start);
    devices_at_start = NULL;
}

static unsigned contexts_lost_before = UINT_MAX;

bool ucx_gpu_was_reset(void)
{
    return opal_device_contexts_lost > contexts_lost_before;
}

bool ucx_open_second(void)
{
    if (contexts_lost_before == UINT_MAX) {
        contexts_lost_before = opal_device_contexts_lost;
    }
    if (devices_at_start) {
        check_visible_devices();
    }
    if (cuda_is_withheld && !ucx_main.has_cuda) {
        cuda_is_withheld = false;
        ucx_modules_load_cuda();
        opal_reason_t why;
        if (!start(&ucx_second, has_cuda, &why)) {
            opal_log_once("pml.ucx.cuda", "%s\nGPU data goes through the host instead.", why.text);
        }
    }
    return ucx_second.handle;
}

/* Ending */

static void flush(ucp_worker_h worker)
{
    void *request = worker ? ucp_worker_flush_nbx(worker, &(ucp_request_param_t){0}) : NULL;
    if (UCS_PTR_IS_PTR(request)) {
        opal_waiter_t waiter = {0};
        while (ucp_request_check_status(request) == UCS_INPROGRESS) {
            opal_wait_step(&waiter);
        }
        opal_wait_end(&waiter);
        ucp_request_free(request);
    }
}

void ucx_flush(void)
{
    flush(ucx_second.handle);
    flush(ucx_main.handle);
}
