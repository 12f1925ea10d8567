/* Lists the names from Open MPI job scripts that are translated or ignored. */
#include "opal/mca/base/compatibility.h"

#include "opal/util/alloc.h"

#include <fnmatch.h>
#include <string.h>

static const struct {
    const char *theirs, *ours;
} renamed_prefixes[] = {
    {"btl_vader_", "btl_sm_"},
    {"mpi_cuda_support", "opal_cuda_support"},
    {"mca_component_path", "mca_base_component_path"},
    {"mca_param_files", "mca_base_param_files"},
};

// clang-format off
const char *const opal_ignored_names[] = {
    /* Transports and libraries that we do not have */
    "btl_openib_*", "btl_ofi_*", "btl_smcuda_*", "btl_uct_*", "btl_usnic_*", "mtl", "mtl_*",
    "coll_adapt_*", "coll_cuda_*", "coll_fca_*", "coll_han_*", "coll_hcoll_*", "coll_libnbc_*",
    "coll_ml_*", "coll_tuned_*", "coll_ucc_*", "osc_rdma_*", "osc_ucx_*", "opal_common_ucx_*",
    "io", "io_*", "fs", "fs_*", "fbtl", "fcoll", "sharedfp", "op", "smsc", "smsc_*", "spml", "scoll",
    "mpool", "mpool_*", "rcache", "rcache_*", "memory", "patcher", "shmem", "shmem_*",
    /* Its launcher's own settings */
    "orte_*", "prte_*", "pmix", "pmix_*", "ess", "ess_*", "plm", "plm_*", "oob", "oob_*", "ras",
    "ras_*", "rmaps", "rmaps_*", "routed", "routed_*", "hwloc_base_*", "schizo", "gds",
    "cpu_type", "initial_wdir", "num_procs",
    /* Behaviour that is automatic here */
    "btl_sm_single_copy_mechanism", "btl_sm_backing_directory", "mpi_leave_pinned*",
    "mpi_oversubscribe", "mpi_yield_when_idle", "mpi_param_check", "mpi_preconnect_*",
    "mpi_paffinity_alone", "opal_set_max_sys_limits",
    /* Messages that we do not print */
    "*_verbose", "btl_base_warn_component_unused", "mca_base_component_show_load_errors",
    "mpi_warn_on_fork", "opal_warn_on_missing_libcuda", "mpi_common_cuda_*",
    NULL,
};
// clang-format on

static const struct {
    const char *framework, *theirs, *ours;
    bool is_same; /* so that excluding theirs excludes ours */
} components[] = {
    {"btl", "vader", "sm", .is_same = true},
    {"btl", "smcuda", "sm"},
    {"coll", "tuned"},
    {"coll", "libnbc"},
    {"coll", "han"},
    {"osc", "rdma"},
    {"osc", "ucx"},
};

char *opal_compatible_name(const char *name)
{
    for (size_t i = 0; i < OPAL_COUNT_OF(renamed_prefixes); i++) {
        size_t length = strlen(renamed_prefixes[i].theirs);
        if (strncmp(name, renamed_prefixes[i].theirs, length) == 0) {
            return opal_format("%s%s", renamed_prefixes[i].ours, name + length);
        }
    }
    return opal_strdup(name);
}

bool opal_is_ignored_name(const char *name)
{
    for (const char *const *pattern = opal_ignored_names; *pattern; pattern++) {
        if (fnmatch(*pattern, name, 0) == 0) {
            return true;
        }
    }
    return false;
}

const char *opal_compatible_component(const char *framework, const char *name, bool excluding)
{
    for (size_t i = 0; i < OPAL_COUNT_OF(components); i++) {
        if (strcmp(framework, components[i].framework) == 0 &&
            strcasecmp(name, components[i].theirs) == 0 && (!excluding || components[i].is_same)) {
            return components[i].ours;
        }
    }
    return name;
}
