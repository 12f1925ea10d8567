/* Persistent requests and allreduces on a stream, directly and as graphs that are replayed.
 *
 * run: gpu -n 3
 * run: standin -n 3 --mca btl tcp,self --mca accelerator_cuda_ipc 0
 * run: standin STANDIN_MPS=1 -n 3
 */

#include "test/support/check.h"
#include "test/support/memory.h"

#include "test/stream/support.h"

#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

enum { COUNT = 5000, REPLAYS = 20, RANK_SUM = 0 + 1 + 2 };

static lane_t lane;

/* The numbers go round the ring, one rank further with each step. */
typedef struct ring {
    int *held, *arriving;
    MPI_Request requests[2];
} ring_t;

static void enqueue_step(ring_t *ring)
{
    MPIX_Startall_enqueue(2, ring->requests);
    MPIX_Waitall_enqueue(2, ring->requests, MPI_STATUSES_IGNORE);
    lane_copy(&lane, ring->held, ring->arriving, COUNT * sizeof(int));
}

/* Rank 2 uses ordinary calls. The others mix two graphs with enqueued calls. */
static void check_ring(void)
{
    ring_t ring = {new_numbers(MEMORY_DEVICE, COUNT, 1000 * lane.rank),
                   new_numbers(MEMORY_DEVICE, COUNT, -1),
                   {0}};
    MPI_Recv_init(ring.arriving, COUNT, MPI_INT, (lane.rank + 2) % 3, 0, lane.comm, ring.requests);
    MPI_Ssend_init(ring.held, COUNT, MPI_INT, (lane.rank + 1) % 3, 0, lane.comm, &ring.requests[1]);
    CUgraphExec graphs[2];
    for (int steps = 1; steps <= 2; steps++) {
        capture_begin(&lane);
        for (int i = 0; i < steps; i++) {
            enqueue_step(&ring);
        }
        graphs[steps - 1] = capture_end(&lane);
    }
    for (int replay = 0; replay < REPLAYS && lane.rank < 2; replay++) {
        MUST(cuGraphLaunch, graphs[replay % 2], lane.stream);
        enqueue_step(&ring);
        MUST(cuGraphLaunch, graphs[!(replay % 2)], lane.stream);
    }
    for (int step = 0; step < 4 * REPLAYS && lane.rank == 2; step++) {
        MPI_Startall(2, ring.requests);
        MPI_Waitall(2, ring.requests, MPI_STATUSES_IGNORE);
        lane_copy(&lane, ring.held, ring.arriving, COUNT * sizeof(int));
        lane_wait(&lane);
    }
    MPI_Request_free(&ring.requests[0]);
    MPI_Request_free(&ring.requests[1]);
    MUST(cuGraphExecDestroy, graphs[0]);
    MUST(cuGraphExecDestroy, graphs[1]);
    lane_wait(&lane);
    CHECK_NUMBERS(ring.held, COUNT, 1000 * ((lane.rank + 2 * 4 * REPLAYS) % 3), 1);
    memory_free(ring.held);
    memory_free(ring.arriving);
}

/* Rank 0 replays a graph, rank 1 enqueues each call, and rank 2 calls MPI_Allreduce. */
static void check_allreduce(int count)
{
    int *numbers = new_numbers(MEMORY_DEVICE, (size_t) count, lane.rank);
    CUgraphExec graph = NULL;
    if (lane.rank == 0) {
        capture_begin(&lane);
        MPIX_Allreduce_enqueue(MPI_IN_PLACE, numbers, count, MPI_INT, MPI_SUM, lane.comm);
        graph = capture_end(&lane);
    }
    for (int i = 0; i < 3; i++) {
        if (lane.rank == 0) {
            MUST(cuGraphLaunch, graph, lane.stream);
        } else if (lane.rank == 1) {
            MPIX_Allreduce_enqueue(MPI_IN_PLACE, numbers, count, MPI_INT, MPI_SUM, lane.comm);
        } else {
            MPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_INT, MPI_SUM, lane.comm);
        }
    }
    lane_wait(&lane);
    CHECK_NUMBERS(numbers, (size_t) count, 9 * RANK_SUM, 27);
    if (graph) {
        MUST(cuGraphExecDestroy, graph);
    }
    memory_free(numbers);
}

