/* Persistent sends and receives that pair up once, and then move their data with no host.
 *
 * run: gpu -n 2
 * run: gpu CUDA_DEVICE_MAX_CONNECTIONS=1 -n 2
 * run: gpu CUDA_DEVICE_MAX_CONNECTIONS=2 -n 2 --mca accelerator_cuda_separate_gpus 1
 * run: standin STANDIN_MPS=1 -n 2
 * run: standin STANDIN_DEVICES=2 STANDIN_HOST_POINTERS=0 -n 2
 * run: standin -n 2 --mca accelerator_cuda_ipc 0 -- matched
 */

#include "test/support/check.h"
#include "test/support/memory.h"

#include "test/stream/support.h"

enum { COUNT = 70001, FEW = 3, MANY_PAIRS = 70 };

static lane_t lane;
static int peer;
static bool has_circuits;

typedef struct swap {
    int *out, *in;
    int count;
    MPI_Request requests[2]; /* the receive, and the send */
} swap_t;

static swap_t new_swap(memory_kind_t kind, int count, int first)
{
    swap_t swap = {.out = new_numbers(kind, (size_t) count, first + lane.rank),
                   .in = new_numbers(kind, (size_t) count, -1),
                   .count = count};
    MPI_Recv_init(swap.in, count, MPI_INT, peer, 0, lane.comm, &swap.requests[0]);
    MPI_Send_init(swap.out, count, MPI_INT, peer, 0, lane.comm, &swap.requests[1]);
    return swap;
}

static void end_swap(swap_t *swap, int first)
{
    free_requests(2, swap->requests);
    lane_wait(&lane);
    CHECK_NUMBERS(swap->in, (size_t) swap->count, first + peer, 1);
    memory_free(swap->out);
    memory_free(swap->in);
}

static void check_memory(memory_kind_t kind)
{
    swap_t swap = new_swap(lane.rank == 1 || kind == MEMORY_POOL ? kind : MEMORY_DEVICE, COUNT, 9);
    uint64_t matched = bytes_on(OPAL_PATH_STAGED) + bytes_on(OPAL_PATH_BOUNCED);
    MPI_Status statuses[2];
    int count;
    MPIX_Startall_enqueue(2, swap.requests);
    MPIX_Waitall_enqueue(2, swap.requests, statuses);
    end_swap(&swap, 9);
    MPI_Get_count(&statuses[0], MPI_INT, &count);
    CHECK(statuses[0].MPI_SOURCE == peer && statuses[0].MPI_TAG == 0 && count == COUNT);
    matched -= bytes_on(OPAL_PATH_STAGED) + bytes_on(OPAL_PATH_BOUNCED);
    CHECK(!has_circuits || kind == MEMORY_HOST || kind == MEMORY_PINNED || matched == 0);
}

/* Each replay takes other data, now and then from a late peer, and with a cudaFree meanwhile. */
static void check_replays(int replays)
{
    int *series = new_numbers(MEMORY_DEVICE, (size_t) replays + FEW, 1000 * lane.rank);
    int *results = new_numbers(MEMORY_DEVICE, (size_t) replays, -1);
    swap_t swap = new_swap(MEMORY_DEVICE, FEW, 0);
    capture_begin(&lane);
    run_in_stream(1, &swap.requests[!lane.rank]);
    run_in_stream(1, &swap.requests[lane.rank]);
    CUgraphExec graph = capture_end(&lane);
    for (int replay = 0; replay < replays; replay++) {
        bool is_special = replay % (replays / 4) == 1;
        void *victim = is_special ? memory_allocate(MEMORY_DEVICE, 4 << 20) : NULL;
        if (is_special && replay / (replays / 4) % 2 == lane.rank) {
            usleep(20000);
        }
        lane_copy(&lane, swap.out, series + replay, FEW * sizeof(int));
        MUST(cuGraphLaunch, graph, lane.stream);
        lane_copy(&lane, results + replay, swap.in + 1, sizeof(int));
        memory_free(victim);
    }
    MUST(cuGraphExecDestroy, graph);
    end_swap(&swap, 999 * peer + replays - 1);
    CHECK_NUMBERS(results, (size_t) replays, 1000 * peer + 1, 1);
    memory_free(series);
    memory_free(results);
}

