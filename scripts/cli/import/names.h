/* The dictionary entries of one imported trace, each stored once. */
#pragma once

#include "core/containers.h"
#include "core/format.h"

struct name_table {
    ARRAY(struct entry *) entries; /* by id */
    struct map by_hash;
    size_t bytes;
    uint64_t cut, unstored; /* uses of names that were too long, or found no room */
    bool takes_reserve;     /* set once the events are read: the last of the room is for facts */
};

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);
/* NAME_TABLE_FULL if there is no room. */
name_id name_table_add(struct name_table *table, enum entry_kind kind, const void *bytes, size_t size);
name_id name_table_text(struct name_table *table, const char *text);
/* For a kernel's name, which some tools leave mangled. */
name_id name_table_symbol(struct name_table *table, const char *text);
name_id name_table_fact(struct name_table *table, enum fact_subject subject, uint64_t key, const char *value);
/* NULL for 0 and NAME_TABLE_FULL. */
const struct entry *name_table_entry(const struct name_table *table, name_id id);
void name_table_free(struct name_table *table);
