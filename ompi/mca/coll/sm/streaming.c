/* Writes large results around the cache, which saves reading the lines that they replace. */
#include "ompi/mca/coll/sm/sm.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

/* Whole cache lines, to an aligned address. */
static void stream_lines(char *to, const char *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(__m128i)) {
        _mm_stream_si128((void *) (to + at), _mm_loadu_si128((const void *) (from + at)));
    }
    _mm_sfence();
}
#else
/* Arm cores notice a run of whole lines by themselves. */
static void stream_lines(char *to, const char *from, size_t bytes)
{
    memcpy(to, from, bytes);
}
#endif

void coll_sm_deliver(void *to, const void *from, size_t bytes, size_t total)
{
    if (total < coll_sm_settings.streaming_minimum || bytes < OPAL_CACHE_LINE) {
        memcpy(to, from, bytes);
        return;
    }
    size_t head = -(uintptr_t) to % OPAL_CACHE_LINE;
    size_t tail = head + (bytes - head) / OPAL_CACHE_LINE * OPAL_CACHE_LINE;
    memcpy(to, from, head);
    stream_lines((char *) to + head, (const char *) from + head, tail - head);
    memcpy((char *) to + tail, (const char *) from + tail, bytes - tail);
}
