#include "core/write/names.h"

#include "core/files.h"
#include "core/log.h"
#include "core/shield.h"
#include "core/write/storage.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define FIRST_SLOT_COUNT 4096U
#define HINT_COUNT 8192
#define FILE_GROWTH (64 * KIB)

/* Open addressing, at most half full. A slot holds a hash in its high half, and in its low half one more than the
 * entry's offset in the arena. Outgrown tables stay mapped, since a reader may be inside one. */
struct table {
    uint32_t mask;
    uint64_t slots[];
};

static const struct {
    uint32_t mask;
    uint64_t slots[1];
} empty_table;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table *table = (struct table *)&empty_table;
static char *arena;
static size_t arena_used;
static name_id last_id;
static char *file_mapping; /* holds the same bytes as the arena */
static size_t file_size;

HOT_INLINE uint32_t hash_of(enum entry_kind kind, const void *bytes, size_t size)
{
    return (uint32_t)XXH3_64bits(bytes, size) + kind;
}

HOT_INLINE const struct entry *find(uint32_t hash, enum entry_kind kind, const void *bytes, size_t size)
{
    /* Both loads pair with the releases in put_slot() and grow_table(). */
    const struct table *current = __atomic_load_n(&table, __ATOMIC_ACQUIRE);
    for (uint32_t index = hash;; index++) {
        uint64_t slot = __atomic_load_n(&current->slots[index & current->mask], __ATOMIC_ACQUIRE);
        if (unlikely(!slot))
            return NULL;
        if (unlikely(slot >> 32 != hash))
            continue;
        const struct entry *entry = (const void *)(arena + (uint32_t)slot - 1);
        if (likely(entry->size == size && entry->kind == kind && memcmp(entry->bytes, bytes, size) == 0))
            return entry;
    }
}

static void put_slot(struct table *into, uint64_t slot)
{
    uint32_t index = slot >> 32;
    while (into->slots[index & into->mask])
        index++;
    __atomic_store_n(&into->slots[index & into->mask], slot, __ATOMIC_RELEASE);
}

static bool grow_table(void)
{
    uint32_t count = MAX(FIRST_SLOT_COUNT, 2 * (table->mask + 1));
    struct table *grown = pages_allocate(sizeof *grown + count * sizeof grown->slots[0]);
    if (!grown)
        return false;
    grown->mask = count - 1;
    for (uint32_t index = 0; index <= table->mask; index++) {
        if (table->slots[index])
            put_slot(grown, table->slots[index]);
    }
    __atomic_store_n(&table, grown, __ATOMIC_RELEASE);
    return true;
}

static bool grow_file(void)
{
    int fd = storage_open(NAMES_FILE, O_RDWR);
    if (fd < 0)
        return false;
    bool grown = file_reserve(fd, file_size, FILE_GROWTH) == 0;
    close(fd);
    if (grown)
        file_size += FILE_GROWTH;
    return grown;
}

static bool is_full(size_t stride)
{
    return __atomic_load_n(&last_id, __ATOMIC_RELAXED) + 1 >= NAME_TABLE_FULL ||
           __atomic_load_n(&arena_used, __ATOMIC_RELAXED) + stride > DICTIONARY_MAX_BYTES;
}

static struct entry *append(enum entry_kind kind, const void *bytes, size_t size)
{
    size_t offset = arena_used, stride = entry_stride(size);
    if (!arena)
        arena = pages_allocate(DICTIONARY_MAX_BYTES);
    if (!arena || is_full(stride) || (file_mapping && offset + stride > file_size && !grow_file()))
        return NULL;

    /* Counted before it is written, so that a fork in between leaves the child a gap and not a clash. */
    __atomic_store_n(&arena_used, offset + stride, __ATOMIC_RELAXED);
    struct entry *entry = (void *)(arena + offset);
    entry->id = __atomic_add_fetch(&last_id, 1, __ATOMIC_SEQ_CST);
    entry->size = size;
    entry->kind = kind;
    memcpy(entry->bytes, bytes, size);
    entry->checksum = entry_checksum(entry);
    if (file_mapping)
        memcpy(file_mapping + offset, entry, stride);
    return entry;
}

static name_id count_unstored(void)
{
    loss_count(LOSS_NAMES_UNSTORED, 1);
    log_warn_once("no room for more names (the limits are %u names and %zu MB, and the disk); events with new names "
                  "will share one. Put numbers that vary in a counter or a payload",
                  NAME_MAX_COUNT, DICTIONARY_MAX_BYTES / MIB);
    return NAME_TABLE_FULL;
}

