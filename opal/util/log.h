/* Messages for the user, on standard error, each in one write.
 *
 * A message says what happened, where, why and what to do next. Give it no final newline; lines
 * after the first are indented here.
 */
#pragma once

#include "opal/util/compiler.h"

/* What the runtime or a tool tells the log about this process. Any member may be NULL. */
typedef struct opal_log_origin {
    const char *prefix;                  /* "rank 1 on node-a" or "mpirun"; copied */
    bool (*is_first)(const char *topic); /* true for one caller in the job for each topic */
    void (*abort_job)(int exit_code);    /* ends every process of the job */
} opal_log_origin_t;

void opal_log_set_origin(const opal_log_origin_t *origin);

void opal_log(const char *format, ...) OPAL_PRINTF(1, 2);

/* Prints unless this process, or another in the job, has already spoken on `topic`. */
void opal_log_once(const char *topic, const char *format, ...) OPAL_PRINTF(2, 3);

/* Prints, then ends the whole job with exit code 1. */
_Noreturn void opal_fatal(const char *format, ...) OPAL_PRINTF(1, 2);
