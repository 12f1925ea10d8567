/* Commands in one of the program's device streams, through which others take part in its work.
 *
 * While a stream waits for the host, the host cannot count on the driver: other work in the context
 * may be stuck behind the wait, and the program may be inside a call that waits for the stream and
 * shuts other threads out. So the stream gets all its commands when an operation is enqueued, and
 * the host answers through words of pinned memory, with no driver call. Where the host has yet to
 * learn what must be copied, the command is a kernel that takes orders.
 *
 * Adding a command blocks while the stream's queue is full, so the lock is let go meanwhile.
 */
#pragma once

#include "opal/datatype/buffer.h"
#include "opal/mca/accelerator/circuit.h"
#include "opal/util/error.h"

#include <stdatomic.h>

/* A component embeds this first. */
typedef struct opal_stream {
    opal_buffer_t near; /* empty, and on its device */
    opal_buffer_t window;
    _Atomic uint32_t *bell;
    _Atomic uint32_t *positions; /* one for what takes place once, and one for graphs */
    uint64_t bell_address, positions_address; /* as the device sees them */
    bool blocks_default_stream, has_kernels;

    /* Kept by the stream's user. Its doorbells include those of graphs that are not running. It is
     * expected if it is known to be on its way to one. */
    bool has_doorbells;
    bool (*is_expected)(const void *owner);
    const void *owner;
} opal_stream_t;

/* A packed range of a buffer in one device allocation, and its place in a block of pinned memory.
 */
typedef struct opal_stream_copy {
    opal_buffer_t buffer;
    size_t offset, bytes;
    const opal_buffer_t *block;
    char *pinned;
} opal_stream_copy_t;

typedef struct opal_circuit_use {
    const opal_circuit_t *circuit;
    unsigned roles;
} opal_circuit_use_t;

/* The largest part that a service copies. */
enum { OPAL_LARGEST_PART = 4096 };

/* One launch of the kernel. It loads parts into the window, rings and starts circuits. Then it runs
 * orders, and executes circuits as they get ready, until it is answered and those that it awaits
 * are over. Last it stores parts. It gives up any wait once the word at `ending` is set. */
typedef struct opal_service {
    uint32_t number;
    bool rings, takes_orders;
    uint64_t position, ending; /* the first may be zero */
    size_t bytes;              /* that it may have to move, which decides its size */
    int sharers;               /* the processes whose kernels may be waiting on this GPU */
    int load_count, store_count, circuit_count;
    opal_stream_copy_t parts[OPAL_MOST_PARTS]; /* the loads, then the stores */
    const opal_circuit_use_t *circuits;
} opal_service_t;

typedef struct opal_graph_place {
    size_t count;
    void *nodes[];
} opal_graph_place_t;

typedef struct opal_stream_module {
    /* `handle` is the program's, and stays so. Does all that could make the device wait later. */
    int (*open)(void *handle, size_t window_bytes, opal_stream_t **stream);

    /* A stream of the library's own, on the device of `near`. It serves only `serve_aside`, and
     * making circuits. */
    int (*open_aside)(const opal_buffer_t *near, opal_stream_t **stream);

    /* Waits, with the lock let go, for the work on the stream's device, and returns any fault of
     * it. The program may have destroyed its stream. */
    int (*drain)(opal_stream_t *stream);

    /* After a drain. */
    void (*close)(opal_stream_t *stream);

    /* How many of the job's ranks have used the stream's GPU, this one included. */
    int (*count_sharers)(opal_stream_t *stream);

    /* Whether the library's own streams have work in flight. */
    bool (*has_ordinary_work)(void);

    /* Commands */

    int (*copy)(opal_stream_t *stream, const opal_stream_copy_t *copy, bool to_host);
    int (*copy_on_device)(opal_stream_t *stream, const opal_copy_t *copy); /* of contiguous bytes */
    int (*add_steps)(opal_stream_t *stream, const opal_word_step_t *steps, size_t count);
    int (*serve)(opal_stream_t *stream, const opal_service_t *service);

    /* The same steps by a kernel, which is quicker in a graph. If the word at `ending` is set while
     * it waits, it gives up, and so do all later ones. */
    int (*add_steps_kernel)(opal_stream_t *stream, const opal_word_step_t *steps, size_t count,
                            uint64_t ending);

    /* Some jobs of a plain circuit, by kernels that do nothing else and so start sooner. */
    int (*add_jobs)(opal_stream_t *stream, const opal_circuit_t *circuit,
                    opal_circuit_phase_t phase);

    /* Runs a service that waits for a fraction of a millisecond at most, and returns when it has
     * ended. It is for one thread, which has no lock. The result is for `explain`, unless zero. */
    int (*serve_aside)(opal_stream_t *stream, const opal_service_t *service);
    int (*explain)(int result);

    /* Whether the stream's kernel can take this device buffer, in a part or an order. That holds
     * for as long as the stream then has doorbells. */
    bool (*admit)(opal_stream_t *stream, const opal_buffer_t *buffer);

    /* Orders. These make no driver call. One order is out at a time, and has either copies or a
     * reduction. Adding fails if there is no room in it. The buffers are contiguous, or admitted.
     */

    bool (*order_copy)(opal_stream_t *stream, const opal_copy_t *copy);
    bool (*order_reduction)(opal_stream_t *stream, const opal_reduce_t *reduce);
    void (*post_order)(opal_stream_t *stream);
    bool (*order_is_out)(const opal_stream_t *stream);

    /* Circuits. One can be used in any stream of the context. */

    opal_circuit_t *(*make_circuit)(opal_stream_t *stream, const opal_circuit_plan_t *plan,
                                    opal_reason_t *why);
    void (*free_circuit)(opal_circuit_t *circuit);
    bool (*is_plain)(const opal_circuit_t *circuit); /* its jobs are few, and contiguous */
    bool (*can_reach)(const opal_buffer_t *near, const opal_buffer_t *buffer);

    /* Graphs */

    /* Gives a number for the graph that the stream's commands now go into, or zero. */
    int (*capture)(opal_stream_t *stream, uint64_t *graph);

    /* Where in that graph the next command would go, for the caller to free; NULL if unknown. */
    opal_graph_place_t *(*place)(opal_stream_t *stream);

    /* Has the next command go there; or if it `joins`, after both that and the present place. */
    int (*go_to)(opal_stream_t *stream, opal_graph_place_t *place, bool joins);

    /* Adds a point to that graph, whose number is 0 or at most one above any so far. From point 0,
     * which all graphs share, the component tells that a launch has not got to its first doorbell.
     */
    int (*add_point)(opal_stream_t *stream, size_t point);

    /* Whether a launch has yet to pass the point. The lock is let go. */
    bool (*is_before)(opal_stream_t *stream, size_t point);

    /* Has `ended` called, in any thread and without the lock, once that graph can run no more. */
    int (*watch_graph)(opal_stream_t *stream, void (*ended)(void *argument), void *argument);
} opal_stream_module_t;

/* NULL, with the reason, if device buffers would not work here. May start the driver. */
const opal_stream_module_t *opal_stream_module(opal_reason_t *why);

/* Set while this thread prepares commands for a stream. Its doorbells make it fatal to wait
 * with the lock held. */
extern OPAL_THREAD_LOCAL bool opal_in_stream_order;
