#include "core/read/zone_uses.h"

#include "core/read/cursor.h"

/* 0 if the current record begins nothing that has a name. */
static name_id name_begun(const struct cursor *cursor, name_id *kernel)
{
    if (cursor->type == RECORD_SHORT) {
        const uint8_t *record = cursor->block->records + cursor->position.offset;
        return short_record_at(record, record + cursor->size).name;
    }
    bool is_annotation = cursor->type == RECORD_ZONE_BEGIN || cursor->type == RECORD_MARK;
    if (!is_annotation && cursor->type != RECORD_RANGE_BEGIN && cursor->type != RECORD_CALL_BEGIN)
        return 0;
    union record_body body;
    cursor_body(cursor, &body);
    if (cursor->type != RECORD_CALL_BEGIN)
        return is_annotation ? body.annotation.name : body.range_begin.annotation.name;
    *kernel = MIN(body.call.kernel, NAME_TABLE_FULL);
    return body.call.name;
}

static bool visit_record(const struct cursor *cursor, uint32_t stream, bool (*visit)(void *, struct zone_use),
                         void *context)
{
    name_id kernel = 0, name = name_begun(cursor, &kernel);
    if (!name)
        return true;
    struct label label = dictionary_label(&cursor->recording->dictionary, name);
    return visit(context, (struct zone_use){stream, cursor->tick, label.text, kernel, label.category,
                                            cursor->type != RECORD_MARK && cursor->type != RECORD_CALL_BEGIN,
                                            cursor->type == RECORD_ZONE_BEGIN && cursor->flags & FLAG_ROOT});
}

void zone_uses_visit(struct recording *recording, bool (*visit)(void *context, struct zone_use), void *context)
{
    const char *damage = recording->damage; /* which is for the timeline to judge: it knows what was retired */
    const struct extent *extents = recording->extents.items;
    for (size_t first = 0, end = 0; first < recording->extents.count; first = end) {
        while (end < recording->extents.count && extents[end].stream == extents[first].stream)
            end++;
        struct cursor cursor = {recording, extents + first, extents + end,
                                .position.sequence = extents[first].sequence};
        for (bool goes_on = extents[first].tid != GPU_STREAM_TID; goes_on && cursor_next(&cursor);)
            goes_on = visit_record(&cursor, extents[first].stream, visit, context);
        cursor_free(&cursor);
    }
    recording->damage = damage;
}
