/* A dictionary that one thread builds on the heap, with each entry once. A zeroed table is empty. */
#pragma once

#include "core/containers.h"
#include "core/format.h"

struct name_table {
    ARRAY(char) bytes;       /* as the names file holds them */
    ARRAY(uint32_t) offsets; /* by id */
    struct map by_hash, latest_facts;
    uint64_t cut, unstored; /* uses of names that were too long, or found no room */
};

/* NAME_TABLE_FULL if there is no room. Bytes past NAME_MAX_BYTES are cut. They must not lie in this table. */
name_id name_table_add(struct name_table *table, enum entry_kind kind, const void *bytes, size_t size);
/* Adds an entry of another dictionary under its own id, before any other is added. Returns false if it does not fit. */
bool name_table_restore(struct name_table *table, name_id id, enum entry_kind kind, const void *bytes, size_t size);
name_id name_table_text(struct name_table *table, const char *text);
/* For a name that may be mangled. */
name_id name_table_symbol(struct name_table *table, const char *text);
/* Replaces any earlier value; NULL changes nothing. The last of the table's room is kept for facts. */
void name_table_fact(struct name_table *table, enum fact_subject subject, uint64_t key, const char *value);
/* NULL for 0 and NAME_TABLE_FULL. It lasts until the next entry is added. */
const struct entry *name_table_entry(const struct name_table *table, name_id id);
void name_table_free(struct name_table *table);
