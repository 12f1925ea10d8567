/* What is special to coll/sm on the host: the order of its reductions under every method, ranks
 * that run ahead, blocks that are too long, ranks that differ in taking a shortcut, threads, and
 * the cost of many communicators.
 *
 * run: -n 3 -- defaults
 * run: -n 4 -- slices
 * run: -n 4 -- ring
 * run: -n 2 -- single-copy
 * run: -n 4 -- streamed-single-copy
 */
#include "test/support/check.h"
#include "test/support/usage.h"

#include <pthread.h>
#include <stdbool.h>

enum { MOST = 100003, THREADS = 3 };

static const int counts[] = {1, 12, 28, 29, 500, 1031, 20001, MOST};
enum { COUNT_COUNT = sizeof counts / sizeof *counts };

static int rank, ranks;
static bool in_rank_order = true; /* or else round a ring, from any rank */

/* Of such different sizes that any other grouping of a sum gives other bits. */
static float term(int owner, int index)
{
    random_t random = {(uint64_t) owner << 32 | (uint64_t) index};
    return (float) random_between(&random, -9999999, 9999999) /
           (float) (1 << random_below(&random, 12));
}

static float sum_from(int start, int index)
{
    float sum = term(start, index);
    for (int step = 1; step < ranks; step++) {
        sum += term((start + step) % ranks, index);
    }
    return sum;
}

static void check_sums(const float *sums, int first, int count)
{
    for (int i = 0; i < count; i++) {
        bool right = sums[i] == sum_from(0, first + i);
        for (int start = 1; start < ranks && !right && !in_rank_order; start++) {
            right = sums[i] == sum_from(start, first + i);
        }
        CHECK_THAT(right, "sum %d of %d is %a, not %a", i, count, sums[i], sum_from(0, first + i));
    }
}

static float *fill_terms(float *terms, int count)
{
    for (int i = 0; i < count; i++) {
        terms[i] = term(rank, i);
    }
    return terms;
}

