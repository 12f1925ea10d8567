/* Finds the valid name that a user most likely meant.
 *
 *     opal_nearest_t nearest = {.wanted = typed};
 *     for (...) {
 *         opal_nearest_offer(&nearest, valid[i]);
 *     }
 *     opal_log("unknown flag \"%s\".%s", typed, opal_nearest_hint(&nearest));
 */
#pragma once

#include "opal/util/compiler.h"

enum { OPAL_NEAREST_LONGEST = 127 };

typedef struct opal_nearest {
    const char *wanted;
    char best[OPAL_NEAREST_LONGEST + 1]; /* "" while nothing offered was close */
    /* private */
    size_t distance;
    char hint[OPAL_NEAREST_LONGEST + 20];
} opal_nearest_t;

/* Letter case does not count, and two swapped letters are one mistake. */
void opal_nearest_offer(opal_nearest_t *nearest, const char *name);

/* ` Did you mean "NAME"?` with that leading space, or "". */
const char *opal_nearest_hint(opal_nearest_t *nearest);
