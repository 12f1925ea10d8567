/* The runtime's view of a job: values are found with no fence, and one rank speaks on a topic.
 *
 * run: unit -n 3
 * run: unit
 */
#include "opal/runtime/job.h"
#include "opal/mca/mca.h"
#include "opal/util/log.h"
#include "test/support/check.h"

#include <fcntl.h>

static void check_values(const opal_job_t *job)
{
    /* The others ask for the last rank's value before it is there. */
    usleep(job->rank == job->size - 1 ? 100000 : 0);
    CHECK_EQUAL(opal_job_put("number", "replaced", 8), 0);
    CHECK_EQUAL(opal_job_put("number", &(int){job->rank * 11}, sizeof(int)), 0);
    CHECK_EQUAL(opal_job_commit(), 0);
    for (int rank = job->size - 1; rank >= 0; rank--) {
        opal_name_t peer = opal_name(job->number, (uint32_t) rank);
        void *value;
        size_t length;
        CHECK_EQUAL(opal_job_get(peer, "number", &value, &length), 0);
        CHECK(length == sizeof(int) && *(int *) value == rank * 11);
        free(value);
        CHECK_EQUAL(opal_error_kind(opal_job_get(peer, "other", &value, &length)),
                    OPAL_ERR_NOT_FOUND);
        CHECK(opal_job_is_local(peer));
    }
    CHECK(!opal_job_is_local(opal_name(job->number + 1, 0)));
}

static void check_speaking_once(void)
{
    int log = open("log", O_RDWR | O_CREAT | O_APPEND, 0600), saved = dup(STDERR_FILENO);
    dup2(log, STDERR_FILENO);
    opal_log_once("a topic", "%s", "said");
    dup2(saved, STDERR_FILENO);
    CHECK_EQUAL(opal_job_fence(), 0);
    char text[1000] = "";
    CHECK(pread(log, text, sizeof text - 1, 0) > 0);
    CHECK_TEXT(strchr(text, ':'), ": said\n");
}

int main(void)
{
    CHECK_EQUAL(opal_mca_open(), 0);
    CHECK_EQUAL(opal_job_open(), 0);
    opal_job_set_active(true);
    const opal_job_t *job = opal_job();
    CHECK_EQUAL(job->size, job->launched ? 3 : 1);
    CHECK(job->local_rank == job->rank && job->local_size == job->size && job->node_count == 1);
    check_values(job);
    check_speaking_once();
    opal_job_set_active(false);
    return 0;
}
