/* Decides whether UCX carries this job's messages. */
#include "ompi/mca/pml/ucx/ucx.h"

#include "ompi/instance/instance.h"
#include "opal/mca/mca.h"

ucx_settings_t ucx_settings;

static const opal_param_t params[] = {
    {"tls", OPAL_PARAM_TEXT, &ucx_settings.transports, "rc_*,dc_*,ud_*,srd",
     "UCX transports, as patterns, that make it worth choosing for a job on many nodes; or any"},
    {"devices", OPAL_PARAM_TEXT, &ucx_settings.devices, "any",
     "Devices, as patterns, on which one of those transports must run; or any"},
    {"mapped_limit", OPAL_PARAM_SIZE, &ucx_settings.mapped_limit, "256m",
     "Largest device allocation that UCX may map into another rank on the node. It keeps such "
     "memory from being freed, so data in larger ones goes through the library's own",
     .minimum = 0},
    {"staged_limit", OPAL_PARAM_SIZE, &ucx_settings.staged_limit, "4k",
     "Largest device message that goes through the host to a rank on the same node, unless UCX "
     "has gdrcopy. UCX would have even the shortest send wait for its receive"},
    {"early_cuda", OPAL_PARAM_BOOL, &ucx_settings.early_cuda, "false",
     "Let UCX start the CUDA driver in MPI_Init, rather than at the first GPU buffer"},
    {0},
};

static int poll_worker(void)
{
    int entered = ucx_enter();
    unsigned events = ucp_worker_progress(ucx_main.handle);
    if (ucx_second.handle) {
        events += ucp_worker_progress(ucx_second.handle);
    }
    ucx_leave(entered);
    return (int) events;
}

static opal_poller_t poller = {.poll = poll_worker};

static int ucx_expect_other_jobs(void)
{
    return OPAL_SUCCESS; /* the one address serves every job */
}

static bool world_has_ended;

static int note_finalize(ompi_session_t *session)
{
    world_has_ended |= !session;
    return MPI_SUCCESS;
}

/* A flush needs the peers to answer, so no rank leaves before all have flushed. Sessions alone
 * give no point at which all ranks could meet. */
static void ucx_close(void)
{
    if (!world_has_ended) {
        ucx_detour_drain();
    }
    ucx_flush();
    if (world_has_ended) {
        world_has_ended = false;
        opal_job_fence();
    }
    opal_poller_remove(&poller);
}

static void *ucx_query(opal_reason_t *why)
{
    static ompi_pml_t module = {.tag_limit = (1 << UCX_TAG_BITS) - 1,
                                .comm_open = ucx_comm_open,
                                .comm_close = ucx_comm_close,
                                .send = ucx_send,
                                .receive = ucx_receive,
                                .start_send = ucx_start_send,
                                .start_receive = ucx_start_receive,
                                .probe = ucx_probe,
                                .start_matched = ucx_start_matched,
                                .expect_other_jobs = ucx_expect_other_jobs,
                                .close = ucx_close};
    bool demanded = opal_mca_is_requested("pml", "ucx");
    if (!demanded && opal_job()->node_count == 1) {
        return opal_decline(why, "the job runs on one node");
    }
    if (opal_job()->size > 1 << UCX_RANK_BITS) {
        return opal_decline(why, "its tags have room for %d ranks", 1 << UCX_RANK_BITS);
    }
    if (!ucx_main.handle && !ucx_open_main(demanded, why)) {
        return NULL;
    }
    ompi_instance_at_finalize(note_finalize);
    opal_poller_add(&poller);
    return &module;
}

OPAL_COMPONENT(pml, ucx, .priority = 60, .params = params, .query = ucx_query);
