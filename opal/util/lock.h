/* The one library lock.
 *
 * The bindings take it, so all code below them holds it unless its header says otherwise. It is
 * not recursive, and costs a test of one flag until opal_lock_enable. It is let go inside
 * opal_wait_step and around every callback of the user's: state may have changed after either.
 */
#pragma once

#include "opal/util/compiler.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct opal_library_lock {
    bool enabled;
    atomic_bool held;
    atomic_int waiters;
} opal_library_lock_t;

extern opal_library_lock_t opal_library_lock;

void opal_lock_contended(void);

static inline void opal_lock(void)
{
    if (opal_library_lock.enabled && OPAL_UNLIKELY(atomic_exchange_explicit(
                                         &opal_library_lock.held, true, memory_order_acquire))) {
        opal_lock_contended();
    }
}

static inline void opal_unlock(void)
{
    if (opal_library_lock.enabled) {
        atomic_store_explicit(&opal_library_lock.held, false, memory_order_release);
    }
}

/* Takes an enabled lock only if no other thread holds it or waits for it. */
bool opal_lock_if_unwanted(void);

/* Makes the lock real from now on. Call it between opal_lock and opal_unlock, before a second
 * thread can enter the library. */
void opal_lock_enable(void);

/* Lets a waiting thread have the lock, if there is one, and takes it back. */
void opal_lock_pass(void);

/* Starts a named thread with all signals blocked, so that the program's handlers stay on its own
 * threads. Returns an error code. */
int opal_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument);
