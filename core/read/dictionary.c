#include "core/read/dictionary.h"

#include "core/demangle.h"
#include "core/text.h"

#include <string.h>

struct numbered_fact {
    struct fact fact;
    name_id id;
};

typedef ARRAY(struct numbered_fact) numbered_facts;

static int compare_facts(const void *left, const void *right)
{
    const struct fact *a = left, *b = right;
    return a->subject != b->subject ? COMPARE(a->subject, b->subject) : COMPARE(a->key, b->key);
}

static int compare_numbered_facts(const void *left, const void *right)
{
    const struct numbered_fact *a = left, *b = right;
    int order = compare_facts(&a->fact, &b->fact);
    return order ? order : COMPARE(a->id, b->id);
}

static void keep_latest_facts(struct dictionary *dictionary, numbered_facts *all)
{
    array_sort(all, compare_numbered_facts);
    for (size_t index = 0; index < all->count; index++) {
        if (index + 1 == all->count || compare_facts(&all->items[index].fact, &all->items[index + 1].fact) != 0)
            *array_push(&dictionary->facts) = all->items[index].fact;
    }
    array_free(all);
}

static bool is_intact(const struct entry *entry, size_t room)
{
    return entry->id && entry->id < NAME_TABLE_FULL && entry->size <= NAME_MAX_BYTES &&
           entry_stride(entry->size) <= room && entry->bytes[entry->size] == '\0' &&
           entry->checksum == entry_checksum(entry);
}

static const struct fact *find_fact(const struct dictionary *dictionary, enum fact_subject subject, uint64_t key)
{
    if (!dictionary->facts.count)
        return NULL;
    return bsearch(&(struct fact){.key = key, .subject = subject}, dictionary->facts.items, dictionary->facts.count,
                   sizeof(struct fact), compare_facts);
}

static const char *stored_fact(const struct dictionary *dictionary, enum run_fact key)
{
    const struct fact *fact = find_fact(dictionary, FACT_RUN, key);
    const struct entry *entry = fact ? dictionary_entry(dictionary, fact->value, ENTRY_TEXT) : NULL;
    return entry ? entry->bytes : NULL;
}

static void find_homes(struct dictionary *dictionary)
{
    const char *arguments = stored_fact(dictionary, RUN_ARGUMENTS);
    if (!arguments || strcmp(arguments, "all") != 0)
        dictionary->homes = homes_find(stored_fact(dictionary, RUN_HOME));
}

void dictionary_index(struct dictionary *dictionary)
{
    size_t size = dictionary->bytes.count;
    numbered_facts facts = {0};
    bool skipped_bytes = false;
    for (size_t offset = 0; offset + sizeof(struct entry) <= size;) {
        const struct entry *entry = (const void *)(dictionary->bytes.items + offset);
        if (!is_intact(entry, size - offset)) {
            skipped_bytes |= entry->checksum != 0;
            offset += _Alignof(struct entry);
            continue;
        }
        /* A broken entry at the very end is only one that was being written. */
        dictionary->damaged |= skipped_bytes;
        *array_at(&dictionary->offsets, entry->id) = offset + 1;
        if (entry->kind == ENTRY_FACT && entry->size >= sizeof(struct fact)) {
            struct numbered_fact *numbered = array_push(&facts);
            memcpy(&numbered->fact, entry->bytes, sizeof numbered->fact);
            numbered->id = entry->id;
        }
        offset += entry_stride(entry->size);
    }
    keep_latest_facts(dictionary, &facts);
    find_homes(dictionary);
}

void dictionary_free(struct dictionary *dictionary)
{
    array_each (text, &dictionary->owned_texts)
        free(*text);
    array_free(&dictionary->owned_texts);
    array_free(&dictionary->texts);
    array_free(&dictionary->offsets);
    array_free(&dictionary->facts);
    array_free(&dictionary->bytes);
    homes_free(&dictionary->homes);
}

static const char *own(struct dictionary *dictionary, char *text, const char *otherwise)
{
    if (text)
        *array_push(&dictionary->owned_texts) = text;
    return text ? text : otherwise;
}

const char *dictionary_text(struct dictionary *dictionary, name_id id)
{
    if (id < dictionary->texts.count && dictionary->texts.items[id])
        return dictionary->texts.items[id];
    if (!id || id == NAME_TABLE_FULL)
        return id ? "(too many names)" : "";
    const struct entry *symbol = dictionary_entry(dictionary, id, ENTRY_SYMBOL);
    const struct entry *entry = symbol ? symbol : dictionary_entry(dictionary, id, ENTRY_TEXT);
    if (!entry) {
        dictionary->damaged = true;
        return "(name lost)";
    }
    const char *text = entry->bytes;
    if (symbol)
        text = own(dictionary, symbol_demangle(text, true), text);
    text = own(dictionary, homes_hide(&dictionary->homes, text, false), text);
    text = own(dictionary, text_repair(text), text);
    *array_at(&dictionary->texts, id) = text;
    return text;
}

/* From the top, where a running process's own names come last. */
name_id dictionary_add_text(struct dictionary *dictionary, const char *text)
{
    for (name_id id = NAME_TABLE_FULL - 1; id; id--) {
        if (!*array_at(&dictionary->offsets, id) && !*array_at(&dictionary->texts, id)) {
            dictionary->texts.items[id] = own(dictionary, text_copy(text), NULL);
            return id;
        }
    }
    return NAME_TABLE_FULL;
}

const char *dictionary_fact(struct dictionary *dictionary, enum fact_subject subject, uint64_t key)
{
    const struct fact *fact = find_fact(dictionary, subject, key);
    return fact ? dictionary_text(dictionary, fact->value) : NULL;
}
