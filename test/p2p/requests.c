/* The wait, test and get_status families, cancelling, and generalized requests.
 *
 * run: -n 2
 */
#include "test/p2p/transfer.h"

#define WORLD MPI_COMM_WORLD
#define SELF MPI_COMM_SELF

enum { UNTOUCHED = -77 };

static void check_empty(const MPI_Status *status)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK(status->MPI_SOURCE == MPI_ANY_SOURCE && status->MPI_TAG == MPI_ANY_TAG && count == 0);
}

static bool was_cancelled(MPI_Request *request)
{
    MPI_Status status;
    int flag;
    CHECK_CLASS(MPI_Wait(request, &status), MPI_SUCCESS);
    MPI_Test_cancelled(&status, &flag);
    return flag;
}

static void null_and_inactive_requests(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status statuses[2] = {0};
    int index = 0;
    int flag = 0;
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, SELF, &requests[1]);
    MPI_Testany(2, requests, &index, &flag, &statuses[0]);
    CHECK(flag && index == MPI_UNDEFINED);
    check_empty(&statuses[0]);
    MPI_Waitsome(2, requests, &flag, (int[2]){0}, statuses);
    CHECK_EQUAL(flag, MPI_UNDEFINED);
    MPI_Waitall(2, requests, statuses);
    check_empty(&statuses[1]);

    MPI_Start(&requests[1]);
    CHECK_CLASS(MPI_Start(&requests[1]), MPI_ERR_REQUEST);
    MPI_Cancel(&requests[1]);
    CHECK(was_cancelled(&requests[1]));
    MPI_Start(&requests[1]);
    CHECK_CLASS(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, 0, 0, SELF), MPI_SUCCESS);
    CHECK(!was_cancelled(&requests[1]));
    MPI_Request_free(&requests[1]);
    CHECK_EQUAL(requests[1], MPI_REQUEST_NULL);
}

static void some_of_three(void)
{
    MPI_Request requests[3];
    MPI_Status statuses[3] = {{.MPI_ERROR = UNTOUCHED}, {.MPI_ERROR = UNTOUCHED}};
    int values[3] = {0};
    int indices[3];
    int count;
    int flag;
    for (int i = 0; i < 3; i++) {
        MPI_Irecv(&values[i], 1, MPI_INT, 0, i, SELF, &requests[i]);
    }
    MPI_Testany(3, requests, &indices[0], &flag, MPI_STATUS_IGNORE);
    CHECK(!flag && indices[0] == MPI_UNDEFINED);
    MPI_Testsome(3, requests, &count, indices, statuses);
    CHECK_EQUAL(count, 0);

    MPI_Ssend(&(int){12}, 1, MPI_INT, 0, 2, SELF);
    MPI_Ssend(&(int){10}, 1, MPI_INT, 0, 0, SELF);
    do {
        MPI_Request_get_status_some(3, requests, &count, indices, statuses);
    } while (count < 2);
    CHECK(indices[0] == 0 && indices[1] == 2 && statuses[1].MPI_TAG == 2);
    MPI_Request_get_status_all(3, requests, &flag, statuses);
    CHECK(!flag);
    MPI_Testall(3, requests, &flag, statuses);
    CHECK(!flag && requests[0] != MPI_REQUEST_NULL);
    MPI_Waitsome(3, requests, &count, indices, statuses);
    CHECK(count == 2 && requests[0] == MPI_REQUEST_NULL && requests[2] == MPI_REQUEST_NULL);
    CHECK_EQUAL(statuses[1].MPI_ERROR, UNTOUCHED);

    MPI_Rsend(&(int){11}, 1, MPI_INT, 0, 1, SELF);
    MPI_Waitany(3, requests, &indices[0], &statuses[0]);
    CHECK(indices[0] == 1 && statuses[0].MPI_TAG == 1);
    CHECK(values[0] == 10 && values[1] == 11 && values[2] == 12);
}

