#include "sinks/labels/sample_catalog.h"

#include "core/format/store_names.h"
#include "sinks/tables/rows.h"

#define MOST_FUNCTIONS 200000
#define MOST_NODES 1000000

static uint32_t add_function(struct catalog *catalog, const char *name, const char *module, const char *file,
                             uint32_t line, uint32_t flags)
{
    uint64_t key = hash_text(name, hash_text(module, hash_text(file, line)));
    const uint32_t *known = map_find(&catalog->function_index, key);
    if (known || catalog->functions.count >= MOST_FUNCTIONS)
        return known ? *known : FUNCTION_OF_OVERFLOW;
    *array_push(&catalog->functions) =
        (struct cataloged_function){text_copy(name), text_copy(module), *file ? text_copy(file) : NULL, line, flags};
    return *(uint32_t *)map_add(&catalog->function_index, key, sizeof(uint32_t)) = catalog->functions.count - 1;
}

void catalog_begin_process(struct catalog *catalog, struct dictionary *dictionary)
{
    catalog->dictionary = dictionary;
    stacks_free(&catalog->stacks);
    array_free(&catalog->functions_by_id);
    add_function(catalog, KERNEL_FUNCTION, "kernel", "", 0, FUNCTION_IS_SYSTEM);
    add_function(catalog, "(other)", "", "", 0, FUNCTION_IS_UNNAMED);
    (void)array_at(&catalog->nodes, 0);
}

uint32_t catalog_function(struct catalog *catalog, name_id id)
{
    if (!id || id >= NAME_TABLE_FULL)
        return id ? FUNCTION_OF_OVERFLOW : FUNCTION_OF_KERNEL;
    if (!*array_at(&catalog->functions_by_id, id)) {
        struct dictionary *dictionary = catalog->dictionary;
        struct function_entry entry = function_read(dictionary, id);
        catalog->functions_by_id.items[id] =
            add_function(catalog, dictionary_text(dictionary, entry.name), dictionary_text(dictionary, entry.module),
                         dictionary_text(dictionary, entry.file), entry.line, entry.flags);
    }
    return catalog->functions_by_id.items[id];
}

void catalog_read_stack(struct catalog *catalog, name_id frame, bool is_in_kernel)
{
    catalog->stack.count = 0;
    if (is_in_kernel)
        *array_push(&catalog->stack) = (struct cataloged_call){FUNCTION_OF_KERNEL, 0, frame};
    for (struct frame_entry entry;
         catalog->stack.count < STACK_MAX_CALLS && frame_next(catalog->dictionary, &frame, &entry);)
        *array_push(&catalog->stack) =
            (struct cataloged_call){catalog_function(catalog, entry.function), entry.line, frame};
}

/* Once the tree is full, a new stack ends where it leaves the known ones. */
uint32_t catalog_add_stack(struct catalog *catalog, uint64_t ns)
{
    uint32_t node = 0;
    for (size_t index = catalog->stack.count; index--;) {
        uint32_t function = catalog->stack.items[index].function;
        uint32_t *child = map_find(&catalog->node_index, key_of_pair(node, function));
        if (!child && catalog->nodes.count >= MOST_NODES)
            break;
        if (!child) {
            child = map_add(&catalog->node_index, key_of_pair(node, function), sizeof *child);
            *child = catalog->nodes.count;
            *array_push(&catalog->nodes) = (struct call_node){.parent = node, .function = function};
        }
        node = *child;
    }
    catalog->nodes.items[node].self_ns += ns;
    return node;
}

void catalog_free(struct catalog *catalog)
{
    array_each (function, &catalog->functions) {
        free(function->name);
        free(function->module);
        free(function->file);
    }
    array_free(&catalog->functions);
    array_free(&catalog->nodes);
    array_free(&catalog->functions_by_id);
    array_free(&catalog->stack);
    stacks_free(&catalog->stacks);
    map_free(&catalog->function_index);
    map_free(&catalog->node_index);
}
