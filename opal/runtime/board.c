/* Writes this rank's entry on mpirun's board. */
#include "opal/runtime/board_layout.h"

#include "opal/mca/common/sm/segment.h"
#include "opal/mca/mca.h"
#include "opal/runtime/job.h"
#include "opal/runtime/launcher.h"
#include "opal/util/clock.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int opal_hang_report_seconds;

static const opal_param_t params[] = {
    {.name = "hang_report",
     .type = OPAL_PARAM_INT,
     .storage = &opal_hang_report_seconds,
     .fallback = "10",
     .help = "Seconds for which every rank must be blocked in MPI before mpirun prints what each "
             "waits for; 0 for never"},
    {0},
};

OPAL_PARAMS(opal, params);

static opal_board_t *board;
static opal_board_rank_t *own;

static bool attach(opal_segment_t *segment)
{
    char *text = getenv(OPAL_BOARD_VARIABLE);
    if (!text) {
        return false;
    }
    opal_sm_key_t key = {.owner = strtoull(text, &text, 16)};
    key.serial = *text ? strtoull(text + 1, NULL, 16) : 0;
    return opal_segment_attach(segment, key) == OPAL_SUCCESS;
}

opal_claim_t opal_board_claim(void)
{
    opal_segment_t segment;
    const char *rank_text = getenv("PMIX_RANK");
    if (!rank_text || !attach(&segment)) {
        return OPAL_CLAIM_GRANTED;
    }
    opal_board_t *found = segment.base;
    long rank = strtol(rank_text, NULL, 10);
    opal_claim_t claim = OPAL_CLAIM_GRANTED;
    /* Another launcher that runs inside one of mpirun's ranks passes the variable on. */
    if (strcmp(found->version, OPALINE_VERSION) == 0 &&
        strcmp(found->name_space, getenv("PMIX_NAMESPACE")) == 0 && rank >= 0 &&
        rank < found->size) {
        int holder = 0;
        if (atomic_compare_exchange_strong(&found->ranks[rank].process, &holder, getpid())) {
            board = found;
            own = &found->ranks[rank];
            return OPAL_CLAIM_GRANTED;
        }
        claim = found->size == 1 || kill(holder, 0) == 0 ? OPAL_CLAIM_NESTED : OPAL_CLAIM_SPENT;
    }
    opal_segment_close(&segment);
    return claim;
}

const opal_board_t *opal_board_attached(void)
{
    return board;
}

bool opal_board_is_first(uint64_t key)
{
    key |= 1;
    for (int i = 0; i < OPAL_BOARD_TOPICS; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&board->topics[i], &found, key) || found == key) {
            return found == 0;
        }
    }
    return true;
}

void opal_board_set_state(opal_rank_state_t state)
{
    if (own) {
        opal_board_post_paths();
        own->state = (int) state;
    }
}

void opal_board_post_paths(void)
{
    if (own && opal_report_paths) {
        opal_path_report_own(&own->paths);
    }
}

static const char paths_key[] = "opaline.paths";

static void add_other_ranks(opal_path_report_t *total)
{
    for (int rank = 1; rank < opal_job()->size; rank++) {
        void *part = NULL;
        size_t length = 0;
        if (opal_launcher_fetch(rank, paths_key, &part, &length, NULL) == OPAL_SUCCESS &&
            length == sizeof *total) {
            opal_path_report_add(total, part);
        }
        free(part);
    }
}

void opal_board_leave(void)
{
    static const pmix_info_t collect = OPAL_PMIX_INFO(PMIX_COLLECT_DATA, PMIX_BOOL, flag, true);
    if (own || !opal_report_paths) {
        return;
    }
    opal_path_report_t report;
    opal_path_report_own(&report);
    opal_launcher_store(paths_key, &report, sizeof report);
    PMIx_Fence(NULL, 0, &collect, 1);
    if (opal_job()->rank == 0) {
        add_other_ranks(&report);
        fflush(stdout);
        opal_path_report_print(&report, stderr);
    }
    /* A launcher may drop a rank's data when the rank exits. */
    PMIx_Fence(NULL, 0, NULL, 0);
}

/* The entry of a thread, or with zero a free one. The library lock guards the choice. */
static opal_board_wait_t *wait_of(int thread)
{
    for (int i = 0; own && i < OPAL_BOARD_THREADS; i++) {
        if (own->waits[i].thread == thread) {
            return &own->waits[i];
        }
    }
    return NULL;
}

void opal_board_stalled(const char *call, const char *awaited, uint64_t since)
{
    int thread = gettid();
    opal_board_wait_t *wait = wait_of(thread);
    if (!wait && !(wait = wait_of(0))) {
        return;
    }
    snprintf(wait->call, sizeof wait->call, "%s", call);
    snprintf(wait->awaited, sizeof wait->awaited, "%s", awaited);
    wait->since = since;
    wait->confirmed = opal_now();
    wait->thread = thread;
    opal_board_post_paths();
}

void opal_board_resumed(void)
{
    opal_board_wait_t *wait = wait_of(gettid());
    if (wait) {
        wait->thread = 0;
    }
}
