/* Keeps track of which of the job's ranks last had each GPU of the node.
 *
 * It is a guess, which decides only who moves data. A rank that cannot reach the node's table keeps
 * one of its own.
 */
#pragma once

#include "opal/mca/accelerator/cuda/errand.h"
#include "opal/mca/accelerator/route.h"

/* The first local rank offers the table, so this comes before the job's data is committed. */
void cuda_time_slices_open(void);
void cuda_time_slices_close(void);

/* This process has just used the compute engine. */
void cuda_time_slice_take(cuda_context_t *context);

/* Makes this process the holder, unless that is no longer `holder`. */
bool cuda_time_slice_seize(cuda_context_t *context, int holder);
int cuda_holder_of(cuda_context_t *context);

/* A local rank's errands, or NULL without the node's table; and how many were ever posted for the
 * context's GPU. */
cuda_desk_t *cuda_desk(int local_rank);
_Atomic uint64_t *cuda_errand_count(cuda_context_t *context);

/* As opal_accelerator_t.survey. */
void cuda_survey(opal_route_query_t *query, const opal_buffer_t *near);

/* How many ranks have ever used it. */
int cuda_time_slice_users(cuda_context_t *context);

/* Whether ranks take turns on it at all. */
bool cuda_time_slice_is_shared(cuda_context_t *context);

/* Whether using the compute engine would take it from another rank: one that has it, or had it in
 * the last moments. */
bool cuda_time_slice_is_wanted(cuda_context_t *context);

/* As the opal_device_ functions of the same names. */
bool cuda_is_shared(const opal_buffer_t *mine, uint64_t device);
void cuda_note_arrival(const opal_buffer_t *buffer);
int cuda_holder(const opal_buffer_t *buffer);
