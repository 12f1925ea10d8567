/* Carries the frames that a process sends to itself. */

#include "opal/mca/btl/btl.h"
#include "opal/mca/mca.h"
#include "opal/util/alloc.h"

enum { FRAME_LIMIT = 65536 };

typedef struct frame {
    opal_link_t link;
    size_t length;
    char bytes[];
} frame_t;

static size_t eager_limit;
static const opal_btl_listener_t *listener;
static opal_btl_endpoint_t endpoint;
static opal_list_t frames;

static const opal_param_t params[] = {
    {"eager_limit", OPAL_PARAM_SIZE, &eager_limit, "16k",
     "Largest message to the process itself that is buffered until its receive is posted",
     .maximum = 1 << 30},
    {0},
};

static int self_poll(void);
static opal_poller_t poller = {.poll = self_poll};

static int self_poll(void)
{
    for (opal_link_t *link; (link = opal_list_pop(&frames));) {
        frame_t *frame = OPAL_CONTAINER_OF(link, frame_t, link);
        listener->deliver(&endpoint, frame->bytes, frame->length);
        free(frame);
    }
    opal_poller_remove(&poller);
    return 1;
}

static void self_start(const opal_btl_listener_t *new_listener)
{
    listener = new_listener;
}

static void self_stop(void)
{
    self_poll();
}

static opal_btl_endpoint_t *self_connect(opal_name_t peer, opal_reason_t *why)
{
    return peer == endpoint.name ? &endpoint : opal_decline(why, "it is another process");
}

static void *self_reserve(OPAL_UNUSED opal_btl_endpoint_t *to, size_t length)
{
    frame_t *frame = opal_resize(NULL, 1, sizeof *frame + length);
    frame->length = length;
    opal_list_append(&frames, &frame->link);
    return frame->bytes;
}

static void self_commit(OPAL_UNUSED opal_btl_endpoint_t *to, OPAL_UNUSED size_t length)
{
    opal_poller_add(&poller);
}

static void *self_query(OPAL_UNUSED opal_reason_t *why)
{
    static opal_btl_t module = {.path = OPAL_PATH_SELF,
                                .start = self_start,
                                .stop = self_stop,
                                .connect = self_connect,
                                .reserve = self_reserve,
                                .commit = self_commit};
    endpoint = (opal_btl_endpoint_t){.btl = &module,
                                     .name = opal_job()->self,
                                     .frame_limit = FRAME_LIMIT,
                                     .eager_limit = eager_limit};
    return &module;
}

OPAL_COMPONENT(btl, self, .priority = 100, .params = params, .query = self_query);
