/* Reads Protocol Buffers' wire format from memory. */
#pragma once

#include "core/format/protobuf.h"

#define WIRE_FIXED32 5

struct wire {
    const uint8_t *next, *end;
};

struct wire_field {
    uint32_t number;
    uint64_t value;    /* of a number; the bits of a double */
    struct wire bytes; /* of a text or a message; else empty */
};

static inline bool wire_varint(struct wire *wire, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; wire->next < wire->end && shift < 64; shift += 7) {
        uint8_t byte = *wire->next++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Takes the next field. Returns false at the end, and at a broken field, before which it then stays. */
static inline bool wire_next(struct wire *wire, struct wire_field *field)
{
    struct wire rest = *wire;
    uint64_t tag;
    if (!wire_varint(&rest, &tag))
        return false;
    unsigned type = tag & 7;
    *field = (struct wire_field){.number = tag >> 3, .bytes = {rest.next, rest.next}};
    size_t size = type == WIRE_FIXED64 ? sizeof(uint64_t) : type == WIRE_FIXED32 ? sizeof(uint32_t) : 0;
    if (!size && ((type != WIRE_VARINT && type != WIRE_BYTES) || !wire_varint(&rest, &field->value)))
        return false;
    size = type == WIRE_BYTES ? field->value : size;
    if (size > (size_t)(rest.end - rest.next))
        return false;
    if (type == WIRE_BYTES)
        field->bytes = (struct wire){rest.next, rest.next + size};
    else if (size)
        memcpy(&field->value, rest.next, size);
    wire->next = rest.next + size;
    return true;
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): `field` is declared here
#define wire_each(field, message) for (struct wire_field field; wire_next(message, &field);)

/* The last field that has this number; one of zeroes if there is none. */
static inline struct wire_field wire_member(struct wire message, uint32_t number)
{
    struct wire_field member = {0};
    wire_each (field, &message)
        member = field.number == number ? field : member;
    return member;
}

static inline size_t wire_size(struct wire wire)
{
    return wire.end - wire.next;
}

/* What there is of the message that is a file's first field, if that has this number. Otherwise it is empty. */
static inline struct wire wire_first_message(const uint8_t *head, size_t size, uint32_t number)
{
    struct wire wire = {head, head + size};
    uint64_t tag, length;
    bool is_message = wire_varint(&wire, &tag) && tag == (number << 3 | WIRE_BYTES) && wire_varint(&wire, &length);
    return (struct wire){wire.next, wire.next + (is_message ? MIN(length, wire_size(wire)) : 0)};
}

/* On the heap. */
static inline char *wire_text(struct wire bytes)
{
    return wire_size(bytes) ? memory_checked(strndup((const char *)bytes.next, wire_size(bytes))) : text_copy("");
}
