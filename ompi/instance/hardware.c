/* Finds this process's place in the hardware with hwloc. */
#include "ompi/instance/hardware.h"

#include "ompi/info/info.h"
#include "opal/runtime/job.h"
#include "opal/runtime/topology.h"
#include "opal/util/hash.h"

#include <string.h>
#include <strings.h>

#define PREFIX "hwloc://"

const char *const ompi_hardware_levels[OMPI_HARDWARE_LEVELS] = {
    PREFIX "Machine", PREFIX "Package", PREFIX "Die",     PREFIX "NUMANode", PREFIX "L4Cache",
    PREFIX "L3Cache", PREFIX "L2Cache", PREFIX "L1Cache", PREFIX "Core",     PREFIX "PU",
};

static bool parse_kind(const char *kind, hwloc_obj_type_t *type)
{
    if (strncasecmp(kind, PREFIX, strlen(PREFIX)) == 0) {
        kind += strlen(PREFIX);
    }
    if (strcasecmp(kind, "mpi_shared_memory") == 0) {
        kind = "Machine";
    } else if (strcasecmp(kind, "hwthread") == 0) {
        kind = "PU";
    }
    return hwloc_type_sscanf(kind, type, NULL, 0) == 0;
}

/* The first object of this type that has all the processors that we may use, or NULL. */
static hwloc_obj_t find_enclosing(hwloc_topology_t topology, hwloc_obj_type_t type)
{
    hwloc_obj_t object = NULL;
    hwloc_bitmap_t binding = hwloc_bitmap_alloc();
    if (binding && hwloc_get_cpubind(topology, binding, HWLOC_CPUBIND_THREAD) == 0) {
        hwloc_bitmap_and(binding, binding, hwloc_topology_get_topology_cpuset(topology));
        do {
            object = hwloc_get_next_obj_by_type(topology, type, object);
        } while (object && !(object->cpuset && hwloc_bitmap_isincluded(binding, object->cpuset)));
    }
    hwloc_bitmap_free(binding);
    return object;
}

uint64_t ompi_hardware_place(const char *kind)
{
    hwloc_obj_type_t type;
    if (!parse_kind(kind, &type)) {
        return 0;
    }
    uint64_t place = opal_job_node_identity();
    if (type != HWLOC_OBJ_MACHINE) {
        hwloc_topology_t topology = NULL;
        hwloc_obj_t object = opal_topology(&topology) ? NULL : find_enclosing(topology, type);
        if (!object) {
            return 0;
        }
        /* Unlike the logical index, this does not depend on which processors a rank can see. */
        place = opal_hash_mix(place, (uint64_t) hwloc_bitmap_first(object->complete_cpuset));
    }
    return place | 1;
}

int ompi_hardware_describe(ompi_info_t **info)
{
    hwloc_topology_t topology = NULL;
    int error = opal_topology(&topology);
    if (error) {
        return error;
    }
    *info = ompi_info_new();
    for (int level = 0; level < OMPI_HARDWARE_LEVELS; level++) {
        const char *kind = ompi_hardware_levels[level];
        hwloc_obj_type_t type;
        if (parse_kind(kind, &type) && hwloc_get_nbobjs_by_type(topology, type) > 0) {
            ompi_info_put(*info, kind, ompi_hardware_place(kind) ? "true" : "false");
        }
    }
    return MPI_SUCCESS;
}
