/* Copies a message from device to device in one step, through the peer's mapped buffer.
 *
 * Normally the receiver pulls. But a GPU takes far longer to pass between processes than to copy
 * a message, so a receiver whose sender holds their common GPU delegates the copy to it. That is
 * done under a ticket, and the receiver takes the job back if the sender does not claim it soon.
 */

#include "ompi/mca/pml/ob1/ob1.h"

#include "opal/util/alloc.h"
#include "opal/util/clock.h"

enum { LONGEST_LINGER = OPAL_MILLISECOND };

/* An open may have failed for a passing reason, such as a full GPU. */
static const uint64_t REFUSAL_LASTS = UINT64_C(60) * OPAL_SECOND;

/* A copy in flight, made by either side. */
typedef struct copy {
    opal_work_t work;
    ob1_peer_t *peer;
    opal_work_t *operation; /* our send's or receive's, held */
    ob1_kind_t notice;      /* what the peer is told afterwards */
    uint64_t subject;
    bool has_mapping;
    opal_buffer_t mapped;
} copy_t;

typedef struct ob1_delegation {
    opal_link_t link;
    ob1_receive_t *receive;
    uint64_t send, deadline;
    uint32_t ticket;
    opal_shared_buffer_t source;
} delegation_t;

static opal_list_t delegations; /* by deadline */
static size_t copies_for_receivers;

static bool is_on_one_device(const opal_buffer_t *buffer)
{
    return buffer->memory.kind == OPAL_MEMORY_DEVICE || buffer->memory.kind == OPAL_MEMORY_MANAGED;
}

static uint64_t refused_device(ob1_peer_t *peer)
{
    if (peer->refused_device && opal_now() - peer->refused_at > REFUSAL_LASTS) {
        peer->refused_device = 0;
    }
    return peer->refused_device;
}

bool ob1_open_peer_buffer(ob1_peer_t *peer, const opal_shared_buffer_t *shared,
                          const opal_buffer_t *near, opal_buffer_t *mapped)
{
    if (shared->device == refused_device(peer)) {
        return false;
    }
    opal_reason_t why;
    if (opal_buffer_open(shared, near, mapped, &why)) {
        return true;
    }
    peer->refused_device = shared->device;
    peer->refused_at = opal_now();
    opal_path_explain(OPAL_PATH_STAGED, "%s", why.text);
    return false;
}

/* Copies */

static void copy_done(opal_work_t *work)
{
    copy_t *copy = (copy_t *) work;
    /* The mapping goes first, since the peer may free its memory as soon as it hears. */
    if (copy->has_mapping) {
        opal_buffer_close(&copy->mapped);
    }
    ob1_notify(copy->peer, copy->notice, copy->subject, work->error, copy->operation);
    copies_for_receivers -= copy->notice == OB1_DONE;
    opal_work_drop(copy->operation, work->error);
    free(copy);
}

static void start_copy(const copy_t *plan, const opal_buffer_t *to, const opal_buffer_t *from,
                       size_t bytes)
{
    copy_t *copy = opal_duplicate(plan, 1, sizeof *plan);
    opal_path_count(copy->has_mapping ? OPAL_PATH_IPC : OPAL_PATH_SELF, bytes);
    opal_work_hold(copy->operation);
    opal_work_open(&copy->work, copy_done);
    opal_copy_start(to, 0, from, 0, bytes, &copy->work);
    opal_work_drop(&copy->work, OPAL_SUCCESS);
}

static copy_t plan_pull(ob1_receive_t *receive, uint64_t send)
{
    return (copy_t){
        .peer = receive->peer, .operation = &receive->work, .notice = OB1_TAKEN, .subject = send};
}

static void pull(ob1_receive_t *receive, uint64_t send, const opal_shared_buffer_t *source)
{
    copy_t plan = plan_pull(receive, send);
    plan.has_mapping = ob1_open_peer_buffer(receive->peer, source, &receive->buffer, &plan.mapped);
    if (plan.has_mapping) {
        start_copy(&plan, &receive->buffer, &plan.mapped, receive->status.bytes);
    } else {
        ob1_ask(receive, send, false);
    }
}

void ob1_fetch_from_self(ob1_receive_t *receive, uint64_t send)
{
    const ob1_send_t *own = ob1_operation(send);
    copy_t plan = plan_pull(receive, send);
    start_copy(&plan, &receive->buffer, &own->buffer, receive->status.bytes);
}

/* The receiver */

static int poll_delegations(void);
static opal_poller_t poller = {.poll = poll_delegations};

void ob1_delegation_end(ob1_receive_t *receive)
{
    if (receive->delegation) {
        opal_list_remove(&delegations, &receive->delegation->link);
        free(receive->delegation);
        receive->delegation = NULL;
    }
    if (opal_list_is_empty(&delegations)) {
        opal_poller_remove(&poller);
    }
}

static int poll_delegations(void)
{
    uint64_t now = opal_now();
    int activity = 0;
    while (delegations.first) {
        delegation_t overdue = *OPAL_CONTAINER_OF(delegations.first, delegation_t, link);
        if (overdue.deadline > now) {
            break;
        }
        ob1_receive_t *receive = overdue.receive;
        ob1_delegation_end(receive);
        if (ob1_ticket_claim(receive->peer->from->incoming_claims, overdue.ticket)) {
            pull(receive, overdue.send, &overdue.source);
            opal_work_drop(&receive->work, MPI_SUCCESS); /* no DONE will come */
            activity = 1;
        }
    }
    return activity;
}

