/* Enqueued sends and receives: order, memory, datatypes, ordinary peers, errors and deadlocks.
 *
 * run: gpu -n 2 --mca mpi_stream_window 64k --mca mpi_stream_pinned_buffer 0 --mca accelerator_cuda_sync_before_call 1
 * run: gpu CUDA_DEVICE_MAX_CONNECTIONS=1 -n 2
 * run: standin -n 2 --mca accelerator_cuda_kernels 0
 * run: standin STANDIN_MPS=1 -n 2 --mca mpi_stream_device_buffer 1m
 * run: standin -n 2 --mca accelerator_cuda_ipc 0
 */

#include "test/support/check.h"
#include "test/support/memory.h"

#include "test/stream/support.h"

enum { SMALL = 3, MEDIUM = 50001, LARGE = 600001, QUEUED = 1500 };

static lane_t lane;
static int peer;
static gate_t *gate;

/* The calls return while the stream is held up, and the data is what the stream then makes. */
static void check_order(memory_kind_t kind, size_t count)
{
    bool by_stream = kind != MEMORY_HOST;
    int *source = new_numbers(MEMORY_DEVICE, count, 100 * lane.rank);
    int *out = new_numbers(kind, count, -1), *in = new_numbers(kind, count, -1);
    int *result = by_stream ? new_numbers(MEMORY_DEVICE, count, -1) : in;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (count == LARGE) { /* An ordinary call changes how the driver treats copies of the memory. */
        MPI_Bcast(in, (int) count, MPI_INT, 0, MPI_COMM_WORLD);
    }
    gate_close(&lane, gate);
    if (by_stream) {
        lane_copy(&lane, out, source, count * sizeof(int));
    }
    MPIX_Irecv_enqueue(in, (int) count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, lane.comm, requests);
    MPIX_Isend_enqueue_c(out, (MPI_Count) count, MPI_INT, peer, 7, lane.comm, &requests[1]);
    MPIX_Waitall_enqueue(2, requests, statuses);
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    if (by_stream) {
        lane_copy(&lane, result, in, count * sizeof(int));
    } else {
        write_numbers(out, count, 100 * lane.rank);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    gate_open(gate);
    lane_wait(&lane);

    int received;
    MPI_Get_count(&statuses[0], MPI_INT, &received);
    CHECK(statuses[0].MPI_SOURCE == peer && statuses[0].MPI_TAG == 7 && received == (int) count);
    CHECK_NUMBERS(result, count, 100 * peer, 1);
    memory_free(by_stream ? result : NULL);
    memory_free(source);
    memory_free(out);
    memory_free(in);
}

/* More is under way than the stream's pinned buffer holds, and the waits come in another order than
 * the starts. Meanwhile a graph runs that was captured before. */
static void check_overlapping_exchanges(void)
{
    enum { COUNT = 150000, EXCHANGES = 12 };
    int *out[EXCHANGES + 1], *in[EXCHANGES + 1];
    MPI_Request requests[EXCHANGES + 1][2];
    CUgraphExec graph = NULL;
    for (int i = 0; i <= EXCHANGES; i++) {
        out[i] = new_numbers(MEMORY_DEVICE, COUNT, 1000 * i + lane.rank);
        in[i] = new_numbers(MEMORY_DEVICE, COUNT, -1);
    }
    capture_begin(&lane);
    for (int i = 0; i <= EXCHANGES; i++) {
        MPIX_Irecv_enqueue(in[i], COUNT, MPI_INT, peer, i, lane.comm, &requests[i][0]);
        MPIX_Isend_enqueue(out[i], COUNT, MPI_INT, peer, i, lane.comm, &requests[i][1]);
        if (i % 3 == 0) {
            MPIX_Waitall_enqueue(2, requests[i], MPI_STATUSES_IGNORE);
        }
        graph = graph ? graph : capture_end(&lane);
    }
    MUST(cuGraphLaunch, graph, lane.stream);
    for (int i = EXCHANGES; i > 0; i--) {
        MPIX_Waitall_enqueue(2, requests[i], MPI_STATUSES_IGNORE);
    }
    lane_wait(&lane);
    MUST(cuGraphExecDestroy, graph);
    for (int i = 0; i <= EXCHANGES; i++) {
        CHECK_NUMBERS(in[i], COUNT, 1000 * i + peer, 1);
        memory_free(out[i]);
        memory_free(in[i]);
    }
}

/* Every other number goes to every third place, with room to spare that must stay as it is. */
static void check_datatypes(memory_kind_t kind, int count)
{
    size_t length = 3 * ((size_t) count + 2);
    int *numbers = new_numbers(kind, length, 1000 * lane.rank);
    int *places = malloc(length * sizeof(int));
    for (int i = 0; i < count + 2; i++) {
        places[i] = 3 * i + i % 2;
    }
    MPI_Datatype type;
    if (lane.rank == 0) {
        MPI_Type_vector(count, 1, 2, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPIX_Send_enqueue(numbers, 1, type, 1, 0, lane.comm);
    } else {
        MPI_Type_create_indexed_block(count + 2, 1, places, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPIX_Recv_enqueue(numbers, 1, type, 0, 0, lane.comm, MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&type);
    lane_wait(&lane);
    memory_read(places, numbers, length * sizeof(int));
    for (int i = 0; i < (int) length; i++) {
        bool received = lane.rank == 1 && i / 3 < count && i % 3 == i / 3 % 2;
        CHECK_EQUAL(places[i], received ? i / 3 * 2 : 1000 * lane.rank + i);
    }
    free(places);
    memory_free(numbers);
}

static void check_host_and_device_in_one_type(void)
{
    int *parts[2] = {new_numbers(MEMORY_HOST, SMALL, lane.rank),
                     new_numbers(MEMORY_DEVICE, SMALL, 50 + lane.rank)};
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(2, SMALL, (MPI_Aint[]){(MPI_Aint) parts[0], (MPI_Aint) parts[1]},
                                   MPI_INT, &type);
    MPI_Type_commit(&type);
    if (lane.rank == 0) {
        MPIX_Send_enqueue(MPI_BOTTOM, 1, type, 1, 0, lane.comm);
    } else {
        MPIX_Recv_enqueue(MPI_BOTTOM, 1, type, 0, 0, lane.comm, MPI_STATUS_IGNORE);
    }
    lane_wait(&lane);
    CHECK_NUMBERS(parts[0], SMALL, 0, 1);
    CHECK_NUMBERS(parts[1], SMALL, 50, 1);
    MPI_Type_free(&type);
    memory_free(parts[0]);
    memory_free(parts[1]);
}

/* Rank 1 uses ordinary calls. Rank 0 mixes the two kinds of start and wait. */
static void check_ordinary_calls(int count)
{
    int *numbers = new_numbers(MEMORY_DEVICE, (size_t) count, 5 * lane.rank), word = 0;
    if (lane.rank == 1) {
        MPI_Sendrecv_replace(numbers, count, MPI_INT, 0, 1, 0, 2, lane.comm, MPI_STATUS_IGNORE);
        MPI_Send(&count, 1, MPI_INT, 0, 3, lane.comm);
    } else {
        MPI_Request requests[3];
        MPIX_Isend_enqueue(numbers, count, MPI_INT, 1, 2, lane.comm, &requests[0]);
        MPI_Request_free(&requests[0]);
        MPIX_Irecv_enqueue(numbers, count, MPI_INT, 1, 1, lane.comm, &requests[0]);
        MPIX_Irecv_enqueue(&word, 1, MPI_INT, 1, 99, lane.comm, &requests[1]);
        MPI_Cancel(&requests[1]);
        MPI_Irecv(&word, 1, MPI_INT, 1, 3, lane.comm, &requests[2]);
        MPIX_Wait_enqueue(&requests[2], MPI_STATUS_IGNORE);
        lane_wait(&lane);
        CHECK_EQUAL(word, count);
        MPI_Status statuses[3];
        int cancelled;
        MPI_Waitall(3, requests, statuses);
        MPI_Test_cancelled(&statuses[1], &cancelled);
        CHECK(cancelled && statuses[0].MPI_TAG == 1 && requests[0] == MPI_REQUEST_NULL);
    }
    CHECK_NUMBERS(numbers, (size_t) count, 5 * peer, 1);
    memory_free(numbers);
}

static void check_long_queue(void)
{
    int *numbers = new_numbers(MEMORY_DEVICE, QUEUED, lane.rank ? -QUEUED : 0);
    for (int i = 0; i < QUEUED; i++) {
        if (lane.rank == 0) {
            MPIX_Send_enqueue(numbers + i, 1, MPI_INT, 1, 0, lane.comm);
        } else {
            MPIX_Recv_enqueue(numbers + i, 1, MPI_INT, 0, 0, lane.comm, MPI_STATUS_IGNORE);
        }
    }
    lane_wait(&lane);
    CHECK_NUMBERS(numbers, QUEUED, 0, 1);
    memory_free(numbers);
}

/* Rank 1 is inside a driver call that waits for its stream by the time that the data comes. Just
 * before, rank 0 frees memory that rank 1 has mapped. */
static void check_program_waits_in_driver(bool by_freeing)
{
    int *numbers = new_numbers(MEMORY_DEVICE, LARGE, lane.rank);
    int *victim = new_numbers(MEMORY_DEVICE, LARGE, 0);
    MPI_Sendrecv(victim, LARGE, MPI_INT, peer, 0, numbers, LARGE, MPI_INT, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    if (lane.rank == 0) {
        write_numbers(numbers, LARGE, 33);
        MPI_Barrier(MPI_COMM_WORLD);
        memory_free(victim);
        for (double start = MPI_Wtime(); MPI_Wtime() - start < 0.03; usleep(1000)) {
            MPI_Iprobe(peer, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
        }
        MPIX_Send_enqueue(numbers, LARGE, MPI_INT, 1, 0, lane.comm);
    } else {
        MPIX_Recv_enqueue(numbers, LARGE, MPI_INT, 0, 0, lane.comm, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
        if (!by_freeing) {
            CHECK_EQUAL(DRIVER(cuCtxSynchronize)(), CUDA_SUCCESS);
        }
        memory_free(victim);
    }
    lane_wait(&lane);
    CHECK_NUMBERS(numbers, LARGE, 33, 1);
    memory_free(numbers);
}

/* Each rank sends on one stream and receives on another. One of them is the default stream. */
static void check_two_streams(void)
{
    lane_t other = lane_on(MPI_COMM_WORLD, NULL);
    int *in = new_numbers(MEMORY_DEVICE, SMALL, -1), *out = new_numbers(MEMORY_DEVICE, SMALL, 8);
    const lane_t *sender = lane.rank ? &lane : &other, *receiver = lane.rank ? &other : &lane;
    MPIX_Send_enqueue(out, SMALL, MPI_INT, peer, 0, sender->comm);
    MPIX_Recv_enqueue(in, SMALL, MPI_INT, peer, 0, receiver->comm, MPI_STATUS_IGNORE);
    lane_close(&other); /* which waits for the device */
    CHECK_NUMBERS(in, SMALL, 8, 1);
    memory_free(in);
    memory_free(out);
}

/* The first ordinary call on some memory would wait for the device, whose stream waits for us. */
static void check_ordinary_call_meanwhile(memory_kind_t kind)
{
    lane_t legacy = lane_on(MPI_COMM_WORLD, NULL);
    int *fresh = new_numbers(kind, 1, 0), word = -1;
    MPI_Request request;
    MPIX_Recv_enqueue(&word, 1, MPI_INT, peer, 0, legacy.comm, MPI_STATUS_IGNORE);
    MPI_Irecv(fresh, 1, MPI_INT, peer, 1, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Send(&lane.rank, 1, MPI_INT, peer, 0, legacy.comm);
    lane_close(&legacy);
    CHECK_EQUAL(word, peer);
    memory_free(fresh);
}

static atomic_int handled;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    int error_class;
    MPI_Error_class(*code, &error_class);
    handled = *comm == lane.comm ? error_class : -1;
}

static void truncate_one(const lane_t *on, MPI_Status *status)
{
    int *numbers = new_numbers(MEMORY_DEVICE, SMALL, 10 * on->rank);
    if (on->rank == 0) {
        MPIX_Send_enqueue(numbers, SMALL, MPI_INT, 1, 0, on->comm);
    } else {
        MPIX_Recv_enqueue(numbers, 1, MPI_INT, 0, 0, on->comm, status);
    }
    lane_wait(on);
    CHECK_NUMBERS(numbers + 1, SMALL - 1, 10 * on->rank + 1, 1);
    memory_free(numbers);
}

static void check_late_errors(void)
{
    MPI_Errhandler handler;
    MPI_Status status = {0};
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(lane.comm, handler);
    MPI_Errhandler_free(&handler);
    truncate_one(&lane, &status);
    CHECK_EQUAL(handled, lane.rank ? MPI_ERR_TRUNCATE : 0);
    CHECK_CLASS(status.MPI_ERROR, lane.rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);

    lane_t quiet = lane_on(MPI_COMM_WORLD, lane.stream);
    MPI_Comm_set_errhandler(quiet.comm, MPI_ERRORS_RETURN);
    truncate_one(&quiet, MPI_STATUS_IGNORE);
    CHECK_CLASS(MPIX_Stream_free(&quiet.handle), lane.rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_CLASS(MPIX_Send_enqueue(NULL, 0, MPI_INT, peer, 0, quiet.comm), MPI_ERR_COMM);
    MPI_Comm_free(&quiet.comm);
}

static void check_refusals(void)
{
    int *number = new_numbers(MEMORY_DEVICE, 1, 0);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPIX_Send_enqueue(number, 1, MPI_INT, 0, 0, MPI_COMM_SELF), MPI_ERR_COMM);
    CHECK_CLASS(MPIX_Send_enqueue(number, 1, MPI_INT, 2, 0, lane.comm), MPI_ERR_RANK);
    CHECK_CLASS(MPIX_Send_enqueue(number, 1 << 30, MPI_INT, peer, 0, lane.comm), MPI_ERR_BUFFER);
    CHECK_CLASS(MPIX_Start_enqueue(&request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPIX_Irecv_enqueue(number, 1, MPI_INT, MPI_PROC_NULL, 0, lane.comm, &request);
    CHECK_CLASS(MPIX_Start_enqueue(&request), MPI_ERR_REQUEST);
    MPI_Status status;
    MPIX_Wait_enqueue(&request, &status);
    lane_wait(&lane);
    CHECK_EQUAL(status.MPI_SOURCE, MPI_PROC_NULL);

    /* Where ranks take turns it is a copy and a wait, and otherwise a kernel. */
    const char *const calls[] = {"cuMemcpyAsync", "cuStreamBatchMemOp", "cuLaunchKernel"};
    for (int i = getenv("STANDIN_MPS") ? 2 : 0; i < (getenv("STANDIN_MPS") ? 3 : 2) && standin();
         i++) {
        standin()->fail(calls[i], CUDA_ERROR_OUT_OF_MEMORY, 0, 1);
        CHECK(MPIX_Isend_enqueue(number, 1, MPI_INT, peer, 0, lane.comm, &request) != MPI_SUCCESS);
        CHECK(request == MPI_REQUEST_NULL);
        lane_wait(&lane);
    }
    memory_free(number);
}

int main(int argc, char **argv)
{
    memory_require_device();
    MPI_Init(&argc, &argv);
    lane = lane_open(MPI_COMM_WORLD);
    peer = !lane.rank;
    gate = memory_allocate(MEMORY_PINNED, sizeof *gate);
    check_ordinary_call_meanwhile(MEMORY_DEVICE);
    check_ordinary_call_meanwhile(MEMORY_POOL);
    for (memory_kind_t kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        check_order(kind, SMALL);
        check_order(kind, MEDIUM);
        check_order(kind, LARGE);
        check_datatypes(kind, kind == MEMORY_DEVICE ? 40000 : 100);
    }
    check_host_and_device_in_one_type();
    check_ordinary_calls(SMALL);
    check_ordinary_calls(100000);
    check_overlapping_exchanges();
    check_long_queue();
    check_program_waits_in_driver(false);
    check_program_waits_in_driver(true);
    check_two_streams();
    check_late_errors();
    check_refusals();

    /* MPI_Finalize finishes what is still on a stream. */
    int last = lane.rank ? 0 : 42;
    if (lane.rank == 0) {
        MPIX_Send_enqueue(&last, 1, MPI_INT, 1, 0, lane.comm);
    } else {
        MPI_Recv(&last, 1, MPI_INT, 0, 0, lane.comm, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&lane.comm);
    MPI_Finalize();
    CHECK_EQUAL(last, 42);
    memory_free(gate);
    return 0;
}
