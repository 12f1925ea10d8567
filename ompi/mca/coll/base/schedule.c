/* Writes down the steps of a schedule. */

#include "ompi/mca/coll/base/schedule.h"

#include "opal/util/alloc.h"

void ompi_schedule_add(ompi_schedule_t *schedule, const ompi_step_t *step)
{
    schedule->steps = opal_grow(schedule->steps, schedule->step_count, &schedule->step_capacity,
                                sizeof(ompi_step_t));
    schedule->steps[schedule->step_count++] = *step;
}

ompi_region_t ompi_schedule_temporary(ompi_schedule_t *schedule, size_t bytes)
{
    size_t index = schedule->temporaries_in_use++;
    if (index == schedule->temporary_count) {
        schedule->temporary_bytes = opal_grow(schedule->temporary_bytes, index,
                                              &schedule->temporary_capacity, sizeof(size_t));
        schedule->temporary_bytes[schedule->temporary_count++] = 0;
    }
    schedule->temporary_bytes[index] = opal_max_size(schedule->temporary_bytes[index], bytes);
    return (ompi_region_t){.space = OMPI_SPACE_TEMPORARY + (int) index, .bytes = bytes};
}

void ompi_schedule_send(ompi_schedule_t *schedule, ompi_peer_t peer, ompi_region_t from)
{
    ompi_schedule_add(schedule, &(ompi_step_t){.kind = OMPI_STEP_SEND, .from = from, .peer = peer});
}

void ompi_schedule_receive(ompi_schedule_t *schedule, ompi_peer_t peer, ompi_region_t to)
{
    ompi_schedule_add(schedule, &(ompi_step_t){.kind = OMPI_STEP_RECEIVE, .to = to, .peer = peer});
}

void ompi_schedule_copy(ompi_schedule_t *schedule, ompi_region_t to, ompi_region_t from)
{
    if (to.space != from.space || to.offset != from.offset) {
        ompi_schedule_copy_repeatedly(schedule, to, from, (ompi_repeat_t){.times = 1});
    }
}

void ompi_schedule_copy_repeatedly(ompi_schedule_t *schedule, ompi_region_t to, ompi_region_t from,
                                   ompi_repeat_t repeat)
{
    if (from.bytes && repeat.times) {
        ompi_step_t step = {.kind = OMPI_STEP_COPY, .to = to, .from = from, .repeat = repeat};
        ompi_schedule_add(schedule, &step);
    }
}

void ompi_schedule_reduce(ompi_schedule_t *schedule, ompi_region_t to, ompi_region_t left,
                          ompi_region_t right)
{
    if (to.bytes) {
        ompi_step_t step = {.kind = OMPI_STEP_REDUCE, .to = to, .from = left, .right = right};
        ompi_schedule_add(schedule, &step);
    }
}

void ompi_schedule_wait(ompi_schedule_t *schedule)
{
    size_t count = schedule->step_count;
    if (count && schedule->steps[count - 1].kind != OMPI_STEP_WAIT) {
        ompi_schedule_add(schedule, &(ompi_step_t){.kind = OMPI_STEP_WAIT});
    }
}

void ompi_schedule_free(ompi_schedule_t *schedule)
{
    free(schedule->steps);
    free(schedule->temporary_bytes);
    *schedule = (ompi_schedule_t){0};
}
