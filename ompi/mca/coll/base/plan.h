/* A plan: the schedule of a call, fitted to this rank's buffers. It can be run many times. */
#pragma once

#include "ompi/mca/coll/base/space.h"

typedef struct ompi_plan {
    ompi_schedule_t schedule; /* each message and reduction in it has an ompi_space_view */
    ompi_space_t *spaces;     /* indexed by a region's `space` */
    /* private */
    const opal_layout_t *temporary_layout;
    const opal_buffer_t *near; /* a buffer on the device that temporaries belong on, or NULL */
    opal_buffer_t scratch;
} ompi_plan_t;

/* The plan references the layouts of the call's buffers. The caller keeps the call's datatype. */
void ompi_plan_make(ompi_plan_t *plan, const ompi_coll_call_t *call);
void ompi_plan_free(ompi_plan_t *plan);

/* Gives the temporaries their memory for one run, and takes it back. */
int ompi_plan_get_temporaries(ompi_plan_t *plan);
void ompi_plan_put_temporaries(ompi_plan_t *plan);
