/* Steps of setting something up that succeed in all ranks of a communicator, or in none. */
#include "ompi/mca/coll/collectives.h"

int ompi_coll_agree(ompi_comm_t *comm, int error)
{
    int first = error ? comm->rank : comm->size;
    int failure = ompi_coll_allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm);
    if (failure || first == comm->size) {
        return failure;
    }
    struct {
        int kind;
        opal_reason_t why;
    } report = {.kind = opal_error_kind(error)};
    opal_decline(&report.why, "%s", opal_error_text(error));
    failure = ompi_coll_bcast(&report, sizeof report, first, comm);
    return failure ? failure : opal_fail(report.kind, "rank %d: %s", first, report.why.text);
}

int ompi_coll_share_segment(opal_segment_t *segment, const char *label, size_t size,
                            ompi_comm_t *comm)
{
    *segment = (opal_segment_t){0};
    int error = comm->rank == 0 ? opal_segment_create(segment, label, size) : MPI_SUCCESS;
    opal_sm_key_t key = segment->key;
    int failure = ompi_coll_bcast(&key, sizeof key, 0, comm);
    if (comm->rank != 0 && !failure) {
        error = opal_segment_attach(segment, key);
    }
    error = ompi_coll_agree(comm, failure ? failure : error);
    (error ? opal_segment_close : opal_segment_seal)(segment);
    return error;
}
