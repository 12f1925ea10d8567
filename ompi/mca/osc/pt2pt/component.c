/* Serves any window over any transport, whenever its target makes progress. */
#include "ompi/mca/osc/pt2pt/protocol.h"

#include "ompi/mca/coll/collectives.h"
#include "opal/mca/mca.h"
#include "opal/util/alloc.h"

void pt2pt_send(const opal_buffer_t *buffer, ompi_envelope_t envelope, opal_work_t *work)
{
    ompi_request_t *request = NULL;
    int error = ompi_pml.start_send(buffer, &envelope, &request);
    ompi_request_track(error, request, work);
}

void pt2pt_receive(const opal_buffer_t *buffer, ompi_envelope_t envelope, opal_work_t *work)
{
    ompi_request_t *request = NULL;
    int error = ompi_pml.start_receive(buffer, &envelope, &request);
    ompi_request_track(error, request, work);
}

static int allocate(ompi_win_t *win, void **allocation)
{
    size_t size = win->memory.count;
    if (posix_memalign(allocation, ompi_osc_alignment(win), opal_max_size(size, 1)) != 0) {
        return opal_fail(MPI_ERR_NO_MEM, "%zu bytes could not be allocated for the window", size);
    }
    win->memory = opal_buffer_host(*allocation, size);
    return MPI_SUCCESS;
}

static int pt2pt_attach(ompi_win_t *win)
{
    if (win->flavor == MPI_WIN_FLAVOR_SHARED && win->comm->size > 1) {
        return opal_fail(OPAL_ERR_UNSUPPORTED, "it has no shared memory");
    }
    void *allocation = NULL;
    if (win->flavor == MPI_WIN_FLAVOR_ALLOCATE || win->flavor == MPI_WIN_FLAVOR_SHARED) {
        int error = ompi_coll_agree(win->comm, allocate(win, &allocation));
        if (error) {
            free(allocation);
            return error;
        }
    }
    struct window *window = opal_alloc(1, sizeof *window);
    window->allocation = allocation;
    window->outbound = opal_alloc((size_t) win->comm->size, sizeof *window->outbound);
    window->server = pt2pt_server_start(win);
    win->osc_state = window;
    return MPI_SUCCESS;
}

static void pt2pt_detach(ompi_win_t *win)
{
    struct window *window = win->osc_state;
    pt2pt_server_stop(window->server);
    free(window->outbound);
    free(window->allocation);
    free(window);
}

static void *pt2pt_query(opal_reason_t *why OPAL_UNUSED)
{
    static ompi_osc_t module = {
        .attach = pt2pt_attach,
        .detach = pt2pt_detach,
        .issue = pt2pt_issue,
        .flush = pt2pt_flush,
        .lock = pt2pt_lock,
        .unlock = pt2pt_unlock,
    };
    return &module;
}

OPAL_COMPONENT(osc, pt2pt, .priority = 10, .query = pt2pt_query);
