/* The board as mpirun and the runtime both see it: one shared segment for each job.
 *
 * A rank writes only its own entry. mpirun reads without a lock, so a text may be torn; it uses
 * only those of waits that have not changed for seconds.
 */
#pragma once

#include "opal/runtime/paths.h"

#include <stdatomic.h>

/* Holds the segment's key, as two hexadecimal numbers with a colon between. */
#define OPAL_BOARD_VARIABLE "OPALINE_BOARD"

enum { OPAL_BOARD_THREADS = 32, OPAL_BOARD_TOPICS = 256 };

typedef enum opal_rank_state {
    OPAL_RANK_OUTSIDE, /* has not started MPI */
    OPAL_RANK_ACTIVE,
    OPAL_RANK_FINISHED,
} opal_rank_state_t;

typedef struct opal_board_wait {
    atomic_int thread; /* its kernel id; zero in a free entry */
    _Atomic uint64_t since, confirmed;
    char call[48], awaited[256];
} opal_board_wait_t;

typedef struct opal_board_rank {
    atomic_int process; /* may be a descendant of the one that mpirun started */
    atomic_int state;
    opal_board_wait_t waits[OPAL_BOARD_THREADS];
    opal_path_report_t paths;
} opal_board_rank_t;

typedef struct opal_board {
    char version[32]; /* a library of another release leaves the board alone */
    char name_space[64];
    int size;
    bool oversubscribed;
    _Atomic uint64_t topics[OPAL_BOARD_TOPICS];
    opal_board_rank_t ranks[];
} opal_board_t;

/* The parameter opal_hang_report. */
extern int opal_hang_report_seconds;

/* The rank's side, for job.c */

typedef enum opal_claim {
    OPAL_CLAIM_GRANTED, /* also when there is no board */
    OPAL_CLAIM_NESTED,  /* the rank is another process, which started this one as a job apart */
    OPAL_CLAIM_SPENT,   /* an earlier process was this rank, and its peers know its addresses */
} opal_claim_t;

/* Attaches the board, if there is one, and takes this rank's entry. */
opal_claim_t opal_board_claim(void);

/* The board, or NULL under another launcher. */
const opal_board_t *opal_board_attached(void);

/* True for the first caller in the job with this key. Needs the board. */
bool opal_board_is_first(uint64_t key);

void opal_board_set_state(opal_rank_state_t state);
void opal_board_post_paths(void);

/* At a clean exit. Without a board, rank 0 collects and prints the path report, if one is due. */
void opal_board_leave(void);
