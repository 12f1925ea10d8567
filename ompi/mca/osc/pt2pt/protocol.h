/* One-sided operations as messages on the window's own communicator.
 *
 * An origin sends commands. Each is a header, then the target's layout and the origin's data if
 * they fit; what does not fit follows as messages of its own, in that order. A target takes each
 * origin's commands in order, so replies and following messages need no numbers, and a lock needs
 * no reply: the commands behind it simply wait until it is had.
 */
#pragma once

#include "ompi/mca/osc/osc.h"
#include "ompi/mca/pml/pml.h"

enum { TAG_COMMAND = OMPI_WIN_TAG_OSC, TAG_FOLLOWING, TAG_RESULT, TAG_RECEIPT };

/* These continue ompi_rma_kind_t. */
enum { COMMAND_LOCK = OMPI_RMA_COMPARE_AND_SWAP + 1, COMMAND_UNLOCK, COMMAND_FLUSH };

enum { COMMAND_LIMIT = 4096 };

struct header {
    int16_t kind;
    int16_t op, element; /* predefined handles */
    bool exclusive;
    bool layout_follows : 1, data_follows : 1;
    int64_t offset;
    uint64_t bytes;
    uint64_t layout_bytes; /* zero if the target is contiguous */
    uint64_t target_count;
};

/* Answers a flush or an unlock, with the first error since the last one. Without an error only
 * `kind` is sent. */
struct receipt {
    int kind;
    opal_reason_t why;
};

/* Our dealings with one rank as its origin. */
struct outbound {
    uint64_t issued, confirmed; /* counts of commands */
    enum { LOCK_NONE, LOCK_WANTED, LOCK_SENT } lock;
    bool exclusive;
};

struct window {
    struct outbound *outbound;
    struct server *server;
    void *allocation;
};

static inline ompi_envelope_t envelope_to(const ompi_win_t *win, int peer, int tag)
{
    return (ompi_envelope_t){.comm = win->comm, .peer = peer, .tag = tag};
}

/* The bytes of origin data that a command carries. */
static inline size_t data_bytes(const struct header *header)
{
    switch (header->kind) {
    case OMPI_RMA_PUT:
    case OMPI_RMA_ACCUMULATE:
        return header->bytes;
    case OMPI_RMA_GET_ACCUMULATE:
        return header->op == (intptr_t) MPI_NO_OP ? 0 : header->bytes;
    case OMPI_RMA_COMPARE_AND_SWAP:
        return 2 * header->bytes; /* the new value, then the one to compare with */
    default:
        return 0;
    }
}

/* Start a message that holds `work`. */
void pt2pt_send(const opal_buffer_t *buffer, ompi_envelope_t envelope, opal_work_t *work);
void pt2pt_receive(const opal_buffer_t *buffer, ompi_envelope_t envelope, opal_work_t *work);

/* The origin's side. */
void pt2pt_issue(ompi_win_t *win, const ompi_rma_t *operation, opal_work_t *work);
void pt2pt_flush(ompi_win_t *win, int target, opal_work_t *work);
int pt2pt_lock(ompi_win_t *win, int target, bool exclusive);
void pt2pt_unlock(ompi_win_t *win, int target, bool exclusive, opal_work_t *work);

/* The target's side. Stopping waits for what is still in flight. */
struct server *pt2pt_server_start(ompi_win_t *win);
void pt2pt_server_stop(struct server *server);
