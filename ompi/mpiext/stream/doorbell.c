/* Keeps a stream's doorbells, from when they are enqueued until it can come to them no more. */

#include "ompi/mpiext/stream/stream.h"
#include "opal/util/alloc.h"

/* The driver and the stream each let go of it, in either order, and the later one frees it. */
struct ompi_graph {
    opal_link_t link;
    uint64_t number;
    const ompi_doorbell_t *last; /* NULL while it has none */
    atomic_bool one_let_go;
};

static void destroy(ompi_object_t *object)
{
    ompi_doorbell_t *doorbell = (ompi_doorbell_t *) object;
    for (size_t i = 0; i < doorbell->action_count; i++) {
        ompi_release(doorbell->actions[i].operation);
    }
    for (size_t i = 0; i < doorbell->use_count; i++) {
        ompi_release(doorbell->uses[i].circuit);
    }
    free(doorbell->actions);
    free(doorbell->uses);
    free(doorbell);
}

ompi_doorbell_t *ompi_doorbell_new(void)
{
    ompi_doorbell_t *doorbell = opal_alloc(1, sizeof(ompi_doorbell_t));
    ompi_object_init(&doorbell->object, OMPI_OBJECT_DEAD, destroy);
    doorbell->call = opal_current_call;
    return doorbell;
}

void ompi_doorbell_add(ompi_doorbell_t *doorbell, ompi_action_t action)
{
    doorbell->actions = opal_grow(doorbell->actions, doorbell->action_count,
                                  &doorbell->action_capacity, sizeof(ompi_action_t));
    doorbell->actions[doorbell->action_count++] = action;
    ompi_retain(action.operation);
}

void ompi_doorbell_use(ompi_doorbell_t *doorbell, ompi_circuit_t *circuit, unsigned roles)
{
    doorbell->uses = opal_grow(doorbell->uses, doorbell->use_count, &doorbell->use_capacity,
                               sizeof(ompi_circuit_use_t));
    doorbell->uses[doorbell->use_count++] = (ompi_circuit_use_t){circuit, roles};
    ompi_retain(circuit);
}

static void count_sure(ompi_stream_t *stream, const ompi_doorbell_t *doorbell, int change)
{
    stream->sure_doorbells += (size_t) change;
    for (size_t i = 0; i < doorbell->use_count; i++) {
        doorbell->uses[i].circuit->steps_ahead += doorbell->uses[i].roles ? change : 0;
    }
}

static void expect(ompi_stream_t *stream, ompi_doorbell_t *doorbell)
{
    do {
        doorbell->number = ++stream->last_number & OPAL_DOORBELL_NUMBERS;
    } while (!doorbell->number || opal_hash_get(&stream->doorbells, doorbell->number));
    opal_hash_put(&stream->doorbells, doorbell->number, doorbell);
    stream->device->has_doorbells = doorbell->is_expected = true;
    ompi_retain(doorbell);
    if (!doorbell->graph) {
        count_sure(stream, doorbell, 1);
    }
    if (!doorbell->graph && doorbell->use_count) {
        opal_list_append(&stream->with_circuits, &doorbell->link);
    }
}

static void forget(ompi_stream_t *stream, ompi_doorbell_t *doorbell)
{
    opal_hash_remove(&stream->doorbells, doorbell->number);
    stream->device->has_doorbells = stream->doorbells.count > 0;
    doorbell->is_expected = false;
    if (!doorbell->graph) {
        count_sure(stream, doorbell, -1);
    }
    if (!doorbell->graph && doorbell->use_count) {
        opal_list_remove(&stream->with_circuits, &doorbell->link);
    }
    ompi_release(doorbell);
}

/* Graphs */

static void let_go(void *argument)
{
    struct ompi_graph *graph = argument;
    if (atomic_exchange(&graph->one_let_go, true)) {
        free(graph);
    }
}

