/* Claims and calls abstract Unix sockets. */
#include "opal/runtime/local_name.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int open_socket(const char *name, bool claim)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
    const struct sockaddr *generic = (const struct sockaddr *) &address;

    int descriptor = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (descriptor >= 0 && TEMP_FAILURE_RETRY(claim ? bind(descriptor, generic, length)
                                                    : connect(descriptor, generic, length)) != 0) {
        int cause = errno;
        close(descriptor);
        errno = cause;
        return -1;
    }
    return descriptor;
}

int opal_local_name_claim(const char *name)
{
    return open_socket(name, true);
}

int opal_local_name_call(const char *name)
{
    return open_socket(name, false);
}

bool opal_local_name_is_own_user(int connection)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
           peer.uid == geteuid();
}