static void *open_later(void *gate)
{
    usleep(50000);
    gate_open(gate);
    return NULL;
}

/* In rank 1 the host comes to MPI_Allreduce before the graph does, and in the others after it. */
static void check_allreduce_after_launch(int count)
{
    gate_t *gate = memory_allocate(MEMORY_PINNED, sizeof *gate);
    int *replayed = new_numbers(MEMORY_DEVICE, (size_t) count, lane.rank);
    int *called = new_numbers(MEMORY_HOST, (size_t) count, 100 * lane.rank);
    capture_begin(&lane);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, replayed, count, MPI_INT, MPI_SUM, lane.comm);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, replayed, count, MPI_INT, MPI_SUM, lane.comm);
    CUgraphExec graph = capture_end(&lane);
    MPI_Allreduce(MPI_IN_PLACE, called, count, MPI_INT, MPI_SUM, lane.comm);

    pthread_t opener;
    gate_close(&lane, gate);
    MUST(cuGraphLaunch, graph, lane.stream);
    MUST(cuGraphLaunch, graph, lane.stream);
    CHECK(pthread_create(&opener, NULL, open_later, gate) == 0);
    for (int i = 0; i < 20 && lane.rank != 1; i++) { /* the stand-in works when it is asked */
        gate_open(gate);
        (void) DRIVER(cuStreamQuery)(lane.stream);
        usleep(500);
    }
    MPI_Allreduce(MPI_IN_PLACE, called, count, MPI_INT, MPI_SUM, lane.comm);
    pthread_join(opener, NULL);
    lane_wait(&lane);
    CHECK_NUMBERS(replayed, (size_t) count, 27 * RANK_SUM, 81);
    CHECK_NUMBERS(called, (size_t) count, 300 * RANK_SUM, 9);
    MUST(cuGraphExecDestroy, graph);
    memory_free(replayed);
    memory_free(called);
    memory_free((void *) gate);
}

/* The pairs have padding, so their image differs from the user's layout. */
static void check_maxloc(void)
{
    struct {
        double value;
        int index;
    } pairs[2] = {{lane.rank, lane.rank}, {-lane.rank, lane.rank}};
    void *in = memory_duplicate(MEMORY_DEVICE, pairs, sizeof pairs);
    MPI_Comm copy; /* which has the same stream */
    MPI_Comm_dup(lane.comm, &copy);
    MPIX_Allreduce_enqueue(in, pairs, 2, MPI_DOUBLE_INT, MPI_MAXLOC, copy);
    MPI_Comm_free(&copy);
    lane_wait(&lane);
    CHECK(pairs[0].value == 2 && pairs[0].index == 2 && pairs[1].value == 0 && pairs[1].index == 0);
    memory_free(in);
}

/* With nobody to talk to, the stream is not held up at all. */
static void check_alone(void)
{
    lane_t alone = lane_on(MPI_COMM_SELF, lane.stream);
    int *in = new_numbers(MEMORY_DEVICE, COUNT, 4), *out = new_numbers(MEMORY_DEVICE, COUNT, -1);
    uint64_t waits = standin() ? standin()->calls("cuStreamBatchMemOp") : 0;
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, in, COUNT, MPI_INT, MPI_SUM, alone.comm);
    MPIX_Send_enqueue(in, COUNT, MPI_INT, MPI_PROC_NULL, 0, alone.comm);
    CHECK(!standin() || standin()->calls("cuStreamBatchMemOp") == waits);
    MPIX_Allreduce_enqueue(in, out, COUNT, MPI_INT, MPI_SUM, alone.comm);
    MPI_Comm_free(&alone.comm);
    MPIX_Stream_free(&alone.handle);
    CHECK_NUMBERS(out, COUNT, 4, 1);
    memory_free(in);
    memory_free(out);
}

