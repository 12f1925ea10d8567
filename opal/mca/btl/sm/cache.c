/* Spends a sender's idle turns on moving cache lines to where they will be needed next.
 *
 * The frame just sent is pushed out to the shared cache, from where the reader gets it sooner than
 * from our core. Then the lines for another like it are claimed for writing. Both take longer than
 * they save in a rank that has more to send, which is why they wait for an idle turn.
 */

#include "opal/mca/btl/sm/sm.h"

#include "opal/util/cache_line.h"

enum {
    LONGEST_DEMOTED = 4608, /* the reader of a longer frame overtakes us */
    LONGEST_CLAIMED = 8192,
    BYTES_A_TURN = 16 * OPAL_CACHE_LINE,
};

sm_recent_t sm_recent;

void sm_tend_cache(void)
{
    sm_peer_t *peer = sm_recent.peer;
    const sm_cursor_t *out = &peer->out;
    uint32_t length = out->bytes - sm_recent.start;
    uint32_t end = out->bytes + (uint32_t) opal_min_size(length, LONGEST_CLAIMED);
    if (sm_recent.tended == 0 && length > LONGEST_DEMOTED) {
        sm_recent.tended = length;
    }
    uint32_t at = sm_recent.start + sm_recent.tended;
    bool is_free = (int32_t) (peer->byte_limit - end) >= 0;
    for (uint32_t stop = at + BYTES_A_TURN; at != stop && at != end; at += OPAL_CACHE_LINE) {
        const char *line = out->ring + (at & out->ring_mask);
        if (at - sm_recent.start < length) {
            opal_cache_demote(line);
        } else if (is_free) {
            opal_cache_claim(line);
        }
    }
    sm_recent.tended = at - sm_recent.start;
    if (at == end) {
        sm_recent.peer = NULL;
    }
}
