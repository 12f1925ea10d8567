/* The monotonic clock, which all processes on a node share. */
#pragma once

#include <stdint.h>
#include <time.h>

enum { OPAL_MICROSECOND = 1000, OPAL_MILLISECOND = 1000000, OPAL_SECOND = 1000000000 };

/* Nanoseconds. */
static inline uint64_t opal_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * OPAL_SECOND + (uint64_t) now.tv_nsec;
}

/* A signal may cut it short. */
static inline void opal_sleep(uint64_t nanoseconds)
{
    struct timespec span = {.tv_sec = (time_t) (nanoseconds / OPAL_SECOND),
                            .tv_nsec = (long) (nanoseconds % OPAL_SECOND)};
    nanosleep(&span, NULL);
}
