/* Copies contiguous host data straight between two processes, each doing a half if it can.
 *
 * The receiver offers the second half under a ticket, and reads the first. If the sender has not
 * claimed the ticket by then, the receiver reads the second half too. So neither waits for a rank
 * that is busy elsewhere. Whatever the kernel refuses goes through the transport instead.
 */

#include "ompi/mca/pml/ob1/ob1.h"

static bool can_reach(ob1_peer_t *peer, const opal_sm_process_t *process)
{
    if (!peer->reach_known) {
        peer->reach_known = true;
        peer->reachable = opal_sm_can_reach(process);
    }
    return peer->reachable;
}

static bool succeeded(ob1_peer_t *peer, int error)
{
    if (error) {
        /* Some memory, such as a device's registers, can be touched only by its own process. */
        peer->reachable = opal_error_kind(error) == OPAL_ERR_BAD_BUFFER;
        opal_path_explain(OPAL_PATH_SHARED_MEMORY, "%s", opal_error_text(error));
    }
    return !error;
}

static bool read_range(const ob1_receive_t *receive, uint64_t address, size_t offset, size_t end)
{
    ob1_peer_t *peer = receive->peer;
    return succeeded(peer, opal_sm_read(peer->from->process,
                                        opal_buffer_first_byte(&receive->buffer) + offset,
                                        address + offset, end - offset));
}

static bool read_with_help(ob1_receive_t *receive, uint64_t send, uint64_t address, uint32_t ticket)
{
    size_t bytes = receive->status.bytes;
    size_t half = bytes / 2 / OPAL_CACHE_LINE * OPAL_CACHE_LINE;
    ob1_help_frame_t help = {.kind = OB1_HELP,
                             .ticket = ticket,
                             .send = send,
                             .receive = ob1_id(receive),
                             .address = (uintptr_t) opal_buffer_first_byte(&receive->buffer),
                             .offset = half,
                             .bytes = bytes - half};
    ob1_post(receive->peer, &help, sizeof help, NULL);
    bool has_read = read_range(receive, address, 0, half);
    if (ob1_ticket_claim(receive->peer->from->incoming_claims, ticket)) {
        return has_read && read_range(receive, address, half, bytes);
    }
    opal_work_hold(&receive->work);
    return has_read;
}

void ob1_fetch_host(ob1_receive_t *receive, uint64_t send, uint64_t address)
{
    ob1_peer_t *peer = receive->peer;
    size_t bytes = receive->status.bytes;
    bool has_read = false;
    if (opal_buffer_is_plain_host(&receive->buffer) && can_reach(peer, peer->from->process)) {
        uint32_t ticket = bytes >= ob1_settings.shared_copy_from ? ob1_ticket_issue(peer) : 0;
        has_read = ticket ? read_with_help(receive, send, address, ticket)
                          : read_range(receive, address, 0, bytes);
    }
    if (has_read) {
        opal_path_count(OPAL_PATH_SINGLE_COPY, bytes);
        ob1_notify(peer, OB1_TAKEN, send, false, &receive->work);
    } else {
        ob1_ask(receive, send, false);
    }
}

void ob1_on_help(ob1_peer_t *peer, const void *frame, OPAL_UNUSED size_t length)
{
    const ob1_help_frame_t *help = frame;
    ob1_send_t *send = ob1_operation(help->send);
    if (!can_reach(peer, peer->to->process) ||
        !ob1_ticket_claim(peer->to->outgoing_claims, help->ticket)) {
        return;
    }
    const char *source = opal_buffer_first_byte(&send->buffer) + help->offset;
    if (succeeded(peer, opal_sm_write(peer->to->process, help->address + help->offset, source,
                                      help->bytes))) {
        ob1_notify(peer, OB1_DONE, help->receive, false, &send->work);
    } else {
        ob1_stream(send, help->receive, help->offset, help->offset + help->bytes);
    }
}
