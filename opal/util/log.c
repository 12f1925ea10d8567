/* Formats messages for the user and writes each one whole. */
#include "opal/util/log.h"

#include "opal/util/hash.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { MESSAGE_SIZE = 8192, TOPIC_LIMIT = 256 };

static char prefix[320] = "Opaline MPI";
static opal_log_origin_t hooks;

void opal_log_set_origin(const opal_log_origin_t *origin)
{
    if (origin->prefix) {
        snprintf(prefix, sizeof prefix, "%s", origin->prefix);
    }
    hooks = *origin;
}

static void write_all(const char *text, size_t length)
{
    while (length > 0) {
        ssize_t written = write(STDERR_FILENO, text, length);
        if (written < 0 && errno != EINTR) {
            return;
        }
        if (written > 0) {
            text += written;
            length -= (size_t) written;
        }
    }
}

/* Takes no heap memory, since running out of it is one of the things to report. */
static OPAL_PRINTF(1, 0) void print(const char *format, va_list arguments)
{
    char text[MESSAGE_SIZE], message[MESSAGE_SIZE];
    vsnprintf(text, sizeof text, format, arguments);

    size_t length = (size_t) snprintf(message, sizeof message, "%s: ", prefix);
    for (const char *next = text; *next && length + 4 < sizeof message; next++) {
        message[length++] = *next;
        if (*next == '\n') {
            message[length++] = ' ';
            message[length++] = ' ';
        }
    }
    message[length++] = '\n';
    write_all(message, length);
}

void opal_log(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(format, arguments);
    va_end(arguments);
}

/* Past the limit every topic counts as new: better said twice than never. */
static bool is_first_here(const char *topic)
{
    static _Atomic uint64_t spoken[TOPIC_LIMIT];
    uint64_t key = opal_hash_text(0, topic) | 1;
    for (size_t i = 0; i < TOPIC_LIMIT; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&spoken[i], &found, key)) {
            return true;
        }
        if (found == key) {
            return false;
        }
    }
    return true;
}

void opal_log_once(const char *topic, const char *format, ...)
{
    if (!is_first_here(topic) || (hooks.is_first && !hooks.is_first(topic))) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    print(format, arguments);
    va_end(arguments);
}

void opal_fatal(const char *format, ...)
{
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    print(format, arguments);
    va_end(arguments);
    if (hooks.abort_job) {
        hooks.abort_job(1);
    }
    /* An exit handler that finalizes MPI would wait for the other ranks. */
    _exit(1);
}
