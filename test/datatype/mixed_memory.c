/* The user's operations and derived types across host and device, one struct with a block in each,
 * and, on the stand-in, driver calls that do not grow with the pieces of a face.
 *
 * run: -n 2
 * run: gpu -n 2 -- device
 */
#include "test/standin/standin.h"
#include "test/support/check.h"
#include "test/support/memory.h"

static int peer;

/* Items are the second and fourth of every four ints. */
static MPI_Datatype gapped;

static void subtract(void *in, void *inout, MPI_Count *count, MPI_Datatype *datatype)
{
    CHECK(*datatype == gapped);
    for (MPI_Count i = 1; i < 4 * *count; i += 2) {
        ((int *) inout)[i] = ((int *) in)[i] - ((int *) inout)[i];
    }
}

static int *make_ints(memory_kind_t kind, int count, int factor)
{
    int *values = memory_allocate(MEMORY_HOST, count * sizeof(int));
    for (int i = 0; i < count; i++) {
        values[i] = factor * i;
    }
    int *ints = memory_duplicate(kind, values, count * sizeof(int));
    memory_free(values);
    return ints;
}

/* Frees the ints, of which the last in every `period` has the other factor. */
static void check_ints(int *ints, int count, int factor, int period, int other_factor)
{
    int *values = memory_allocate(MEMORY_HOST, count * sizeof(int));
    memory_read(values, ints, count * sizeof(int));
    for (int i = 0; i < count; i++) {
        CHECK_EQUAL(values[i], i * (i % period == period - 1 ? other_factor : factor));
    }
    memory_free(values);
    memory_free(ints);
}

static void check_operation(MPI_Op op, int factor, int count, memory_kind_t in_kind,
                            memory_kind_t inout_kind)
{
    int *in = make_ints(in_kind, 4 * count, 7);
    int *inout = make_ints(inout_kind, 4 * count, 2);
    MPI_Reduce_local(in, inout, count, gapped, op);
    check_ints(in, 4 * count, 7, 2, 7);
    check_ints(inout, 4 * count, 2, 2, factor);
}

static void check_operations(memory_kind_t other)
{
    enum { SEVERAL_STEPS = 530000 };
    MPI_Op op;
    MPI_Datatype pair;
    MPI_Op_create_c(subtract, 0, &op);
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 3}, MPI_INT, &pair);
    MPI_Type_create_resized(pair, 0, 4 * sizeof(int), &gapped);
    MPI_Type_commit(&gapped);
    check_operation(peer ? op : MPI_SUM, peer ? 5 : 9, SEVERAL_STEPS, other, other);
    check_operation(peer ? op : MPI_MAX, peer ? 5 : 7, 10, MEMORY_HOST, other);
    check_operation(peer ? op : MPI_MAX, peer ? 5 : 7, 10, other, MEMORY_HOST);
    MPI_Type_free(&pair);
    MPI_Type_free(&gapped);
    MPI_Op_free(&op);
}

static MPI_Datatype span_both(int *first, int *second, int count)
{
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Get_address(first, &addresses[0]);
    MPI_Get_address(second, &addresses[1]);
    MPI_Type_create_struct(2, (int[]){count, count}, addresses, (MPI_Datatype[]){MPI_INT, MPI_INT},
                           &type);
    MPI_Type_commit(&type);
    return type;
}

/* The blocks swap their kinds of memory on the way, once in a message and once by external32. */
static void check_bottom(memory_kind_t other, int count)
{
    int *blocks[] = {make_ints(MEMORY_HOST, count, 3), make_ints(other, count, 5),
                     make_ints(other, count, 0), make_ints(MEMORY_HOST, count, 0)};
    MPI_Datatype from = span_both(blocks[0], blocks[1], count);
    MPI_Datatype to = span_both(blocks[2], blocks[3], count);
    MPI_Sendrecv(MPI_BOTTOM, 1, from, peer, 0, MPI_BOTTOM, 1, to, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);

    MPI_Aint bytes = 2 * (MPI_Aint) sizeof(int) * count;
    void *packed = memory_allocate(other, bytes);
    memory_fill(blocks[0], 0, count * sizeof(int));
    memory_fill(blocks[1], 0, count * sizeof(int));
    MPI_Pack_external("external32", MPI_BOTTOM, 1, to, packed, bytes, &(MPI_Aint){0});
    MPI_Unpack_external("external32", packed, bytes, &(MPI_Aint){0}, MPI_BOTTOM, 1, from);
    for (int i = 0; i < 4; i++) {
        check_ints(blocks[i], count, 0, 1, i % 2 ? 5 : 3);
    }
    memory_free(packed);
    MPI_Type_free(&from);
    MPI_Type_free(&to);
}

static uint64_t launches_and_copies(void)
{
    static const char *const functions[] = {"cuLaunchKernel", "cuMemcpyAsync", "cuMemcpy2DAsync"};
    uint64_t calls = 0;
    for (size_t i = 0; standin() && i < sizeof functions / sizeof *functions; i++) {
        calls += standin()->calls(functions[i]);
    }
    return calls;
}

static void check_faces(void)
{
    enum { EDGE = 16, PIECES = 64 * 64, CELLS = PIECES * EDGE, FEW = 16 };
    static int places[PIECES];
    for (int i = 0; i < PIECES; i++) {
        places[i] = i * EDGE;
    }
    MPI_Datatype faces[3];
    MPI_Type_vector(PIECES, 1, EDGE, MPI_INT, &faces[0]);
    MPI_Type_create_subarray(3, (int[]){64, 64, EDGE}, (int[]){64, 64, 1}, (int[]){0, 0, 0},
                             MPI_ORDER_C, MPI_INT, &faces[1]);
    MPI_Type_create_indexed_block(PIECES, 1, places, MPI_INT, &faces[2]);
    int *from = make_ints(MEMORY_DEVICE, CELLS, 3);
    for (int i = 0; i < 3; i++) {
        int *to = make_ints(MEMORY_DEVICE, CELLS, 1);
        MPI_Type_commit(&faces[i]);
        uint64_t before = launches_and_copies();
        MPI_Sendrecv(from + EDGE - 1, 1, faces[i], peer, 0, to + EDGE - 1, 1, faces[i], peer, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(launches_and_copies() - before < FEW);
        check_ints(to, CELLS, 1, EDGE, 3);
        MPI_Type_free(&faces[i]);
    }
    memory_free(from);
}

int main(int argc, char **argv)
{
    memory_kind_t other = argc > 1 && memory_has_device() ? MEMORY_DEVICE : MEMORY_HOST;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &peer);
    peer = 1 - peer;
    check_operations(other);
    check_bottom(other, 5);
    check_bottom(other, 100000);
    if (other == MEMORY_DEVICE) {
        check_faces();
    }
    MPI_Finalize();
    return 0;
}
