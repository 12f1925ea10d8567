/* This node's hardware as hwloc describes it, loaded on first need. */
#pragma once

#include "opal/util/error.h"

#include <hwloc.h>

/* The processors, caches and memory that this process may use, without I/O devices. The first call
 * takes some milliseconds. The topology lasts until exit and must not be changed. */
int opal_topology(hwloc_topology_t *topology);

/* A topology of the caller's own, which it destroys, with the PCI devices as well. Slow. */
int opal_topology_with_devices(hwloc_topology_t *topology);