/* NULL if there is no room. */
COLD static const struct entry *insert(uint32_t hash, enum entry_kind kind, const void *bytes, size_t size)
{
    if (is_full(entry_stride(size)))
        return NULL;
    SHIELD_HOST();
    pthread_mutex_lock(&lock);
    const struct entry *entry = find(hash, kind, bytes, size);
    if (!entry && (last_id < table->mask / 2 || grow_table()) && (entry = append(kind, bytes, size)))
        put_slot(table, (uint64_t)hash << 32 | (uint32_t)((const char *)entry - arena + 1));
    pthread_mutex_unlock(&lock);
    return entry;
}

HOT_INLINE const struct entry *intern(enum entry_kind kind, const void *bytes, size_t size)
{
    uint32_t hash = hash_of(kind, bytes, size);
    const struct entry *entry = find(hash, kind, bytes, size);
    return likely(entry) ? entry : insert(hash, kind, bytes, size);
}

HOT_INLINE name_id id_of(const struct entry *entry)
{
    return likely(entry) ? entry->id : count_unstored();
}

COLD static size_t cut_at_character(const char *text)
{
    loss_count(LOSS_NAMES_CUT, 1);
    size_t size = NAME_MAX_BYTES;
    while (size > NAME_MAX_BYTES - 3 && (text[size] & 0xc0) == 0x80)
        size--;
    return size;
}

HOT_INLINE const struct entry *intern_text(enum entry_kind kind, const char *text)
{
    if (unlikely(!text))
        text = "(null)";
    size_t size = strlen(text);
    return intern(kind, text, likely(size <= NAME_MAX_BYTES) ? size : cut_at_character(text));
}

__attribute__((noinline)) static name_id look_up_text(const char *text, const struct entry **hint)
{
    const struct entry *entry = intern_text(ENTRY_TEXT, text);
    __atomic_store_n(hint, entry, __ATOMIC_RELEASE);
    return id_of(entry);
}

/* Programs mostly pass the same text from the same address, and then one comparison takes the place of measuring,
 * hashing and probing. A hint is only ever a guess, so threads may overwrite each other's. */
name_id name_of_text(const char *text)
{
    static const struct entry *hints[HINT_COUNT];
    const struct entry **hint = &hints[(uintptr_t)text / 8 % HINT_COUNT];
    const struct entry *guess = __atomic_load_n(hint, __ATOMIC_ACQUIRE);
    return likely(guess && text && strcmp(guess->bytes, text) == 0) ? guess->id : look_up_text(text, hint);
}

name_id name_of_symbol(const char *mangled)
{
    return id_of(intern_text(ENTRY_SYMBOL, mangled));
}

name_id name_of_label(struct label label)
{
    if (!label.domain && !label.color && !label.category)
        return label.text;
    name_id id = id_of(intern(ENTRY_LABEL, &label, sizeof label));
    return likely(id != NAME_TABLE_FULL) ? id : label.text;
}

name_id name_of_bytes(enum entry_kind kind, const void *bytes, size_t size)
{
    return id_of(intern(kind, bytes, MIN(size, NAME_MAX_BYTES)));
}

void fact_set(enum fact_subject subject, uint64_t key, const char *value)
{
    fact_set_name(subject, key, name_of_text(value));
}

void fact_set_name(enum fact_subject subject, uint64_t key, name_id value)
{
    /* Programs repeat themselves, as in naming a thread in every frame; that must not fill the dictionary. */
    static struct fact recent[256];
    struct fact fact = {.key = key, .subject = subject, .value = value};
    struct fact *previous = &recent[checksum(&fact, offsetof(struct fact, value)) % COUNT_OF(recent)];
    SHIELD_HOST();
    pthread_mutex_lock(&lock);
    bool stored = memcmp(previous, &fact, sizeof fact) == 0 || append(ENTRY_FACT, &fact, sizeof fact);
    *previous = fact;
    pthread_mutex_unlock(&lock);
    if (!stored)
        count_unstored();
}

uint32_t names_count(void)
{
    return __atomic_load_n(&last_id, __ATOMIC_RELAXED);
}

int names_store(void)
{
    int error;
    pthread_mutex_lock(&lock);
    file_size = roundup(MAX(arena_used, 1), FILE_GROWTH);
    file_mapping = storage_map_new(NAMES_FILE, file_size, DICTIONARY_MAX_BYTES, &error);
    if (file_mapping && arena_used)
        memcpy(file_mapping, arena, arena_used);
    pthread_mutex_unlock(&lock);
    return error;
}

void names_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (file_mapping)
        storage_disown(file_mapping, DICTIONARY_MAX_BYTES);
    file_mapping = NULL;
}
