/* Reads and writes the host memory of another process on this node, where the kernel allows it. */
#pragma once

#include "opal/util/error.h"

/* How to reach a process. Plain data: send it to the peer by any means. */
typedef struct opal_sm_process {
    int64_t pid;
    uint64_t token_address, token; /* proves that the pid means that process here too */
} opal_sm_process_t;

/* This process. The first call allows the job's other processes to reach it. */
const opal_sm_process_t *opal_sm_self(void);

/* Whether single copy is switched on and works toward `peer`. It makes a system call, so keep the
 * answer. A refusal is silent, and is noted for the path report. */
bool opal_sm_can_reach(const opal_sm_process_t *peer);

/* These move all the bytes or fail. They need no lock. */
int opal_sm_read(const opal_sm_process_t *peer, void *to, uint64_t from, size_t bytes);
int opal_sm_write(const opal_sm_process_t *peer, uint64_t to, const void *from, size_t bytes);
