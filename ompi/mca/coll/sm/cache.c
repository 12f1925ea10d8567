/* Claims a small slot's cache lines before we fill it, as its stores would ask one at a time. */
#include "ompi/mca/coll/sm/sm.h"

enum { BYTES_A_STEP = 16 * OPAL_CACHE_LINE };

static void claim_next_slot(const team_t *team, size_t start, size_t end)
{
    const char *slot = team_slot(team, team->round + 1, team->rank);
    for (size_t at = start; at < end; at += OPAL_CACHE_LINE) {
        opal_cache_claim(slot + at);
    }
}

void coll_sm_team_claim_slot(team_t *team)
{
    size_t bytes = team->payload_size;
    claim_next_slot(team, 0, bytes <= coll_sm_settings.cache_hint_limit ? bytes : 0);
    team->claimed = 0;
    team->to_claim = bytes <= coll_sm_settings.idle_cache_hint_limit ? bytes : 0;
}

void coll_sm_team_claim_ahead(team_t *team)
{
    size_t end = opal_min_size(team->claimed + BYTES_A_STEP, team->to_claim);
    claim_next_slot(team, team->claimed, end);
    team->claimed = end;
}
