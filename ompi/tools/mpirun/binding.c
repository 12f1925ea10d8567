/* Divides a node's processors among its ranks.
 *
 * Ranks are dealt out to domains, the objects that --map-by names. Within its domain a rank gets a
 * run of cores, which --bind-to may narrow or widen.
 */
#include "ompi/tools/mpirun/binding.h"

#include "ompi/tools/mpirun/hosts.h"
#include "opal/util/alloc.h"
#include "opal/util/log.h"

/* The processors of each of several objects. */
struct sets {
    hwloc_cpuset_t *items;
    int count;
};

static void sets_free(struct sets *sets)
{
    for (int i = 0; i < sets->count; i++) {
        hwloc_bitmap_free(sets->items[i]);
    }
    free(sets->items);
}

/* Divides `within` by the objects of a level, or of the next wider one that the machine has. */
static struct sets divide(hwloc_topology_t topology, hwloc_const_cpuset_t within,
                          mpirun_level_t level)
{
    static const hwloc_obj_type_t types[] = {
        [MPIRUN_LEVEL_HWTHREAD] = HWLOC_OBJ_PU,     [MPIRUN_LEVEL_CORE] = HWLOC_OBJ_CORE,
        [MPIRUN_LEVEL_L1CACHE] = HWLOC_OBJ_L1CACHE, [MPIRUN_LEVEL_L2CACHE] = HWLOC_OBJ_L2CACHE,
        [MPIRUN_LEVEL_L3CACHE] = HWLOC_OBJ_L3CACHE, [MPIRUN_LEVEL_NUMA] = HWLOC_OBJ_NUMANODE,
        [MPIRUN_LEVEL_PACKAGE] = HWLOC_OBJ_PACKAGE, [MPIRUN_LEVEL_NODE] = HWLOC_OBJ_MACHINE,
    };
    if (level == MPIRUN_LEVEL_CORE && hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE) < 1) {
        level = MPIRUN_LEVEL_HWTHREAD;
    }
    while (hwloc_get_nbobjs_by_type(topology, types[level]) < 1) {
        level++;
    }
    struct sets sets = {opal_alloc((size_t) hwloc_bitmap_weight(within), sizeof(void *)), 0};
    /* NUMA nodes of different kinds of memory can cover the same processors. */
    hwloc_cpuset_t left = hwloc_bitmap_dup(within);
    for (hwloc_obj_t object = NULL;
         (object = hwloc_get_next_obj_by_type(topology, types[level], object));) {
        if (hwloc_bitmap_intersects(object->cpuset, left)) {
            hwloc_cpuset_t set = sets.items[sets.count++] = hwloc_bitmap_alloc();
            hwloc_bitmap_and(set, object->cpuset, left);
            hwloc_bitmap_andnot(left, left, set);
        }
    }
    hwloc_bitmap_free(left);
    return sets;
}

static bool is_cache(mpirun_level_t level)
{
    return level >= MPIRUN_LEVEL_L1CACHE && level <= MPIRUN_LEVEL_L3CACHE;
}

static opal_topology_detail_t detail_for(const mpirun_policy_t *policy)
{
    if (policy->bind_gpu) {
        return OPAL_TOPOLOGY_DEVICES;
    }
    return is_cache(policy->map_by) || is_cache(policy->bind_to) ? OPAL_TOPOLOGY_CACHES
                                                                 : OPAL_TOPOLOGY_CORES;
}

int mpirun_machine_open(mpirun_machine_t *machine, const mpirun_policy_t *policy)
{
    /* hwloc's plug-ins bring in X11 and libxml2, which would double the time to start a job. */
    static const char plugins[] = "HWLOC_PLUGINS_PATH";
    bool user_chose = getenv(plugins) != NULL;
    setenv(plugins, "", 0);
    int error = opal_topology_load(&machine->topology, detail_for(policy));
    if (!user_chose) {
        unsetenv(plugins);
    }
    if (error) {
        return error;
    }
    hwloc_const_cpuset_t all = hwloc_topology_get_topology_cpuset(machine->topology);
    machine->allowed = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(machine->topology, machine->allowed, HWLOC_CPUBIND_THREAD) != 0 ||
        !hwloc_bitmap_intersects(machine->allowed, all)) {
        hwloc_bitmap_fill(machine->allowed);
    }
    hwloc_bitmap_and(machine->allowed, machine->allowed, all);
    return OPAL_SUCCESS;
}

