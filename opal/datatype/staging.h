/* Takes a copy or a reduction through host scratch space, a few chunks at a time. */
#pragma once

#include "opal/datatype/buffer.h"
#include "opal/runtime/progress.h"

/* A range of the job, in the job's own units, with scratch space of its own. */
typedef struct opal_chunk {
    size_t start, length;
    opal_buffer_t scratch; /* pinned, if that could be had */
    opal_work_t work;
    /* private */
    struct opal_staging *job;
    int phase;
} opal_chunk_t;

enum { OPAL_CHUNKS_IN_FLIGHT = 3 };

/* The first member of a block from opal_alloc, which is freed when the job ends. */
typedef struct opal_staging {
    opal_buffer_t near;
    size_t length;     /* units in all */
    size_t unit_bytes; /* scratch space for each unit */
    int phases;
    /* Starts one phase, which holds the chunk's work. It must not need staging itself. */
    void (*step)(struct opal_staging *job, opal_chunk_t *chunk, int phase);
    /* private */
    opal_work_t *work;
    opal_link_t link;
    size_t taken, chunk_length;
    int running, error;
    opal_chunk_t chunks[OPAL_CHUNKS_IN_FLIGHT];
} opal_staging_t;

/* Holds `work` until every chunk has been through every phase, or one has failed. */
void opal_staging_start(opal_staging_t *job, opal_work_t *work);

/* Whether this work is a chunk's. */
bool opal_staging_owns(const opal_work_t *work);
