/* The send modes, probes, persistent requests, exchanges and buffered sends, on one kind of memory.
 *
 * run: -n 2 -- host
 * run: gpu -n 2 -- device
 */
#include "test/p2p/transfer.h"

#define WORLD MPI_COMM_WORLD

enum { SHORT = 24, LONG = 100000 };

static side_t plain, spaced;
static int rank, other;

static region_t filled(side_t side, size_t bytes, unsigned seed)
{
    return region_new(side, bytes, bytes, seed);
}

static void expect(MPI_Comm comm, size_t bytes, int tag, unsigned seed)
{
    region_t in = region_new(plain, bytes, 0, 0);
    MPI_Recv(in.start, in.count, in.datatype, other, tag, comm, MPI_STATUS_IGNORE);
    region_check(&in, bytes, seed);
    region_free(&in);
}

static void check_status(const MPI_Status *status, int source, int tag, size_t bytes)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK_EQUAL(status->MPI_SOURCE, source);
    CHECK_EQUAL(status->MPI_TAG, tag);
    CHECK_EQUAL(count, bytes);
}

static void short_sends_are_buffered(void)
{
    region_t out = filled(spaced, SHORT, 1);
    MPI_Send(out.start, out.count, out.datatype, other, 1, WORLD);
    MPI_Send(out.start, out.count, out.datatype, rank, 1, WORLD);
    region_free(&out);
    expect(WORLD, SHORT, 1, 1);
    other = rank;
    expect(WORLD, SHORT, 1, 1);
    other = 1 - rank;
}

