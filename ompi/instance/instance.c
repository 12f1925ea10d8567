/* Opens and closes the layers of the library, in order. */
#include "ompi/instance/instance.h"

#include "ompi/mca/coll/collectives.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/mpiext/cuda/tracing.h"
#include "ompi/op/op.h"
#include "opal/mca/accelerator/accelerator.h"
#include "opal/mca/mca.h"
#include "opal/util/alloc.h"
#include "opal/util/clock.h"
#include "opal/util/lock.h"

#include <string.h>

ompi_instance_t ompi_instance;

static int join_job(void)
{
    int error = opal_job_open();
    if (error) {
        return error;
    }
    if (opal_job()->node_count > 1) {
        opal_mca_expect_network();
    }
    opal_job_set_active(true);
    return MPI_SUCCESS;
}

static void leave_job(void)
{
    opal_job_set_active(false);
}

static const struct layer {
    int (*open)(void);
    void (*close)(void); /* may be NULL */
} layers[] = {
    {opal_mca_open, NULL},
    {join_job, leave_job},
    {opal_progress_open, opal_progress_close},
    {opal_accelerator_open, opal_accelerator_close},
    {ompi_tracing_open, NULL},
    {ompi_datatype_open, ompi_datatype_close},
    {ompi_op_open, NULL},
    {ompi_pml_open, ompi_pml_close},
    {ompi_coll_open, ompi_coll_close},
    {opal_job_commit, ompi_comm_close_all},
};

/* A function that a subsystem registered: one of the two is set. The latest is first. */
struct hook {
    struct hook *next;
    void (*close)(void);
    int (*flush)(ompi_session_t *session);
};

static struct hook *hooks;
static size_t open_layers;
static int holders;
static bool changing; /* opening and closing may wait, and so let other threads in */

static void add_hook(struct hook hook)
{
    for (const struct hook *known = hooks; known; known = known->next) {
        if (known->close == hook.close && known->flush == hook.flush) {
            return;
        }
    }
    hook.next = hooks;
    hooks = opal_duplicate(&hook, 1, sizeof hook);
}

void ompi_instance_at_close(void (*closer)(void))
{
    add_hook((struct hook){.close = closer});
}

void ompi_instance_at_finalize(int (*flush)(ompi_session_t *session))
{
    add_hook((struct hook){.flush = flush});
}

int ompi_instance_flush(ompi_session_t *session)
{
    int first_error = ompi_comm_detach_buffers(session);
    for (const struct hook *hook = hooks; hook; hook = hook->next) {
        int error = hook->flush ? hook->flush(session) : MPI_SUCCESS;
        first_error = first_error ? first_error : error;
    }
    return first_error;
}

static void close_layers(void)
{
    while (hooks) {
        struct hook hook = *hooks;
        free(hooks);
        hooks = hook.next;
        if (hook.close) {
            hook.close();
        }
    }
    while (open_layers > 0) {
        const struct layer *layer = &layers[--open_layers];
        if (layer->close) {
            layer->close();
        }
    }
    ompi_instance.thread_level = MPI_THREAD_SINGLE;
}

int ompi_instance_hold(int thread_level)
{
    while (changing) {
        opal_unlock();
        opal_sleep(OPAL_MILLISECOND);
        opal_lock();
    }
    if (thread_level == MPI_THREAD_MULTIPLE) {
        opal_lock_enable();
    }
    if (thread_level > ompi_instance.thread_level) {
        ompi_instance.thread_level = thread_level;
    }
    changing = true;
    int error = MPI_SUCCESS;
    while (open_layers < OPAL_COUNT_OF(layers) && !error) {
        error = layers[open_layers].open();
        open_layers += !error;
    }
    if (error) {
        close_layers();
    } else {
        holders++;
        ompi_instance.open = ompi_instance.was_open = true;
    }
    changing = false;
    return error;
}

void ompi_instance_drop(void)
{
    if (--holders == 0) {
        changing = true;
        ompi_instance.open = false;
        close_layers();
        changing = false;
    }
}

#define LEVEL(name) \
    { \
        name, #name \
    }

static const struct thread_level {
    int level;
    const char *name;
} thread_levels[] = {
    LEVEL(MPI_THREAD_SINGLE),
    LEVEL(MPI_THREAD_FUNNELED),
    LEVEL(MPI_THREAD_SERIALIZED),
    LEVEL(MPI_THREAD_MULTIPLE),
};

const char *ompi_thread_level_name(int level)
{
    for (size_t i = 0; i < OPAL_COUNT_OF(thread_levels); i++) {
        if (thread_levels[i].level == level) {
            return thread_levels[i].name;
        }
    }
    return NULL;
}

int ompi_thread_level_named(const char *name)
{
    for (size_t i = 0; i < OPAL_COUNT_OF(thread_levels); i++) {
        if (strcmp(thread_levels[i].name, name) == 0) {
            return thread_levels[i].level;
        }
    }
    return -1;
}
