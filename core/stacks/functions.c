#include "core/stacks/functions.h"

#include "core/format/store_names.h"
#include "core/samples.h"

#include <string.h>

#define MOST_FUNCTIONS 200000

static uint64_t key_of(const struct function *function)
{
    uint64_t key = key_of_pair(function->line, function->flags);
    const char *texts[] = {function->name, function->module, function->file};
    for (size_t index = 0; index < COUNT_OF(texts); index++)
        key = texts[index] ? hash_bytes(texts[index], strlen(texts[index]), key) : key;
    return key;
}

const struct function *function_table_add(struct function_table *table, struct function wanted)
{
    wanted.key = key_of(&wanted);
    if (table->by_key.count >= MOST_FUNCTIONS && !map_find(&table->by_key, wanted.key)) {
        wanted = (struct function){"(too many functions)", "",
                                   .flags = FUNCTION_IS_UNNAMED | (wanted.flags & FUNCTION_IS_PYTHON)};
        wanted.key = key_of(&wanted);
    }
    struct function **slot = map_add(&table->by_key, wanted.key, sizeof(void *));
    if (!*slot) {
        wanted.name = text_copy(wanted.name);
        wanted.file = wanted.file ? text_copy(wanted.file) : NULL;
        wanted.module = wanted.module ? wanted.module : wanted.file ? basename(wanted.file) : "";
        *slot = memcpy(memory_new(sizeof wanted), &wanted, sizeof wanted);
    }
    return *slot;
}

void function_table_free(struct function_table *table)
{
    struct function **function;
    map_each (function, &table->by_key) {
        free((*function)->name);
        free((*function)->file);
        free(*function);
    }
    map_free(&table->by_key);
}
