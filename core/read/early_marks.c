#include "core/read/early_marks.h"

#include "core/control.h"

#define MARK_BYTES (sizeof(struct record_header) + sizeof(name_id))

static void translate_names(struct block *block, struct dictionary *from, struct dictionary *to)
{
    struct map ids = {0};
    for (size_t end = MARK_BYTES; end <= block->size; end += MARK_BYTES) {
        name_id name;
        uint8_t *place = block->records + end - sizeof name;
        memcpy(&name, place, sizeof name);
        name_id *id = map_add(&ids, name, sizeof *id);
        if (!*id)
            *id = dictionary_add_text(to, dictionary_text(from, name));
        memcpy(place, id, sizeof *id);
    }
    map_free(&ids);
}

/* The marks are the stream with the highest number, and so the last extent. */
static struct extent *marks_of(const struct recording *recording)
{
    struct extent *last =
        recording && recording->extents.count ? &recording->extents.items[recording->extents.count - 1] : NULL;
    return last && last->tid == CONTROL_TID && last->copy ? last : NULL;
}

void early_marks_adopt(struct recording *recording)
{
    if (!marks_of(recording->companion))
        return;
    struct extent early = *marks_of(recording->companion);
    translate_names(early.copy, &recording->companion->dictionary, &recording->dictionary);
    early.copy->last_tick = early.first_tick; /* finished, so that a reader goes on to the next block */
    array_reserve(&recording->extents, recording->extents.count + 1);
    struct extent *own = marks_of(recording), last = early;
    if (own) {
        last = *own;
        last.copy->sequence = last.sequence = early.sequence + 1;
        *own = early;
    }
    *array_push(&recording->extents) = last;
    recording->companion->extents.count--;
}
