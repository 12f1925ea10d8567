/* Moves the cache lines of small slots to where they will be needed next.
 *
 * A slot that we have published is pushed out to the shared cache, from where its reader gets it
 * sooner than from our core. Then as much of our next slot is claimed for writing.
 */
#include "ompi/mca/coll/sm/team.h"

/* Beyond these, or with several readers of a demoted slot, it costs more than it saves. */
enum { MOST_DEMOTED = 4 << 10, MOST_CLAIMED = 8 << 10, MOST_CLAIMED_AT_ONCE = 4 << 10 };
enum { BYTES_A_STEP = 16 * OPAL_CACHE_LINE };

/* The stores of a short copy would ask for them one at a time. */
void coll_sm_team_claim_slot(const team_t *team)
{
    const char *slot = team_slot(team, team->round + 1, team->rank);
    size_t bytes = team->payload_size <= MOST_CLAIMED_AT_ONCE ? team->payload_size : 0;
    for (size_t at = 0; at < bytes; at += OPAL_CACHE_LINE) {
        opal_cache_claim(slot + at);
    }
}

void coll_sm_team_plan_tending(team_t *team)
{
    size_t bytes = team->payload_size;
    team->tending = (tending_t){.round = team->round,
                                .to_demote = team->size == 2 && bytes <= MOST_DEMOTED ? bytes : 0,
                                .to_claim = bytes <= MOST_CLAIMED ? bytes : 0};
}

void coll_sm_team_tend(team_t *team)
{
    tending_t *tending = &team->tending;
    bool demotes = tending->to_demote > 0;
    size_t *bytes = demotes ? &tending->to_demote : &tending->to_claim;
    const char *slot = team_slot(team, demotes ? tending->round : team->round + 1, team->rank);
    size_t end = opal_min_size(tending->done + BYTES_A_STEP, *bytes);
    for (size_t at = tending->done; at < end; at += OPAL_CACHE_LINE) {
        if (demotes) {
            opal_cache_demote(slot + at);
        } else {
            opal_cache_claim(slot + at);
        }
    }
    tending->done = end;
    if (end == *bytes) {
        tending->done = *bytes = 0;
    }
}
