/* A memory fence that one thread runs on behalf of all, so that the others need none. */
#pragma once

#include <stdbool.h>

/* Whether the kernel offers it. The other two calls need that. */
bool opal_fence_open(void);

/* Comes before a fence. The first time, it takes 10 to 20 ms if the process already had several
 * threads at opal_fence_open. */
void opal_fence_prepare(void);

/* Returns when every thread of the process has passed a full fence. */
void opal_fence_all_threads(void);
