/* A window whose memory every rank maps, so that a target takes no part in any operation. */
#pragma once

#include "ompi/mca/osc/osc.h"
#include "opal/mca/common/sm/segment.h"

#include <stdatomic.h>

/* One for each rank, at the start of the segment. */
struct control {
    /* A ticket lock for readers and writers, which serves them in the order that they came. */
    _Alignas(OPAL_CACHE_LINE) atomic_uint next_ticket;
    atomic_uint admitted; /* tickets that no longer keep a reader out */
    atomic_uint released; /* tickets that no longer keep a writer out */

    atomic_bool accumulating;
    size_t memory_offset; /* of allocated memory, in the segment */
};

struct window {
    opal_segment_t segment;
    struct control *controls;
    opal_buffer_t *sides; /* each rank's memory as it is mapped here */
};

int osc_sm_attach(ompi_win_t *win);
void osc_sm_detach(ompi_win_t *win);
