/* Orders the program's operations after its earlier work on CUDA's default stream.
 *
 * A call that is given device memory takes a mark, and touches that memory only once the mark has
 * been passed:
 *
 *     opal_order_t order = {0};
 *     opal_order_add(&order, &buffer, comm->waits_for_default_stream);
 *     opal_order_wait(order.mark);
 *
 * Marks are numbers, which are passed in rising order. Zero has always been passed. After a fault
 * of the GPU all its marks are passed, and the transfer reports the fault.
 */
#pragma once

#include "opal/datatype/buffer.h"
#include "opal/runtime/progress.h"

/* The parameter opal_cuda_wait_for_default_stream, and the info key that overrides it. */
extern bool opal_wait_for_default_stream;
#define OPAL_ORDER_INFO_KEY "mpix_wait_for_default_stream"

/* What one call waits for. It starts zeroed. */
typedef struct opal_order {
    uint64_t mark;
    bool is_in_stream; /* a stream has reached the call, so the earlier work is over */
    bool has_located;  /* one of its buffers, whose allocation the accelerator may remember */
    struct opal_device_context *asked; /* one that need not be asked again */
} opal_order_t;

/* While this is set, the operations that this thread starts count as one call. */
extern OPAL_THREAD_LOCAL opal_order_t *opal_order_shared;

/* Memory of an earlier kind needs no order. */
extern opal_memory_kind_t opal_first_ordered_kind;

extern uint64_t opal_last_passed_mark;

static inline bool opal_order_applies(const opal_buffer_t *buffer)
{
    return buffer->memory.kind >= opal_first_ordered_kind;
}

void opal_order_add_device(opal_order_t *order, const opal_buffer_t *buffer, bool waits);

/* Raises the mark to cover the work that has been queued until now on the default stream, and on
 * the streams that block it. An idle GPU raises nothing. Unless it `waits`, it does only what
 * opal_order_plain_copies does. */
static inline void opal_order_add(opal_order_t *order, const opal_buffer_t *buffer, bool waits)
{
    if (OPAL_UNLIKELY(opal_order_applies(buffer))) {
        opal_order_add_device(order, buffer, waits);
    }
}

/* For memory that is used with no mark. From now on a plain cudaMemcpy into it has landed when it
 * returns. The first time, this blocks until the default stream is idle. Repeating it is cheap. */
void opal_order_plain_copies(const opal_buffer_t *buffer);

/* Whether the program has promised that no other thread of its runs. */
extern bool opal_program_has_one_thread;

static inline bool opal_order_is_passed(uint64_t mark)
{
    return mark <= opal_last_passed_mark;
}

/* Returns once the mark has been passed, and makes progress meanwhile. */
void opal_order_wait(uint64_t mark);

/* All of the above for a call that blocks, has two buffers and has no communicator. */
void opal_order_wait_for_both(const opal_buffer_t *one, const opal_buffer_t *other);

/* Defers the callback once the mark has been passed. Callbacks run in the order of their marks,
 * and for one mark in the order of these calls. */
void opal_order_then(uint64_t mark, opal_callback_t *callback);

/* As opal_waiter_t's `describe`, for whatever waits for a mark. It ignores the subject. */
void opal_order_describe(const void *subject, char *text, size_t size);

/* When the oldest mark in that context that has not been passed was taken, or zero. */
uint64_t opal_order_waiting_since(const struct opal_device_context *context);

/* Counts the marks in that context as reached, to end a deadlock. */
void opal_order_give_up(const struct opal_device_context *context);

/* For opal_accelerator_close. */
void opal_order_close(void);