static mpirun_level_t cpu_level(const mpirun_policy_t *policy)
{
    return policy->hwthreads_are_cpus || policy->map_by == MPIRUN_LEVEL_HWTHREAD
               ? MPIRUN_LEVEL_HWTHREAD
               : MPIRUN_LEVEL_CORE;
}

int mpirun_machine_count(const mpirun_machine_t *machine, const mpirun_policy_t *policy,
                         mpirun_level_t level)
{
    struct sets sets =
        divide(machine->topology, machine->allowed, level ? level : cpu_level(policy));
    int count = sets.count;
    sets_free(&sets);
    return count;
}

static mpirun_level_t domain_level(const mpirun_policy_t *policy)
{
    if (policy->map_by > MPIRUN_LEVEL_CORE || policy->per_object) {
        return policy->map_by;
    }
    bool follows_binding = !policy->map_by && policy->bind_to > MPIRUN_LEVEL_CORE;
    return follows_binding ? policy->bind_to : MPIRUN_LEVEL_NODE;
}

static int domain_of(const mpirun_policy_t *policy, int rank, int count, int domains)
{
    if (policy->per_object) {
        return rank / policy->per_object % domains;
    }
    return policy->rank_in_blocks ? rank * domains / count : rank % domains;
}

/* The processors of the rank that is `position` among `sharers` in a domain, or NULL if it is to
 * be left unbound. */
static hwloc_cpuset_t take_run(const struct sets *cpus, const mpirun_policy_t *policy, int position,
                               int sharers)
{
    int first, end;
    if (policy->cpus_per_rank || policy->bind_to) {
        int length = policy->cpus_per_rank ? policy->cpus_per_rank : 1;
        first = position * length;
        end = first + length;
    } else if (sharers <= cpus->count) {
        first = position * cpus->count / sharers;
        end = (position + 1) * cpus->count / sharers;
    } else {
        return NULL;
    }
    hwloc_cpuset_t run = hwloc_bitmap_alloc();
    for (int i = first; i < end; i++) {
        hwloc_bitmap_or(run, run, cpus->items[i % cpus->count]);
    }
    return run;
}

/* Keeps one hardware thread of a core: a later one each time that ranks come round to it again. */
static void narrow(hwloc_cpuset_t cpus, int round)
{
    int thread = hwloc_bitmap_first(cpus);
    for (int skip = round % hwloc_bitmap_weight(cpus); skip > 0; skip--) {
        thread = hwloc_bitmap_next(cpus, thread);
    }
    hwloc_bitmap_only(cpus, (unsigned) thread);
}

static int bind_in_domain(const mpirun_machine_t *machine, const mpirun_policy_t *policy,
                          hwloc_const_cpuset_t domain, mpirun_binding_t *const *sharers, int count)
{
    struct sets cpus = divide(machine->topology, domain, cpu_level(policy));
    if (count > cpus.count && !policy->bind_to && !policy->cpus_per_rank) {
        sets_free(&cpus);
        cpus = divide(machine->topology, domain, MPIRUN_LEVEL_HWTHREAD);
    }
    int error = OPAL_SUCCESS;
    if (policy->cpus_per_rank > cpus.count) {
        error = opal_fail(OPAL_ERR_BAD_VALUE,
                          "each rank is to get %d processors, but only %d are at hand for it on %s",
                          policy->cpus_per_rank, cpus.count, mpirun_host_name());
    }
    for (int i = 0; !error && i < count; i++) {
        sharers[i]->cpus = take_run(&cpus, policy, i, count);
        if (policy->bind_to == MPIRUN_LEVEL_HWTHREAD && !policy->cpus_per_rank) {
            narrow(sharers[i]->cpus, i / cpus.count);
        }
    }
    sets_free(&cpus);
    return error;
}

