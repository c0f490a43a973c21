#include "core/exports.h"

#include <string.h>

#define VERSION_IS_HIDDEN 0x8000

bool exports_holds(const struct exports *object, uintptr_t address)
{
    for (const ElfW(Phdr) *segment = object->segments; segment < object->segments + object->segment_count; segment++) {
        if (segment->p_type == PT_LOAD && address - object->base - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

/* The loader adds the base to the entries of a writable section. Whether it does so to a read-only one, such as the
 * vDSO's, depends on its release. The value alone does not tell: gVisor links its vDSO far above where it loads it. */
static void *table_at(const struct exports *object, const ElfW(Phdr) * dynamic, uintptr_t value)
{
    bool fits_as_is = exports_holds(object, value), fits_with_base = exports_holds(object, object->base + value);
    if (fits_as_is && (!fits_with_base || dynamic->p_flags & PF_W))
        return (void *)value;
    return fits_with_base ? (void *)(object->base + value) : NULL;
}

static void read_tables(const ElfW(Phdr) * dynamic, struct exports *object)
{
    for (const ElfW(Dyn) *entry = (const void *)(object->base + dynamic->p_vaddr); entry->d_tag != DT_NULL; entry++) {
        uintptr_t value = entry->d_un.d_ptr;
        if (entry->d_tag == DT_SYMTAB)
            object->symbols = table_at(object, dynamic, value);
        else if (entry->d_tag == DT_STRTAB)
            object->names = table_at(object, dynamic, value);
        else if (entry->d_tag == DT_GNU_HASH)
            object->gnu_hash = table_at(object, dynamic, value);
        else if (entry->d_tag == DT_HASH)
            object->old_hash = table_at(object, dynamic, value);
        else if (entry->d_tag == DT_VERSYM)
            object->versions = table_at(object, dynamic, value);
        else if (entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL)
            object->relocations[entry->d_tag == DT_JMPREL].items = table_at(object, dynamic, value);
        else if (entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ)
            object->relocations[entry->d_tag == DT_PLTRELSZ].count = value / sizeof(ElfW(Rela));
    }
}

struct visitor {
    bool (*visit)(const struct exports *, void *context);
    void *context;
};

static int visit_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    const struct visitor *visitor = context;
    struct exports object = {.path = info->dlpi_name,
                             .base = info->dlpi_addr,
                             .segments = info->dlpi_phdr,
                             .segment_count = info->dlpi_phnum};
    for (size_t index = 0; index < object.segment_count; index++) {
        if (object.segments[index].p_type == PT_DYNAMIC)
            read_tables(&object.segments[index], &object);
    }
    return object.symbols && object.names && visitor->visit(&object, visitor->context);
}

bool exports_visit(bool (*visit)(const struct exports *, void *context), void *context)
{
    return dl_iterate_phdr(visit_object, &(struct visitor){visit, context});
}

static bool defines(const struct exports *object, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = &object->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && strcmp(object->names + symbol->st_name, name) == 0;
}

/* The table is four numbers, a Bloom filter, the buckets, and a hash for each symbol, odd where its chain ends. */
static uint32_t find_by_gnu_hash(const struct exports *object, const char *name, uint32_t after)
{
    uint32_t hash = 5381;
    for (const char *next = name; *next; next++)
        hash = hash * 33 + (unsigned char)*next;
    const uint32_t bucket_count = object->gnu_hash[0], first_hashed = object->gnu_hash[1];
    const uint32_t *buckets = object->gnu_hash + 4 + object->gnu_hash[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t stored = buckets[bucket_count + index - first_hashed];
        if (index > after && (stored | 1) == (hash | 1) && defines(object, index, name))
            return index;
        if (stored & 1)
            break;
    }
    return 0;
}

ElfW(Sym) * exports_symbol(const struct exports *object, const char *name)
{
    uint32_t index = 0;
    if (object->gnu_hash) {
        index = find_by_gnu_hash(object, name, 0);
    } else if (object->old_hash) {
        for (uint32_t next = 1; next < object->old_hash[1] && !index; next++)
            index = defines(object, next, name) ? next : 0;
    }
    return index ? &object->symbols[index] : NULL;
}

void *exports_address(const struct exports *object, const char *name)
{
    const ElfW(Sym) *symbol = exports_symbol(object, name);
    return symbol ? (void *)(object->base + symbol->st_value) : NULL;
}

size_t exports_newest(const struct exports *object, const char *name, ElfW(Sym) * *symbols, size_t room)
{
    if (!object->gnu_hash || !object->versions)
        return 0;
    uint32_t newest = find_by_gnu_hash(object, name, 0);
    while (newest && object->versions[newest] & VERSION_IS_HIDDEN)
        newest = find_by_gnu_hash(object, name, newest);
    size_t count = 0;
    for (uint32_t index = 0; newest && count < room && (index = find_by_gnu_hash(object, name, index));) {
        if (object->symbols[index].st_value == object->symbols[newest].st_value)
            symbols[count++] = &object->symbols[index];
    }
    return count;
}

/* With GNU's table, those that it needs come before those that are hashed. */
bool exports_needs_any(const struct exports *object, const char *const *names)
{
    const uint32_t *table = object->gnu_hash ? object->gnu_hash : object->old_hash;
    for (uint32_t index = 1; table && index < table[1]; index++) {
        const ElfW(Sym) *symbol = &object->symbols[index];
        if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) == STB_WEAK)
            continue;
        const char *needed = object->names + symbol->st_name;
        for (const char *const *name = names; *name; name++) {
            if (**name == *needed && strcmp(*name, needed) == 0)
                return true;
        }
    }
    return false;
}

struct search {
    const char *name;
    struct exports *found;
};

static bool take_if_it_defines(const struct exports *object, void *context)
{
    const struct search *search = context;
    *search->found = *object;
    return exports_symbol(object, search->name);
}

bool exports_with(const char *name, struct exports *found)
{
    return exports_visit(take_if_it_defines, &(struct search){name, found});
}
