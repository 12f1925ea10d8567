/* Heap memory that is either had or ends the job. */
#include "opal/util/alloc.h"

#include "opal/util/log.h"
#include "opal/util/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *memory, size_t count, size_t size)
{
    if (!memory) {
        opal_fatal("out of memory: the library could not get %zu items of %zu bytes.\n"
                   "Use less memory in each rank, or raise the limit (ulimit -v).",
                   count, size);
    }
    return memory;
}

void *opal_alloc(size_t count, size_t size)
{
    return checked(count && size ? calloc(count, size) : calloc(1, 1), count, size);
}

void *opal_resize(void *memory, size_t count, size_t size)
{
    return checked(count && size ? reallocarray(memory, count, size) : realloc(memory, 1), count,
                   size);
}

void *opal_duplicate(const void *memory, size_t count, size_t size)
{
    void *copy = opal_resize(NULL, count, size);
    return count && size ? memcpy(copy, memory, count * size) : copy;
}

char *opal_strdup(const char *text)
{
    return opal_duplicate(text, strlen(text) + 1, 1);
}

char *opal_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text, 1, strlen(format));
}

void *opal_grow(void *items, size_t used, size_t *capacity, size_t size)
{
    if (used < *capacity) {
        return items;
    }
    *capacity = opal_max_size(2 * used, 8);
    return opal_resize(items, *capacity, size);
}

void *opal_pool_fresh(const opal_pool_t *pool)
{
    return opal_resize(NULL, 1, pool->item_size);
}

void opal_pool_drain(opal_pool_t *pool)
{
    while (pool->spare) {
        free(opal_pool_get(pool));
    }
}
