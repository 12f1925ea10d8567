/* Preloaded, makes a UCX without CUDA behave like one with it, on the stand-in driver.
 *
 * Its CUDA module starts the driver as it loads, only contexts made after that have CUDA, and only
 * their workers can touch device memory, until the GPU is reset. With BROKEN_WORKER set, such
 * workers cannot be made.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>
#include <ucs/type/init_once.h>

#define REAL(function) ((__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

static bool is_withheld, is_loaded;

/* The contexts, workers and endpoints that have CUDA. */
static const void *capable[256];
static int capable_count;

static bool is_capable(const void *object)
{
    for (int i = 0; i < capable_count; i++) {
        if (capable[i] == object) {
            return true;
        }
    }
    return false;
}

static ucs_status_t note_made(ucs_status_t status, bool has_cuda, void *const *made)
{
    if (status == UCS_OK && has_cuda) {
        capable[capable_count++] = *made;
    }
    return status;
}

ucs_status_t ucs_global_opts_set_value(const char *name, const char *value)
{
    if (strcmp(name, "MODULES") == 0) {
        is_withheld = value[0] == '^';
    }
    return REAL(ucs_global_opts_set_value)(name, value);
}

void ucs_load_modules(const char *framework, const char *modules, ucs_init_once_t *once,
                      unsigned flags)
{
    if (strcmp(framework, "uct") == 0 && !once->initialized && !is_withheld) {
        is_loaded = cuInit(0) == CUDA_SUCCESS;
    }
    REAL(ucs_load_modules)(framework, modules, once, flags);
}

ucs_status_t ucp_init_version(unsigned major, unsigned minor, const ucp_params_t *parameters,
                              const ucp_config_t *config, ucp_context_h *context)
{
    ucs_status_t status = REAL(ucp_init_version)(major, minor, parameters, config, context);
    return note_made(status, is_loaded, (void **) context);
}

ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t *facts)
{
    ucs_status_t status = REAL(ucp_context_query)(context, facts);
    facts->memory_types |= is_capable(context) ? UCS_BIT(UCS_MEMORY_TYPE_CUDA) : 0;
    return status;
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *parameters,
                               ucp_worker_h *worker)
{
    if (is_capable(context) && getenv("BROKEN_WORKER")) {
        ucs_error("cudaStreamCreate() failed: the provided PTX was compiled with an unsupported "
                  "toolchain");
        return UCS_ERR_IO_ERROR;
    }
    ucs_status_t status = REAL(ucp_worker_create)(context, parameters, worker);
    return note_made(status, is_capable(context), (void **) worker);
}

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *parameters, ucp_ep_h *made)
{
    ucs_status_t status = REAL(ucp_ep_create)(worker, parameters, made);
    return note_made(status, is_capable(worker), (void **) made);
}

/* Device memory becomes a datatype that copies each fragment. */

struct range {
    CUdeviceptr base;
    size_t bytes;
    CUcontext context;
};

static void *start_unpacking(void *unused, void *buffer, size_t count)
{
    struct range *range = malloc(sizeof *range);
    *range = (struct range){.base = (CUdeviceptr) buffer, .bytes = count};
    cuPointerGetAttribute(&range->context, CU_POINTER_ATTRIBUTE_CONTEXT, range->base);

    static unsigned long long first_id;
    unsigned long long id;
    if (cuCtxGetId(range->context, &id) || (first_id && id != first_id)) {
        abort();
    }
    first_id = id;
    return range;
}

static void *start_packing(void *unused, const void *buffer, size_t count)
{
    return start_unpacking(unused, (void *) buffer, count);
}

static size_t packed_size(void *range)
{
    return ((struct range *) range)->bytes;
}

static void copy(const struct range *range, CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    if (cuCtxPushCurrent(range->context) || cuMemcpy(to, from, bytes) ||
        cuStreamSynchronize(NULL) || cuCtxPopCurrent(&(CUcontext){0})) {
        abort();
    }
}

static size_t pack(void *state, size_t offset, void *fragment, size_t room)
{
    const struct range *range = state;
    size_t bytes = range->bytes - offset < room ? range->bytes - offset : room;
    copy(range, (CUdeviceptr) fragment, range->base + offset, bytes);
    return bytes;
}

static ucs_status_t unpack(void *state, size_t offset, const void *fragment, size_t bytes)
{
    const struct range *range = state;
    if (offset + bytes > range->bytes) {
        return UCS_ERR_MESSAGE_TRUNCATED;
    }
    copy(range, range->base + offset, (CUdeviceptr) fragment, bytes);
    return UCS_OK;
}

static ucp_request_param_t adapted(const void *carrier, const ucp_request_param_t *given)
{
    static const ucp_generic_dt_ops_t methods = {start_packing, start_unpacking, packed_size,
                                                 pack,          unpack,          free};
    static ucp_datatype_t datatype;
    ucp_request_param_t parameters = *given;
    if (given->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE &&
        given->memory_type == UCS_MEMORY_TYPE_CUDA) {
        if (!is_capable(carrier) || (!datatype && ucp_dt_create_generic(&methods, 0, &datatype))) {
            abort();
        }
        parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        parameters.datatype = datatype;
        parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    }
    return parameters;
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h endpoint, const void *buffer, size_t count,
                                  ucp_tag_t tag, const ucp_request_param_t *given)
{
    ucp_request_param_t parameters = adapted(endpoint, given);
    return REAL(ucp_tag_send_nbx)(endpoint, buffer, count, tag, &parameters);
}

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h endpoint, const void *buffer, size_t count,
                                       ucp_tag_t tag, const ucp_request_param_t *given)
{
    ucp_request_param_t parameters = adapted(endpoint, given);
    return REAL(ucp_tag_send_sync_nbx)(endpoint, buffer, count, tag, &parameters);
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t mask, const ucp_request_param_t *given)
{
    ucp_request_param_t parameters = adapted(worker, given);
    return REAL(ucp_tag_recv_nbx)(worker, buffer, count, tag, mask, &parameters);
}

ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *buffer, size_t count,
                                      ucp_tag_message_h message, const ucp_request_param_t *given)
{
    ucp_request_param_t parameters = adapted(worker, given);
    return REAL(ucp_tag_msg_recv_nbx)(worker, buffer, count, message, &parameters);
}