static void widen(const mpirun_machine_t *machine, mpirun_level_t level, mpirun_binding_t *bindings,
                  int count)
{
    struct sets objects = divide(machine->topology, machine->allowed, level);
    for (int rank = 0; rank < count; rank++) {
        hwloc_cpuset_t cpus = bindings[rank].cpus;
        for (int i = 0; i < objects.count; i++) {
            if (hwloc_bitmap_intersects(cpus, objects.items[i])) {
                hwloc_bitmap_or(cpus, cpus, objects.items[i]);
            }
        }
    }
    sets_free(&objects);
}

static int bind_cpus(const mpirun_machine_t *machine, const mpirun_policy_t *policy,
                     mpirun_binding_t *bindings, int count)
{
    struct sets domains = divide(machine->topology, machine->allowed, domain_level(policy));
    mpirun_binding_t **sharers = opal_alloc((size_t) count, sizeof(void *));
    int error = OPAL_SUCCESS;
    for (int domain = 0; !error && domain < domains.count; domain++) {
        int sharer_count = 0;
        for (int rank = 0; rank < count; rank++) {
            if (domain_of(policy, rank, count, domains.count) == domain) {
                sharers[sharer_count++] = &bindings[rank];
            }
        }
        error = bind_in_domain(machine, policy, domains.items[domain], sharers, sharer_count);
    }
    if (!error && policy->bind_to >= MPIRUN_LEVEL_CORE) {
        widen(machine, policy->bind_to, bindings, count);
    }
    free(sharers);
    sets_free(&domains);
    return error;
}

int mpirun_bind(const mpirun_machine_t *machine, const mpirun_policy_t *policy, int count,
                mpirun_binding_t **bindings)
{
    *bindings = opal_alloc((size_t) count, sizeof **bindings);
    int error = policy->bind_to == MPIRUN_LEVEL_NODE ? OPAL_SUCCESS
                                                     : bind_cpus(machine, policy, *bindings, count);
    if (!error && policy->bind_gpu) {
        mpirun_bind_gpus(machine, *bindings, count);
    }
    return error;
}

void mpirun_bindings_free(mpirun_binding_t *bindings, int count)
{
    for (int i = 0; bindings && i < count; i++) {
        hwloc_bitmap_free(bindings[i].cpus);
        free(bindings[i].visible_devices);
    }
    free(bindings);
}

void mpirun_binding_report(const mpirun_binding_t *binding, int rank)
{
    char cpus[1024] = "", gpu[1024] = "";
    if (binding->cpus) {
        hwloc_bitmap_list_snprintf(cpus, sizeof cpus, binding->cpus);
    }
    if (binding->visible_devices) {
        snprintf(gpu, sizeof gpu, "; CUDA_VISIBLE_DEVICES=%s%s%s", binding->visible_devices,
                 *binding->gpu_address ? ", device 0 is " : "", binding->gpu_address);
    }
    opal_log("rank %d on %s is %s%s%s", rank, mpirun_host_name(),
             binding->cpus ? "bound to processors " : "not bound", cpus, gpu);
}

void mpirun_binding_apply(const mpirun_machine_t *machine, const mpirun_binding_t *binding)
{
    /* A rank that cannot be bound, as in some sandboxes, still runs. */
    if (binding->cpus) {
        hwloc_set_cpubind(machine->topology, binding->cpus, HWLOC_CPUBIND_THREAD);
    }
    if (binding->visible_devices) {
        /* The user's own indexes mean what they meant before. Ours count along the bus. */
        if (!getenv("CUDA_VISIBLE_DEVICES")) {
            setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
        }
        setenv("CUDA_VISIBLE_DEVICES", binding->visible_devices, 1);
    }
}
