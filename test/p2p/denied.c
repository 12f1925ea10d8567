/* Large messages arrive when the kernel begins to deny single copy, as a container's filter does.
 *
 * run: -n 2 --mca pml ob1 --mca btl self,sm -- from-the-start
 * run: -n 2 --mca pml ob1 --mca btl self,sm -- later
 */
#include "opal/runtime/board.h"
#include "test/p2p/transfer.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { BYTES = 1 << 20 };

static bool deny(unsigned call)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {.len = sizeof steps / sizeof *steps, .filter = steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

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
