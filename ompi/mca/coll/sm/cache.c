/* Claims a small slot's cache lines before we fill it, as its stores would ask one at a time. */
#include "ompi/mca/coll/sm/team.h"

/* Beyond these it costs more than it saves. */
enum { MOST_AT_ONCE = 4 << 10, MOST_WHILE_WAITING = 24 << 10, BYTES_A_STEP = 16 * OPAL_CACHE_LINE };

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
    claim_next_slot(team, 0, bytes <= MOST_AT_ONCE ? bytes : 0);
    team->claimed = 0;
    team->to_claim = bytes <= MOST_WHILE_WAITING ? bytes : 0;
}

void coll_sm_team_claim_ahead(team_t *team)
{
    size_t end = opal_min_size(team->claimed + BYTES_A_STEP, team->to_claim);
    claim_next_slot(team, team->claimed, end);
    team->claimed = end;
}
