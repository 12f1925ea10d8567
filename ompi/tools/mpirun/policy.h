/* How ranks are dealt out to nodes and processors: --map-by, --rank-by and --bind-to. */
#pragma once

#include "opal/util/error.h"

enum { MPIRUN_MOST_RANKS = 1 << 20, MPIRUN_MOST_RANKS_PER_NODE = 8192 };

/* From the narrowest to the widest. */
typedef enum mpirun_level {
    MPIRUN_LEVEL_DEFAULT,
    MPIRUN_LEVEL_HWTHREAD,
    MPIRUN_LEVEL_CORE,
    MPIRUN_LEVEL_L1CACHE,
    MPIRUN_LEVEL_L2CACHE,
    MPIRUN_LEVEL_L3CACHE,
    MPIRUN_LEVEL_NUMA,
    MPIRUN_LEVEL_PACKAGE,
    MPIRUN_LEVEL_NODE,
} mpirun_level_t;

/* Zero is the default for every member. */
typedef struct mpirun_policy {
    bool is_mapped;         /* --map-by was given */
    mpirun_level_t map_by;  /* ranks take turns among these */
    int per_object;         /* or each of them gets this many consecutive ranks */
    int per_node;           /* in place of each host's slots */
    bool rank_in_blocks;    /* neighbouring ranks go to the same object */
    bool rank_across_nodes; /* neighbouring ranks go to different nodes */
    mpirun_level_t bind_to; /* the node stands for "none" */
    int cpus_per_rank;
    bool hwthreads_are_cpus;
    bool no_oversubscribing;
    bool bind_gpu;
} mpirun_policy_t;

/* Each takes the value of the flag that it is named after. */
int mpirun_policy_map_by(mpirun_policy_t *policy, const char *text);
int mpirun_policy_rank_by(mpirun_policy_t *policy, const char *text);
int mpirun_policy_bind_to(mpirun_policy_t *policy, const char *text);

/* Fills in what no flag has set from the variables that Open MPI uses for its defaults. */
int mpirun_policy_take_defaults(mpirun_policy_t *policy);

/* Reads a number from 1 to `most`. The error names `flag` and the range. */
int mpirun_count(const char *flag, const char *text, int most, int *count);
