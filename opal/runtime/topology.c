/* Loads hwloc topologies, leaving out the slow discovery methods that nothing here needs. */
#include "opal/runtime/topology.h"

#include <errno.h>
#include <string.h>

int opal_topology_load(hwloc_topology_t *topology, opal_topology_detail_t detail)
{
    /* x86 runs on every processor in turn, gl calls X displays, and the rest start GPU drivers. */
    static const char *const unwanted[] = {"x86",  "gl",   "opencl",   "cuda",
                                           "nvml", "rsmi", "levelzero"};
    if (hwloc_topology_init(topology) != 0) {
        return opal_fail(OPAL_ERR_SYSTEM, "hwloc could not start (%s)", strerror(errno));
    }
    for (size_t i = 0; i < OPAL_COUNT_OF(unwanted); i++) {
        hwloc_topology_set_components(*topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);
    }
#if HWLOC_API_VERSION >= 0x20800
    hwloc_topology_set_flags(*topology, HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
                                            HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                                            HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
#endif
    if (detail == OPAL_TOPOLOGY_CORES) {
        hwloc_topology_set_cache_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_NONE);
        hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_DIE, HWLOC_TYPE_FILTER_KEEP_NONE);
    } else if (detail == OPAL_TOPOLOGY_DEVICES) {
        hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
    }
    if (hwloc_topology_load(*topology) != 0) {
        int error =
            opal_fail(OPAL_ERR_SYSTEM, "hwloc could not describe this node (%s)", strerror(errno));
        hwloc_topology_destroy(*topology);
        *topology = NULL;
        return error;
    }
    return OPAL_SUCCESS;
}

int opal_topology(hwloc_topology_t *topology)
{
    static hwloc_topology_t loaded;
    int error = loaded ? OPAL_SUCCESS : opal_topology_load(&loaded, OPAL_TOPOLOGY_CACHES);
    *topology = loaded;
    return error;
}
