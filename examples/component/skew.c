/* A component that is built outside the tree: it measures how long each rank waits for the others
 * to reach a blocking collective. docs/components.md explains it. */
#include "ompi/mca/coll/coll.h"
#include "opal/mca/mca.h"
#include "opal/runtime/job.h"
#include "opal/util/clock.h"
#include "opal/util/log.h"

static int least_calls;

static const opal_param_t params[] = {
    {"least_calls", OPAL_PARAM_INT, &least_calls, "1",
     "Fewest collective calls for which a rank prints its report"},
    {0},
};

static struct totals {
    int calls;
    uint64_t waited;
} totals;

static void *attach(OPAL_UNUSED ompi_comm_t *comm)
{
    return &totals;
}

/* Times a barrier, and leaves the call itself to the components below. */
static int run(const ompi_coll_call_t *call, void *state)
{
    const ompi_coll_call_t barrier = {.kind = OMPI_COLL_BARRIER, .comm = call->comm};
    uint64_t arrival = opal_now();
    int error = ompi_coll_run_scheduled(&barrier);

    struct totals *so_far = state;
    so_far->calls++;
    so_far->waited += opal_now() - arrival;
    return error ? error : OMPI_COLL_PASS;
}

static void report(void)
{
    if (totals.calls >= least_calls) {
        opal_log("waited %.3f ms for others in %d collectives",
                 (double) totals.waited / OPAL_MILLISECOND, totals.calls);
    }
    totals = (struct totals){0};
}

static void *query(opal_reason_t *why)
{
    static ompi_coll_module_t module = {.attach = attach, .run = run, .close = report};
    if (opal_job()->size < 2) {
        return opal_decline(why, "the job has only one rank");
    }
    return &module;
}

OPAL_COMPONENT(coll, skew, .priority = 1000, .params = params, .query = query);
