/* The dictionary on the reading side. Ids come from files that may be damaged: any id is safe to look up. */
#pragma once

#include "core/containers.h"
#include "core/format.h"
#include "core/home.h"

#include <string.h>

struct dictionary {
    const char *folder; /* the recording's path, for files that add to the dictionary; NULL if it has none */
    ARRAY(char) bytes;
    ARRAY(uint32_t) offsets;   /* by id: one more than the entry's offset, or 0 */
    ARRAY(const char *) texts; /* by id, once asked for */
    ARRAY(char *) owned_texts;
    ARRAY(struct fact) facts; /* the latest of each subject and key, sorted by both */
    struct homes homes;
    bool damaged;
};

/* Once `bytes` holds the entries. */
void dictionary_index(struct dictionary *dictionary);
void dictionary_free(struct dictionary *dictionary);

/* NULL unless the entry exists and is of that kind. */
static inline const struct entry *dictionary_entry(const struct dictionary *dictionary, name_id id,
                                                   enum entry_kind kind)
{
    if (id >= dictionary->offsets.count || !dictionary->offsets.items[id])
        return NULL;
    const struct entry *entry = (const void *)(dictionary->bytes.items + dictionary->offsets.items[id] - 1);
    return entry->kind == kind ? entry : NULL;
}

/* An event's name as a label. Its ids are at most NAME_TABLE_FULL, so they may index arrays. */
static inline struct label dictionary_label(const struct dictionary *dictionary, name_id id)
{
    struct label label = {.text = id};
    const struct entry *entry = dictionary_entry(dictionary, id, ENTRY_LABEL);
    if (entry && entry->size >= sizeof label)
        memcpy(&label, entry->bytes, sizeof label);
    label.text = MIN(label.text, NAME_TABLE_FULL);
    label.domain = MIN(label.domain, NAME_TABLE_FULL);
    return label;
}

/* Valid UTF-8, demangled if it is a symbol, with "~" for a home folder; "" for id 0. It lasts as long as the
 * dictionary. */
const char *dictionary_text(struct dictionary *dictionary, name_id id);
/* Gives a copy of the text an id that no entry has. NAME_TABLE_FULL if there is none. */
name_id dictionary_add_text(struct dictionary *dictionary, const char *text);
/* The fact's value, or NULL. */
const char *dictionary_fact(struct dictionary *dictionary, enum fact_subject subject, uint64_t key);
