/* Fences all threads with membarrier. */
#include "opal/util/fence.h"

#include "opal/util/log.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define HAS_ONE_THREAD __libc_single_threaded
#else
#define HAS_ONE_THREAD false
#endif

static long ask_kernel(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

static void insist(int command)
{
    if (ask_kernel(command) != 0) {
        opal_fatal("a second thread cannot enter MPI, because the membarrier system call is no "
                   "longer allowed (%s). Allow it, or forbid it before MPI is initialized",
                   strerror(errno));
    }
}

bool opal_fence_open(void)
{
    if (HAS_ONE_THREAD) {
        return ask_kernel(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0;
    }
    long commands = ask_kernel(MEMBARRIER_CMD_QUERY);
    return commands > 0 && commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED;
}

void opal_fence_prepare(void)
{
    insist(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void opal_fence_all_threads(void)
{
    insist(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}
