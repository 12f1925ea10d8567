/* Turns operations, locks and flushes into commands for their target. */
#include "ompi/mca/osc/pt2pt/protocol.h"

#include "opal/util/alloc.h"

#include <string.h>

/* A command on its way. It holds the caller's work until it has left. */
struct command {
    opal_work_t sending;
    opal_work_t *work; /* may be NULL */
    struct header header;
    char body[];
};

/* A flush or an unlock that awaits its receipt. */
struct confirmation {
    opal_work_t receiving;
    opal_work_t *work;
    struct outbound *outbound;
    uint64_t covers;
    int target;
    struct receipt receipt;
};

static struct outbound *outbound_to(const ompi_win_t *win, int target)
{
    return &((struct window *) win->osc_state)->outbound[target];
}

static void command_sent(opal_work_t *sending)
{
    struct command *command = OPAL_CONTAINER_OF(sending, struct command, sending);
    if (command->work) {
        opal_work_drop(command->work, sending->error);
    }
    free(command);
}

static struct command *command_new(const struct header *header, size_t body_bytes)
{
    struct command *command = opal_resize(NULL, 1, sizeof *command + body_bytes);
    command->header = *header;
    return command;
}

static void command_send(ompi_win_t *win, int target, struct command *command, size_t body_bytes,
                         opal_work_t *work)
{
    opal_buffer_t buffer = opal_buffer_host(&command->header, sizeof command->header + body_bytes);
    command->work = work;
    if (work) {
        opal_work_hold(work);
    }
    opal_work_open(&command->sending, command_sent);
    pt2pt_send(&buffer, envelope_to(win, target, TAG_COMMAND), &command->sending);
    opal_work_drop(&command->sending, MPI_SUCCESS);
}

/* A lock is sent only when it is needed, so MPI_Win_lock_all costs nothing for most targets. If it
 * cannot be sent, neither can the command behind it, which reports that. */
static void send_wanted_lock(ompi_win_t *win, int target)
{
    struct outbound *outbound = outbound_to(win, target);
    if (outbound->lock == LOCK_WANTED) {
        struct header header = {.kind = COMMAND_LOCK, .exclusive = outbound->exclusive};
        command_send(win, target, command_new(&header, 0), 0, NULL);
        outbound->lock = LOCK_SENT;
        outbound->issued++;
    }
}

static struct header header_for(const ompi_rma_t *operation)
{
    const opal_layout_t *layout = operation->target_layout;
    bool contiguous = layout->dense || (layout->one_piece && operation->target_count == 1);
    struct header header = {
        .kind = (int16_t) operation->kind,
        .op = (int16_t) (operation->op ? operation->op->object.number : 0),
        .element = (int16_t) (operation->element ? operation->element->object.number : 0),
        .offset = operation->offset + (contiguous ? layout->first : 0),
        .bytes = operation->bytes,
        .layout_bytes = contiguous ? 0 : layout->footprint,
        .target_count = contiguous ? operation->bytes : operation->target_count,
    };
    /* Device data follows, so that it can go from device to device. A swap is always carried. */
    size_t room = COMMAND_LIMIT - sizeof header, data = data_bytes(&header);
    header.data_follows = data > 0 && operation->kind != OMPI_RMA_COMPARE_AND_SWAP &&
                          (data > room || !opal_buffer_on_host(&operation->origin));
    header.layout_follows = header.layout_bytes > room - (header.data_follows ? 0 : data);
    return header;
}

static int pack_data(const ompi_rma_t *operation, char *data, size_t bytes)
{
    opal_buffer_t packed = opal_buffer_host(data, bytes);
    int error = opal_copy(&packed, 0, &operation->origin, 0, operation->bytes);
    if (!error && operation->kind == OMPI_RMA_COMPARE_AND_SWAP) {
        error = opal_copy(&packed, operation->bytes, &operation->compare, 0, operation->bytes);
    }
    return error;
}