static int find_graph(ompi_stream_t *stream, uint64_t number, struct ompi_graph **found)
{
    struct ompi_graph *graph = OPAL_LIST_ITEM(stream->graphs.last, struct ompi_graph, link);
    if (!graph || graph->number != number) {
        graph = opal_alloc(1, sizeof *graph);
        graph->number = number;
        int error = stream->module->watch_graph(stream->device, let_go, graph);
        if (error) {
            free(graph);
            return error;
        }
        opal_list_append(&stream->graphs, &graph->link);
    }
    *found = graph;
    return MPI_SUCCESS;
}

/* Forgets the doorbells of a graph, or with NULL those that take place once. */
static void forget_all(ompi_stream_t *stream, struct ompi_graph *graph)
{
    ompi_doorbell_t **doomed =
        (ompi_doorbell_t **) opal_alloc(stream->doorbells.count, sizeof(ompi_doorbell_t *));
    size_t count = 0;
    ompi_doorbell_t *doorbell;
    OPAL_HASH_EACH (doorbell, &stream->doorbells) {
        if (doorbell->graph == graph) {
            doomed[count++] = doorbell;
        }
    }
    while (count > 0) {
        forget(stream, doomed[--count]);
    }
    free((void *) doomed);
    if (graph) {
        opal_list_remove(&stream->graphs, &graph->link);
        let_go(graph);
    }
}

static struct ompi_graph *ended_graph(const ompi_stream_t *stream)
{
    OPAL_LIST_EACH (graph, &stream->graphs, struct ompi_graph, link) {
        if (atomic_load(&graph->one_let_go)) {
            return graph;
        }
    }
    return NULL;
}

static int add(ompi_doorbell_t *doorbell, ompi_stream_t *stream, uint64_t graph)
{
    int error = graph ? find_graph(stream, graph, &doorbell->graph) : MPI_SUCCESS;
    ompi_commands_plan(doorbell, stream, graph);
    error = error ? error : ompi_helper_alert(doorbell->is_rung);
    if (error) {
        return error;
    }
    bool is_first = doorbell->graph && !doorbell->graph->last, is_added = false;
    expect(stream, doorbell);
    error = ompi_commands_add(doorbell, stream, is_first, &is_added);
    if (!is_added && doorbell->is_expected) {
        forget(stream, doorbell);
    } else if (doorbell->graph) {
        doorbell->graph->last = doorbell;
    }
    return error || !is_first ? error : stream->module->add_point(stream->device, 0);
}

/* Starts that are kept back */

static void drop_kept(ompi_stream_t *stream)
{
    ompi_release(stream->kept_back.doorbell);
    free(stream->kept_back.place);
    stream->kept_back.doorbell = NULL;
    stream->kept_back.place = NULL;
}

/* A kernel that marks partitions must come after their start. */
static bool may_be_kept(const ompi_doorbell_t *doorbell)
{
    bool may = doorbell->action_count == 0;
    for (size_t i = 0; i < doorbell->use_count && may; i++) {
        may = doorbell->uses[i].roles == OPAL_CIRCUIT_STARTS &&
              !doorbell->uses[i].circuit->plan.has_partitions;
    }
    return may;
}

static void join(const ompi_doorbell_t *starts, ompi_doorbell_t *wait)
{
    for (size_t i = 0; i < starts->use_count; i++) {
        for (size_t j = 0; j < wait->use_count; j++) {
            wait->uses[j].roles |=
                wait->uses[j].circuit == starts->uses[i].circuit ? OPAL_CIRCUIT_STARTS : 0;
        }
    }
}

/* If the program has added to the graph meanwhile, they go beside that. */
static int release_kept(ompi_stream_t *stream, ompi_doorbell_t *next)
{
    ompi_doorbell_t *starts = stream->kept_back.doorbell;
    opal_graph_place_t *then = stream->kept_back.place,
                       *now = stream->module->place(stream->device);
    bool has_moved = now && (now->count != then->count ||
                             memcmp(now->nodes, then->nodes, now->count * sizeof(void *)) != 0);
    int error = has_moved ? stream->module->go_to(stream->device, then, false) : MPI_SUCCESS;
    if (now && !has_moved && ompi_commands_can_join(starts, next, stream)) {
        join(starts, next);
    } else if (!error) {
        error = add(starts, stream, stream->kept_back.graph);
    }
    if (has_moved && !error) {
        error = stream->module->go_to(stream->device, now, true);
    }
    free(now);
    return error;
}