/* The program's own work lies between the starts and the waits of a graph. */
static void check_work_in_between(memory_kind_t kind)
{
    swap_t swap = new_swap(kind, COUNT, 0), other = new_swap(MEMORY_DEVICE, FEW, 30);
    int *source = new_numbers(MEMORY_DEVICE, COUNT, 20 + lane.rank);
    int *copy = new_numbers(MEMORY_DEVICE, COUNT, -1);
    capture_begin(&lane);
    lane_copy(&lane, swap.out, source, COUNT * sizeof(int));
    MPIX_Startall_enqueue(2, swap.requests);
    lane_copy(&lane, copy, source, COUNT * sizeof(int));
    MPIX_Start_enqueue(&other.requests[0]);
    run_in_stream(1, &other.requests[1]);
    MPIX_Waitall_enqueue(2, swap.requests, MPI_STATUSES_IGNORE);
    MPIX_Wait_enqueue(&other.requests[0], MPI_STATUS_IGNORE);
    lane_copy(&lane, source, swap.in, COUNT * sizeof(int));
    run_in_stream(2, swap.requests);
    CUgraphExec graph = capture_end(&lane);
    for (int replay = 0; replay < 5; replay++) {
        MUST(cuGraphLaunch, graph, lane.stream);
    }
    MUST(cuGraphExecDestroy, graph);
    end_swap(&swap, 20);
    end_swap(&other, 30);
    CHECK_NUMBERS(copy, COUNT, 20 + lane.rank, 1);
    memory_free(source);
    memory_free(copy);
}

/* One rank starts a swap, receives a message and only then waits for the swap. The other sends that
 * message once the swap is over. */
static void check_crossed_waits(int waiter, int message_count)
{
    swap_t swap = new_swap(MEMORY_DEVICE, COUNT, 3);
    int *message = new_numbers(MEMORY_DEVICE, (size_t) message_count, lane.rank);
    for (int round = 0; round < 2; round++) {
        MPIX_Startall_enqueue(2, swap.requests);
        if (lane.rank == waiter) {
            MPIX_Recv_enqueue(message, message_count, MPI_INT, peer, 1, lane.comm,
                              MPI_STATUS_IGNORE);
        }
        MPIX_Wait_enqueue(&swap.requests[1], MPI_STATUS_IGNORE);
        MPIX_Wait_enqueue(&swap.requests[0], MPI_STATUS_IGNORE);
        if (lane.rank != waiter) {
            MPIX_Send_enqueue(message, message_count, MPI_INT, peer, 1, lane.comm);
        }
        run_in_stream(1, &swap.requests[!lane.rank]);
    }
    refuse_launches(true);
    memory_free(memory_allocate(MEMORY_DEVICE, 4 << 20));
    end_swap(&swap, 3);
    refuse_launches(false);
    CHECK_NUMBERS(message, (size_t) message_count, !waiter, 1);
    memory_free(message);
}

/* The rank that copies has started the swap, but its stream is held up before the wait. */
static void check_stream_elsewhere(void)
{
    swap_t swap = new_swap(MEMORY_DEVICE, COUNT, 6);
    gate_t *gate = memory_allocate(MEMORY_PINNED, sizeof *gate);
    MPIX_Start_enqueue(&swap.requests[!lane.rank]);
    if (lane.rank == 0) {
        gate_close(&lane, gate);
        MPIX_Wait_enqueue(&swap.requests[1], MPI_STATUS_IGNORE);
        MPI_Request word;
        int has_come = false;
        for (MPI_Ibarrier(MPI_COMM_WORLD, &word); !has_come; DRIVER(cuStreamQuery)(lane.stream)) {
            MPI_Test(&word, &has_come, MPI_STATUS_IGNORE);
        }
        gate_open(gate);
    } else {
        MPI_Request word;
        MPIX_Wait_enqueue(&swap.requests[0], MPI_STATUS_IGNORE);
        lane_wait(&lane);
        MPI_Ibarrier(MPI_COMM_WORLD, &word);
        MPI_Wait(&word, MPI_STATUS_IGNORE);
    }
    run_in_stream(1, &swap.requests[!lane.rank]);
    run_in_stream(1, &swap.requests[lane.rank]);
    end_swap(&swap, 6);
    memory_free(gate);
}

/* Each bit says whether one rank's start or wait is the host's. */
static void check_host_calls(memory_kind_t kind)
{
    swap_t swap = new_swap(kind, FEW, 0);
    for (int forms = 0; forms < 16; forms++) {
        int own = forms >> 2 * lane.rank;
        write_numbers(swap.out, FEW, 10 * forms + lane.rank);
        (own & 1 ? MPI_Startall : MPIX_Startall_enqueue)(2, swap.requests);
        if (own & 2) {
            lane_wait(&lane);
            MPI_Waitall(2, swap.requests, MPI_STATUSES_IGNORE);
        } else {
            MPIX_Waitall_enqueue(2, swap.requests, MPI_STATUSES_IGNORE);
            lane_wait(&lane);
        }
        CHECK_NUMBERS(swap.in, FEW, 10 * forms + peer, 1);
    }
    end_swap(&swap, 150);
}

