/* Moves the ring's cache lines to where they will be needed next, mostly in a sender's idle turns.
 *
 * What was just sent is pushed out to the shared cache, from where the reader gets it sooner than
 * from our core. Then the lines for as much again are claimed for writing. For more than a few
 * lines, both take longer than they save in a rank that has more to send.
 */

#include "opal/mca/btl/sm/sm.h"

#include "opal/util/cache_line.h"

enum {
    LONGEST_DEMOTED_AT_ONCE = 2560,
    LONGEST_DEMOTED = 4608, /* the reader of more overtakes us */
    LONGEST_CLAIMED_AT_ONCE = 4608,
    LONGEST_CLAIMED = 17 << 10,
    BYTES_A_TURN = 16 * OPAL_CACHE_LINE,
    FRAMES_CLAIMED_AHEAD = 4,
};

sm_burst_t sm_burst;

static void demote(const sm_cursor_t *out, uint32_t start, uint32_t length)
{
    for (uint32_t at = 0; at < length; at += OPAL_CACHE_LINE) {
        opal_cache_demote(out->ring + ((start + at) & out->ring_mask));
    }
}

static void claim_if_free(const sm_peer_t *peer, uint32_t start, uint32_t length)
{
    if ((int32_t) (peer->byte_limit - (start + length)) < 0) {
        return;
    }
    for (uint32_t at = 0; at < length; at += OPAL_CACHE_LINE) {
        opal_cache_claim(peer->out.ring + ((start + at) & peer->out.ring_mask));
    }
}

void sm_note_long_frame(sm_peer_t *peer, uint32_t start)
{
    uint32_t length = peer->out.bytes - start;
    if (sm_burst.peer != peer || sm_burst.over) {
        uint32_t at_once = length <= LONGEST_DEMOTED_AT_ONCE ? length : 0;
        sm_burst = (sm_burst_t){.peer = peer, .start = start, .tended = at_once};
        demote(&peer->out, start, at_once);
    } else if (length <= LONGEST_CLAIMED_AT_ONCE) {
        claim_if_free(peer, peer->out.bytes + FRAMES_CLAIMED_AHEAD * length, length);
    }
}

void sm_tend_cache(void)
{
    const sm_peer_t *peer = sm_burst.peer;
    uint32_t sent = peer->out.bytes - sm_burst.start;
    uint32_t total = sent + (uint32_t) opal_min_size(sent, LONGEST_CLAIMED);
    uint32_t done = sent > LONGEST_DEMOTED && sm_burst.tended < sent ? sent : sm_burst.tended;
    uint32_t step = (uint32_t) opal_min_size((done < sent ? sent : total) - done, BYTES_A_TURN);
    if (done < sent) {
        demote(&peer->out, sm_burst.start + done, step);
    } else {
        claim_if_free(peer, sm_burst.start + done, step);
    }
    sm_burst.tended = done + step;
    if (sm_burst.tended == total) {
        sm_burst.peer = NULL;
    }
}
