/* Chooses each rank's GPU for --bind-gpu, without starting the driver. */
#include "ompi/tools/mpirun/binding.h"

#include "ompi/tools/mpirun/hosts.h"
#include "opal/util/alloc.h"
#include "opal/util/log.h"

#include <string.h>
#include <unistd.h>

enum { MOST_GPUS = 64, NVIDIA = 0x10de, CLASS_VGA = 0x0300, CLASS_3D = 0x0302 };

struct gpu {
    char name[96];    /* as CUDA_VISIBLE_DEVICES has it */
    char address[16]; /* on the bus */
    char uuid[48];
    hwloc_obj_t place; /* the smallest part of the machine that holds it; NULL if unknown */
    int ranks;
};

struct gpus {
    struct gpu items[MOST_GPUS];
    int count;
};

/* Containers and Slurm hide a GPU by denying its device file, while the bus still shows it. */
static bool may_open(int minor)
{
    char path[32];
    snprintf(path, sizeof path, "/dev/nvidia%d", minor);
    return access(path, R_OK | W_OK) == 0;
}

/* Reads the UUID from the driver's file. False if CUDA will not count this GPU. */
static bool ask_driver(struct gpu *gpu)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/driver/nvidia/gpus/%s/information", gpu->address);
    FILE *file = fopen(line, "re");
    bool usable = false;
    while (file && fgets(line, sizeof line, file)) {
        char *value = line;
        const char *field = strsep(&value, ":");
        if (value && strcmp(field, "GPU UUID") == 0) {
            value += strspn(value, " \t");
            snprintf(gpu->uuid, sizeof gpu->uuid, "%.*s", (int) strcspn(value, "\n"), value);
        } else if (value && strcmp(field, "Device Minor") == 0) {
            usable = may_open((int) strtol(value, NULL, 10));
        }
    }
    if (file) {
        fclose(file);
    }
    return usable;
}

static int compare_addresses(const void *left, const void *right)
{
    return strcmp(((const struct gpu *) left)->address, ((const struct gpu *) right)->address);
}

static void find_on_bus(hwloc_topology_t topology, struct gpus *gpus)
{
    for (hwloc_obj_t device = NULL;
         gpus->count < MOST_GPUS && (device = hwloc_get_next_pcidev(topology, device));) {
        const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
        if (pci->vendor_id != NVIDIA || (pci->class_id != CLASS_VGA && pci->class_id != CLASS_3D)) {
            continue;
        }
        struct gpu gpu = {.place = hwloc_get_non_io_ancestor_obj(topology, device)};
        snprintf(gpu.address, sizeof gpu.address, "%04x:%02x:%02x.%x", (unsigned) pci->domain,
                 pci->bus, pci->dev, pci->func & 7U);
        if (!hwloc_topology_is_thissystem(topology) || ask_driver(&gpu)) {
            gpus->items[gpus->count++] = gpu;
        }
    }
    qsort(gpus->items, (size_t) gpus->count, sizeof *gpus->items, compare_addresses);
}

static void find_all(hwloc_topology_t topology, struct gpus *gpus)
{
    find_on_bus(topology, gpus);
    /* A sandbox may show the device files but no bus. */
    if (gpus->count == 0 && hwloc_topology_is_thissystem(topology)) {
        for (int minor = 0; minor < MOST_GPUS; minor++) {
            gpus->count += may_open(minor);
        }
    }
    for (int i = 0; i < gpus->count; i++) {
        snprintf(gpus->items[i].name, sizeof gpus->items[i].name, "%d", i);
    }
}

/* Keeps the GPUs of a CUDA_VISIBLE_DEVICES list, under the names that it gives them. Like CUDA, it
 * stops at an index that does not exist. */
static void keep_visible(struct gpus *gpus, const char *list)
{
    struct gpus all = *gpus;
    char *copy = opal_strdup(list), *rest = copy;
    gpus->count = 0;
    while (rest && gpus->count < MOST_GPUS) {
        const char *name = opal_trim(strsep(&rest, ","));
        bool is_uuid = strncmp(name, "GPU-", 4) == 0 || strncmp(name, "MIG-", 4) == 0;
        int index = opal_parse_count(name, all.count - 1);
        if (index < 0 && !is_uuid) {
            break;
        }
        for (int i = 0; is_uuid && i < all.count; i++) {
            index = strncmp(all.items[i].uuid, name, strlen(name)) == 0 ? i : index;
        }
        struct gpu *gpu = &gpus->items[gpus->count++];
        *gpu = index >= 0 ? all.items[index] : (struct gpu){0};
        snprintf(gpu->name, sizeof gpu->name, "%s", name);
    }
    free(copy);
}

/* How many levels of the machine lie between a GPU and the nearest of these processors. */
static int distance(const struct gpu *gpu, hwloc_const_cpuset_t cpus)
{
    int levels = 0;
    for (hwloc_obj_t part = gpu->place; cpus && part && part->parent; part = part->parent) {
        if (hwloc_bitmap_intersects(part->cpuset, cpus)) {
            break;
        }
        levels++;
    }
    return levels;
}

/* The least used GPU within reach that has fewer than `most` ranks, or -1. */
static int choose(const struct gpus *gpus, hwloc_const_cpuset_t cpus, int reach, int most)
{
    int best = -1;
    for (int i = 0; i < gpus->count; i++) {
        const struct gpu *gpu = &gpus->items[i];
        if (gpu->ranks < most && distance(gpu, cpus) <= reach &&
            (best < 0 || gpu->ranks < gpus->items[best].ranks)) {
            best = i;
        }
    }
    return best;
}

static void give(struct gpus *gpus, int chosen, mpirun_binding_t *binding)
{
    char *list = opal_strdup(gpus->items[chosen].name);
    for (int step = 1; step < gpus->count; step++) {
        char *longer = opal_format("%s,%s", list, gpus->items[(chosen + step) % gpus->count].name);
        free(list);
        list = longer;
    }
    binding->visible_devices = list;
    memcpy(binding->gpu_address, gpus->items[chosen].address, sizeof binding->gpu_address);
    gpus->items[chosen].ranks++;
}

void mpirun_bind_gpus(const mpirun_machine_t *machine, mpirun_binding_t *bindings, int count)
{
    struct gpus gpus = {0};
    find_all(machine->topology, &gpus);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible) {
        keep_visible(&gpus, visible);
    }
    if (gpus.count == 0) {
        opal_log_once("no GPU", "--bind-gpu does nothing on %s: %s", mpirun_host_name(),
                      visible ? "CUDA_VISIBLE_DEVICES leaves no GPU" : "no NVIDIA GPU was found");
        return;
    }
    /* Near pairs are settled first, so no rank loses its own GPU to one from farther away. */
    int even_share = count / gpus.count, extra_ranks = count % gpus.count;
    for (int reach = 0, left = count; left > 0; reach++) {
        for (mpirun_binding_t *binding = bindings; binding < bindings + count; binding++) {
            int most = even_share + (extra_ranks > 0);
            int chosen = binding->visible_devices ? -1 : choose(&gpus, binding->cpus, reach, most);
            if (chosen >= 0) {
                extra_ranks -= gpus.items[chosen].ranks == even_share;
                give(&gpus, chosen, binding);
                left--;
            }
        }
    }
}
