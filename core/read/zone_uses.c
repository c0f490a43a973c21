#include "core/read/zone_uses.h"

#include "core/read/cursor.h"

/* 0 if the current record begins no zone or range. */
static name_id name_begun(const struct cursor *cursor)
{
    if (cursor->type == RECORD_SHORT) {
        const uint8_t *record = cursor->block->records + cursor->position.offset;
        return short_record_at(record, record + cursor->size).name;
    }
    if (cursor->type != RECORD_ZONE_BEGIN && cursor->type != RECORD_RANGE_BEGIN)
        return 0;
    union record_body body;
    cursor_body(cursor, &body);
    return cursor->type == RECORD_ZONE_BEGIN ? body.annotation.name : body.range_begin.annotation.name;
}

void zone_uses_visit(struct recording *recording, void (*visit)(void *context, struct zone_use), void *context)
{
    const char *damage = recording->damage; /* which is for the timeline to judge: it knows what was retired */
    const struct extent *extents = recording->extents.items;
    for (size_t first = 0, end = 0; first < recording->extents.count; first = end) {
        while (end < recording->extents.count && extents[end].stream == extents[first].stream)
            end++;
        struct cursor cursor = {recording, extents + first, extents + end,
                                .position.sequence = extents[first].sequence};
        while (extents[first].tid != GPU_STREAM_TID && cursor_next(&cursor)) {
            name_id name = name_begun(&cursor);
            if (name)
                visit(context,
                      (struct zone_use){extents[first].stream, dictionary_label(&recording->dictionary, name).text,
                                        cursor.type == RECORD_ZONE_BEGIN && cursor.flags & FLAG_ROOT});
        }
        cursor_free(&cursor);
    }
    recording->damage = damage;
}
