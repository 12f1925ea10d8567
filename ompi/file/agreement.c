/* Shares the outcome of a collective call on a file among its ranks. */
#include "ompi/file/agreement.h"

#include "ompi/mca/coll/collectives.h"

#include <inttypes.h>
#include <stdio.h>

int64_t ompi_file_vote(const ompi_file_t *file, int error)
{
    return error ? (int64_t) opal_error_kind(error) << 32 | file->comm->rank : 0;
}

int ompi_file_verdict(const ompi_file_t *file, int error, int64_t highest_vote)
{
    if (error || !highest_vote) {
        return error;
    }
    return opal_fail((int) (highest_vote >> 32),
                     "rank %d failed in its part of this call on \"%s\"",
                     (int) (highest_vote & INT32_MAX), file->posix.name);
}

static void describe_transfers(const void *subject, char *text, size_t size)
{
    const ompi_file_t *file = subject;
    snprintf(text, size, "an earlier collective transfer on \"%s\"", file->posix.name);
}

int ompi_file_agree_on(ompi_file_t *file, int error, const char *name, int64_t value)
{
    opal_waiter_t waiter = {.describe = describe_transfers, .subject = file};
    while (!opal_list_is_empty(&file->collectives)) {
        opal_wait_step(&waiter);
    }
    opal_wait_end(&waiter);

    struct {
        int64_t vote, value, inverted_value;
    } highest = {ompi_file_vote(file, error), value, ~value};
    int failure = ompi_coll_allreduce(MPI_IN_PLACE, &highest, 3, MPI_INT64_T, MPI_MAX, file->comm);
    error = failure ? failure : ompi_file_verdict(file, error, highest.vote);
    if (!error && highest.value != ~highest.inverted_value) {
        return opal_fail(MPI_ERR_NOT_SAME,
                         "%s is %" PRId64 " on one rank and %" PRId64 " on another", name,
                         ~highest.inverted_value, highest.value);
    }
    return error;
}

int ompi_file_agree(ompi_file_t *file, int error)
{
    return ompi_file_agree_on(file, error, "", 0);
}
