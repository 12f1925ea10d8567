/* Error codes that carry their explanation.
 *
 * A function that can fail returns an int: zero, or a code made by opal_fail where the fault was
 * found. Callers pass the code up, or keep it in a request, and add nothing. It is shown once, by
 * whoever hands it to the user. Codes made here are negative. A positive code is a bare kind, or
 * a number that a user's callback returned.
 */
#pragma once

#include "opal/util/compiler.h"

/* Kinds below 64 belong to the layer above, which passes MPI error classes to opal_fail. */
enum {
    OPAL_SUCCESS = 0,
    OPAL_ERR_OTHER = 64,
    OPAL_ERR_NO_MEMORY,
    OPAL_ERR_BAD_VALUE,
    OPAL_ERR_BAD_BUFFER,
    OPAL_ERR_NOT_FOUND,
    OPAL_ERR_UNSUPPORTED, /* this way cannot do it; the caller may have another */
    OPAL_ERR_UNREACHABLE,
    OPAL_ERR_SYSTEM,
    OPAL_ERR_DEVICE,
};

/* Records the text and returns a code for it. Any thread may call it, with or without the lock. */
int opal_fail(int kind, const char *format, ...) OPAL_PRINTF(2, 3) OPAL_COLD;

/* The kind that a negative code was made with. Any other code is returned as it is. */
int opal_error_kind(int code);

/* The text of a code, or "" if it has none. Only the latest 256 texts are kept. */
const char *opal_error_text(int code);

/* Why something was not used: a component that declines, or a fast path that was passed over. */
typedef struct opal_reason {
    char text[400];
} opal_reason_t;

/* Fills `why`, if that is not NULL, and returns NULL. */
void *opal_decline(opal_reason_t *why, const char *format, ...) OPAL_PRINTF(2, 3);
