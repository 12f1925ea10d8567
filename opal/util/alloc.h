/* Heap memory for the library's own bookkeeping, released with free.
 *
 * These end the job with a message when memory runs out, so they never return NULL. Memory whose
 * size follows the user's data comes from malloc instead, and running out of it is an error code.
 */
#pragma once

#include "opal/util/compiler.h"

#include <stdlib.h>

/* Zeroed memory for `count` items; `count` may be zero. */
void *opal_alloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));

/* As realloc: the new part is not zeroed. */
void *opal_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

void *opal_duplicate(const void *memory, size_t count, size_t size)
    __attribute__((malloc, returns_nonnull));
char *opal_strdup(const char *text) __attribute__((malloc, returns_nonnull));
char *opal_format(const char *format, ...) OPAL_PRINTF(1, 2)
    __attribute__((malloc, returns_nonnull));

/* Returns `items` with room for at least one more than `used`, doubling `*capacity` as needed. */
void *opal_grow(void *items, size_t used, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));
