#include "sinks/replay/causes.h"

#include "core/format.h"
#include "sinks/tables/rows.h"

#include <string.h>

#define CAUSES_MAX 100000
#define PARTS_MAX 200000

cause_id causes_add(struct causes *causes, enum cause_kind kind, const char *name, const char *file, uint32_t line)
{
    uint64_t key = hash_text(name, hash_text(file ?: "", key_of_pair(kind, line)));
    const cause_id *known = map_find(&causes->index, key);
    if (known || causes->all.count >= CAUSES_MAX)
        return known ? *known : 0;
    cause_id id = MAX(causes->all.count, 1);
    *array_at(&causes->all, id) =
        (struct cause){kind, text_copy(name), file && *file ? text_copy(file) : NULL, .line = line};
    return *(cause_id *)map_add(&causes->index, key, sizeof id) = id;
}

void causes_add_part(struct causes *causes, struct cause_part part)
{
    uint64_t key = hash_text(part.text ?: "", key_of_pair(part.cause * DETAILS + part.detail, part.line));
    struct cause_part *known = map_find(&causes->parts, key);
    if (known) {
        known->ns += part.ns;
    } else if (causes->parts.count < PARTS_MAX) {
        part.text = part.text ? text_copy(part.text) : NULL;
        *(struct cause_part *)map_add(&causes->parts, key, sizeof part) = part;
    }
}

const struct cause_part *causes_main_part(const struct causes *causes, cause_id cause, enum cause_detail detail)
{
    const struct cause_part *part, *most = NULL;
    map_each (part, &causes->parts) {
        if (part->cause == cause && part->detail == detail &&
            (!most || part->ns > most->ns ||
             (part->ns == most->ns &&
              (COMPARE(part->line, most->line) ?: strcmp(part->text ?: "", most->text ?: "")) < 0)))
            most = part;
    }
    return most;
}

void causes_free(struct causes *causes)
{
    array_each (cause, &causes->all) {
        free(cause->name);
        free(cause->file);
        array_free(&cause->team);
    }
    struct cause_part *part;
    map_each (part, &causes->parts)
        free(part->text);
    array_free(&causes->all);
    map_free(&causes->index);
    map_free(&causes->parts);
}
