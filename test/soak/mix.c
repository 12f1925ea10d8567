/* A random mix of calls, threads and kinds of memory, in which nothing that a process holds grows.
 *
 * The arguments are "host" or "gpu", and optionally the seconds to go on for and a seed. The work
 * is cut into epochs, after each of which the threads are gone and all is freed. Caches may fill
 * in the first half of them; the second half may need no more.
 *
 * run: -n 3 -- host
 * run: gpu -n 2 -- gpu
 */
#include "test/standin/standin.h"
#include "test/support/check.h"
#include "test/support/memory.h"
#include "test/support/usage.h"

#include <limits.h>
#include <pthread.h>

enum { THREADS = 3, ACTIONS_IN_EPOCH = 12, FEWEST_EPOCHS = 12, MEBIBYTE = 1 << 20 };

static int world_ranks, kinds = 1;

typedef struct worker {
    pthread_t thread;
    MPI_Comm comm;
    random_t common, own; /* the first is the same in every rank */
} worker_t;

/* The buffers of one action. Each has `count` ints for every rank of the world. */
typedef struct action {
    MPI_Comm comm;
    int rank, ranks, left, right;
    int count, salt;
    int *source, *result;
} action_t;

static int value(const action_t *action, int owner, int index)
{
    return action->salt + index * 31 + owner;
}

/* The result holds `count` values, `stride` apart, that start at `first` and rise by `step`. */
static void expect(const action_t *action, int start, int stride, int first, int step)
{
    size_t bytes = (size_t) ((action->count - 1) * stride + 1) * sizeof(int);
    int *got = memory_allocate(MEMORY_HOST, bytes);
    memory_read(got, action->result + start, bytes);
    for (int i = 0; i < action->count; i++) {
        CHECK_EQUAL(got[(size_t) i * (size_t) stride], first + i * step);
    }
    memory_free(got);
}

static void expect_from(const action_t *action, int owner)
{
    expect(action, 0, 1, value(action, owner, 0), 31);
}

static void expect_sums(const action_t *action, int ranks)
{
    expect(action, 0, 1, action->salt * ranks + ranks * (ranks - 1) / 2, 31 * ranks);
}

static void send_strided(const action_t *action)
{
    MPI_Datatype spread;
    MPI_Type_vector(action->count, 1, 2, MPI_INT, &spread);
    MPI_Type_commit(&spread);
    MPI_Sendrecv(action->source, action->count, MPI_INT, action->right, 0, action->result, 1,
                 spread, action->left, 0, action->comm, MPI_STATUS_IGNORE);
    MPI_Type_free(&spread);
    expect(action, 0, 2, value(action, action->left, 0), 31);
}

