/* Writes Protocol Buffers' wire format into a growing buffer. A zeroed buffer is empty. */
#pragma once

#include "core/containers.h"

#include <endian.h>
#include <string.h>

typedef ARRAY(uint8_t) protobuf;

enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES };

#define VARINT_MAX 10

static inline uint8_t *varint_put(uint8_t *next, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *next++ = (uint8_t)(value | 0x80);
    *next++ = (uint8_t)value;
    return next;
}

/* These two are for a caller that has made room. */
HOT_INLINE uint8_t *wire_put_tag(uint8_t *next, unsigned field, enum wire_type type)
{
    return varint_put(next, field << 3 | type);
}

HOT_INLINE uint8_t *wire_put_integer(uint8_t *next, unsigned field, uint64_t value)
{
    return varint_put(wire_put_tag(next, field, WIRE_VARINT), value);
}

/* Writes a field's tag, and returns room for a varint and `size` more bytes. */
static inline uint8_t *protobuf_start_field(protobuf *buffer, unsigned field, enum wire_type type, size_t size)
{
    array_reserve(buffer, buffer->count + 2 * VARINT_MAX + size);
    return wire_put_tag(buffer->items + buffer->count, field, type);
}

/* For every type of integer but sint and fixed. */
static inline void protobuf_integer(protobuf *buffer, unsigned field, uint64_t value)
{
    uint8_t *next = varint_put(protobuf_start_field(buffer, field, WIRE_VARINT, 0), value);
    buffer->count = next - buffer->items;
}

static inline void protobuf_double(protobuf *buffer, unsigned field, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = htole64(bits);
    uint8_t *next = mempcpy(protobuf_start_field(buffer, field, WIRE_FIXED64, 0), &bits, sizeof bits);
    buffer->count = next - buffer->items;
}

static inline void protobuf_bytes(protobuf *buffer, unsigned field, const void *bytes, size_t size)
{
    uint8_t *next = mempcpy(varint_put(protobuf_start_field(buffer, field, WIRE_BYTES, size), size), bytes, size);
    buffer->count = next - buffer->items;
}

static inline void protobuf_text(protobuf *buffer, unsigned field, const char *text)
{
    protobuf_bytes(buffer, field, text, strlen(text));
}

/* Starts a nested message, and returns what protobuf_close() needs. Most are short, so its size gets one byte. */
static inline size_t protobuf_open(protobuf *buffer, unsigned field)
{
    uint8_t *size = protobuf_start_field(buffer, field, WIRE_BYTES, 0);
    buffer->count = size + 1 - buffer->items;
    return buffer->count;
}

void protobuf_close_long(protobuf *buffer, size_t start);

static inline void protobuf_close(protobuf *buffer, size_t start)
{
    size_t size = buffer->count - start;
    if (likely(size < 0x80))
        buffer->items[start - 1] = (uint8_t)size;
    else
        protobuf_close_long(buffer, start);
}
