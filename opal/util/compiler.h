/* Compiler hints and the small macros that every file uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define OPAL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define OPAL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define OPAL_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define OPAL_COLD __attribute__((cold, noinline))
#define OPAL_ALWAYS_INLINE inline __attribute__((always_inline))
#define OPAL_NOINLINE __attribute__((noinline))
#define OPAL_UNUSED __attribute__((unused))

/* One load on the fast path. A library opened with dlopen has little such space: keep it small. */
#define OPAL_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define OPAL_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define OPAL_CONTAINER_OF(pointer, type, member) \
    ((type *) (void *) ((char *) (pointer) - (offsetof(type, member))))

enum { OPAL_CACHE_LINE = 64 };

static inline size_t opal_min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t opal_max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t opal_round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* Tells the processor that this is a polling loop. */
static inline void opal_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
