/* The library lock keeps threads apart while its reservation ends, however that comes about.
 *
 * run: unit
 */
#include "opal/util/lock.h"
#include "test/support/check.h"
#include "test/support/deny.h"

#include <linux/membarrier.h>
#include <sys/wait.h>

enum { TRIALS = 8, OTHERS = 2, TURNS = 20000, STEPS_INSIDE = 20 };

static volatile long count;
static int others_done;

/* Loses an increment if two threads are in it at once. */
static void increment(void)
{
    long seen = count;
    for (int step = 0; step < STEPS_INSIDE; step++) {
        CHECK_EQUAL(count, seen);
    }
    count = seen + 1;
}

static void *queue_for_turns(OPAL_UNUSED void *unused)
{
    for (int turn = 0; turn < TURNS; turn++) {
        opal_lock();
        increment();
        others_done += turn == TURNS - 1;
        opal_unlock();
    }
    return NULL;
}

static void *take_free_turns(OPAL_UNUSED void *unused)
{
    for (int turn = 0; turn < TURNS;) {
        if (opal_lock_if_unwanted()) {
            increment();
            others_done += ++turn == TURNS;
            opal_unlock();
        }
    }
    return NULL;
}

static void leave_and_return(void)
{
    opal_unlock();
    opal_lock();
}

typedef struct trial {
    bool shares;
    enum { ALLOWED, DENIED_BEFORE, DENIED_AFTER } fence;
    unsigned denied_command; /* afterwards; 0 for all */
    void *(*other)(void *);
    void (*between_turns)(void); /* NULL if the first thread takes none */
} trial_t;

static void run(trial_t trial)
{
    pthread_t threads[OTHERS];
    long own_turns = 0;
    CHECK(trial.fence != DENIED_BEFORE || deny(SYS_membarrier));
    opal_lock_enable();
    CHECK(trial.fence != DENIED_AFTER || deny_with(SYS_membarrier, trial.denied_command));
    if (trial.shares) {
        opal_lock_share();
    }
    for (int i = 0; i < OTHERS; i++) {
        CHECK_EQUAL(pthread_create(&threads[i], NULL, trial.other, NULL), 0);
    }
    for (; trial.between_turns && others_done < OTHERS; own_turns++) {
        increment();
        trial.between_turns();
    }
    opal_unlock();
    for (int i = 0; i < OTHERS; i++) {
        pthread_join(threads[i], NULL);
    }
    opal_lock();
    CHECK_EQUAL(count, own_turns + (long) OTHERS * TURNS);
}

/* A process has one reservation. Returns the child's status. */
static int run_in_child(trial_t trial, FILE *errors)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        CHECK(dup2(fileno(errors), STDERR_FILENO) >= 0);
        run(trial);
        _exit(0);
    }
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    return status;
}

static void check(trial_t trial)
{
    CHECK_EQUAL(run_in_child(trial, stderr), 0);
}

static void check_denied_fence(unsigned command)
{
    trial_t trial = {.other = queue_for_turns, .between_turns = leave_and_return};
    trial.fence = DENIED_BEFORE;
    check(trial);

    char text[512] = "";
    FILE *errors = tmpfile();
    CHECK(errors);
    trial.fence = DENIED_AFTER;
    trial.denied_command = command;
    CHECK(run_in_child(trial, errors) != 0);
    CHECK(pread(fileno(errors), text, sizeof text - 1, 0) > 0);
    CHECK_CONTAINS(text, "membarrier system call is no longer allowed");
    fclose(errors);
}

int main(void)
{
    for (int i = 0; i < TRIALS; i++) {
        check((trial_t){.other = queue_for_turns});
        check((trial_t){.other = queue_for_turns, .between_turns = leave_and_return});
        check((trial_t){.other = queue_for_turns, .between_turns = opal_lock_pass});
        check((trial_t){.shares = true, .other = take_free_turns});
        check(
            (trial_t){.shares = true, .other = queue_for_turns, .between_turns = leave_and_return});
    }
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0) > 0 && deny(SYS_reboot)) {
        check_denied_fence(0);
        /* The race that the fence closes is too rare to provoke, but this shows that it is run. */
        check_denied_fence(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    }
    return 0;
}
