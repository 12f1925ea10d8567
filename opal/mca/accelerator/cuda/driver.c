/* Notices that the program has loaded the driver, and finds its functions. */
#include "opal/mca/accelerator/cuda/driver.h"

#include "opal/datatype/buffer.h"
#include "opal/util/alloc.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#define DRIVER_FILE "libcuda.so.1"

struct library_search {
    unsigned long long loads; /* by the process, when it was last searched */
    bool started;
    char *found;
};

cuda_driver_t cu;

static const uintptr_t set_off = 1;
static void *library;

static void find_functions(void)
{
#define FUNCTION_ROW(name) {#name, (void **) &cu.name},
    const struct {
        const char *name;
        void **slot;
    } functions[] = {CUDA_FUNCTIONS(FUNCTION_ROW)};

    for (size_t i = 0; i < OPAL_COUNT_OF(functions); i++) {
        *functions[i].slot = dlsym(library, functions[i].name);
        if (!*functions[i].slot) {
            cu.missing = functions[i].name;
        }
    }
    if (cu.cuDriverGetVersion) {
        cu.cuDriverGetVersion(&cu.version);
    }
}

static bool load(const char *file, int flags)
{
    library = dlopen(file, RTLD_LAZY | flags);
    if (library) {
        find_functions();
        opal_device_tripwire = &set_off;
    }
    return library;
}

static int search_library(struct dl_phdr_info *info, size_t size OPAL_UNUSED, void *context)
{
    struct library_search *search = context;
    if (!search->started && info->dlpi_adds == search->loads) {
        return 1;
    }
    search->started = true;
    search->loads = info->dlpi_adds;
    const char *slash = strrchr(info->dlpi_name, '/');
    if (strncmp(slash ? slash + 1 : info->dlpi_name, "libcuda.so", strlen("libcuda.so")) == 0) {
        search->found = opal_strdup(info->dlpi_name);
    }
    return search->found != NULL;
}

bool cuda_driver_is_loaded(void)
{
    static unsigned long long loads;
    if (!library) {
        struct library_search search = {.loads = loads};
        dl_iterate_phdr(search_library, &search);
        loads = search.loads;
        if (search.found) {
            load(search.found, RTLD_NOLOAD);
            free(search.found);
        }
    }
    return cu.cuPointerGetAttributes != NULL;
}

static int note_name(struct dl_phdr_info *info, size_t size OPAL_UNUSED, void *context)
{
    char **name = context;
    free(*name);
    *name = opal_strdup(info->dlpi_name);
    return 0;
}

/* The loader appends to a list, so the link after today's last library stays null until another is
 * loaded. That library is kept from being unloaded, and its link with it. */
static const volatile uintptr_t *find_last_link(void)
{
    char *name = NULL;
    dl_iterate_phdr(note_name, (void *) &name);
    void *last = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    free(name);
    struct link_map *map;
    if (!last || dlinfo(last, RTLD_DI_LINKMAP, (void *) &map) != 0) {
        return &set_off;
    }
    return (const volatile uintptr_t *) &map->l_next;
}

/* The search comes second, so that a driver that is loaded meanwhile is caught by one of them. */
void cuda_driver_watch(void)
{
    const volatile uintptr_t *last_link = find_last_link();
    opal_device_tripwire = cuda_driver_is_loaded() ? &set_off : last_link;
}

bool cuda_driver_is_complete(opal_reason_t *why)
{
    if (cu.missing) {
        return opal_decline(why,
                            "the driver supports CUDA %d.%d and has no %s; update it to one that "
                            "supports CUDA 12.1 or later",
                            cu.version / 1000, cu.version % 1000 / 10, cu.missing);
    }
    return true;
}

bool cuda_driver_start(opal_reason_t *why)
{
    if (!cuda_driver_is_loaded() && !library && !load(DRIVER_FILE, 0)) {
        return opal_decline(why, "the CUDA driver could not be loaded: %s", dlerror());
    }
    if (!cuda_driver_is_complete(why)) {
        return false;
    }
    int devices = 0;
    CUresult result = cu.cuInit(0);
    if (!result) {
        result = cu.cuDeviceGetCount(&devices);
    }
    if (result == CUDA_ERROR_STUB_LIBRARY) {
        return opal_decline(why, DRIVER_FILE " is the toolkit's stub, not a driver; take the "
                                             "stubs folder out of LD_LIBRARY_PATH");
    }
    if (result == CUDA_ERROR_NO_DEVICE || (!result && devices == 0)) {
        return opal_decline(why, "the CUDA driver sees no device; check nvidia-smi and "
                                 "CUDA_VISIBLE_DEVICES");
    }
    if (result) {
        return opal_decline(why, "the CUDA driver could not start (%s)", cuda_error_name(result));
    }
    return true;
}

const char *cuda_error_name(CUresult result)
{
    const char *name = NULL;
    if (!cu.cuGetErrorName || cu.cuGetErrorName(result, &name) || !name) {
        return "an error that the driver has no name for";
    }
    return name;
}

bool cuda_is_kernel_fault(CUresult result)
{
    return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
           result == CUDA_ERROR_ASSERT ||
           (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

int cuda_fail(CUresult result, const char *action)
{
    return opal_fail(OPAL_ERR_DEVICE, "%s failed (%s)%s", action, cuda_error_name(result),
                     cuda_is_kernel_fault(result)
                         ? ".\nAn earlier kernel of the program is the likely cause, since such a "
                           "fault fails every later CUDA call.\nRun under compute-sanitizer to "
                           "find it"
                         : "");
}
