/* MPIX_Allreduce_enqueue among ranks of a node, through their arenas.
 *
 * Each rank copies a chunk into its arena, and tells all others where it is. Then each reduces the
 * whole chunk, or with much data its share of it, and gathers the other shares. A rank that makes
 * an ordinary call, has other memory or finds no room says so instead, and all go through the host.
 */
#pragma once

#include "ompi/mpiext/stream/operation.h"

enum { OMPI_MOST_NEAR_RANKS = 32 }; /* a kernel reduces among twice as many buffers */

/* Whether a kernel can make the call's reduction, with each side as an array of elements. */
bool ompi_kernel_can_reduce(const ompi_coll_call_t *call, opal_reduction_t *reduction,
                            opal_reason_t *why);

/* Gives the operation this carriage if it can take part, and otherwise a reason. */
bool ompi_allreduce_choose(ompi_operation_t *operation, bool is_in_reach);

/* Once launched, it begins when a call of the second finds room or gives up. */
void ompi_allreduce_launch(ompi_operation_t *operation);
void ompi_allreduce_find_room(ompi_operation_t *operation);

/* Tells the other ranks that this one makes the call on the host. */
void ompi_allreduce_precede(const ompi_coll_call_t *call);

/* Once all streams are closed. A call's last notes follow its end, and may now never come. */
void ompi_allreduces_close(void);
