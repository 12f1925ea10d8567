/* A sequence of length-prefixed fields, for the small records that processes exchange. */
#pragma once

#include "opal/util/compiler.h"

/* A packet being written. A zeroed one is empty; free `bytes` when done. */
typedef struct opal_packet {
    char *bytes;
    size_t length, capacity;
} opal_packet_t;

void opal_packet_add(opal_packet_t *packet, const void *field, size_t length);
void opal_packet_add_text(opal_packet_t *packet, const char *text);

/* The unread part of a packet, or one field of it. It points into the packet, unaligned. */
typedef struct opal_fields {
    const char *bytes;
    size_t length;
} opal_fields_t;

static inline opal_fields_t opal_packet_fields(const opal_packet_t *packet)
{
    return (opal_fields_t){packet->bytes, packet->length};
}

/* Each takes the next field, and fails at the end or if the field is not what was asked for. */
bool opal_fields_take(opal_fields_t *rest, opal_fields_t *field);
bool opal_fields_take_exactly(opal_fields_t *rest, void *value, size_t length);
const char *opal_fields_take_text(opal_fields_t *rest);
