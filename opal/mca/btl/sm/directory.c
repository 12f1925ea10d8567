/* Lists the addresses of a job's ranks on the node, for ranks that talk to many of them.
 *
 * The launcher answers one question at a time, which is slow once every pair asks. The list is in
 * the lobby of the first local rank. With sessions that rank may never start MPI, and asking for
 * its address would then block. So we ask only after word has reached us, from lobby to lobby, that
 * it has.
 */

#include "opal/mca/btl/sm/sm.h"

#include <stdlib.h>

enum { PEERS_BEFORE_JOINING = 8 };

static sm_listing_t *directory;

static void join(const opal_job_t *job)
{
    sm_lobby_t *first = sm_lobby_of(opal_name(job->number, (uint32_t) job->local_peers[0]));
    if (first) {
        directory = first->directory;
        directory[job->local_rank].address = sm_self;
        atomic_store_explicit(&directory[job->local_rank].present, true, memory_order_release);
    }
}

void sm_directory_meet(const sm_peer_t *peer)
{
    static int peers_met;
    static bool has_tried;
    const opal_job_t *job = opal_job();
    if (opal_name_job(peer->endpoint.name) != job->number) {
        return;
    }
    peers_met++;
    if (!sm_lobby->directory_exists && !peer->lobby->directory_exists) {
        return;
    }
    sm_lobby->directory_exists = true;
    peer->lobby->directory_exists = true;
    if (peers_met >= PEERS_BEFORE_JOINING && !has_tried) {
        has_tried = true;
        join(job);
    }
}

const sm_address_t *sm_directory_find(opal_name_t name)
{
    const opal_job_t *job = opal_job();
    if (!directory || opal_name_job(name) != job->number) {
        return NULL;
    }
    int rank = (int) opal_name_rank(name);
    const int *place =
        bsearch(&rank, job->local_peers, (size_t) job->local_size, sizeof rank, opal_compare_ranks);
    const sm_listing_t *listing = &directory[place - job->local_peers];
    return atomic_load_explicit(&listing->present, memory_order_acquire) ? &listing->address : NULL;
}
