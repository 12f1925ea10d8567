/* The library's streams, and how work on them is seen to finish.
 *
 * Work on a lane is numbered with tickets, which the GPU writes to host memory as it passes them.
 * A kernel writes its own. Driver copies get one, written by the stream, at the next poll.
 */
#pragma once

#include "opal/mca/accelerator/cuda/context.h"

/* Makes sure that the lane has its stream. The context has been entered. */
CUresult cuda_lane_open(cuda_context_t *context, cuda_lane_kind_t kind);

/* Holds `work` until the lane reaches its next ticket. */
void cuda_lane_hold(cuda_context_t *context, cuda_lane_kind_t kind, opal_work_t *work);

/* Takes the next ticket, for a kernel to write. */
cuda_signal_t cuda_lane_ticket(cuda_lane_t *lane);

/* Fails the work that waits for the ticket just taken, because its kernel was not launched. */
void cuda_lane_fail_ticket(cuda_lane_t *lane, int error);

/* As opal_accelerator_t.poll. */
int cuda_poll(void);

/* Waits for the streams and destroys them. */
void cuda_lanes_drop(cuda_context_t *context);

/* Forgets work that its owners have given up, when the library closes. */
void cuda_lanes_abandon(cuda_context_t *context);
