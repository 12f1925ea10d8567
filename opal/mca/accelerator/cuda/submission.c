/* A lock that can be taken from a thread that has had it for long. */
#include "opal/mca/accelerator/cuda/submission.h"

#include "opal/mca/accelerator/cuda/user_stream.h"
#include "opal/runtime/progress.h"
#include "opal/util/clock.h"

enum { SPIN_FOR = 20 * OPAL_MICROSECOND, PATIENCE = 10 * OPAL_MILLISECOND };

/* Zero while it is free. */
static _Atomic uint64_t taken_at;
static OPAL_THREAD_LOCAL uint64_t own_taking;

void cuda_submission_begin(void)
{
    while (!own_taking && cuda_user_streams_exist()) {
        uint64_t seen = taken_at, now = opal_now();
        if (!seen || now > seen + PATIENCE) {
            own_taking = atomic_compare_exchange_strong(&taken_at, &seen, now) ? now : 0;
        } else if (now > seen + SPIN_FOR) {
            opal_yield();
        }
    }
}

void cuda_submission_end(void)
{
    if (own_taking) {
        atomic_compare_exchange_strong(&taken_at, &own_taking, 0);
        own_taking = 0;
    }
}
