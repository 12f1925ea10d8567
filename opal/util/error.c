/* Keeps the texts of recent errors, so that a plain int can carry one. */
#include "opal/util/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A code is -(serial * KINDS + kind), and its text is in slot serial % SLOTS until overwritten. */
enum { KINDS = 128, SLOTS = 256, SERIAL_LIMIT = 1 << 23, TEXT_SIZE = 1536 };

static struct slot {
    int code;
    char text[TEXT_SIZE];
} slots[SLOTS];

static pthread_mutex_t slots_mutex = PTHREAD_MUTEX_INITIALIZER;
static int last_serial;

int opal_fail(int kind, const char *format, ...)
{
    /* An argument may be the text of the very slot that is about to be reused. */
    char text[TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&slots_mutex);
    last_serial = last_serial % SERIAL_LIMIT + 1;
    int code = -(last_serial * KINDS + (kind > 0 && kind < KINDS ? kind : OPAL_ERR_OTHER));
    struct slot *slot = &slots[last_serial % SLOTS];
    slot->code = code;
    memcpy(slot->text, text, strlen(text) + 1);
    pthread_mutex_unlock(&slots_mutex);
    return code;
}

int opal_error_kind(int code)
{
    return code < 0 ? -(code % KINDS) : code;
}

const char *opal_error_text(int code)
{
    if (code >= 0) {
        return "";
    }
    const struct slot *slot = &slots[-(code / KINDS) % SLOTS];
    pthread_mutex_lock(&slots_mutex);
    bool kept = slot->code == code;
    pthread_mutex_unlock(&slots_mutex);
    return kept ? slot->text : "";
}

void *opal_decline(opal_reason_t *why, const char *format, ...)
{
    if (why) {
        opal_reason_t reason;
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(reason.text, sizeof reason.text, format, arguments);
        va_end(arguments);
        *why = reason;
    }
    return NULL;
}
