/* A collective between ranks that cannot reach each other fails, and says why.
 *
 * run: -n 3 --mca pml ob1 --mca btl self
 */

#include "test/support/check.h"

static void expect_unreachable(int code)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK(code != MPI_SUCCESS);
    MPI_Error_string(code, text, &length);
    CHECK_CONTAINS(text, "reach");
}

int main(int argc, char **argv)
{
    enum { COUNT = 100000 };
    static int in[COUNT], out[COUNT];
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    /* Enough calls for coll/sm to try to set itself up. */
    for (int i = 0; i < 50; i++) {
        expect_unreachable(MPI_Barrier(MPI_COMM_WORLD));
    }
    expect_unreachable(MPI_Allreduce(in, out, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    MPI_Alltoall_init(in, 1, MPI_INT, out, 1, MPI_INT, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    for (int i = 0; i < 2; i++) {
        MPI_Start(&request);
        expect_unreachable(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    MPI_Request_free(&request);
    MPI_Finalize();
    return 0;
}
