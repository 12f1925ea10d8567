/* Writes and reads length-prefixed fields. */
#include "opal/runtime/packet.h"

#include "opal/util/alloc.h"

#include <string.h>

void opal_packet_add(opal_packet_t *packet, const void *field, size_t length)
{
    uint32_t prefix = (uint32_t) length;
    size_t end = packet->length + sizeof prefix + length;
    if (end > packet->capacity) {
        packet->capacity = 2 * end;
        packet->bytes = opal_resize(packet->bytes, packet->capacity, 1);
    }
    memcpy(packet->bytes + packet->length, &prefix, sizeof prefix);
    if (length > 0) {
        memcpy(packet->bytes + end - length, field, length);
    }
    packet->length = end;
}

void opal_packet_add_text(opal_packet_t *packet, const char *text)
{
    opal_packet_add(packet, text, strlen(text) + 1);
}

bool opal_fields_take(opal_fields_t *rest, opal_fields_t *field)
{
    uint32_t length;
    if (rest->length < sizeof length) {
        return false;
    }
    memcpy(&length, rest->bytes, sizeof length);
    if (length > rest->length - sizeof length) {
        return false;
    }
    *field = (opal_fields_t){rest->bytes + sizeof length, length};
    rest->bytes += sizeof length + length;
    rest->length -= sizeof length + length;
    return true;
}

bool opal_fields_take_exactly(opal_fields_t *rest, void *value, size_t length)
{
    opal_fields_t field;
    if (!opal_fields_take(rest, &field) || field.length != length) {
        return false;
    }
    memcpy(value, field.bytes, length);
    return true;
}

const char *opal_fields_take_text(opal_fields_t *rest)
{
    opal_fields_t field;
    bool is_text =
        opal_fields_take(rest, &field) && field.length > 0 && field.bytes[field.length - 1] == '\0';
    return is_text ? field.bytes : NULL;
}
