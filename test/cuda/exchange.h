/* What the tests of GPU buffers share: two ranks, arrays of ints, and a checked exchange. */
#pragma once

#include "test/standin/standin.h"
#include "test/support/check.h"
#include "test/support/memory.h"

/* Ints: either side of any eager limit. */
enum { SMALL = 3, LARGE = 1 << 18 };

static int rank, other;

static inline void start_pair(void)
{
    int level;
    int ranks;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    other = ranks - 1 - rank;
}

static inline int *new_ints(memory_kind_t kind, size_t count)
{
    return memory_allocate(kind, count * sizeof(int));
}

/* Writes first, first + step, and so on. */
static inline int *fill(int *buffer, size_t count, int first, int step)
{
    int *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = first + step * (int) i;
    }
    memory_write(buffer, values, count * sizeof *values);
    free(values);
    return buffer;
}

#define CHECK_HOLDS(buffer, count, first, step) \
    check_holds(buffer, count, first, step, __FILE__, __LINE__)

static inline void check_holds(const int *buffer, size_t count, int first, int step,
                               const char *file, int line)
{
    int *values = malloc(count * sizeof *values);
    memory_read(values, buffer, count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        check_that(values[i] == first + step * (int) i, file, line, "int %zu of %zu is %d, not %d",
                   i, count, values[i], first + step * (int) i);
    }
    free(values);
}

static inline int swap(const void *out, void *in, int count, MPI_Datatype type)
{
    return MPI_Sendrecv(out, count, type, other, 0, in, count, type, other, 0, MPI_COMM_WORLD,
                        MPI_STATUS_IGNORE);
}

/* Swaps a small and a large message with the other rank, and checks both. */
static inline void exchange(int *out, int *in)
{
    static int round;
    for (int large = 0; large <= 1; large++) {
        int count = large ? LARGE : SMALL;
        round += 10;
        fill(out, count, round + rank, 1);
        fill(in, count, -1, 0);
        CHECK_EQUAL(swap(out, in, count, MPI_INT), MPI_SUCCESS);
        CHECK_HOLDS(in, count, round + other, 1);
    }
}

static inline void exchange_new(memory_kind_t out_kind, memory_kind_t in_kind)
{
    int *out = new_ints(out_kind, LARGE);
    int *in = new_ints(in_kind, LARGE);
    exchange(out, in);
    memory_free(out);
    memory_free(in);
}

static inline MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static inline MPI_Datatype column_type(int rows, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(rows, 1, stride, MPI_INT, &type);
    return committed(type);
}

static inline const char *error_text(int code)
{
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    return text;
}

static inline bool has_context(int ordinal)
{
    CUdevice device;
    unsigned flags;
    int active;
    MUST(cuInit, 0);
    MUST(cuDeviceGet, &device, ordinal);
    MUST(cuDevicePrimaryCtxGetState, device, &flags, &active);
    return active;
}

static inline CUcontext current_context(void)
{
    CUcontext context;
    MUST(cuCtxGetCurrent, &context);
    return context;
}
