/* Joins two groups into an intercommunicator, given some way for their leaders to talk. */
#pragma once

#include "ompi/communicator/communicator.h"

/* Sends `ours` to the other leader and fills the empty `theirs` with what that one sent. */
typedef int ompi_swap_t(void *link, const opal_packet_t *ours, opal_packet_t *theirs);

/* Collective over `local`, and over the other side's. Only the leader calls `swap`: once, or twice
 * if the processes belong to several jobs and must be introduced. If that fails, so does every
 * member of `local`. The result inherits the session and error handler of `local`. */
int ompi_comm_bridge(ompi_comm_t *local, int leader, ompi_swap_t *swap, void *link,
                     ompi_comm_t **intercomm);
