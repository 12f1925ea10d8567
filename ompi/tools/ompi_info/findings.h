/* What ompi_info --check finds out, and how it is shown. */
#pragma once

#include "opal/util/compiler.h"

/* From best to worst. */
typedef enum verdict { VERDICT_OK, VERDICT_NOTE, VERDICT_SLOW, VERDICT_BROKEN } verdict_t;

/* `fix` is NULL if there is nothing to do. All texts are copied. */
void finding_add(verdict_t verdict, const char *topic, const char *fix, const char *format, ...)
    OPAL_PRINTF(4, 5);

/* Prints them for a person, or as JSON, and returns the exit code. */
int findings_print(bool as_json);

/* Another process passes its findings on with the first, as lines for the second. That returns
 * false for any other line. */
void findings_pass_on(void);
bool finding_take(const char *line);
