/* This node's hardware as hwloc describes it, loaded on first need. */
#pragma once

#include "opal/util/error.h"

#include <hwloc.h>

/* The processors, caches and memory that this process may use, without I/O devices. The first call
 * takes some milliseconds. The topology lasts until exit and must not be changed. */
int opal_topology(hwloc_topology_t *topology);

/* Each takes longer to load than the one before, and includes it. */
typedef enum opal_topology_detail {
    OPAL_TOPOLOGY_CORES,
    OPAL_TOPOLOGY_CACHES,
    OPAL_TOPOLOGY_DEVICES, /* on the PCI bus */
} opal_topology_detail_t;

/* A topology of the caller's own, which it destroys. */
int opal_topology_load(hwloc_topology_t *topology, opal_topology_detail_t detail);
