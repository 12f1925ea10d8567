/* Large messages arrive when the kernel begins to deny single copy, as a container's filter does.
 *
 * run: -n 2 --mca pml ob1 --mca btl self,sm -- from-the-start
 * run: -n 2 --mca pml ob1 --mca btl self,sm -- later
 */
#include "opal/runtime/board.h"
#include "test/p2p/transfer.h"
#include "test/support/deny.h"

enum { BYTES = 1 << 20 };

static void both_ways(void)
{
    for (int i = 0; i < 6; i++) {
        transfer_run(&(transfer_t){
            .source = i % 2, .destination = 1 - i % 2, .bytes = BYTES, .room = BYTES});
    }
}

int main(int argc, char **argv)
{
    if (!deny(SYS_reboot)) {
        skip_test("this system has no seccomp filters");
    }
    MPI_Init(&argc, &argv);
    if (argc > 1 && strcmp(argv[1], "later") == 0) {
        both_ways();
        CHECK(world_rank() == 1 || deny(SYS_process_vm_writev));
        both_ways();
    }
    CHECK(deny(SYS_process_vm_readv));
    uint64_t single_copies = opal_path_traffic[OPAL_PATH_SINGLE_COPY].messages;
    both_ways();
    CHECK_EQUAL(opal_path_traffic[OPAL_PATH_SINGLE_COPY].messages, single_copies);
    return MPI_Finalize();
}
