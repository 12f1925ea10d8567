/* One-sided operations and locks, done by the origin alone on mapped memory. */
#include "ompi/mca/osc/sm/window.h"

#include "opal/mca/mca.h"
#include "opal/runtime/board.h"

#include <stdio.h>

static void describe_lock(const void *target, char *text, size_t size)
{
    snprintf(text, size, "the lock on rank %d of a window", *(const int *) target);
}

static int accumulate(struct control *control, const ompi_rma_t *operation,
                      const opal_buffer_t *target)
{
    opal_waiter_t waiter = {.describe = describe_lock, .subject = &operation->target};
    while (atomic_load_explicit(&control->accumulating, memory_order_relaxed) ||
           atomic_exchange_explicit(&control->accumulating, true, memory_order_acquire)) {
        opal_wait_step(&waiter);
    }
    opal_wait_end(&waiter);
    int error = ompi_osc_accumulate(operation, target);
    atomic_store_explicit(&control->accumulating, false, memory_order_release);
    return error;
}

static void sm_issue(ompi_win_t *win, const ompi_rma_t *operation, opal_work_t *work)
{
    struct window *window = win->osc_state;
    opal_buffer_t target = opal_buffer_part(&window->sides[operation->target], operation->offset,
                                            operation->target_count, operation->target_layout);
    opal_path_count(opal_buffer_on_host(&target) ? OPAL_PATH_SHARED_MEMORY : OPAL_PATH_IPC,
                    operation->bytes);
    if (operation->kind == OMPI_RMA_PUT) {
        opal_copy_start(&target, 0, &operation->origin, 0, operation->bytes, work);
    } else if (operation->kind == OMPI_RMA_GET) {
        opal_copy_start(&operation->result, 0, &target, 0, operation->bytes, work);
    } else {
        opal_work_fail(work, accumulate(&window->controls[operation->target], operation, &target));
    }
}

static int sm_lock(ompi_win_t *win, int target, bool exclusive)
{
    struct control *control = &((struct window *) win->osc_state)->controls[target];
    unsigned ticket = control->next_ticket++;
    opal_waiter_t waiter = {.describe = describe_lock, .subject = &target};
    while ((exclusive ? control->released : control->admitted) != ticket) {
        opal_wait_step(&waiter);
    }
    opal_wait_end(&waiter);
    if (!exclusive) {
        control->admitted++;
    }
    return MPI_SUCCESS;
}

static void sm_unlock(ompi_win_t *win, int target, bool exclusive, opal_work_t *work OPAL_UNUSED)
{
    struct control *control = &((struct window *) win->osc_state)->controls[target];
    if (exclusive) {
        control->admitted++;
    }
    control->released++;
}

static void *sm_address_of(ompi_win_t *win, int rank)
{
    const opal_buffer_t *side = &((struct window *) win->osc_state)->sides[rank];
    return opal_buffer_on_host(side) ? side->address : NULL;
}

static void *sm_query(opal_reason_t *why OPAL_UNUSED)
{
    static ompi_osc_t module = {
        .attach = osc_sm_attach,
        .detach = osc_sm_detach,
        .issue = sm_issue,
        .lock = sm_lock,
        .unlock = sm_unlock,
        .address_of = sm_address_of,
    };
    return &module;
}

OPAL_COMPONENT(osc, sm, .priority = 50, .query = sm_query);
