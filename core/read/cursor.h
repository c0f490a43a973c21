/* Decodes one stream's records in order, one block in memory at a time. */
#pragma once

#include "core/read/recording.h"

#include <string.h>

/* The type of a short record, beside enum record_type's. */
enum { RECORD_SHORT = 64 };

struct short_record {
    uint32_t size; /* tells a begin from an end; 0 if there is no short record */
    uint32_t offset;
    name_id name;
};

HOT_INLINE struct short_record short_record_at(const uint8_t *next, const uint8_t *end)
{
    uint32_t low;
    uint16_t high;
    if (unlikely(end - next < SHORT_END_BYTES))
        return (struct short_record){0};
    memcpy(&low, next, sizeof low);
    if ((low & FORM_MASK) == FORM_SHORT_END)
        return (struct short_record){SHORT_END_BYTES, low >> FORM_BITS, 0};
    if ((low & FORM_MASK) != FORM_SHORT_BEGIN || end - next < SHORT_BEGIN_BYTES)
        return (struct short_record){0};
    memcpy(&high, next + sizeof low, sizeof high);
    uint64_t fields = key_of_pair(high, low) >> FORM_BITS;
    return (struct short_record){SHORT_BEGIN_BYTES, fields % SHORT_OFFSET_LIMIT, fields >> SHORT_OFFSET_BITS};
}

/* Where a cursor stands; a checkpoint keeps it. */
struct cursor_position {
    uint64_t sequence;
    uint64_t offset; /* of the current record within that block */
    uint64_t time_base;
};

struct cursor {
    struct recording *recording;
    const struct extent *extent, *extents_end;
    uint64_t offset_in_extent;
    struct cursor_position position;
    const struct block *block; /* NULL between blocks */
    struct block *buffer;
    /* From the latest block's header, and whether records were lost just before it. The reader clears the flag. */
    struct {
        uint64_t events_before;
        uint32_t depth_before;
        char thread_name[16];
        struct stream_health health;
    } header;
    bool follows_gap;
    /* The current record: */
    uint64_t tick;
    unsigned type;
    uint8_t flags;
    uint32_t size; /* 0 if there is none */
};

/* Loads the next block that has records left. */
bool cursor_next_block(struct cursor *cursor);
bool cursor_decode_long(struct cursor *cursor);
/* Copies the current long record's body, filled with zeroes. */
void cursor_body(const struct cursor *cursor, union record_body *body);
/* The same where it lies, until the cursor moves. */
static inline const uint8_t *cursor_bytes(const struct cursor *cursor, size_t *size)
{
    *size = cursor->size - sizeof(struct record_header);
    return cursor->block->records + cursor->position.offset + sizeof(struct record_header);
}

/* The oldest segment that still holds something unread; UINT32_MAX if none does. */
uint32_t cursor_oldest_segment(const struct cursor *cursor);
void cursor_free(struct cursor *cursor);

/* Moves to the next record. Returns false at the end of the stream. */
static inline bool cursor_next(struct cursor *cursor)
{
    cursor->position.offset += cursor->size;
    for (;;) {
        cursor->size = 0;
        if (unlikely(!cursor->block || cursor->position.offset >= cursor->block->size) && !cursor_next_block(cursor))
            return false;
        const uint8_t *records = cursor->block->records;
        struct short_record record = short_record_at(records + cursor->position.offset, records + cursor->block->size);
        if (record.size) {
            cursor->type = RECORD_SHORT;
            cursor->size = record.size;
            cursor->tick = cursor->position.time_base + record.offset;
            return true;
        }
        if (cursor_decode_long(cursor))
            return true;
    }
}