static void check_order_of_sums(int count)
{
    static float terms[MOST];
    static float sums[MOST + 1];
    MPI_Allreduce(fill_terms(terms, count), sums + 1, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    check_sums(sums + 1, 0, count);

    /* Another call, in another rank, gives the same bits. */
    MPI_Allreduce(MPI_IN_PLACE, terms, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Bcast(terms, count, MPI_FLOAT, 0, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) {
        CHECK(terms[i] == sums[i + 1]);
    }

    int root = count % ranks;
    fill_terms(terms, count);
    MPI_Reduce(rank == root ? MPI_IN_PLACE : terms, rank == root ? terms : NULL, count, MPI_FLOAT,
               MPI_SUM, root, MPI_COMM_WORLD);
    check_sums(terms, 0, rank == root ? count : 0);

    int block = count / ranks;
    MPI_Reduce_scatter_block(fill_terms(terms, count), sums, block, MPI_FLOAT, MPI_SUM,
                             MPI_COMM_WORLD);
    check_sums(sums, rank * block, block);
    MPI_Reduce_scatter_block(MPI_IN_PLACE, terms, block, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    check_sums(terms, rank * block, block);
}

/* A root need not wait, but must not overwrite what a slow rank has yet to read. */
static void check_running_ahead(int count)
{
    static int values[MOST];
    for (int call = 0; call < 20; call++) {
        if (rank == 1 && call % 10 == 0) {
            usleep(2000);
        }
        values[0] = values[count - 1] = rank == 0 ? call : -1;
        MPI_Bcast(values, count, MPI_INT, 0, MPI_COMM_WORLD);
        CHECK(values[0] == call && values[count - 1] == call);
    }
}

/* The last rank has too little room. It alone fails, and the communicator goes on working. */
static void check_truncation(int count)
{
    static int values[MOST];
    bool cramped = rank == ranks - 1;
    values[0] = values[count - 1] = rank;
    CHECK_CLASS(MPI_Bcast(values, count - cramped, MPI_INT, 0, MPI_COMM_WORLD),
                cramped ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_EQUAL(values[count - 1], cramped ? rank : 0);
    CHECK_EQUAL(values[0], 0);
}

/* Rank `spaced` receives into every other int, so it cannot take the short way with the rest. */
static void check_exchanges(int count, int spaced)
{
    enum { APART = 1000000, MARGIN = 256 };
    int room = 2 * ranks * count + MARGIN;
    int *out = calloc(3 * (size_t) room, sizeof *out);
    CHECK(out);
    int *in[] = {out + room, out + 2 * (size_t) room};
    int step = rank == spaced ? 2 : 1;
    MPI_Datatype item;
    MPI_Type_create_resized(MPI_INT, 0, step * (MPI_Aint) sizeof(int), &item);
    MPI_Type_commit(&item);
    for (int i = 0; i < room; i++) {
        out[i] = APART * rank + i + 1;
    }
    MPI_Alltoall(out, count, MPI_INT, in[0], count, item, MPI_COMM_WORLD);
    MPI_Allgather(out, count, MPI_INT, in[1], count, item, MPI_COMM_WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, out, count, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < room; i++) {
        int index = i / step;
        bool filled = i % step == 0 && index < ranks * count;
        int gathered = APART * (index / count) + index % count + 1;
        CHECK_EQUAL(in[0][i], filled ? gathered + rank * count : 0);
        CHECK_EQUAL(in[1][i], filled ? gathered : 0);
        CHECK(!filled || out[index] == in[0][i]);
    }
    MPI_Type_free(&item);
    free(out);
}

static void *sum_repeatedly(void *comm)
{
    float terms[3000];
    for (int call = 0; call < 30; call++) {
        int count = 1 + call * 100;
        MPI_Allreduce(MPI_IN_PLACE, fill_terms(terms, count), count, MPI_FLOAT, MPI_SUM,
                      *(MPI_Comm *) comm);
        check_sums(terms, 0, count);
    }
    return NULL;
}

static void check_threads(void)
{
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        pthread_create(&threads[i], NULL, sum_repeatedly, &comms[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
}

/* There are more of them than may have shared memory, and more than may fill it. */
static void check_many_communicators(void)
{
    enum { COMMS = 1100, BUSY = 100, COUNT = 32 << 10, MEMORY_LIMIT = 32 << 20 };
    static MPI_Comm comms[COMMS];
    static int values[COUNT];
    usage_t before = usage_now();
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        int count = i < BUSY ? COUNT : 1;
        for (int call = 0; call < (i < BUSY ? 2 : 1); call++) {
            values[count - 1] = i;
            MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_BOR, comms[i]);
            CHECK_EQUAL(values[count - 1], i);
        }
    }
    usage_t during = usage_now();
    CHECK(during.descriptors <= before.descriptors + 2);
    CHECK(during.shared_bytes <= before.shared_bytes + (long) ranks * MEMORY_LIMIT);
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_free(&comms[i]);
    }
    CHECK(usage_now().shared_mappings <= before.shared_mappings + 2L * ranks);
}

/* Makes one method take what it would not by default. */
static void favour(const char *method)
{
    if (strcmp(method, "slices") == 0) {
        setenv("OMPI_MCA_coll_sm_slice_size", "4k", 1);
        setenv("OMPI_MCA_coll_sm_ring_minimum", "1g", 1);
        setenv("OMPI_MCA_coll_sm_streaming_minimum", "1", 1);
        setenv("OMPI_MCA_common_sm_single_copy", "0", 1);
    } else if (strcmp(method, "ring") == 0) {
        setenv("OMPI_MCA_coll_sm_slice_size", "4k", 1);
        in_rank_order = false;
    } else if (strcmp(method, "single-copy") == 0) {
        setenv("OMPI_MCA_coll_sm_single_copy_minimum", "200", 1);
    } else if (strcmp(method, "streamed-single-copy") == 0) {
        setenv("OMPI_MCA_coll_sm_single_copy_minimum", "200", 1);
        setenv("OMPI_MCA_coll_sm_streaming_minimum", "1", 1);
        in_rank_order = false;
    } else {
        in_rank_order = false;
    }
}

int main(int argc, char **argv)
{
    int provided;
    setenv("OMPI_MCA_coll_sm_warm_up", "0", 1);
    favour(argv[1]);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < COUNT_COUNT; i++) {
        check_order_of_sums(counts[i]);
        check_running_ahead(counts[i]);
        check_truncation(counts[i] + (counts[i] == 1));
        check_exchanges(counts[i], MPI_PROC_NULL);
    }
    for (int count = 1; count < 32; count++) {
        check_exchanges(count, MPI_PROC_NULL);
        check_exchanges(count, count % ranks);
    }
    check_threads();
    if (strcmp(argv[1], "defaults") == 0) {
        check_many_communicators();
    }
    return MPI_Finalize();
}
