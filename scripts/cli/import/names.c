#include "scripts/cli/import/names.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define RESERVED_COUNT (1U << 16)
#define RESERVED_BYTES (4 * MIB)

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, size, seed);
}

static bool has_room(const struct name_table *table, size_t size)
{
    return table->entries.count + (table->takes_reserve ? 0 : RESERVED_COUNT) < NAME_MAX_COUNT &&
           table->bytes + entry_stride(size) + (table->takes_reserve ? 0 : RESERVED_BYTES) <= DICTIONARY_MAX_BYTES;
}

name_id name_table_add(struct name_table *table, enum entry_kind kind, const void *bytes, size_t size)
{
    uint64_t hash = hash_bytes(bytes, size, kind);
    for (const name_id *known; (known = map_find(&table->by_hash, hash)); hash++) {
        const struct entry *entry = table->entries.items[*known];
        if (entry->kind == kind && entry->size == size && memcmp(entry->bytes, bytes, size) == 0)
            return *known;
    }
    if (!has_room(table, size)) {
        table->unstored++;
        return NAME_TABLE_FULL;
    }
    struct entry *entry = memory_new(entry_stride(size));
    *entry = (struct entry){.id = MAX(table->entries.count, 1), .size = size, .kind = kind};
    memcpy(entry->bytes, bytes, size);
    entry->checksum = entry_checksum(entry);
    *array_at(&table->entries, entry->id) = entry;
    *(name_id *)map_add(&table->by_hash, hash, sizeof(name_id)) = entry->id;
    table->bytes += entry_stride(size);
    return entry->id;
}

static name_id add_text(struct name_table *table, enum entry_kind kind, const char *text)
{
    size_t size = strlen(text);
    if (size > NAME_MAX_BYTES) {
        table->cut++;
        for (size = NAME_MAX_BYTES; (text[size] & 0xc0) == 0x80;)
            size--;
    }
    return name_table_add(table, kind, text, size);
}

name_id name_table_text(struct name_table *table, const char *text)
{
    return add_text(table, ENTRY_TEXT, text);
}

name_id name_table_symbol(struct name_table *table, const char *text)
{
    return add_text(table, ENTRY_SYMBOL, text);
}

name_id name_table_fact(struct name_table *table, enum fact_subject subject, uint64_t key, const char *value)
{
    struct fact fact = {key, subject, name_table_text(table, value)};
    return name_table_add(table, ENTRY_FACT, &fact, sizeof fact);
}

const struct entry *name_table_entry(const struct name_table *table, name_id id)
{
    return id < table->entries.count ? table->entries.items[id] : NULL;
}

void name_table_free(struct name_table *table)
{
    array_each (entry, &table->entries)
        free(*entry);
    array_free(&table->entries);
    map_free(&table->by_hash);
}
