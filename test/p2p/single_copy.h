/* Asks the kernel, and not the library, whether two ranks may read each other's memory. */
#pragma once

#include "test/p2p/transfer.h"

#include <sys/syscall.h>
#include <sys/uio.h>

static inline void skip_without_single_copy(void)
{
    struct word {
        pid_t owner;
        void *address;
    } own = {getpid(), &own.owner}, other = own;
    int peer = 1 - world_rank();
    MPI_Sendrecv_replace(&other, sizeof other, MPI_BYTE, peer, 0, peer, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    pid_t seen = 0;
    struct iovec here = {&seen, sizeof seen}, there = {other.address, sizeof seen};
    syscall(SYS_process_vm_readv, other.owner, &here, 1UL, &there, 1UL, 0UL);
    int allowed = seen == other.owner;
    MPI_Allreduce(MPI_IN_PLACE, &allowed, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (!allowed) {
        MPI_Finalize();
        skip_test("process_vm_readv is not allowed here");
    }
}
