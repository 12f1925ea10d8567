/* Takes a copy or a reduction through host scratch space, a few chunks at a time. */
#include "opal/datatype/staging.h"

#include "opal/mca/accelerator/module.h"
#include "opal/mca/mca.h"

#include <stdlib.h>

static size_t chunk_size;
static int running_jobs;
static opal_list_t waiting_jobs; /* for pinned memory that the running ones hold */

static const opal_param_t params[] = {
    {.name = "chunk_size",
     .type = OPAL_PARAM_SIZE,
     .storage = &chunk_size,
     .fallback = "1m",
     .help = "Bytes that move at a time between a device and ordinary host memory",
     .minimum = 4096,
     .maximum = 1 << 30},
    {0},
};

OPAL_PARAMS(opal_staging, params);

static void resume_chunk(opal_work_t *work);
static void admit_waiting_jobs(void);

static void leave_job(opal_staging_t *job)
{
    if (--job->running > 0) {
        return;
    }
    opal_work_t *work = job->work;
    int error = job->error;
    free(job);
    running_jobs--;
    admit_waiting_jobs();
    opal_convertor_release(work, error);
}

/* Moves to the next phase, or to the next range of the job. False if nothing is left. */
static bool advance(opal_chunk_t *chunk)
{
    opal_staging_t *job = chunk->job;
    job->error = job->error ? job->error : chunk->work.error;
    if (job->error) {
        return false;
    }
    if (++chunk->phase < job->phases) {
        return true;
    }
    chunk->phase = 0;
    chunk->start = job->taken;
    chunk->length = opal_min_size(job->chunk_length, job->length - job->taken);
    job->taken += chunk->length;
    return chunk->length > 0;
}

static void run_chunk(opal_chunk_t *chunk)
{
    while (advance(chunk)) {
        opal_work_open(&chunk->work, resume_chunk);
        chunk->job->step(chunk->job, chunk, chunk->phase);
        if (chunk->work.holds > 1) {
            opal_work_drop(&chunk->work, OPAL_SUCCESS);
            return;
        }
    }
    opal_scratch_put(&chunk->scratch);
    leave_job(chunk->job);
}

static void resume_chunk(opal_work_t *work)
{
    run_chunk(OPAL_CONTAINER_OF(work, opal_chunk_t, work));
}

bool opal_staging_owns(const opal_work_t *work)
{
    return work->done == resume_chunk;
}

/* Finds space for the first chunk. False if the job had better wait for another's. */
static bool can_start(opal_staging_t *job)
{
    size_t bytes = job->chunk_length * job->unit_bytes;
    opal_buffer_t *scratch = &job->chunks[0].scratch;
    if (opal_pinned_scratch_get(&job->near, bytes, scratch)) {
        return true;
    }
    if (running_jobs > 0) {
        return false;
    }
    opal_buffer_t host = opal_buffer_host(NULL, 0);
    job->error = opal_scratch_get(&host, bytes, scratch);
    return true;
}

static void run_job(opal_staging_t *job)
{
    running_jobs++;
    job->running = 1;
    for (int i = 0; i < OPAL_CHUNKS_IN_FLIGHT; i++) {
        opal_chunk_t *chunk = &job->chunks[i];
        size_t bytes = job->chunk_length * job->unit_bytes;
        if (i > 0 && (job->taken == job->length ||
                      !opal_pinned_scratch_get(&job->near, bytes, &chunk->scratch))) {
            break;
        }
        chunk->job = job;
        chunk->phase = job->phases;
        job->running++;
        run_chunk(chunk);
    }
    leave_job(job);
}

/* Jobs that fail at once would otherwise nest as deep as the queue is long. */
static void admit_waiting_jobs(void)
{
    static bool admitting;
    if (admitting) {
        return;
    }
    admitting = true;
    while (!opal_list_is_empty(&waiting_jobs)) {
        opal_staging_t *job = OPAL_CONTAINER_OF(waiting_jobs.first, opal_staging_t, link);
        if (!can_start(job)) {
            break;
        }
        opal_list_pop(&waiting_jobs);
        run_job(job);
    }
    admitting = false;
}

void opal_staging_start(opal_staging_t *job, opal_work_t *work)
{
    opal_work_hold(work);
    job->work = work;
    job->chunk_length = opal_min_size(job->length, opal_max_size(chunk_size / job->unit_bytes, 1));
    if (can_start(job)) {
        run_job(job);
    } else {
        opal_list_append(&waiting_jobs, &job->link);
    }
}
