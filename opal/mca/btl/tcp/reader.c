/* Cuts a byte stream into records, and steers the data of direct sends to its place. */
#include "opal/mca/btl/tcp/reader.h"

#include <string.h>

/* Direct data that is read together with its record must be copied again, so reads are short
 * until a record says how long it is. */
enum { BLIND_READ = 16 << 10 };

static bool is_well_formed(const tcp_record_t *record)
{
    switch (record->kind) {
    case TCP_RECORD_FRAME:
        return record->length <= TCP_FRAME_LIMIT;
    case TCP_RECORD_DIRECT:
        return record->length >= sizeof(uint64_t) &&
               record->length <= sizeof(uint64_t) + OPAL_BTL_HEADER_LIMIT;
    case TCP_RECORD_FAREWELL:
        return record->length == 0;
    default:
        return false;
    }
}

void *tcp_reader_room(tcp_reader_t *reader, size_t *room)
{
    if (reader->direct_left > 0) {
        *room = reader->direct_left;
        return reader->direct_at;
    }
    size_t wanted = BLIND_READ;
    if (reader->held >= sizeof(tcp_record_t)) {
        const tcp_record_t *record = (const void *) reader->buffer;
        wanted = opal_max_size(wanted, tcp_record_size(record->length));
    }
    *room = wanted - reader->held;
    return reader->buffer + reader->held;
}

static void direct_data_arrived(tcp_reader_t *reader, size_t bytes)
{
    reader->direct_left -= bytes;
    if (reader->direct_left > 0) {
        reader->direct_at += bytes;
    } else {
        reader->listener->placed(reader->from, reader->direct_header, reader->direct_bytes);
    }
}

/* Returns how many of the `spare` bytes after the record were its data. */
static size_t begin_direct(tcp_reader_t *reader, const tcp_record_t *record, size_t spare)
{
    const uint64_t *body = (const void *) (record + 1);
    reader->direct_left = reader->direct_bytes = body[0];
    memcpy(reader->direct_header, &body[1], record->length - sizeof body[0]);
    reader->direct_at =
        reader->listener->place(reader->from, reader->direct_header, reader->direct_bytes);

    size_t early = opal_min_size(spare, reader->direct_bytes);
    if (early > 0) {
        memcpy(reader->direct_at, (const char *) record + tcp_record_size(record->length), early);
    }
    direct_data_arrived(reader, early);
    return early;
}

bool tcp_reader_took(tcp_reader_t *reader, size_t bytes)
{
    if (reader->direct_left > 0) {
        direct_data_arrived(reader, bytes);
        return true;
    }
    char *next = reader->buffer;
    reader->held += bytes;
    while (reader->held >= sizeof(tcp_record_t)) {
        const tcp_record_t *record = (const void *) next;
        if (!is_well_formed(record)) {
            return false;
        }
        size_t used = tcp_record_size(record->length);
        if (reader->held < used) {
            break;
        }
        reader->heard_farewell = record->kind == TCP_RECORD_FAREWELL;
        if (record->kind == TCP_RECORD_FRAME) {
            reader->listener->deliver(reader->from, record + 1, record->length);
        } else if (record->kind == TCP_RECORD_DIRECT) {
            used += begin_direct(reader, record, reader->held - used);
        }
        next += used;
        reader->held -= used;
        if ((uintptr_t) next % sizeof(uint64_t) != 0) {
            next = memmove(reader->buffer, next, reader->held);
        }
    }
    if (next != reader->buffer) {
        memmove(reader->buffer, next, reader->held);
    }
    return true;
}
