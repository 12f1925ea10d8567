/* What every pml says about its waits and its errors. */

#include "ompi/mca/pml/pml.h"

#include <stdio.h>

static void describe(const ompi_envelope_t *envelope, const char *before_peer,
                     const char *after_peer, char *text, size_t size)
{
    static const char *const purposes[] = {
        [OMPI_CHANNEL_USER] = "with any tag",
        [OMPI_CHANNEL_COLLECTIVE] = "in a collective",
        [OMPI_CHANNEL_PARTITIONED] = "in partitioned communication",
        [OMPI_CHANNEL_PARTITIONS] = "in partitioned communication",
        [OMPI_CHANNEL_SERVICE] = "while making a communicator",
    };
    char peer[32] = "any rank";
    char tag[32];
    const char *purpose = purposes[envelope->channel];
    if (envelope->peer != MPI_ANY_SOURCE) {
        (void) snprintf(peer, sizeof peer, "rank %d", envelope->peer);
    }
    if (envelope->channel == OMPI_CHANNEL_USER && envelope->tag != MPI_ANY_TAG) {
        (void) snprintf(tag, sizeof tag, "with tag %d", envelope->tag);
        purpose = tag;
    }
    (void) snprintf(text, size, "%s%s%s %s on %s", before_peer, peer, after_peer, purpose,
                    ompi_comm_label(envelope->comm));
}

void ompi_pml_describe_receive(const ompi_envelope_t *envelope, char *text, size_t size)
{
    describe(envelope, "a message from ", "", text, size);
}

void ompi_pml_describe_send(const ompi_envelope_t *envelope, char *text, size_t size)
{
    describe(envelope, "", " to receive a message", text, size);
}

int ompi_pml_truncated(const ompi_status_t *status, size_t bytes, size_t room)
{
    return opal_fail(MPI_ERR_TRUNCATE,
                     "the message from rank %d with tag %d has %zu bytes, and the receive buffer "
                     "has room for %zu",
                     status->source, status->tag, bytes, room);
}
