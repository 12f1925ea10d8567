/* Hints that move a cache line to where it will be needed. None of them can fault. */
#pragma once

/* Asks for a line that we are going to write. */
static inline void opal_cache_claim(const void *line)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *) line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Pushes a line out to the shared cache, from where another core gets it sooner than from ours. */
static inline void opal_cache_demote(const void *line)
{
#if defined(__x86_64__)
    /* A processor that does not know it does nothing. */
    __asm__ volatile("cldemote %0" : : "m"(*(const char *) line));
#else
    (void) line;
#endif
}