int ompi_doorbell_submit(ompi_doorbell_t *doorbell, ompi_stream_t *stream, uint64_t graph)
{
    int error = stream->kept_back.doorbell && stream->kept_back.graph == graph
                    ? release_kept(stream, doorbell)
                    : MPI_SUCCESS;
    drop_kept(stream);
    if (!error && graph && may_be_kept(doorbell) &&
        (stream->kept_back.place = stream->module->place(stream->device))) {
        stream->kept_back.doorbell = doorbell;
        stream->kept_back.graph = graph;
        ompi_retain(doorbell);
        return MPI_SUCCESS;
    }
    return error ? error : add(doorbell, stream, graph);
}

/* Where the stream is */

/* The last with circuits that it has come to, or of a graph the last that it has left. */
static ompi_doorbell_t *at_position(const ompi_stream_t *stream, bool in_graph, bool *is_passed)
{
    uint32_t position = atomic_load(&stream->device->positions[in_graph]);
    ompi_doorbell_t *doorbell = opal_hash_get(&stream->doorbells, position & OPAL_DOORBELL_NUMBERS);
    *is_passed = position & OPAL_POSITION_PASSED;
    return doorbell && (doorbell->graph != NULL) == in_graph ? doorbell : NULL;
}

/* A kernel may go on waiting for circuits after its answer, and writes the position itself. */
void ompi_doorbell_leave(ompi_stream_t *stream, ompi_doorbell_t *doorbell)
{
    if (!doorbell->use_count && doorbell->graph) {
        atomic_store(&stream->device->positions[true], doorbell->number | OPAL_POSITION_PASSED);
    } else if (!doorbell->use_count) {
        forget(stream, doorbell);
    }
}

const ompi_doorbell_t *ompi_doorbell_with_late_circuits(const ompi_stream_t *stream)
{
    for (int in_graph = 0; in_graph < 2; in_graph++) {
        bool is_passed;
        const ompi_doorbell_t *doorbell = at_position(stream, in_graph, &is_passed);
        if (doorbell && !is_passed) {
            return doorbell;
        }
    }
    return NULL;
}

static ompi_doorbell_t *first_passed(const ompi_stream_t *stream)
{
    ompi_doorbell_t *first = OPAL_LIST_ITEM(stream->with_circuits.first, ompi_doorbell_t, link);
    bool is_passed = false;
    const ompi_doorbell_t *reached = first ? at_position(stream, false, &is_passed) : NULL;
    return reached && (is_passed || reached != first) ? first : NULL;
}

bool ompi_doorbells_have_ended(const ompi_stream_t *stream)
{
    return first_passed(stream) || (!stream->current && ended_graph(stream));
}

void ompi_doorbells_tidy(ompi_stream_t *stream)
{
    for (ompi_doorbell_t *doorbell; (doorbell = first_passed(stream));) {
        forget(stream, doorbell);
    }
    for (struct ompi_graph *graph; !stream->current && (graph = ended_graph(stream));) {
        forget_all(stream, graph);
    }
}

bool ompi_doorbells_are_ahead(const void *owner)
{
    const ompi_stream_t *stream = owner;
    bool is_passed;
    const ompi_doorbell_t *in_graph = at_position(stream, true, &is_passed);
    return stream->sure_doorbells > 0 || stream->current ||
           (in_graph && !(is_passed && in_graph->graph->last == in_graph));
}

void ompi_doorbells_forget(ompi_stream_t *stream)
{
    while (!opal_list_is_empty(&stream->graphs)) {
        forget_all(stream, OPAL_LIST_ITEM(stream->graphs.first, struct ompi_graph, link));
    }
    forget_all(stream, NULL);
    drop_kept(stream);
    opal_hash_clear(&stream->doorbells);
}
