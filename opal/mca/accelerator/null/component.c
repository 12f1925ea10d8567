/* Stands in when no other accelerator is in use, and refuses the memory that would crash us. */
#include "opal/mca/accelerator/base/driver_watch.h"
#include "opal/mca/accelerator/module.h"
#include "opal/mca/mca.h"

#include <dlfcn.h>

/* From the driver's interface, whose header this build may not have had. */
enum { ATTRIBUTE_MEMORY_TYPE = 2, ATTRIBUTE_IS_MANAGED = 8, MEMORY_TYPE_DEVICE = 2 };
typedef int pointer_query_t(unsigned count, int *attributes, void **answers, uint64_t address);

enum { STRETCH_BITS = 21, REMEMBERED_STRETCHES = 256 };

static const char *why_not_cuda(void)
{
    const char *reason = opal_mca_reason("accelerator", "cuda");
    return reason ? reason : "the null component has a higher priority";
}

static bool null_is_usable(opal_reason_t *why)
{
    return opal_decline(why, "the cuda component is not in use: %s", why_not_cuda());
}

static bool is_device_memory(uintptr_t address)
{
    static pointer_query_t *query;
    if (!query) {
        void *driver = opal_cuda_driver_if_loaded();
        query = driver ? (pointer_query_t *) dlsym(driver, "cuPointerGetAttributes") : NULL;
    }
    unsigned type = 0;
    unsigned managed = 0;
    int attributes[] = {ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED};
    void *answers[] = {&type, &managed};
    return query && query(OPAL_COUNT_OF(attributes), attributes, answers, address) == 0 &&
           type == MEMORY_TYPE_DEVICE && !managed;
}

/* This only makes a message better, so it can afford to remember which stretches of addresses were
 * the host's. That keeps the driver off the fast path. */
static int null_locate(uintptr_t address, opal_memory_t *memory)
{
    static uintptr_t host_stretches[REMEMBERED_STRETCHES];
    uintptr_t stretch = address >> STRETCH_BITS;
    uintptr_t *remembered = &host_stretches[stretch % REMEMBERED_STRETCHES];
    memory->kind = OPAL_MEMORY_HOST;
    if (*remembered != stretch && is_device_memory(address)) {
        return opal_fail(OPAL_ERR_BAD_BUFFER,
                         "the buffer is in GPU memory, but CUDA support is not in use: %s.\n"
                         "Pass host memory, or run ompi_info --check to see how to get the support",
                         why_not_cuda());
    }
    *remembered = stretch;
    return OPAL_SUCCESS;
}

static void *null_query(opal_reason_t *why OPAL_UNUSED)
{
    static opal_accelerator_t module = {.is_usable = null_is_usable, .locate = null_locate};
    return &module;
}

OPAL_COMPONENT(accelerator, null, .priority = 0, .query = null_query);
