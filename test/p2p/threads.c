/* Threads send and receive at once. On a device one thread allocates, another with no context
 * sends, and a third waits; none has its context changed.
 *
 * run: -n 2 -- host
 * run: gpu -n 2 -- device
 */
#include "test/p2p/transfer.h"

#include <pthread.h>

enum { THREADS = 4, MESSAGES = 40 };

typedef struct lane {
    int tag;
    region_t out[MESSAGES], in[MESSAGES];
    MPI_Request sends[MESSAGES];
} lane_t;

static lane_t lanes[THREADS];
static memory_kind_t kind;

static void check_no_context(void)
{
#if MEMORY_HAS_CUDA
    if (kind == MEMORY_DEVICE) {
        CUcontext context;
        MUST(cuCtxGetCurrent, &context);
        CHECK(!context);
    }
#endif
}

static void *talk(void *argument)
{
    lane_t *lane = argument;
    int other = 1 - world_rank();
    for (int i = 0; i < MESSAGES; i++) {
        const region_t *out = &lane->out[i];
        const region_t *in = &lane->in[i];
        MPI_Isend(out->start, out->count, out->datatype, other, lane->tag, MPI_COMM_WORLD,
                  &lane->sends[i]);
        if (i % 2) {
            MPI_Message message;
            MPI_Mprobe(MPI_ANY_SOURCE, lane->tag, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(in->start, in->count, in->datatype, &message, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(in->start, in->count, in->datatype, other, lane->tag, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        }
    }
    check_no_context();
    return NULL;
}

static void *wait_for_sends(void *argument)
{
    MPI_Waitall(MESSAGES, ((lane_t *) argument)->sends, MPI_STATUSES_IGNORE);
    check_no_context();
    return NULL;
}

static void in_threads(void *(*body)(void *) )
{
    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++) {
        CHECK_EQUAL(pthread_create(&threads[t], NULL, body, &lanes[t]), 0);
    }
    for (int t = 0; t < THREADS; t++) {
        pthread_join(threads[t], NULL);
    }
}

int main(int argc, char **argv)
{
    kind = argc > 1 && strcmp(argv[1], "device") == 0 ? MEMORY_DEVICE : MEMORY_HOST;
    if (kind == MEMORY_DEVICE) {
        memory_require_device();
    }
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    CHECK_EQUAL(level, MPI_THREAD_MULTIPLE);
    for (int n = 0; n < THREADS * MESSAGES; n++) {
        lane_t *lane = &lanes[n % THREADS];
        size_t bytes = (size_t) 3 << (n % 17);
        side_t side = {.kind = kind, .block = n % 3 ? 0 : 16, .gap = n % 3 ? 0 : 8};
        lane->tag = n % THREADS;
        lane->out[n / THREADS] = region_new(side, bytes, bytes, (unsigned) n);
        lane->in[n / THREADS] = region_new(side, bytes, 0, 0);
    }
    in_threads(talk);
    in_threads(wait_for_sends);
    for (int n = 0; n < THREADS * MESSAGES; n++) {
        region_t *in = &lanes[n % THREADS].in[n / THREADS];
        region_check(in, in->bytes, (unsigned) n);
        region_free(in);
        region_free(&lanes[n % THREADS].out[n / THREADS]);
    }
    return MPI_Finalize();
}
