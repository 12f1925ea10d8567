/* Why the jobs on this node end, and the killing of what is left of them. */
#pragma once

#include "opal/util/clock.h"
#include "opal/util/compiler.h"

/* How long ranks have to exit. After a fault the job must be gone within a second. */
enum { MPIRUN_GRACE_AFTER_FAULT = 300 * OPAL_MILLISECOND };

/* A rank that fails makes its peers fail, and their news can arrive first. So a later cause
 * replaces an earlier one if it ranks higher. */
typedef enum mpirun_cause {
    MPIRUN_CAUSE_NONE,
    MPIRUN_CAUSE_EXIT_CODE, /* of a rank that had finalized; the others run on */
    MPIRUN_CAUSE_FAULT,
    MPIRUN_CAUSE_CRASH,
    MPIRUN_CAUSE_ORDER, /* a signal to mpirun, or the timeout */
} mpirun_cause_t;

/* Notes a cause, with the text to print at the end, or NULL. From a fault up, the ranks are sent
 * `signal` if they have had none yet, and are killed soon after. */
void mpirun_end(mpirun_cause_t cause, int signal, int exit_code, const char *text);

bool mpirun_is_ending(void);

/* Whether mpirun has sent the ranks this signal to end them. */
bool mpirun_ending_sent(int signal);

/* Kills the ranks if their time is up, or in any case with `now`. */
void mpirun_ending_enforce(bool now);

/* Prints the cause unless `quiet`, and returns mpirun's exit code. */
int mpirun_ending_report(bool quiet);

/* "SIGKILL (Killed)". Lasts until the next call. */
const char *mpirun_signal_name(int signal);