static void probe_and_receive(const action_t *action)
{
    MPI_Request request;
    MPI_Message message;
    MPI_Issend(action->source, action->count, MPI_INT, action->right, 1, action->comm, &request);
    MPI_Mprobe(MPI_ANY_SOURCE, 1, action->comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(action->result, action->count, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_from(action, action->left);
}

static void send_persistently(const action_t *action)
{
    MPI_Request requests[3];
    MPI_Recv_init(action->result, action->count, MPI_INT, action->left, 2, action->comm, requests);
    MPI_Send_init(action->source, action->count, MPI_INT, action->right, 2, action->comm,
                  requests + 1);
    for (int i = 0; i < 2; i++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Irecv(action->result, action->count, MPI_INT, MPI_ANY_SOURCE, 99, action->comm,
              requests + 2);
    MPI_Cancel(requests + 2);
    for (int i = 0; i < 3; i++) {
        MPI_Request_free(requests + i);
    }
    expect_from(action, action->left);
}

static void allreduce(const action_t *action)
{
    MPI_Allreduce(action->source, action->result, action->count, MPI_INT, MPI_SUM, action->comm);
    expect_sums(action, action->ranks);
}

static void add(void *in, void *in_and_out, int *count, MPI_Datatype *datatype)
{
    (void) datatype;
    for (int i = 0; i < *count; i++) {
        ((int *) in_and_out)[i] += ((int *) in)[i];
    }
}

static void scan_with_own_op(const action_t *action)
{
    MPI_Op op;
    MPI_Request request;
    MPI_Op_create(add, 0, &op);
    MPI_Iscan(action->source, action->result, action->count, MPI_INT, op, action->comm, &request);
    MPI_Op_free(&op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_sums(action, action->rank + 1);
}

static void gather_persistently(const action_t *action)
{
    MPI_Request request;
    MPI_Allgather_init(action->source, action->count, MPI_INT, action->result, action->count,
                       MPI_INT, action->comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    expect(action, action->left * action->count, 1, value(action, action->left, 0), 31);
}

static void alltoall(const action_t *action)
{
    int count = action->count;
    MPI_Alltoall(action->source, count, MPI_INT, action->result, count, MPI_INT, action->comm);
    expect(action, action->left * count, 1, value(action, action->left, action->rank * count), 31);
}

static void put_in_new_window(const action_t *action)
{
    MPI_Win window;
    MPI_Win_create(action->result, action->count * (MPI_Aint) sizeof(int), sizeof(int),
                   MPI_INFO_NULL, action->comm, &window);
    MPI_Win_fence(0, window);
    MPI_Put(action->source, action->count, MPI_INT, action->right, 0, action->count, MPI_INT,
            window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    expect_from(action, action->left);
}

static void (*const actions[])(const action_t *action) = {
    send_strided,     probe_and_receive,   send_persistently, allreduce,
    scan_with_own_op, gather_persistently, alltoall,          put_in_new_window,
};

static void act(worker_t *worker, MPI_Comm comm)
{
    action_t action = {.comm = comm, .salt = (int) random_below(&worker->common, 1000)};
    action.count = 1 + (int) random_below(&worker->common, 1 << random_below(&worker->common, 17));
    MPI_Comm_rank(comm, &action.rank);
    MPI_Comm_size(comm, &action.ranks);
    action.left = (action.rank + action.ranks - 1) % action.ranks;
    action.right = (action.rank + 1) % action.ranks;

    int total = action.count * world_ranks;
    size_t bytes = (size_t) total * sizeof(int);
    int *values = memory_allocate(MEMORY_HOST, bytes);
    for (int i = 0; i < total; i++) {
        values[i] = value(&action, action.rank, i);
    }
    action.source = memory_duplicate(random_below(&worker->own, kinds), values, bytes);
    action.result = memory_allocate(random_below(&worker->own, kinds), bytes);
    memory_free(values);
    actions[random_below(&worker->common, sizeof actions / sizeof *actions)](&action);
    memory_free(action.source);
    memory_free(action.result);
}

static void *work(void *argument)
{
    worker_t *worker = argument;
    int rank;
    MPI_Comm_rank(worker->comm, &rank);
    for (int i = 0; i < ACTIONS_IN_EPOCH; i++) {
        if (random_below(&worker->common, 4)) {
            act(worker, worker->comm);
            continue;
        }
        MPI_Comm part;
        MPI_Comm_split(worker->comm, (int) random_below(&worker->own, 4) == 0, -rank, &part);
        act(worker, part);
        MPI_Comm_free(&part);
    }
    return NULL;
}

enum { DESCRIPTORS, LIVE_THREADS, MAPPINGS, HEAP, SHARED, DEVICE, PINNED, MAPPED, GAUGE_COUNT };

/* The slack is for caches that the first half happened not to fill. It does not grow with time. */
static struct gauge {
    const char *name;
    long slack;
    long early_most, late_least;
} gauges[GAUGE_COUNT] = {
    [DESCRIPTORS] = {"descriptors", 1},          [LIVE_THREADS] = {"threads", 0},
    [MAPPINGS] = {"shared mappings", 8},         [HEAP] = {"heap bytes", MEBIBYTE / 2},
    [SHARED] = {"shared bytes", 16L * MEBIBYTE}, [DEVICE] = {"device bytes", 32L * MEBIBYTE},
    [PINNED] = {"pinned bytes", 16L * MEBIBYTE}, [MAPPED] = {"mapped device bytes", 32L * MEBIBYTE},
};

/* `done` is the part of the run that is over. Only the stand-in knows one process's GPU memory. */
static void read_gauges(double done)
{
    usage_t usage = usage_now();
    long now[GAUGE_COUNT] = {[DESCRIPTORS] = usage.descriptors,
                             [LIVE_THREADS] = usage.threads,
                             [MAPPINGS] = usage.shared_mappings,
                             [HEAP] = usage.heap_bytes,
                             [SHARED] = usage.shared_bytes};
    if (kinds > 1 && standin()) {
        now[DEVICE] = (long) standin()->device_bytes();
        now[PINNED] = (long) standin()->pinned_bytes();
        now[MAPPED] = (long) standin()->mapped_bytes();
    }
    for (int i = 0; i < GAUGE_COUNT; i++) {
        struct gauge *gauge = &gauges[i];
        if (done <= 0.5 && now[i] > gauge->early_most) {
            gauge->early_most = now[i];
        }
        if (done < 0.8 || now[i] < gauge->late_least) {
            gauge->late_least = done < 0.8 ? LONG_MAX : now[i];
        }
    }
}

static long run_epochs(worker_t *workers, double seconds)
{
    double start = MPI_Wtime();
    long epochs = 0;
    for (double done = 0; done < 1;) {
        for (int i = 0; i < THREADS; i++) {
            CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
        }
        for (int i = 0; i < THREADS; i++) {
            pthread_join(workers[i].thread, NULL);
        }
        done = (double) ++epochs / FEWEST_EPOCHS;
        if (MPI_Wtime() - start < done * seconds) {
            done = (MPI_Wtime() - start) / seconds;
        }
        MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
        read_gauges(done);
    }
    return epochs;
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (strcmp(argv[1], "gpu") == 0) {
        memory_require_device();
        kinds = MEMORY_KIND_COUNT;
    }
    int rank;
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_ranks);
    CHECK(world_ranks > 1);

    worker_t workers[THREADS];
    random_t seeds = {argc > 3 ? strtoull(argv[3], NULL, 10) : 1};
    for (int i = 0; i < THREADS; i++) {
        workers[i].common.state = random_next(&seeds);
        workers[i].own.state = random_next(&seeds) + (uint64_t) rank;
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
    }
    long epochs = run_epochs(workers, argc > 2 ? strtod(argv[2], NULL) : 0);
    if (rank == 0) {
        printf("%ld actions a rank\n", epochs * THREADS * ACTIONS_IN_EPOCH);
    }
    for (const struct gauge *gauge = gauges; gauge < gauges + GAUGE_COUNT; gauge++) {
        if (rank == 0) {
            printf("%s: %ld, then %ld\n", gauge->name, gauge->early_most, gauge->late_least);
        }
        CHECK_THAT(gauge->late_least <= gauge->early_most + gauge->slack, "%s grew from %ld to %ld",
                   gauge->name, gauge->early_most, gauge->late_least);
    }
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&workers[i].comm);
    }
    return MPI_Finalize();
}
