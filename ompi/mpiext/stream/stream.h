/* Streams, and the doorbells at which a stream and others hand work to each other.
 *
 * Each enqueue call adds a doorbell or a few. At most of them the stream copies what is to be
 * loaded into the lower half of its window, rings and waits. Whichever thread makes progress takes
 * the doorbell's actions in turn, and answers. The stream then copies what was stored out of the
 * window. Since a stream is at one doorbell at most, one window serves them all. An image that is
 * pinned takes the window's place.
 *
 * Larger data is moved by a kernel that waits in the stream's place, and takes orders meanwhile.
 * Circuits need no host, so a doorbell that has nothing else is not rung.
 *
 * Where ranks take turns on a GPU, a waiting kernel would keep it from the peer that it waits for.
 * There the stream waits by itself, in rounds: each is a ring, and a kernel that is let in only
 * when it has work. The last is let in once nothing depends on a peer any more.
 */
#pragma once

#include "ompi/mpiext/stream/circuit.h"
#include "ompi/mpiext/stream/image.h"
#include "ompi/mpiext/stream/moves.h"
#include "ompi/mpiext/stream/operation.h"
#include "ompi/mpiext/stream/replay.h"

typedef enum ompi_action_kind {
    OMPI_ACTION_LOAD,   /* part of a buffer from the window into the operation's image */
    OMPI_ACTION_FETCH,  /* has the kernel bring all of the image */
    OMPI_ACTION_LOADED, /* waits until the kernel has been told to take all that is sent */
    OMPI_ACTION_LAUNCH,
    OMPI_ACTION_WAIT,
    OMPI_ACTION_STORE, /* part of the image into the window */
} ompi_action_kind_t;

typedef struct ompi_action {
    ompi_action_kind_t kind;
    ompi_operation_t *operation; /* referenced */
    opal_stream_copy_t part;     /* with no pinned place if it is in host memory */
    size_t image_offset;
    MPI_Status *status; /* of a wait */
} ompi_action_t;

typedef enum ompi_doorbell_form {
    OMPI_DOORBELL_STEPS,  /* all that it writes, waits for and moves is known now */
    OMPI_DOORBELL_KERNEL, /* one that serves */
    OMPI_DOORBELL_ROUNDS,
} ompi_doorbell_form_t;

typedef struct ompi_doorbell {
    ompi_object_t object;
    uint32_t number;
    const char *call;
    struct ompi_graph *graph; /* NULL if it takes place once */
    ompi_action_t *actions;
    size_t action_count, action_capacity;
    ompi_circuit_use_t *uses; /* whose circuits are referenced */
    size_t use_count, use_capacity;

    ompi_doorbell_form_t form;
    bool is_rung;
    int rounds;
    opal_link_t link; /* if it has circuits and takes place once */
    bool is_expected;
} ompi_doorbell_t;

typedef struct ompi_stream {
    ompi_object_t object;
    const opal_stream_module_t *module;
    opal_stream_t *device; /* NULL if it is not a CUDA stream, or has been freed */
    opal_link_t link;      /* while it has one */
    ompi_site_t *site;     /* NULL if it can run no kernel of ours */
    opal_reason_t why_no_site;
    uint64_t taken_at; /* by a thread that is adding to it; or zero */
    ompi_moves_t moves;
    ompi_pinned_images_t images;
    ompi_replays_t replays;
    opal_list_t started; /* circuits whose waits are yet to be enqueued */

    /* These belong to doorbell.c. */
    opal_hash_t doorbells; /* by number */
    size_t sure_doorbells; /* those of no graph, which the stream is on its way to */
    opal_list_t with_circuits;
    uint32_t last_number;
    opal_list_t graphs;
    struct {
        ompi_doorbell_t *doorbell; /* referenced; or NULL */
        uint64_t graph;
        opal_graph_place_t *place;
    } kept_back;

    /* These belong to answer.c. */
    ompi_doorbell_t *current; /* that has been rung, and not answered for the last time */
    size_t next_action;
    int rounds_left;
    enum { OMPI_STREAM_WAITS, OMPI_STREAM_IN_KERNEL, OMPI_STREAM_BETWEEN_ROUNDS } place;
    opal_callback_t callback;
    bool is_acting;
    /* The first error that neither a handler nor a status has shown. */
    int unseen_error;
    ompi_scope_t *unseen_scope;

    /* These belong to stalls.c. */
    uint32_t waits_at; /* a doorbell's number, or zero */
    uint64_t waits_since;
    bool is_overtaken; /* ordinary calls have had to stop waiting for it */
} ompi_stream_t;

extern opal_list_t ompi_open_streams;

/* Has all that streams and kernels communicate by closed when MPI is. */
void ompi_streams_close_later(void);

/* doorbell.c */

ompi_doorbell_t *ompi_doorbell_new(void);
void ompi_doorbell_add(ompi_doorbell_t *doorbell, ompi_action_t action);
void ompi_doorbell_use(ompi_doorbell_t *doorbell, ompi_circuit_t *circuit, unsigned roles);

/* Adds the doorbell to the stream, or to `graph` unless that is zero. There the starts of circuits
 * are kept back until the next doorbell, which may be their wait and can then make them too. */
int ompi_doorbell_submit(ompi_doorbell_t *doorbell, ompi_stream_t *stream, uint64_t graph);

/* The doorbell has been answered for the last time. */
void ompi_doorbell_leave(ompi_stream_t *stream, ompi_doorbell_t *doorbell);

/* The one whose circuits the stream has long been waiting for, or NULL. */
const ompi_doorbell_t *ompi_doorbell_with_late_circuits(const ompi_stream_t *stream);

/* Whether there are doorbells that the stream has passed, or whose graphs are gone; and forgetting
 * them, which is not for a poller. */
bool ompi_doorbells_have_ended(const ompi_stream_t *stream);
void ompi_doorbells_tidy(ompi_stream_t *stream);

/* As opal_stream_t.is_expected. */
bool ompi_doorbells_are_ahead(const void *owner);

/* After a drain. */
void ompi_doorbells_forget(ompi_stream_t *stream);

/* commands.c */

/* Whether a wait for circuits could begin with those starts. */
bool ompi_commands_can_join(const ompi_doorbell_t *starts, const ompi_doorbell_t *wait,
                            const ompi_stream_t *stream);

/* Chooses the doorbell's form, and adds the circuits that it must serve while it waits. */
void ompi_commands_plan(ompi_doorbell_t *doorbell, ompi_stream_t *stream, uint64_t graph);

/* After an error `is_added` says whether the stream will still come to the doorbell. */
int ompi_commands_add(const ompi_doorbell_t *doorbell, const ompi_stream_t *stream, bool is_first,
                      bool *is_added);

/* answer.c */

/* Keeps a helper thread there while any stream has doorbells. An `eager` one does not nap. */
int ompi_helper_alert(bool eager);

/* Doorbells are answered between these two. Closing waits for the device, and returns its fault. */
void ompi_answering_open(ompi_stream_t *stream);
int ompi_answering_close(ompi_stream_t *stream);

/* Whether a kernel of the stream's is running that must not be kept waiting for a peer. */
bool ompi_stream_is_hurried(const ompi_stream_t *stream);

/* stalls.c */

/* Tells mpirun of a stream that has long been waiting, and lets ordinary calls overtake it. It is
 * for every poll, and for a last one when no stream has doorbells. */
void ompi_stalls_check(void);

/* For another thread, a few times a second and with no lock: notices that nobody polls. */
void ompi_stalls_watch(void);