void pt2pt_issue(ompi_win_t *win, const ompi_rma_t *operation, opal_work_t *work)
{
    int target = operation->target;
    struct header header = header_for(operation);
    size_t layout_carried = header.layout_follows ? 0 : header.layout_bytes;
    size_t data_carried = header.data_follows ? 0 : data_bytes(&header);
    struct command *command = command_new(&header, layout_carried + data_carried);
    memcpy(command->body, operation->target_layout, layout_carried);
    int error =
        data_carried ? pack_data(operation, command->body + layout_carried, data_carried) : 0;
    if (error) {
        opal_work_fail(work, error);
        free(command);
        return;
    }

    send_wanted_lock(win, target);
    outbound_to(win, target)->issued++;
    if (operation->result.layout) {
        pt2pt_receive(&operation->result, envelope_to(win, target, TAG_RESULT), work);
    }
    command_send(win, target, command, layout_carried + data_carried, work);
    if (header.layout_follows) {
        opal_buffer_t layout = opal_buffer_host(operation->target_layout, header.layout_bytes);
        pt2pt_send(&layout, envelope_to(win, target, TAG_FOLLOWING), work);
    }
    if (header.data_follows) {
        pt2pt_send(&operation->origin, envelope_to(win, target, TAG_FOLLOWING), work);
    }
}

static void receipt_arrived(opal_work_t *receiving)
{
    struct confirmation *confirmation =
        OPAL_CONTAINER_OF(receiving, struct confirmation, receiving);
    const struct receipt *receipt = &confirmation->receipt;
    int error = receiving->error;
    if (!error && receipt->kind) {
        error =
            opal_fail(receipt->kind, "at target %d: %s", confirmation->target, receipt->why.text);
    }
    if (confirmation->covers > confirmation->outbound->confirmed) {
        confirmation->outbound->confirmed = confirmation->covers;
    }
    opal_work_drop(confirmation->work, error);
    free(confirmation);
}

static void confirm(ompi_win_t *win, int target, const struct header *header, opal_work_t *work)
{
    struct confirmation *confirmation = opal_alloc(1, sizeof *confirmation);
    confirmation->work = work;
    confirmation->outbound = outbound_to(win, target);
    confirmation->covers = confirmation->outbound->issued;
    confirmation->target = target;
    opal_work_hold(work);

    opal_buffer_t receipt = opal_buffer_host(&confirmation->receipt, sizeof confirmation->receipt);
    opal_work_open(&confirmation->receiving, receipt_arrived);
    pt2pt_receive(&receipt, envelope_to(win, target, TAG_RECEIPT), &confirmation->receiving);
    command_send(win, target, command_new(header, 0), 0, &confirmation->receiving);
    opal_work_drop(&confirmation->receiving, MPI_SUCCESS);
}

void pt2pt_flush(ompi_win_t *win, int target, opal_work_t *work)
{
    struct outbound *outbound = outbound_to(win, target);
    /* An exclusive lock and a flush is how programs make a mutex. */
    if (outbound->exclusive) {
        send_wanted_lock(win, target);
    }
    if (outbound->confirmed != outbound->issued) {
        confirm(win, target, &(struct header){.kind = COMMAND_FLUSH}, work);
    }
}

int pt2pt_lock(ompi_win_t *win, int target, bool exclusive)
{
    struct outbound *outbound = outbound_to(win, target);
    outbound->lock = LOCK_WANTED;
    outbound->exclusive = exclusive;
    if (target != win->comm->rank) {
        return MPI_SUCCESS;
    }
    opal_work_t work;
    opal_work_open(&work, NULL);
    send_wanted_lock(win, target);
    pt2pt_flush(win, target, &work);
    return opal_work_wait(&work);
}

void pt2pt_unlock(ompi_win_t *win, int target, bool exclusive, opal_work_t *work)
{
    struct outbound *outbound = outbound_to(win, target);
    if (outbound->lock == LOCK_SENT) {
        confirm(win, target, &(struct header){.kind = COMMAND_UNLOCK, .exclusive = exclusive},
                work);
    }
    outbound->lock = LOCK_NONE;
}
