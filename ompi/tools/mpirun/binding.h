/* Which processors, and which GPU, each of a node's ranks gets. */
#pragma once

#include "ompi/tools/mpirun/policy.h"
#include "opal/runtime/topology.h"

/* This node, as far as mpirun may use it. */
typedef struct mpirun_machine {
    hwloc_topology_t topology;
    hwloc_cpuset_t allowed;
} mpirun_machine_t;

/* Loads the topology, in no more detail than the policy needs. It lasts until exit. */
int mpirun_machine_open(mpirun_machine_t *machine, const mpirun_policy_t *policy);

/* How many objects of a level hold allowed processors. The default level means the policy's kind
 * of processor. */
int mpirun_machine_count(const mpirun_machine_t *machine, const mpirun_policy_t *policy,
                         mpirun_level_t level);

typedef struct mpirun_binding {
    hwloc_cpuset_t cpus;   /* NULL for a rank that is not bound */
    char *visible_devices; /* the rank's CUDA_VISIBLE_DEVICES, or NULL to leave it alone */
    char gpu_address[16];  /* of its device 0 on the PCI bus, or "" */
} mpirun_binding_t;

/* One binding for each of `count` local ranks. Free them even after an error. */
int mpirun_bind(const mpirun_machine_t *machine, const mpirun_policy_t *policy, int count,
                mpirun_binding_t **bindings);
void mpirun_bindings_free(mpirun_binding_t *bindings, int count);

/* The part of mpirun_bind that chooses GPUs, once the processors are chosen. */
void mpirun_bind_gpus(const mpirun_machine_t *machine, mpirun_binding_t *bindings, int count);

/* Prints a line for --report-bindings. */
void mpirun_binding_report(const mpirun_binding_t *binding, int rank);

/* Applies it to this process and its environment. */
void mpirun_binding_apply(const mpirun_machine_t *machine, const mpirun_binding_t *binding);
