/* Keeps freed items of one size for reuse, so that a fast path does not call malloc.
 *
 *     static opal_pool_t requests = {.item_size = sizeof(struct request)};
 *
 * A pool keeps a bounded number, so a burst gives its memory back. It has no lock of its own.
 */
#pragma once

#include "opal/util/compiler.h"

#include <stdlib.h>

/* A sanitizer can see a use after free only if the item is really freed. */
#ifdef __SANITIZE_ADDRESS__
enum { OPAL_POOL_KEEPS = 0 };
#else
enum { OPAL_POOL_KEEPS = 1024 };
#endif

typedef struct opal_pool {
    size_t item_size;
    void *spare; /* linked through each item's first word */
    int spare_count;
} opal_pool_t;

void *opal_pool_fresh(const opal_pool_t *pool) __attribute__((malloc, returns_nonnull));

/* An item with undefined contents. Never NULL. */
static inline void *opal_pool_get(opal_pool_t *pool)
{
    void *item = pool->spare;
    if (OPAL_UNLIKELY(!item)) {
        return opal_pool_fresh(pool);
    }
    pool->spare = *(void **) item;
    pool->spare_count--;
    return item;
}

static inline void opal_pool_put(opal_pool_t *pool, void *item)
{
    if (OPAL_UNLIKELY(pool->spare_count >= OPAL_POOL_KEEPS)) {
        free(item);
        return;
    }
    *(void **) item = pool->spare;
    pool->spare = item;
    pool->spare_count++;
}

/* Frees the spare items. */
void opal_pool_drain(opal_pool_t *pool);
