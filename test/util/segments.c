/* A segment can be attached by its owner's user, and by no other, for as long as it is offered.
 *
 * run: unit
 */
#include "opal/mca/common/sm/segment.h"
#include "test/support/check.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { NOBODY = 65534, SIZE = 10000 };

static int attach_and_write(opal_sm_key_t key)
{
    opal_segment_t segment;
    if (opal_segment_attach(&segment, key) != OPAL_SUCCESS || segment.size != SIZE) {
        return 1;
    }
    ((char *) segment.base)[SIZE - 1] = 'x';
    return 0;
}

/* Asks our own server directly, since the library's client would refuse before it does. */
static int ask_as_another_user(opal_sm_key_t key)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, 40, "opaline-%016" PRIx64, key.owner);
    CHECK(setuid(NOBODY) == 0);
    CHECK_EQUAL(attach_and_write(key), 1);
    int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    CHECK(connect(connection, (struct sockaddr *) &address,
                  (socklen_t) (offsetof(struct sockaddr_un, sun_path) + 1 + length)) == 0);
    send(connection, &key.serial, sizeof key.serial, MSG_NOSIGNAL);
    char answer;
    return recv(connection, &answer, 1, 0) > 0;
}

static int in_child(int (*body)(opal_sm_key_t key), opal_sm_key_t key)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        _exit(body(key));
    }
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

int main(void)
{
    opal_segment_t segment;
    CHECK_EQUAL(opal_segment_create(&segment, "test", SIZE), OPAL_SUCCESS);
    const char *last = (char *) segment.base + SIZE - 1;
    if (geteuid() == 0) {
        CHECK_EQUAL(in_child(ask_as_another_user, segment.key), 0);
        CHECK_EQUAL(*last, 0);
    }
    CHECK_EQUAL(in_child(attach_and_write, segment.key), 0);
    CHECK_EQUAL(*last, 'x');
    opal_segment_seal(&segment);
    CHECK_EQUAL(in_child(attach_and_write, segment.key), 1);
    opal_segment_close(&segment);
    return 0;
}
