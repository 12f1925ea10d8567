/* Keeps the cause of the end, and escalates from a signal to a kill. */
#include "ompi/tools/mpirun/ending.h"

#include "ompi/tools/mpirun/groups.h"
#include "opal/util/log.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

/* A signal from the user may ask for a checkpoint. */
static const uint64_t grace_after_order = 3 * (uint64_t) OPAL_SECOND;

static struct {
    mpirun_cause_t cause;
    int exit_code;
    char text[1024];
    int signal_sent;
    uint64_t kill_at;
    bool killed;
} ending;

void mpirun_end(mpirun_cause_t cause, int signal, int exit_code, const char *text)
{
    /* An order does not hide a fault that came before it. */
    if (cause > ending.cause && !(cause == MPIRUN_CAUSE_ORDER && mpirun_is_ending())) {
        ending.cause = cause;
        ending.exit_code = exit_code;
        snprintf(ending.text, sizeof ending.text, "%s", text ? text : "");
    }
    if (cause >= MPIRUN_CAUSE_FAULT && !mpirun_is_ending()) {
        ending.signal_sent = signal;
        ending.kill_at = opal_now() + (cause == MPIRUN_CAUSE_ORDER ? grace_after_order
                                                                   : MPIRUN_GRACE_AFTER_FAULT);
        mpirun_groups_signal(signal);
        mpirun_groups_signal(SIGCONT);
    }
}

bool mpirun_is_ending(void)
{
    return ending.signal_sent != 0;
}

bool mpirun_ending_sent(int signal)
{
    return signal == ending.signal_sent || (signal == SIGKILL && ending.killed);
}

void mpirun_ending_enforce(bool now)
{
    if (mpirun_is_ending() && (now || opal_now() >= ending.kill_at)) {
        ending.killed = true;
        mpirun_groups_signal(SIGKILL);
    }
}

int mpirun_ending_report(bool quiet)
{
    if (*ending.text && !quiet) {
        opal_log("%s", ending.text);
    }
    return ending.exit_code;
}

const char *mpirun_signal_name(int signal)
{
    static char name[80];
    const char *letters = sigabbrev_np(signal);
    if (letters) {
        snprintf(name, sizeof name, "SIG%s (%s)", letters, strsignal(signal));
    } else {
        snprintf(name, sizeof name, "signal %d", signal);
    }
    return name;
}
