/* Maps every rank's side of a window: allocated host memory, or the user's device memory. */
#include "ompi/mca/osc/sm/window.h"

#include "ompi/info/info.h"
#include "ompi/mca/coll/collectives.h"
#include "opal/mca/accelerator/accelerator.h"
#include "opal/util/alloc.h"

#include <unistd.h>

static bool allocates(const ompi_win_t *win)
{
    return win->flavor == MPI_WIN_FLAVOR_ALLOCATE || win->flavor == MPI_WIN_FLAVOR_SHARED;
}

static int check_suitable(const ompi_win_t *win)
{
    if (!ompi_group_is_local(win->comm->group)) {
        return opal_fail(OPAL_ERR_UNSUPPORTED, "the ranks run on several nodes");
    }
    if (!allocates(win) && win->memory.memory.kind != OPAL_MEMORY_DEVICE) {
        return opal_fail(OPAL_ERR_UNSUPPORTED, "the program's own memory can be mapped only if it "
                                               "is device memory in every rank");
    }
    return MPI_SUCCESS;
}

static bool is_contiguous(const ompi_win_t *win)
{
    return win->flavor == MPI_WIN_FLAVOR_SHARED &&
           !ompi_info_get_bool(win->hints, "alloc_shared_noncontig", false);
}

/* The bytes of the segment that a rank needs, with room to align them. Where the sides follow each
 * other, only the first can be aligned. */
static size_t room_needed(const ompi_win_t *win, bool contiguous)
{
    if (!allocates(win)) {
        return 0;
    }
    size_t slack = contiguous && win->comm->rank > 0 ? 0 : ompi_osc_alignment(win);
    return contiguous ? win->memory.count + slack
                      : opal_round_up(win->memory.count + slack, OPAL_CACHE_LINE);
}

/* A segment costs nothing until it is touched, and then a shortage kills the process. */
static int check_size(double bytes)
{
    double installed = (double) sysconf(_SC_PHYS_PAGES) * (double) sysconf(_SC_PAGESIZE);
    if (bytes > installed) {
        return opal_fail(MPI_ERR_NO_MEM, "the window needs %.0f bytes, and the node has %.0f",
                         bytes, installed);
    }
    return MPI_SUCCESS;
}

/* Makes the segment, and gives the offset of this rank's room in it. */
static int lay_out(ompi_win_t *win, struct window *window, bool contiguous, size_t *offset)
{
    ompi_comm_t *comm = win->comm;
    size_t room = room_needed(win, contiguous);
    size_t *rooms = opal_alloc((size_t) comm->size, sizeof *rooms);
    int error = ompi_coll_allgather(&room, rooms, sizeof room, comm);

    size_t size = (size_t) comm->size * sizeof(struct control);
    double unwrapped = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        if (rank == comm->rank) {
            *offset = size;
        }
        size += rooms[rank];
        unwrapped += (double) rooms[rank];
    }
    free(rooms);
    if (!error) {
        error = check_size(unwrapped);
    }
    return error ? error : ompi_coll_share_segment(&window->segment, "opaline-window", size, comm);
}

/* The segment is at a different address in each process, so each rank aligns its own side. */
static int place_sides(ompi_win_t *win, struct window *window, bool contiguous, size_t offset)
{
    uintptr_t base = (uintptr_t) window->segment.base;
    window->controls[win->comm->rank].memory_offset =
        opal_round_up(base + offset, ompi_osc_alignment(win)) - base;
    int error = ompi_coll_barrier(win->comm);

    size_t next = window->controls[0].memory_offset;
    for (int rank = 0; rank < win->comm->size; rank++) {
        size_t size = (size_t) win->targets[rank].size;
        size_t at = contiguous ? next : window->controls[rank].memory_offset;
        window->sides[rank] = opal_buffer_host((char *) window->segment.base + at, size);
        next += size;
    }
    win->memory = window->sides[win->comm->rank];
    return error;
}

static int open_sides(ompi_win_t *win, struct window *window, const opal_shared_buffer_t *shared)
{
    opal_reason_t why;
    for (int rank = 0; rank < win->comm->size; rank++) {
        opal_buffer_t side = win->memory;
        if (rank != win->comm->rank &&
            !opal_buffer_open(&shared[rank], &win->memory, &side, &why)) {
            return opal_fail(OPAL_ERR_UNSUPPORTED, "%s", why.text);
        }
        window->sides[rank] = side;
    }
    return MPI_SUCCESS;
}

static int map_device_sides(ompi_win_t *win, struct window *window)
{
    opal_reason_t why;
    opal_shared_buffer_t *shared = opal_alloc((size_t) win->comm->size, sizeof *shared);
    int error = MPI_SUCCESS;
    if (!opal_buffer_share(&win->memory, &shared[win->comm->rank], &why)) {
        error = opal_fail(OPAL_ERR_UNSUPPORTED, "%s", why.text);
    }
    error = ompi_coll_agree(win->comm, error);
    if (!error) {
        error = ompi_coll_allgather(MPI_IN_PLACE, shared, sizeof *shared, win->comm);
    }
    if (!error) {
        error = ompi_coll_agree(win->comm, open_sides(win, window, shared));
    }
    free(shared);
    return error;
}

static int map_sides(ompi_win_t *win, struct window *window)
{
    /* A rank that did not ask for gaps may rely on there being none. */
    int contiguous = is_contiguous(win);
    size_t offset = 0;
    int error = ompi_coll_allreduce(MPI_IN_PLACE, &contiguous, 1, MPI_INT, MPI_MAX, win->comm);
    if (!error) {
        error = lay_out(win, window, contiguous, &offset);
    }
    if (error) {
        return error;
    }
    window->controls = window->segment.base;
    return allocates(win) ? place_sides(win, window, contiguous, offset)
                          : map_device_sides(win, window);
}

int osc_sm_attach(ompi_win_t *win)
{
    int error = ompi_coll_agree(win->comm, check_suitable(win));
    if (error) {
        return error;
    }
    struct window *window = opal_alloc(1, sizeof *window);
    window->sides = opal_alloc((size_t) win->comm->size, sizeof *window->sides);
    win->osc_state = window;
    error = map_sides(win, window);
    if (error) {
        osc_sm_detach(win);
    }
    return error;
}

void osc_sm_detach(ompi_win_t *win)
{
    struct window *window = win->osc_state;
    for (int rank = 0; rank < win->comm->size; rank++) {
        if (rank != win->comm->rank && !opal_buffer_on_host(&window->sides[rank])) {
            opal_buffer_close(&window->sides[rank]);
        }
    }
    opal_segment_close(&window->segment);
    free(window->sides);
    free(window);
    win->osc_state = NULL;
}