/* It has no pattern to launch, so the stream starts the request itself. */
static void check_partitioned(void)
{
    int numbers[4] = {0};
    MPI_Request request = MPI_REQUEST_NULL;
    if (lane.rank == 0) {
        MPI_Psend_init(numbers, 2, 2, MPI_INT, 1, 0, lane.comm, MPI_INFO_NULL, &request);
        for (int first = 1; first <= 2; first++) {
            MPI_Start(&request);
            write_numbers(numbers, 4, first);
            MPI_Pready_range(0, 1, request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
    } else if (lane.rank == 1) {
        MPI_Precv_init(numbers, 1, 4, MPI_INT, 0, 0, lane.comm, MPI_INFO_NULL, &request);
        for (int i = 0; i < 2; i++) {
            MPIX_Start_enqueue(&request);
            MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
        }
        lane_wait(&lane);
        CHECK_NUMBERS(numbers, 4, 2, 1);
    }
    if (lane.rank < 2) {
        MPI_Request_free(&request);
    }
}

static void check_misuse(void)
{
    int number = 0;
    MPI_Request request;
    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_RETURN);
    MPI_Send_init(&number, 1, MPI_INT, MPI_PROC_NULL, 0, lane.comm, &request);
    MPIX_Start_enqueue(&request);
    CHECK_CLASS(MPIX_Start_enqueue(&request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
    capture_begin(&lane);
    CHECK_CLASS(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    MUST(cuGraphExecDestroy, capture_end(&lane));
    CHECK_CLASS(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    lane_wait(&lane);
    MPI_Request_free(&request);
}

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* What the library keeps for a graph goes with the graph. */
static void check_graphs_leave_nothing(void)
{
    int *numbers = new_numbers(MEMORY_DEVICE, 1 << 20, 0);
    size_t before = 0;
    for (int i = 0; i < 12; i++) {
        capture_begin(&lane);
        MPIX_Allreduce_enqueue(MPI_IN_PLACE, numbers, 1 << 20, MPI_INT, MPI_MAX, lane.comm);
        CUgraphExec graph = capture_end(&lane);
        MUST(cuGraphLaunch, graph, lane.stream);
        MUST(cuGraphExecDestroy, graph);
        lane_wait(&lane);
        before = i == 2 ? heap_in_use() : before;
    }
    CHECK(heap_in_use() < before + (32 << 20)); /* each graph has an image of 8 MiB */
    memory_free(numbers);
}

/* A kernel faults, so the stream never reaches a receive that nobody would match. */
static void check_fault_ends_waiting(void)
{
    int number;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPIX_Recv_enqueue(&number, 1, MPI_INT, MPI_ANY_SOURCE, 0, lane.comm, MPI_STATUS_IGNORE);
    standin()->poison(CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK(MPIX_Send_enqueue(&number, 1, MPI_INT, 0, 0, lane.comm) != MPI_SUCCESS);
    MPI_Comm_free(&lane.comm);
    CHECK(MPIX_Stream_free(&lane.handle) != MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    memory_require_device();
    MPI_Init(&argc, &argv);
    int has_cuda, has_hip;
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &has_cuda);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &has_hip);
    CHECK(has_cuda && !has_hip);
    lane = lane_open(MPI_COMM_WORLD);
    check_ring();
    check_allreduce(2);
    check_allreduce(100000);
    check_allreduce_after_launch(2);
    check_allreduce_after_launch(300000);
    check_maxloc();
    check_alone();
    check_partitioned();
    check_graphs_leave_nothing();
    check_misuse();
    if (standin()) {
        check_fault_ends_waiting();
    } else {
        lane_close(&lane);
    }
    MPI_Finalize();
    return 0;
}
