/* This process's place in its job, and data exchange with other processes, through PMIx.
 *
 * A process that no launcher started is a job of one rank. Nothing here does work for each remote
 * peer. Calls marked "blocks" wait for the launcher without making progress.
 */
#pragma once

#include "opal/runtime/progress.h"
#include "opal/util/error.h"

/* A process: its job's number in the high half, its rank in the low. A job's number is a hash of
 * its PMIx namespace, so a name means the same in every process. */
typedef uint64_t opal_name_t;

static inline opal_name_t opal_name(uint32_t job, uint32_t rank)
{
    return (uint64_t) job << 32 | rank;
}

static inline uint32_t opal_name_job(opal_name_t name)
{
    return (uint32_t) (name >> 32);
}

static inline uint32_t opal_name_rank(opal_name_t name)
{
    return (uint32_t) name;
}

typedef struct opal_job {
    opal_name_t self;
    uint32_t number;
    int rank, size;
    int local_rank, local_size;
    const int *local_peers; /* this job's ranks on this node, ascending */
    int node_count;
    int app_number, universe_size;
    bool launched;       /* false without a launcher */
    bool spawned;        /* by another job */
    bool oversubscribed; /* the node's ranks outnumber the processors that they may use */
    const char *host;
    const char *name_space;
} opal_job_t;

/* Joins the job and tells the log who we are. Later calls return the first one's result. */
int opal_job_open(void);

/* Tells the launcher that this process uses MPI (true), or has finished with it (false). To exit
 * in between is a fault that ends the job. The connection itself lasts until exit, because
 * sessions may start MPI again. */
void opal_job_set_active(bool active);

/* Valid after opal_job_open. */
const opal_job_t *opal_job(void);

/* Ends every process of the job. */
_Noreturn void opal_job_abort(int exit_code, const char *why);

/* Offers a value to all other processes. They can see it after opal_job_commit. */
int opal_job_put(const char *key, const void *value, size_t length);
int opal_job_commit(void);

/* Fetches what `peer` offered, for the caller to free. Blocks until that peer has committed.
 * OPAL_ERR_NOT_FOUND if it did not offer this key. */
int opal_job_get(opal_name_t peer, const char *key, void **value, size_t *length);

/* A barrier over the job that makes progress while it waits. */
int opal_job_fence(void);

/* Whether a process, of any known job, runs on this node. */
bool opal_job_is_local(opal_name_t peer);

/* The peer's host name, for messages, for the caller to free. Blocks. */
char *opal_job_host_of(opal_name_t peer);

/* Makes another job known, so that its processes can be named. Returns its number. */
uint32_t opal_job_learn(const char *name_space);

/* The namespace of a known job, or NULL. */
const char *opal_job_name_space(uint32_t number);