static void error_in_status(void)
{
    MPI_Request requests[3];
    MPI_Status statuses[3] = {{.MPI_ERROR = UNTOUCHED}, {0}, {.MPI_ERROR = UNTOUCHED}};
    int values[3];
    for (int i = 0; i < 3; i++) {
        MPI_Irecv(&values[i], 1, MPI_INT, 0, i, SELF, &requests[i]);
        MPI_Send((int[2]){0}, i == 1 ? 2 : 1, MPI_INT, 0, i, SELF);
    }
    CHECK_CLASS(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK_EQUAL(statuses[0].MPI_ERROR, MPI_SUCCESS);
    CHECK_CLASS(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
    CHECK_EQUAL(statuses[2].MPI_ERROR, MPI_SUCCESS);
}

/* A send is either cancelled or delivered, and never both. */
static void cancelled_sends(int count, bool synchronous)
{
    int other = 1 - world_rank();
    char *data = calloc(2, (size_t) count);
    MPI_Request request;
    (synchronous ? MPI_Issend : MPI_Isend)(data, count, MPI_BYTE, other, 1, WORLD, &request);
    MPI_Cancel(&request);
    int ours = was_cancelled(&request);
    int theirs;
    int is_there;
    MPI_Sendrecv(&ours, 1, MPI_INT, other, 2, &theirs, 1, MPI_INT, other, 2, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Iprobe(other, 1, WORLD, &is_there, MPI_STATUS_IGNORE);
    CHECK(is_there == !theirs && (ours || !synchronous));
    if (is_there) {
        MPI_Recv(data + count, count, MPI_BYTE, other, 1, WORLD, MPI_STATUS_IGNORE);
    }

    MPI_Request receive;
    MPI_Irecv(data + count, count, MPI_BYTE, other, 3, WORLD, &receive);
    MPI_Barrier(WORLD);
    MPI_Issend(data, count, MPI_BYTE, other, 3, WORLD, &request);
    MPI_Cancel(&request);
    CHECK(!was_cancelled(&request) && !was_cancelled(&receive));
    free(data);
}

static void message_before_its_communicator(void)
{
    MPI_Request request;
    MPI_Comm comm;
    int value = 41;
    MPI_Comm_idup(WORLD, &comm, &request);
    if (world_rank() == 0) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Send(&(int){42}, 1, MPI_INT, 1, 0, comm);
        MPI_Send(NULL, 0, MPI_INT, 1, 4, WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 4, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Recv(&value, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, 42);
    }
    MPI_Comm_free(&comm);
}

/* Each callback adds its letter to the state. */

static int note(char *calls, char letter)
{
    calls[strlen(calls)] = letter;
    return calls[0] == '!' && letter == 'f' ? MPI_ERR_IO : MPI_SUCCESS;
}

static int query(void *calls, MPI_Status *status)
{
    MPI_Status_set_tag(status, 8);
    MPI_Status_set_elements(status, MPI_INT, 3);
    MPI_Status_set_cancelled(status, strchr(calls, 'c') != NULL);
    return note(calls, 'q');
}

static int release(void *calls)
{
    return note(calls, 'f');
}

static int cancel(void *calls, int complete)
{
    return note(calls, complete ? 'C' : 'c');
}

static void generalized_requests(void)
{
    char calls[3][16] = {"", "", "!"};
    MPI_Request request;
    MPI_Status status;
    int number;
    MPI_Grequest_start(query, release, cancel, calls[0], &request);
    MPI_Test(&request, &number, &status);
    CHECK(!number);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Cancel(&request);
    MPI_Request_get_status(request, &number, &status);
    MPI_Get_count(&status, MPI_INT, &number);
    CHECK(number == 3 && status.MPI_TAG == 8);
    CHECK(was_cancelled(&request));
    CHECK_TEXT(calls[0], "cCqqf");

    MPI_Grequest_start(query, release, cancel, calls[1], &request);
    MPI_Request copy = request;
    MPI_Request_free(&request);
    CHECK_TEXT(calls[1], "");
    MPI_Grequest_complete(copy);
    CHECK_TEXT(calls[1], "f");

    MPI_Grequest_start(query, release, cancel, calls[2], &request);
    MPI_Grequest_complete(request);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_IO);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    null_and_inactive_requests();
    some_of_three();
    error_in_status();
    cancelled_sends(8, false);
    if (!uses_ucx()) {
        cancelled_sends(8, true);
        cancelled_sends(1 << 20, false);
    }
    message_before_its_communicator();
    generalized_requests();
    return MPI_Finalize();
}