/* They have one tag, and the ranks start them in opposite orders. */
static void check_order_of_making(void)
{
    swap_t swaps[MANY_PAIRS];
    MPI_Request requests[2 * MANY_PAIRS];
    for (int i = 0; i < MANY_PAIRS; i++) {
        swaps[i] = new_swap(i % 10 ? MEMORY_DEVICE : MEMORY_HOST, FEW, 10 * i);
        int place = lane.rank ? i : MANY_PAIRS - 1 - i;
        memcpy(&requests[2 * (size_t) place], swaps[i].requests, sizeof swaps[i].requests);
    }
    run_in_stream(2 * MANY_PAIRS, requests);
    for (int i = 0; i < MANY_PAIRS; i++) {
        end_swap(&swaps[i], 10 * i);
    }
}

/* Every other number goes to a receive with wildcards and room to spare, or with too little. */
static void check_types_and_sizes(int room)
{
    int *numbers = new_numbers(MEMORY_DEVICE, 2 * COUNT, -5 * lane.rank);
    MPI_Datatype type;
    MPI_Request request;
    MPI_Status status;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    if (lane.rank == 0) {
        MPI_Send_init(numbers, 1, type, 1, 8, lane.comm, &request);
    } else {
        MPI_Recv_init(numbers, room, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, lane.comm, &request);
    }
    MPI_Type_free(&type);
    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_RETURN);
    MPIX_Start_enqueue(&request);
    MPIX_Wait_enqueue(&request, &status);
    lane_wait(&lane);
    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_ARE_FATAL);
    if (lane.rank == 1) {
        int received = room < COUNT ? room : COUNT;
        CHECK_CLASS(status.MPI_ERROR, room < COUNT ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK(status.MPI_SOURCE == 0 && status.MPI_TAG == 8);
        if (room >= COUNT) { /* MPI does not define what a truncated receive holds. */
            CHECK_NUMBERS(numbers, COUNT, 0, 2);
        }
        CHECK_NUMBERS(numbers + received, 5, received - 5, 1);
    }
    MPI_Request_free(&request);
    memory_free(numbers);
}

static void check_unused_and_misused(void)
{
    swap_t unused = new_swap(MEMORY_DEVICE, FEW, 50);
    free_requests(2, unused.requests);
    swap_t swap = new_swap(MEMORY_DEVICE, FEW, 60);
    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_RETURN);
    MPIX_Startall_enqueue(2, swap.requests);
    CHECK_CLASS(MPIX_Start_enqueue(swap.requests), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Request_free(swap.requests), MPI_ERR_REQUEST);
    capture_begin(&lane);
    CHECK_CLASS(MPIX_Wait_enqueue(swap.requests, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    MUST(cuGraphExecDestroy, capture_end(&lane));
    MPIX_Waitall_enqueue(2, swap.requests, MPI_STATUSES_IGNORE);
    end_swap(&swap, 60);
    memory_free(unused.out);
    memory_free(unused.in);
}

int main(int argc, char **argv)
{
    memory_require_device();
    MPI_Init(&argc, &argv);
    lane = lane_open(MPI_COMM_WORLD);
    lane_assert_pairs(&lane);
    peer = !lane.rank;
    has_circuits = argc == 1;
    for (memory_kind_t kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        check_memory(kind);
    }
    check_replays(standin() ? 100 : 1000);
    check_work_in_between(MEMORY_DEVICE);
    check_work_in_between(MEMORY_POOL);
    for (int waiter = 0; waiter < 2; waiter++) {
        check_crossed_waits(waiter, FEW);
        check_crossed_waits(waiter, COUNT);
    }
    const char *connections = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    int queues = connections ? (int) strtol(connections, NULL, 10) : 8;
    if (queues > 1) { /* These need the library's own streams. */
        check_stream_elsewhere();
        /* With two, as under MPS, a start and a wait that raced in the driver could share one. */
        for (int i = 0; i < (queues == 2 && !standin() ? 50 : 1); i++) {
            check_host_calls(MEMORY_DEVICE);
        }
        check_host_calls(MEMORY_POOL);
        check_order_of_making();
    }
    check_types_and_sizes(COUNT + 100);
    check_types_and_sizes(COUNT - 100);
    check_unused_and_misused();
    lane_close(&lane);
    MPI_Finalize();
    return 0;
}
