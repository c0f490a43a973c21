#include "core/format/protobuf.h"

/* Moves the message up, to make room for a size of several bytes. */
void protobuf_close_long(protobuf *buffer, size_t start)
{
    uint8_t prefix[VARINT_MAX];
    size_t size = buffer->count - start;
    size_t prefix_size = varint_put(prefix, size) - prefix;
    array_reserve(buffer, buffer->count + prefix_size);
    uint8_t *place = buffer->items + start - 1;
    memmove(place + prefix_size, place + 1, size);
    memcpy(place, prefix, prefix_size);
    buffer->count += prefix_size - 1;
}
