/* The hosts that a program may run on: from --host, a hostfile or Slurm's allocation. */
#pragma once

#include "ompi/tools/mpirun/command.h"
#include "opal/util/hash.h"
#include "opal/util/lines.h"

typedef struct mpirun_host {
    char *name;
    uint64_t key; /* the same for all spellings of one host */
    int position; /* in its list */
    bool is_local;
    int slots;
    int most_slots;     /* zero for no limit */
    bool slots_counted; /* by slots=, and not by repeating the name */
} mpirun_host_t;

/* Each host once, in the order of first mention. A zeroed list is empty. */
typedef struct mpirun_hosts {
    mpirun_host_t **items;
    size_t count, capacity;
    opal_hash_t by_key;
} mpirun_hosts_t;

/* The host of that name, which is added with no slots if it is new. */
mpirun_host_t *mpirun_hosts_get(mpirun_hosts_t *hosts, const char *name);

/* Add to the list, from "a,b:4" and from an open hostfile. */
int mpirun_hosts_parse_list(mpirun_hosts_t *hosts, const char *list);
int mpirun_hosts_parse_file(mpirun_hosts_t *hosts, opal_lines_t *lines);

/* What the program's flags name, or else the allocation. Empty if nothing names any. */
int mpirun_hosts_of(mpirun_hosts_t *hosts, const mpirun_app_t *app);

void mpirun_hosts_free(mpirun_hosts_t *hosts);

bool mpirun_is_in_slurm(void);

/* Adds the nodes of the Slurm allocation, with a slot for each task. */
int mpirun_slurm_hosts(mpirun_hosts_t *hosts);

/* This machine's name. */
const char *mpirun_host_name(void);
