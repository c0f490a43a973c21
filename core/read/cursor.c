#include "core/read/cursor.h"

static void leave_extent(struct cursor *cursor)
{
    cursor->extent++;
    cursor->offset_in_extent = 0;
}

/* Takes the next block of the extents; NULL if it is unreadable or was read before. */
static const struct block *fetch_block(struct cursor *cursor)
{
    const struct extent *extent = cursor->extent;
    if (extent->sequence + extent->block_count <= cursor->position.sequence ||
        cursor->offset_in_extent > extent->size ||
        (cursor->offset_in_extent && cursor->offset_in_extent == extent->size)) {
        leave_extent(cursor);
        return NULL;
    }
    if (extent->copy) {
        leave_extent(cursor);
        return extent->copy;
    }
    if (!cursor->buffer)
        cursor->buffer = memory_checked(malloc(BLOCK_BYTES));
    bool intact;
    size_t size = recording_read_block(cursor->recording, extent->segment, extent->offset + cursor->offset_in_extent,
                                       cursor->buffer, &intact);
    cursor->offset_in_extent += size ? size : extent->size;
    if (!intact)
        recording_note_damage(cursor->recording, "a block fails its checksum");
    return intact && cursor->buffer->sequence >= cursor->position.sequence ? cursor->buffer : NULL;
}

static void note_header(struct cursor *cursor)
{
    const struct block *block = cursor->block;
    cursor->header.events_before = block->events_before;
    cursor->header.depth_before = block->depth_before;
    cursor->header.health = block->health;
    memcpy(cursor->header.thread_name, block->thread_name, sizeof block->thread_name);
}

bool cursor_next_block(struct cursor *cursor)
{
    struct cursor_position *position = &cursor->position;
    for (;;) {
        /* A block that is still being filled keeps the position, so that a later reading can go on inside it. */
        if (cursor->block && cursor->block->last_tick)
            *position = (struct cursor_position){.sequence = cursor->block->sequence + 1};
        bool was_unfinished = cursor->block && !cursor->block->last_tick;
        cursor->block = NULL;
        while (!cursor->block && cursor->extent < cursor->extents_end)
            cursor->block = fetch_block(cursor);
        if (!cursor->block) {
            cursor_free(cursor);
            return false;
        }

        note_header(cursor);
        if (cursor->block->sequence != position->sequence) {
            /* The rest of an unfinished block lies beyond the moment of a snapshot, and so does all that follows. */
            if (was_unfinished && cursor->recording->ending != ENDING_DIED) {
                cursor->extent = cursor->extents_end;
                cursor_free(cursor);
                return false;
            }
            recording_note_damage(cursor->recording, "blocks are missing");
            cursor->follows_gap = true;
            *position = (struct cursor_position){.sequence = cursor->block->sequence};
        }
        if (!position->offset)
            position->time_base = cursor->block->first_tick;
        if (position->offset < cursor->block->size)
            return true;
    }
}

/* Returns false, having moved on, if the record is of no use to the reader. */
bool cursor_decode_long(struct cursor *cursor)
{
    size_t left = cursor->block->size - cursor->position.offset;
    struct record_header header = {0};
    memcpy(&header, cursor->block->records + cursor->position.offset, MIN(left, sizeof header));
    size_t size = sizeof header + header.body_size;
    if ((header.tag & FORM_MASK) != FORM_LONG || size > left) {
        recording_note_damage(cursor->recording, "a record is unreadable");
        cursor->position.offset = cursor->block->size;
        cursor->follows_gap = true;
        return false;
    }
    cursor->type = header.tag >> FORM_BITS;
    if (cursor->type == RECORD_TIME_BASE) {
        cursor->position.time_base = header.tick;
        cursor->position.offset += size;
        return false;
    }
    cursor->tick = header.tick;
    cursor->flags = header.flags;
    cursor->size = size;
    return true;
}

void cursor_body(const struct cursor *cursor, union record_body *body)
{
    size_t size;
    const uint8_t *bytes = cursor_bytes(cursor, &size);
    memset(body, 0, sizeof *body);
    memcpy(body, bytes, MIN(sizeof *body, size));
}

uint32_t cursor_oldest_segment(const struct cursor *cursor)
{
    uint32_t oldest = UINT32_MAX;
    for (const struct extent *extent = cursor->extent; extent < cursor->extents_end; extent++) {
        if (extent->sequence + extent->block_count > cursor->position.sequence)
            oldest = MIN(oldest, extent->segment);
    }
    return oldest;
}

void cursor_free(struct cursor *cursor)
{
    free(cursor->buffer);
    cursor->buffer = NULL;
    cursor->block = NULL;
    cursor->size = 0;
}