static void synchronous_send_awaits_its_receive(size_t bytes)
{
    region_t out = filled(plain, bytes, 2);
    MPI_Request request;
    int flag;
    MPI_Issend(out.start, out.count, out.datatype, other, 2, WORLD, &request);
    MPI_Probe(other, 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Barrier(WORLD);
    expect(WORLD, bytes, 2, 2);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    region_free(&out);
}

static void matched_probe_hides_its_message(size_t bytes)
{
    region_t out[2] = {filled(plain, bytes, 3), filled(plain, bytes, 4)};
    region_t in = region_new(spaced, bytes, 0, 0);
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Status status;
    for (int i = 0; i < 2; i++) {
        MPI_Isend(out[i].start, out[i].count, out[i].datatype, other, 3, WORLD, &requests[i]);
    }
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
    check_status(&status, other, 3, bytes);
    expect(WORLD, bytes, 3, 4);
    MPI_Mrecv(in.start, in.count, in.datatype, &message, &status);
    check_status(&status, other, 3, bytes);
    CHECK_EQUAL(message, MPI_MESSAGE_NULL);
    region_check(&in, bytes, 3);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    region_free(&out[0]);
    region_free(&out[1]);
    region_free(&in);
}

static void persistent_requests_outlive_their_arguments(size_t bytes)
{
    region_t out = filled(plain, bytes, 0);
    region_t in = region_new(spaced, bytes, 0, 0);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Datatype datatype;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_dup(in.datatype, &datatype);
    MPI_Recv_init(in.start, in.count, datatype, other, 4, comm, &requests[0]);
    MPI_Ssend_init(out.start, out.count, out.datatype, other, 4, comm, &requests[1]);
    MPI_Type_free(&datatype);
    MPI_Comm_free(&comm);
    for (unsigned round = 0; round < 3; round++) {
        unsigned char *image = region_image(&out, bytes, round);
        memory_write(out.memory, image, out.span);
        free(image);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        check_status(&statuses[0], other, 4, bytes);
        region_check(&in, bytes, round);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    region_free(&out);
    region_free(&in);
}

static void exchanges(size_t bytes)
{
    region_t a = filled(spaced, bytes, (unsigned) rank);
    region_t b = region_new(plain, bytes, 0, 0);
    MPI_Request request;
    MPI_Status status;
    MPI_Sendrecv_replace(a.start, a.count, a.datatype, other, rank, other, other, WORLD, &status);
    check_status(&status, other, other, bytes);
    region_check(&a, bytes, (unsigned) other);

    MPI_Isendrecv(a.start, a.count, a.datatype, other, 5, b.start, b.count, b.datatype,
                  MPI_ANY_SOURCE, 5, WORLD, &request);
    MPI_Wait(&request, &status);
    check_status(&status, other, 5, bytes);
    region_check(&b, bytes, (unsigned) rank);

    MPI_Isendrecv_replace(b.start, b.count, b.datatype, other, 5, other, 5, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    region_check(&b, bytes, (unsigned) other);
    region_free(&a);
    region_free(&b);
}

static void nothing_comes_from_proc_null(void)
{
    region_t in = region_new(plain, SHORT, 0, 0);
    MPI_Message message;
    MPI_Status status;
    MPI_Sendrecv(in.start, SHORT, MPI_BYTE, MPI_PROC_NULL, 0, in.start, SHORT, MPI_BYTE,
                 MPI_PROC_NULL, 0, WORLD, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, MPI_STATUS_IGNORE);
    CHECK_EQUAL(message, MPI_MESSAGE_NO_PROC);
    status.MPI_SOURCE = 0;
    MPI_Mrecv(in.start, SHORT, MPI_BYTE, &message, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    region_check(&in, 0, 0);
    region_free(&in);
}

static int send_buffered(MPI_Comm comm, unsigned seed)
{
    region_t out = filled(spaced, LONG, seed);
    int error = MPI_Bsend(out.start, out.count, out.datatype, other, 6, comm);
    region_free(&out);
    return error;
}

static void buffered_sends(void)
{
    static char room[LONG + MPI_BSEND_OVERHEAD];
    MPI_Request flush;
    MPI_Comm comm;
    void *address;
    int size;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CHECK_CLASS(send_buffered(comm, 0), MPI_ERR_BUFFER);

    MPI_Buffer_attach(room, LONG / 2);
    CHECK_CLASS(send_buffered(comm, 0), MPI_ERR_BUFFER);
    MPI_Comm_attach_buffer(comm, room + LONG / 2, 0);
    MPI_Comm_detach_buffer(comm, &address, &size);
    CHECK(address == room + LONG / 2 && size == 0);
    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    for (unsigned seed = 0; seed < 3; seed++) {
        CHECK_CLASS(send_buffered(comm, seed), MPI_SUCCESS);
    }
    MPI_Comm_iflush_buffer(comm, &flush);
    for (unsigned seed = 0; seed < 3; seed++) {
        expect(comm, LONG, 6, seed);
    }
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);

    MPI_Buffer_detach(&address, &size);
    CHECK(address == room && size == LONG / 2);
    MPI_Buffer_attach(room, sizeof room);
    for (unsigned seed = 0; seed < 2; seed++) {
        send_buffered(WORLD, seed);
        expect(WORLD, LONG, 6, seed);
        MPI_Buffer_flush();
    }
}

/* The buffer is still attached. */
static void finalize_delivers_buffered_sends(void)
{
    if (rank == 0) {
        send_buffered(WORLD, 9);
    } else {
        expect(WORLD, LONG, 6, 9);
    }
}

int main(int argc, char **argv)
{
    memory_kind_t kind = argc > 1 && strcmp(argv[1], "device") == 0 ? MEMORY_DEVICE : MEMORY_HOST;
    if (kind == MEMORY_DEVICE) {
        memory_require_device();
    }
    MPI_Init(&argc, &argv);
    rank = world_rank();
    other = 1 - rank;
    plain = (side_t){.kind = kind};
    spaced = (side_t){.kind = kind, .block = 12, .gap = 4};

    short_sends_are_buffered();
    synchronous_send_awaits_its_receive(0);
    for (size_t bytes = SHORT; bytes <= LONG; bytes += LONG - SHORT) {
        synchronous_send_awaits_its_receive(bytes);
        matched_probe_hides_its_message(bytes);
        persistent_requests_outlive_their_arguments(bytes);
        exchanges(bytes);
    }
    nothing_comes_from_proc_null();
    buffered_sends();
    finalize_delivers_buffered_sends();
    return MPI_Finalize();
}
