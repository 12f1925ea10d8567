/* Runs another program and collects what it prints. */
#include "ompi/tools/ompi_info/command.h"

#include "opal/util/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char *read_all(int descriptor)
{
    char *text = NULL;
    size_t length = 0;
    size_t capacity = 0;
    for (ssize_t got = 1; got > 0 || (got < 0 && errno == EINTR);) {
        text = opal_grow(text, length, &capacity, 1);
        got = read(descriptor, text + length, capacity - length);
        length += got > 0 ? (size_t) got : 0;
    }
    text[length] = '\0';
    return text;
}

static int start(const char *const *words, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    int error = posix_spawnp(child, words[0], &actions, NULL, (char *const *) words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

char *command_output(const char *const *words, bool *succeeded)
{
    int ends[2];
    *succeeded = false;
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return opal_strdup(strerror(errno));
    }
    pid_t child;
    int error = start(words, ends[1], &child);
    close(ends[1]);
    char *text = error ? opal_format("%s: %s", words[0], strerror(error)) : read_all(ends[0]);
    close(ends[0]);
    int status;
    *succeeded = !error && waitpid(child, &status, 0) == child && status == 0;
    return text;
}
