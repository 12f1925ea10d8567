/* What this process holds, for tests of things that must not grow. */
#pragma once

typedef struct usage {
    long descriptors, threads;
    long shared_mappings;
    long heap_bytes;   /* given out by malloc */
    long shared_bytes; /* resident here */
} usage_t;

usage_t usage_now(void);
