/* The records on a connection, and their assembly from bytes that arrive in any pieces. */
#pragma once

#include "opal/mca/btl/btl.h"

enum { TCP_FRAME_LIMIT = 65 << 10 };

typedef enum tcp_record_kind {
    TCP_RECORD_FRAME = 0x7a01,
    TCP_RECORD_DIRECT,   /* its body is a 64-bit size and a header; that much data follows it */
    TCP_RECORD_FAREWELL, /* the sender has finished with MPI, and may now exit */
} tcp_record_kind_t;

/* The body follows, padded to a multiple of 8 bytes. */
typedef struct tcp_record {
    uint32_t kind, length;
} tcp_record_t;

static inline size_t tcp_record_size(size_t length)
{
    return sizeof(tcp_record_t) + opal_round_up(length, sizeof(uint64_t));
}

/* Zeroed but for the first two members. Its memory is of one size, whatever arrives. */
typedef struct tcp_reader {
    const opal_btl_listener_t *listener;
    opal_btl_endpoint_t *from;
    bool heard_farewell; /* and nothing since */

    size_t held; /* bytes at the start of `buffer` */
    char *direct_at;
    size_t direct_left, direct_bytes;
    uint64_t direct_header[OPAL_BTL_HEADER_LIMIT / sizeof(uint64_t)];
    _Alignas(uint64_t) char buffer[sizeof(tcp_record_t) + TCP_FRAME_LIMIT];
} tcp_reader_t;

/* Where the next bytes belong, and how many may be put there; never none. */
void *tcp_reader_room(tcp_reader_t *reader, size_t *room);

/* Tells the listener of all that these bytes complete. False if they are malformed. */
bool tcp_reader_took(tcp_reader_t *reader, size_t bytes);
