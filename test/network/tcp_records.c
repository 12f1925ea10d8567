/* The TCP reader gives back what was sent however the bytes are cut up, and survives damage.
 *
 * run: unit
 */
#include "opal/mca/btl/tcp/reader.h"
#include "opal/util/hash.h"
#include "test/support/check.h"

enum { STREAM_LIMIT = 1 << 20, DIRECT_LIMIT = 100000, HEADER = 24 };

static char stream[STREAM_LIMIT], noise[DIRECT_LIMIT], landing[STREAM_LIMIT];
static size_t stream_length;
static uint64_t digest; /* of all that the listener was told */

static void deliver(opal_btl_endpoint_t *from OPAL_UNUSED, const void *frame, size_t length)
{
    CHECK((uintptr_t) frame % 8 == 0 && length <= TCP_FRAME_LIMIT);
    digest = opal_hash_bytes(digest, frame, length);
}

/* No more data can arrive than the stream holds, whatever a damaged size says. */
static void *place(opal_btl_endpoint_t *from OPAL_UNUSED, const void *header OPAL_UNUSED,
                   size_t bytes OPAL_UNUSED)
{
    return landing;
}

static void placed(opal_btl_endpoint_t *from OPAL_UNUSED, const void *header, size_t bytes)
{
    digest = opal_hash_bytes(opal_hash_bytes(digest, header, HEADER), landing, bytes);
}

static void append(const void *bytes, size_t length)
{
    memcpy(stream + stream_length, bytes, length);
    stream_length += length;
}

/* Returns the digest that the listener must end with, and where one record starts. */
static uint64_t compose(random_t *random, size_t *some_record)
{
    static const size_t limits[] = {0, 40, 3000, TCP_FRAME_LIMIT};
    uint64_t expected = 0;
    stream_length = *some_record = 0;
    for (int i = 0; i < 12; i++) {
        uint64_t length = random_below(random, limits[random_below(random, 4)] + 1);
        const char *data = noise + random_below(random, 1000);
        *some_record = random_below(random, 4) == 0 ? stream_length : *some_record;
        if (random_below(random, 2)) {
            append(&(tcp_record_t){TCP_RECORD_FRAME, (uint32_t) length}, sizeof(tcp_record_t));
            append(data, opal_round_up(length, 8));
        } else {
            append(&(tcp_record_t){TCP_RECORD_DIRECT, 8 + HEADER}, sizeof(tcp_record_t));
            append(&length, sizeof length);
            append(data + 1, HEADER);
            append(data, length);
            expected = opal_hash_bytes(expected, data + 1, HEADER);
        }
        expected = opal_hash_bytes(expected, data, length);
    }
    append(&(tcp_record_t){TCP_RECORD_FAREWELL, 0}, sizeof(tcp_record_t));
    return expected;
}

/* Whether the stream was accepted up to its farewell. */
static bool feed(random_t *random)
{
    static const opal_btl_listener_t listener = {deliver, place, placed};
    tcp_reader_t *reader = calloc(1, sizeof *reader);
    reader->listener = &listener;
    size_t largest = random_below(random, 2) ? 300 : STREAM_LIMIT;
    bool accepted = true;
    digest = 0;
    for (size_t at = 0, room; at < stream_length && accepted; at += room) {
        char *to = tcp_reader_room(reader, &room);
        CHECK(room > 0);
        CHECK(reader->direct_left || to + room <= reader->buffer + sizeof reader->buffer);
        room = opal_min_size(opal_min_size(room, stream_length - at),
                             1 + random_below(random, largest));
        memcpy(to, stream + at, room);
        accepted = tcp_reader_took(reader, room);
    }
    accepted = accepted && reader->heard_farewell;
    free(reader);
    return accepted;
}

int main(int argc, char **argv)
{
    random_t random = {5};
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 300;
    random_fill(&random, noise, sizeof noise);
    for (long round = 0; round < rounds; round++) {
        size_t record;
        uint64_t expected = compose(&random, &record);
        CHECK(feed(&random));
        CHECK_EQUAL(digest, expected);

        size_t at = record + random_below(&random, 16);
        stream[at] = (char) (stream[at] ^ 1 << random_below(&random, 8));
        feed(&random);
        memcpy(stream, &(tcp_record_t){TCP_RECORD_FRAME, UINT32_MAX}, sizeof(tcp_record_t));
        CHECK(!feed(&random));
    }
    return 0;
}
