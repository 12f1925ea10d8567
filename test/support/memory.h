/* Memory of every kind for tests, from a driver that is opened at run time.
 *
 * Host memory never touches the driver. The other kinds start it on first use, and make the
 * primary context of device (local rank modulo the number of devices) current in a thread that has
 * none. Any failure ends the test with a message. All of it is safe from any thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum memory_kind {
    MEMORY_HOST,
    MEMORY_DEVICE,
    MEMORY_INTERIOR, /* inside a larger device allocation, aligned to 16 bytes and no more */
    MEMORY_MANAGED,
    MEMORY_PINNED,
    MEMORY_POOL,         /* from cuMemAllocAsync */
    MEMORY_VMM,          /* across two mappings that cannot be exported */
    MEMORY_VMM_EXPORTED, /* across two mappings that can be, as descriptors */
    MEMORY_KIND_COUNT,
} memory_kind_t;

/* Whether a device can be used. Starts the driver, but makes no context. */
bool memory_has_device(void);

/* How many of the kinds, from the first on, can be had: all of them, or 1. Starts the driver. */
int memory_kind_count(void);

/* Exits with 77, the code for a skipped test, unless memory_has_device. */
void memory_require_device(void);

/* Makes the primary context of a device current in this thread. */
void memory_use_device(int device);

const char *memory_kind_name(memory_kind_t kind);

/* Contents are undefined. Never NULL, even for no bytes. */
void *memory_allocate(memory_kind_t kind, size_t bytes);

/* The same, holding a copy of host data. */
void *memory_duplicate(memory_kind_t kind, const void *data, size_t bytes);

/* Takes what the two above gave, or NULL. */
void memory_free(void *memory);

/* Between host data and any part of memory from above. The data has landed on return. They wait for
 * no stream but their own, so they do not hide a transfer that the library left unfinished. */
void memory_write(void *to, const void *data, size_t bytes);
void memory_read(void *data, const void *from, size_t bytes);
void memory_fill(void *to, int byte, size_t bytes);

/* The driver itself, for tests of CUDA behaviour:
 *
 *     DRIVER(cuCtxSynchronize)()                 gives the CUresult
 *     MUST(cuMemGetInfo, &available, &total);    ends the test unless the call succeeds
 */
#if __has_include(<cuda.h>)
#include <cuda.h>

#define MEMORY_HAS_CUDA 1
#define MEMORY_QUOTE(symbol) #symbol
#define DRIVER(function) ((__typeof__(&(function))) memory_driver_symbol(MEMORY_QUOTE(function)))
#define MUST(function, ...) memory_check(DRIVER(function)(__VA_ARGS__), #function, __LINE__)

void *memory_driver_symbol(const char *name);
void memory_check(CUresult result, const char *function, int line);
#else
#define MEMORY_HAS_CUDA 0
#endif
