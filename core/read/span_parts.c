#include "core/read/span_parts.h"

struct lineage *lineage_retain(struct lineage *lineage)
{
    if (lineage)
        lineage->references++;
    return lineage;
}

void lineage_release(struct lineage *lineage)
{
    while (lineage && --lineage->references == 0) {
        struct lineage *parent = lineage->parent;
        free(lineage);
        lineage = parent;
    }
}

struct payload payload_valid(struct payload payload)
{
    if (payload.type == PAYLOAD_TEXT)
        payload.as_unsigned = MIN(payload.as_unsigned, NAME_TABLE_FULL);
    return payload.type <= PAYLOAD_TEXT ? payload : (struct payload){0};
}

void call_make_valid(struct cuda_call *call)
{
    call->kind = call->kind < CALL_KINDS ? call->kind : CALL_OTHER;
    call->direction = call->direction < COPY_DIRECTIONS ? call->direction : COPY_UNKNOWN;
    call->kernel = MIN(call->kernel, NAME_TABLE_FULL);
    call->site = MIN(call->site, NAME_TABLE_FULL);
}

struct arguments *arguments_new(const uint8_t *body, size_t size, size_t skipped)
{
    size_t count = MIN((size - MIN(size, skipped)) / sizeof(struct argument), ARGUMENTS_MAX);
    if (!count)
        return NULL;
    struct arguments *arguments = memory_new(sizeof *arguments + count * sizeof(struct argument));
    arguments->count = count;
    memcpy(arguments->items, body + skipped, count * sizeof(struct argument));
    for (struct argument *item = arguments->items; item < arguments->items + count; item++)
        *item = (struct argument){MIN(item->key, NAME_TABLE_FULL), payload_valid(item->value)};
    return arguments;
}

const struct payload *arguments_find(const struct arguments *arguments, struct dictionary *dictionary, const char *key)
{
    for (size_t index = 0; arguments && index < arguments->count; index++) {
        if (strcmp(dictionary_text(dictionary, arguments->items[index].key), key) == 0)
            return &arguments->items[index].value;
    }
    return NULL;
}
