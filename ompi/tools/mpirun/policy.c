/* Parses the values of the mapping and binding flags. */
#include "ompi/tools/mpirun/policy.h"

#include "opal/util/alloc.h"
#include "opal/util/nearest.h"
#include "opal/util/words.h"

#include <string.h>

#define LEVEL_NAMES "hwthread, core, l1cache, l2cache, l3cache, numa, socket, package"

static const struct {
    const char *name;
    mpirun_level_t level;
} levels[] = {
    {"hwthread", MPIRUN_LEVEL_HWTHREAD}, {"core", MPIRUN_LEVEL_CORE},
    {"l1cache", MPIRUN_LEVEL_L1CACHE},   {"l2cache", MPIRUN_LEVEL_L2CACHE},
    {"l3cache", MPIRUN_LEVEL_L3CACHE},   {"numa", MPIRUN_LEVEL_NUMA},
    {"socket", MPIRUN_LEVEL_PACKAGE},    {"package", MPIRUN_LEVEL_PACKAGE},
};

static bool is(const char *word, const char *keyword)
{
    return strcasecmp(word, keyword) == 0;
}

int mpirun_count(const char *flag, const char *text, int most, int *count)
{
    *count = opal_parse_count(text, most);
    if (*count < 1) {
        return opal_fail(OPAL_ERR_BAD_VALUE, "%s takes a number from 1 to %d, not \"%s\"", flag,
                         most, text);
    }
    return OPAL_SUCCESS;
}

/* `whole_node` is this flag's word for the widest level, and `others` lists its further words. */
static int parse_level(const char *flag, const char *word, const char *whole_node,
                       const char *others, mpirun_level_t *level)
{
    if (is(word, whole_node)) {
        *level = MPIRUN_LEVEL_NODE;
        return OPAL_SUCCESS;
    }
    opal_nearest_t nearest = {.wanted = word};
    opal_nearest_offer(&nearest, whole_node);
    for (size_t i = 0; i < OPAL_COUNT_OF(levels); i++) {
        if (is(word, levels[i].name)) {
            *level = levels[i].level;
            return OPAL_SUCCESS;
        }
        opal_nearest_offer(&nearest, levels[i].name);
    }
    return opal_fail(OPAL_ERR_BAD_VALUE, "%s does not take \"%s\".%s\nIt takes " LEVEL_NAMES ", %s",
                     flag, word, opal_nearest_hint(&nearest), others);
}

static int parse_map_object(mpirun_policy_t *policy, char **rest)
{
    static const char others[] = "node, slot or ppr:COUNT:OBJECT";
    const char *word = strsep(rest, ":");
    if (!*word || is(word, "slot")) {
        return OPAL_SUCCESS;
    }
    if (!is(word, "ppr")) {
        policy->rank_across_nodes |= is(word, "node");
        return parse_level("--map-by", word, "node", others, &policy->map_by);
    }
    const char *count = strsep(rest, ":");
    const char *object = strsep(rest, ":");
    if (!object) {
        return opal_fail(OPAL_ERR_BAD_VALUE, "--map-by ppr needs a count and an object, as in "
                                             "ppr:2:socket");
    }
    int error = parse_level("--map-by", object, "node", others, &policy->map_by);
    int *target = policy->map_by == MPIRUN_LEVEL_NODE ? &policy->per_node : &policy->per_object;
    return error ? error : mpirun_count("ppr", count, MPIRUN_MOST_RANKS_PER_NODE, target);
}

static int parse_map_qualifier(mpirun_policy_t *policy, const char *word)
{
    if (strncasecmp(word, "pe=", 3) == 0) {
        return mpirun_count("PE", word + 3, MPIRUN_MOST_RANKS_PER_NODE, &policy->cpus_per_rank);
    }
    if (is(word, "oversubscribe") || is(word, "nooversubscribe")) {
        policy->no_oversubscribing = is(word, "nooversubscribe");
    } else if (is(word, "hwtcpus") || is(word, "corecpus")) {
        policy->hwthreads_are_cpus = is(word, "hwtcpus");
    } else if (is(word, "span")) {
        policy->rank_across_nodes = true;
    } else {
        return opal_fail(OPAL_ERR_BAD_VALUE,
                         "--map-by has no qualifier \"%s\".\nIt takes PE=COUNT, OVERSUBSCRIBE, "
                         "NOOVERSUBSCRIBE, HWTCPUS, CORECPUS and SPAN",
                         word);
    }
    return OPAL_SUCCESS;
}

int mpirun_policy_map_by(mpirun_policy_t *policy, const char *text)
{
    char *copy = opal_strdup(text), *rest = copy;
    policy->is_mapped = true;
    int error = parse_map_object(policy, &rest);
    while (!error && rest) {
        error = parse_map_qualifier(policy, strsep(&rest, ":,"));
    }
    free(copy);
    return error;
}

int mpirun_policy_rank_by(mpirun_policy_t *policy, const char *text)
{
    policy->rank_in_blocks = is(text, "slot") || is(text, "core") || is(text, "fill");
    policy->rank_across_nodes = is(text, "node");
    if (!policy->rank_in_blocks && !policy->rank_across_nodes) {
        return opal_fail(OPAL_ERR_BAD_VALUE, "--rank-by takes slot, core, fill or node, not \"%s\"",
                         text);
    }
    return OPAL_SUCCESS;
}

int mpirun_policy_bind_to(mpirun_policy_t *policy, const char *text)
{
    char *copy = opal_strdup(text), *rest = copy;
    int error = parse_level("--bind-to", strsep(&rest, ":"), "none", "or none", &policy->bind_to);
    while (!error && rest) {
        /* Both are how binding works anyway. */
        const char *word = strsep(&rest, ":,");
        if (!is(word, "overload-allowed") && !is(word, "if-supported")) {
            error = opal_fail(OPAL_ERR_BAD_VALUE,
                              "--bind-to has no qualifier \"%s\".\nIt takes overload-allowed and "
                              "if-supported",
                              word);
        }
    }
    free(copy);
    return error;
}

int mpirun_policy_take_defaults(mpirun_policy_t *policy)
{
    const char *binding = getenv("OMPI_MCA_hwloc_base_binding_policy");
    const char *mapping = getenv("OMPI_MCA_rmaps_base_mapping_policy");
    int error = binding && *binding && !policy->bind_to ? mpirun_policy_bind_to(policy, binding)
                                                        : OPAL_SUCCESS;
    return !error && mapping && !policy->is_mapped && !policy->per_node && !policy->per_object
               ? mpirun_policy_map_by(policy, mapping)
               : error;
}
