#include "core/stacks/jit_objects.h"

#include "core/format.h"
#include "core/meanings.h"
#include "core/stacks/hotspot.h"
#include "core/stacks/remote.h"
#include "core/stacks/symbols.h"

#include <string.h>

/* GDB's manual describes these under "JIT Interface". */
#define DESCRIPTOR "__jit_debug_descriptor"
#define DESCRIPTOR_BYTES 24
#define FIRST_ENTRY 16

struct entry_of_list {
    uint64_t next, previous;
    struct remote_object object;
};

#define MOST_OBJECTS 100000
#define MOST_OPENED 512 /* each holds descriptors */
#define SEARCH_INTERVAL_NS (200 * NS_PER_MS)

/* The newest comes first. Start with all zeroes. */
static bool next_entry(pid_t pid, uint64_t descriptor, struct entry_of_list *entry)
{
    if (!entry->object.address)
        remote_read_once(pid, descriptor + FIRST_ENTRY, &entry->next, sizeof entry->next);
    return entry->next && !remote_read_once(pid, entry->next, entry, sizeof *entry) && entry->object.address;
}

/* The list is seldom exported, and reading every library's symbols would take long, so this goes by name. */
static void find_descriptors(struct jit_objects *objects, struct mappings *mappings)
{
    objects->descriptors.count = 0;
    array_each (mapping, &mappings->list) {
        if (!mapping->inode || !name_means(basename(mapping->path), MEANS_LLVM))
            continue;
        mapping_open(mappings, mapping);
        struct module *module = mapping->module;
        if (module && !module->has_sought_list) {
            struct symbols *symbols = module_open_symbols(module);
            GElf_Sym symbol;
            module->jit_list = symbols_find(symbols, DESCRIPTOR, DESCRIPTOR_BYTES, &symbol) ? symbol.st_value : 0;
            module->has_sought_list = true;
            symbols_close(symbols);
        }
        if (module && module->jit_list)
            *array_push(&objects->descriptors) = module->jit_list + mapping->bias;
    }
}

/* They are added oldest first, since new code may lie where freed code did. */
static bool add_new_objects(struct jit_objects *objects, pid_t pid, uint64_t descriptor)
{
    ARRAY(struct remote_object) found = {0};
    for (struct entry_of_list entry = {0}; objects->seen.count < MOST_OBJECTS && next_entry(pid, descriptor, &entry);) {
        bool *is_seen = map_add(&objects->seen, hash_bytes(&entry.object, sizeof entry.object, entry.next), 1);
        if (*is_seen)
            break;
        *is_seen = true;
        *array_push(&found) = entry.object;
    }
    for (size_t index = found.count; index--;) {
        struct mapping code = {.file_offset = OBJECT_BASE,
                               .path = "",
                               .object = found.items[index],
                               .descriptor = descriptor,
                               .seen_ns = 1};
        if (remote_object_find_code(pid, code.object, &code.start, &code.end))
            mappings_add(&objects->code, code);
    }
    bool has_news = found.count;
    array_free(&found);
    return has_news;
}

static bool find_hotspot(struct jit_objects *objects, struct mappings *mappings)
{
    array_each (mapping, &mappings->list) {
        if (objects->has_met_java || !mapping->inode || !name_means(basename(mapping->path), MEANS_JAVA))
            continue;
        objects->has_met_java = true;
        mapping_open(mappings, mapping);
        struct symbols *symbols = mapping->module ? module_open_symbols(mapping->module) : NULL;
        mappings->hotspot = objects->hotspot = hotspot_open(mappings->pid, symbols, mapping->bias);
        symbols_close(symbols);
        return objects->hotspot;
    }
    return false;
}

bool jit_objects_update(struct jit_objects *objects, struct mappings *mappings, int64_t now_ns)
{
    bool has_news = false;
    if (now_ns - objects->searched_ns > SEARCH_INTERVAL_NS) {
        objects->searched_ns = now_ns;
        find_descriptors(objects, mappings);
        has_news = find_hotspot(objects, mappings);
    }
    if (objects->code.opened > MOST_OPENED) {
        mappings_clear(&objects->code);
        map_free(&objects->seen);
        objects->code.opened = 0;
    }
    objects->code.modules = mappings->modules;
    objects->code.pid = mappings->pid;
    mappings->generated = &objects->code;
    array_each (descriptor, &objects->descriptors)
        has_news |= add_new_objects(objects, mappings->pid, *descriptor);
    return has_news;
}

void jit_objects_free(struct jit_objects *objects)
{
    hotspot_close(objects->hotspot);
    objects->hotspot = NULL;
    array_free(&objects->descriptors);
    map_free(&objects->seen);
    mappings_clear(&objects->code);
}

/* What the object was compiled for is its first function that others can see. */
static const char *function_with_copy(Elf *elf, const char *copied)
{
    const char *own = NULL;
    bool has_copy = false;
    for (struct symbol_walk walk = {elf, .table_type = SHT_SYMTAB}; libdw_next_symbol(&walk);) {
        has_copy |= strstr(walk.name, copied) != NULL;
        own = !own && walk.symbol.st_info == GELF_ST_INFO(STB_GLOBAL, STT_FUNC) ? walk.name : own;
    }
    return has_copy ? own : NULL;
}

char *jit_objects_find_caller(pid_t pid, uint64_t descriptor, const char *symbol, bool (*accepts)(const char *symbol))
{
    char *caller = NULL;
    struct entry_of_list entry = {0};
    for (int left = MOST_OBJECTS; left && next_entry(pid, descriptor, &entry); left--) {
        char *bytes = remote_object_read(pid, entry.object);
        Elf *elf = bytes ? dw.elf_memory(bytes, entry.object.size) : NULL;
        const char *name = function_with_copy(elf, symbol);
        if (name && accepts(name)) {
            free(caller);
            caller = text_copy(name);
        }
        dw.elf_end(elf);
        free(bytes);
    }
    return caller;
}
