/* A receiver offers the sender half of a long message, but in an exchange only from a limit on.
 *
 * run: -n 2 --mca pml ob1 --mca btl self,sm -- whole
 * run: -n 2 --mca pml ob1 --mca btl self,sm --mca pml_ob1_shared_exchange_from 1m -- halved
 */
#include "test/p2p/single_copy.h"

#define WORLD MPI_COMM_WORLD

enum { BYTES = 1 << 20 };

static const side_t host = {.kind = MEMORY_HOST};
static ssize_t longest_read;

/* The library calls this in place of the C library's. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long remote_count,
                         unsigned long flags)
{
    ssize_t size =
        syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
    longest_read = size > longest_read ? size : longest_read;
    return size;
}

/* The size of the receiver's longest read. */
static long one_way(void)
{
    longest_read = 0;
    transfer_run(
        &(transfer_t){.destination = 1, .from = host, .to = host, .bytes = BYTES, .room = BYTES});
    long size = longest_read;
    MPI_Bcast(&size, 1, MPI_LONG, 1, WORLD);
    return size;
}

static long both_ways(void)
{
    int other = 1 - world_rank();
    region_t out = region_new(host, BYTES, BYTES, (unsigned) world_rank());
    region_t in = region_new(host, BYTES, 0, 0);
    MPI_Request request;
    longest_read = 0;
    MPI_Isend(out.start, BYTES, MPI_BYTE, other, 0, WORLD, &request);
    MPI_Recv(in.start, BYTES, MPI_BYTE, other, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    region_check(&in, BYTES, (unsigned) other);
    region_free(&in);
    region_free(&out);
    return longest_read;
}

static void cancel_a_send(void)
{
    static char data[BYTES];
    MPI_Request request;
    MPI_Isend(data, BYTES, MPI_BYTE, 1 - world_rank(), 1, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    skip_without_single_copy();
    CHECK_EQUAL(one_way(), BYTES / 2);
    CHECK_EQUAL(both_ways(), strcmp(argv[1], "whole") == 0 ? BYTES : BYTES / 2);
    CHECK_EQUAL(one_way(), BYTES / 2);
    cancel_a_send();
    CHECK_EQUAL(one_way(), BYTES / 2);
    return MPI_Finalize();
}
