/* Notices when the program loads the CUDA driver. */
#include "opal/mca/accelerator/base/driver_watch.h"

#include "opal/datatype/buffer.h"
#include "opal/util/alloc.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

struct library_search {
    unsigned long long loads; /* by the process, when it was last searched */
    bool started;
    char *found;
};

static const uintptr_t set_off = 1;

static int search_library(struct dl_phdr_info *info, size_t size OPAL_UNUSED, void *context)
{
    static const char stem[] = "libcuda.so";
    struct library_search *search = context;
    if (!search->started && info->dlpi_adds == search->loads) {
        return 1;
    }
    search->started = true;
    search->loads = info->dlpi_adds;
    const char *slash = strrchr(info->dlpi_name, '/');
    if (strncmp(slash ? slash + 1 : info->dlpi_name, stem, strlen(stem)) == 0) {
        search->found = opal_strdup(info->dlpi_name);
    }
    return search->found != NULL;
}

void *opal_cuda_driver_if_loaded(void)
{
    static void *driver;
    static unsigned long long loads;
    if (!driver) {
        struct library_search search = {.loads = loads};
        dl_iterate_phdr(search_library, &search);
        loads = search.loads;
        if (search.found) {
            driver = dlopen(search.found, RTLD_LAZY | RTLD_NOLOAD);
            free(search.found);
        }
    }
    return driver;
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
void opal_cuda_driver_watch(void)
{
    const volatile uintptr_t *last_link = find_last_link();
    opal_device_tripwire = opal_cuda_driver_if_loaded() ? &set_off : last_link;
}
