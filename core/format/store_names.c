#include "core/format/store_names.h"

#include "core/format/encode.h"

#define RESERVED_COUNT (1U << 16)
#define RESERVED_BYTES (4 * MIB)

static void place(struct name_table *table, name_id id, enum entry_kind kind, const void *bytes, size_t size)
{
    size_t offset = table->bytes.count;
    array_reserve(&table->bytes, offset + entry_stride(size));
    encode_entry((struct entry *)(table->bytes.items + offset), id, kind, bytes, size);
    table->bytes.count += entry_stride(size);
    *array_at(&table->offsets, id) = offset;
}

static name_id append(struct name_table *table, enum entry_kind kind, const void *bytes, size_t size, bool is_for_fact)
{
    size_t end = table->bytes.count + entry_stride(size);
    name_id id = MAX(table->offsets.count, 1);
    if (id + (is_for_fact ? 0 : RESERVED_COUNT) >= NAME_MAX_COUNT ||
        end + (is_for_fact ? 0 : RESERVED_BYTES) > DICTIONARY_MAX_BYTES) {
        table->unstored++;
        return NAME_TABLE_FULL;
    }
    place(table, id, kind, bytes, size);
    return id;
}

static name_id intern(struct name_table *table, enum entry_kind kind, const void *bytes, size_t size, bool is_for_fact)
{
    if (unlikely(size > NAME_MAX_BYTES)) {
        table->cut++;
        size = encode_cut_size(bytes);
    }
    uint64_t hash = hash_bytes(bytes, size, kind);
    for (const name_id *known; (known = map_find(&table->by_hash, hash)); hash++) {
        const struct entry *entry = name_table_entry(table, *known);
        if (entry->kind == kind && entry->size == size && memcmp(entry->bytes, bytes, size) == 0)
            return *known;
    }
    name_id id = append(table, kind, bytes, size, is_for_fact);
    if (id != NAME_TABLE_FULL)
        *(name_id *)map_add(&table->by_hash, hash, sizeof id) = id;
    return id;
}

name_id name_table_add(struct name_table *table, enum entry_kind kind, const void *bytes, size_t size)
{
    return intern(table, kind, bytes, size, false);
}

bool name_table_restore(struct name_table *table, name_id id, enum entry_kind kind, const void *bytes, size_t size)
{
    if (!id || id + (uint64_t)RESERVED_COUNT >= NAME_MAX_COUNT || size > NAME_MAX_BYTES || table->by_hash.count)
        return false;
    /* Names grow as they are demangled, so this may fill up where the other did not. */
    if (table->bytes.count + entry_stride(size) + RESERVED_BYTES > DICTIONARY_MAX_BYTES)
        table->unstored++;
    else
        place(table, id, kind, bytes, size);
    return true;
}

name_id name_table_text(struct name_table *table, const char *text)
{
    return intern(table, ENTRY_TEXT, text, strlen(text), false);
}

name_id name_table_symbol(struct name_table *table, const char *text)
{
    return intern(table, ENTRY_SYMBOL, text, strlen(text), false);
}

/* A fact may return to an earlier value, and must then be stored again: only a repeat of the latest is spared. */
void name_table_fact(struct name_table *table, enum fact_subject subject, uint64_t key, const char *value)
{
    if (!value)
        return;
    struct fact fact = {key, subject, intern(table, ENTRY_TEXT, value, strlen(value), true)};
    name_id *latest = map_add(&table->latest_facts, hash_bytes(&key, sizeof key, subject), sizeof *latest);
    if (*latest != fact.value)
        append(table, ENTRY_FACT, &fact, sizeof fact, true);
    *latest = fact.value;
}

const struct entry *name_table_entry(const struct name_table *table, name_id id)
{
    return id && id < table->offsets.count ? (const void *)(table->bytes.items + table->offsets.items[id]) : NULL;
}

void name_table_free(struct name_table *table)
{
    array_free(&table->bytes);
    array_free(&table->offsets);
    map_free(&table->by_hash);
    map_free(&table->latest_facts);
}
