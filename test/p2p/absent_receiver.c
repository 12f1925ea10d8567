/* A long send that was announced before its receive ends while the receiver stays outside MPI.
 *
 * run: -n 2 --timeout 20 --mca pml ob1 --mca btl self,sm
 */
#include "opal/runtime/board.h"
#include "test/p2p/transfer.h"

#define WORLD MPI_COMM_WORLD

enum { BYTES = 1 << 20 };

static const side_t host = {.kind = MEMORY_HOST};

static bool has_single_copy(void)
{
    transfer_run(
        &(transfer_t){.destination = 1, .from = host, .to = host, .bytes = BYTES, .room = BYTES});
    int copies = (int) opal_path_traffic[OPAL_PATH_SINGLE_COPY].messages;
    MPI_Bcast(&copies, 1, MPI_INT, 1, WORLD);
    return copies > 0;
}

static void exchange(void)
{
    region_t region = region_new(host, BYTES, world_rank() ? 0 : BYTES, 1);
    if (world_rank() == 0) {
        MPI_Send(region.start, BYTES, MPI_BYTE, 1, 0, WORLD);
        CHECK_EQUAL(symlink("nothing", "sent"), 0);
    } else {
        MPI_Request request;
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(region.start, BYTES, MPI_BYTE, 0, 0, WORLD, &request);
        while (unlink("sent") != 0) {
            usleep(1000);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    region_check(&region, BYTES, 1);
    region_free(&region);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    bool can_run = has_single_copy();
    if (can_run) {
        exchange();
    }
    MPI_Finalize();
    if (!can_run) {
        skip_test("process_vm_readv is not allowed here");
    }
    return 0;
}