static void watch_delegation(ob1_receive_t *receive, const ob1_delegate_frame_t *frame,
                             const opal_shared_buffer_t *source)
{
    uint64_t patience = (uint64_t) ob1_settings.takeover_after * OPAL_MICROSECOND;
    receive->delegation = opal_resize(NULL, 1, sizeof(delegation_t));
    *receive->delegation = (delegation_t){.receive = receive,
                                          .send = frame->send,
                                          .deadline = opal_now() + patience,
                                          .ticket = frame->ticket,
                                          .source = *source};
    opal_list_append(&delegations, &receive->delegation->link);
    opal_poller_add(&poller);
}

static bool delegate(ob1_receive_t *receive, uint64_t send, const ob1_device_offer_t *offer,
                     bool can_pull, opal_reason_t *why)
{
    ob1_delegate_frame_t frame = {.kind = OB1_DELEGATE,
                                  .send = send,
                                  .receive = ob1_id(receive),
                                  .bytes = receive->status.bytes};
    if (opal_device_of(&receive->buffer) == offer->refused_device ||
        !opal_buffer_share(&receive->buffer, &frame.buffer, why)) {
        return false;
    }
    if (can_pull) {
        frame.ticket = ob1_ticket_issue(receive->peer);
        if (!frame.ticket) {
            return false;
        }
    }
    opal_work_hold(&receive->work);
    ob1_post(receive->peer, &frame, sizeof frame, NULL);
    if (can_pull) {
        watch_delegation(receive, &frame, &offer->buffer);
    }
    return true;
}

static bool sender_holds_gpu(const ob1_receive_t *receive, const ob1_device_offer_t *offer)
{
    return opal_name_job(receive->peer->name) == opal_job()->number &&
           opal_device_holder(&receive->buffer) == offer->local_rank;
}

void ob1_fetch_device(ob1_receive_t *receive, uint64_t send, const ob1_device_offer_t *offer)
{
    if (!is_on_one_device(&receive->buffer)) {
        ob1_ask(receive, send, false);
        return;
    }
    bool can_open = offer->buffer.device != refused_device(receive->peer);
    bool can_pull = can_open && offer->exported;
    bool shared = opal_device_is_shared(&receive->buffer, offer->buffer.device);
    if (shared && receive->status.bytes < ob1_settings.stage_below) {
        ob1_ask(receive, send, false);
        return;
    }
    opal_reason_t why;
    why.text[0] = '\0';
    if ((!can_pull || (shared && sender_holds_gpu(receive, offer))) &&
        delegate(receive, send, offer, can_pull, &why)) {
        return;
    }
    if (can_pull) {
        pull(receive, send, &offer->buffer);
        return;
    }
    bool by_bounce = can_open && (!shared || receive->status.bytes >= ob1_settings.bounce_from);
    if (why.text[0]) {
        opal_path_explain(by_bounce ? OPAL_PATH_BOUNCED : OPAL_PATH_STAGED, "%s", why.text);
    }
    ob1_ask(receive, send, by_bounce);
}

/* The sender */

bool ob1_make_device_offer(const ob1_send_t *send, ob1_device_offer_t *offer)
{
    if (!is_on_one_device(&send->buffer)) {
        return false;
    }
    *offer = (ob1_device_offer_t){.refused_device = refused_device(send->peer),
                                  .local_rank = opal_job()->local_rank};
    offer->exported = opal_buffer_share(&send->buffer, &offer->buffer, NULL);
    offer->buffer.device = opal_device_of(&send->buffer);
    return true;
}

/* A receiver cannot take back a copy that we have claimed, and hears of its end only while we are
 * in the library. So we stay for the few microseconds that it takes. */
static void linger(OPAL_UNUSED opal_task_t *task)
{
    static bool lingering;
    if (lingering) {
        return;
    }
    lingering = true;
    uint64_t deadline = opal_now() + LONGEST_LINGER;
    while (copies_for_receivers > 0 && opal_now() < deadline) {
        opal_progress();
    }
    lingering = false;
}

void ob1_on_delegate(ob1_peer_t *peer, const void *frame, OPAL_UNUSED size_t length)
{
    static opal_task_t linger_task = {.run = linger};
    const ob1_delegate_frame_t *job = frame;
    ob1_send_t *send = ob1_operation(job->send);
    if (job->ticket && (job->buffer.device == refused_device(peer) ||
                        !ob1_ticket_claim(peer->to->outgoing_claims, job->ticket))) {
        return;
    }
    copy_t plan = {
        .peer = peer, .operation = &send->work, .notice = OB1_DONE, .subject = job->receive};
    plan.has_mapping = ob1_open_peer_buffer(peer, &job->buffer, &send->buffer, &plan.mapped);
    if (plan.has_mapping) {
        copies_for_receivers++;
        start_copy(&plan, &plan.mapped, &send->buffer, job->bytes);
        opal_defer(&linger_task);
    } else {
        ob1_relay(send, job->receive, job->bytes, false);
    }
    ob1_send_answered(send, MPI_SUCCESS);
}
