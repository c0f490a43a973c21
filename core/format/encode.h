/* The format's one encoder: how records, entries and block headers are spelled. The caller has made sure of room. */
#pragma once

#include "core/format.h"

#include <string.h>

/* Its low SHORT_BEGIN_BYTES are the record. `offset` is under SHORT_OFFSET_LIMIT. */
HOT_INLINE uint64_t encode_short_begin(name_id name, uint64_t offset)
{
    return ((uint64_t)name << SHORT_OFFSET_BITS | offset) << FORM_BITS | FORM_SHORT_BEGIN;
}

HOT_INLINE uint32_t encode_short_end(uint64_t offset)
{
    return (uint32_t)offset << FORM_BITS | FORM_SHORT_END;
}

/* Returns the record's size. */
HOT_INLINE uint32_t encode_record(uint8_t *place, enum record_type type, uint8_t flags, uint64_t tick, const void *body,
                                  size_t body_size)
{
    struct record_header header = {type << FORM_BITS | FORM_LONG, flags, body_size, tick};
    memcpy(place, &header, sizeof header);
    if (body_size)
        memcpy(place + sizeof header, body, body_size);
    return sizeof header + body_size;
}

/* An empty block's header, less the magic, which says that a header is whole. */
static inline struct block encode_block_header(uint32_t stream, uint32_t tid, uint64_t sequence, uint64_t first_tick,
                                               double ns_per_tick)
{
    return (struct block){.stream = stream,
                          .tid = tid,
                          .sequence = sequence,
                          .first_tick = first_tick,
                          .ns_per_tick = (float)ns_per_tick};
}

/* Fills entry_stride(size) bytes that are zeroes. */
static inline void encode_entry(struct entry *entry, name_id id, enum entry_kind kind, const void *bytes, size_t size)
{
    entry->id = id;
    entry->size = size;
    entry->kind = kind;
    memcpy(entry->bytes, bytes, size);
    entry->checksum = entry_checksum(entry);
}

/* How much an entry keeps of a text that is longer than NAME_MAX_BYTES: whole characters. */
static inline size_t encode_cut_size(const char *text)
{
    size_t size = NAME_MAX_BYTES;
    while (size > NAME_MAX_BYTES - 3 && (text[size] & 0xc0) == 0x80)
        size--;
    return size;
}
