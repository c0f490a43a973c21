#include "core/write/names.h"

#include "core/files.h"
#include "core/format/encode.h"
#include "core/host_guard.h"
#include "core/log.h"
#include "core/write/names_file.h"
#include "core/write/storage.h"

#include <pthread.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define FIRST_SLOT_COUNT 4096U
#define OFFSETS_PER_PIECE 16384U

/* Open addressing, at most half full. A slot holds a hash in its high half, and in its low half one more than the
 * entry's offset in the arena. Outgrown tables stay mapped, since a reader may be inside one. */
struct name_index {
    uint32_t mask;
    uint64_t slots[];
};

static const struct {
    uint32_t mask;
    uint64_t slots[1];
} empty_table;

const struct entry *name_hints[NAME_HINTS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct name_index *table = (struct name_index *)&empty_table;
/* The arena grows by pieces, since address space that is only reserved still counts when the host locks its memory. */
static char *pieces[DICTIONARY_MAX_BYTES / NAMES_PIECE_BYTES];
static size_t arena_used;
static name_id last_id;
static uint32_t *offsets[NAME_MAX_COUNT / OFFSETS_PER_PIECE]; /* by id */

HOT_INLINE struct entry *entry_at(size_t offset)
{
    return (struct entry *)(pieces[offset / NAMES_PIECE_BYTES] + offset % NAMES_PIECE_BYTES);
}

HOT_INLINE uint32_t hash_of(enum entry_kind kind, const void *bytes, size_t size)
{
    return (uint32_t)XXH3_64bits(bytes, size) + kind;
}

HOT_INLINE const struct entry *find(uint32_t hash, enum entry_kind kind, const void *bytes, size_t size)
{
    /* Both loads pair with the releases in put_slot() and grow_table(). */
    const struct name_index *current = __atomic_load_n(&table, __ATOMIC_ACQUIRE);
    for (uint32_t index = hash;; index++) {
        uint64_t slot = __atomic_load_n(&current->slots[index & current->mask], __ATOMIC_ACQUIRE);
        if (unlikely(!slot))
            return NULL;
        if (unlikely(slot >> 32 != hash))
            continue;
        const struct entry *entry = entry_at((uint32_t)slot - 1);
        if (likely(entry->size == size && entry->kind == kind && memcmp(entry->bytes, bytes, size) == 0))
            return entry;
    }
}

static void put_slot(struct name_index *into, uint64_t slot)
{
    uint32_t index = slot >> 32;
    while (into->slots[index & into->mask])
        index++;
    __atomic_store_n(&into->slots[index & into->mask], slot, __ATOMIC_RELEASE);
}

static bool grow_table(void)
{
    uint32_t count = MAX(FIRST_SLOT_COUNT, 2 * (table->mask + 1));
    struct name_index *grown = pages_allocate(sizeof *grown + count * sizeof grown->slots[0]);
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

/* Where an entry of that size would go: none lies across two pieces. */
static size_t next_offset(size_t size)
{
    size_t used = __atomic_load_n(&arena_used, __ATOMIC_RELAXED);
    bool fits = used % NAMES_PIECE_BYTES + entry_stride(size) <= NAMES_PIECE_BYTES;
    return fits ? used : roundup(used, NAMES_PIECE_BYTES);
}

/* Whether such an entry would pass 1/`divisor` of the limits. */
static bool is_full(size_t size, unsigned divisor)
{
    return __atomic_load_n(&last_id, __ATOMIC_RELAXED) + 1 >= FIRST_CONTROL_NAME / divisor ||
           next_offset(size) >= DICTIONARY_MAX_BYTES / divisor;
}

/* Returns one more than the entry's offset, or 0 if there is no room. */
static uint32_t append(enum entry_kind kind, const void *bytes, size_t size)
{
    if (is_full(size, 1))
        return 0;
    size_t offset = next_offset(size), piece = offset / NAMES_PIECE_BYTES;
    uint32_t **by_id = &offsets[(last_id + 1) / OFFSETS_PER_PIECE];
    if (!pieces[piece])
        pieces[piece] = pages_allocate(NAMES_PIECE_BYTES + SHORT_TEXT_BYTES); /* for entry_is_short_text() */
    if (!*by_id)
        *by_id = pages_allocate(OFFSETS_PER_PIECE * sizeof **by_id);
    if (!pieces[piece] || !*by_id || !names_file_reach(piece))
        return 0;
    (*by_id)[(last_id + 1) % OFFSETS_PER_PIECE] = offset;

    /* Counted before it is written, so that a fork in between leaves the child a gap and not a clash. */
    __atomic_store_n(&arena_used, offset + entry_stride(size), __ATOMIC_RELAXED);
    encode_entry(entry_at(offset), __atomic_add_fetch(&last_id, 1, __ATOMIC_SEQ_CST), kind, bytes, size);
    names_file_put(offset % NAMES_PIECE_BYTES, entry_at(offset));
    return offset + 1;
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
    if (is_full(size, 1))
        return NULL;
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    const struct entry *entry = find(hash, kind, bytes, size);
    uint32_t place = !entry && (last_id < table->mask / 2 || grow_table()) ? append(kind, bytes, size) : 0;
    if (place) {
        entry = entry_at(place - 1);
        put_slot(table, (uint64_t)hash << 32 | place);
    }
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

HOT_INLINE size_t kept_size(const char *text)
{
    size_t size = strlen(text);
    if (likely(size <= NAME_MAX_BYTES))
        return size;
    loss_count(LOSS_NAMES_CUT, 1);
    return encode_cut_size(text);
}

HOT_INLINE const struct entry *intern_text(enum entry_kind kind, const char *text)
{
    if (unlikely(!text))
        text = "(null)";
    return intern(kind, text, kept_size(text));
}

__attribute__((noinline)) static name_id look_up_text(const char *text, const struct entry **hint)
{
    const struct entry *entry = intern_text(ENTRY_TEXT, text);
    __atomic_store_n(hint, entry, __ATOMIC_RELEASE);
    return id_of(entry);
}

name_id name_of_any_text(const char *text)
{
    const struct entry **hint = name_hint_for(text);
    const struct entry *guess = __atomic_load_n(hint, __ATOMIC_ACQUIRE);
    return likely(guess && text && strcmp(guess->bytes, text) == 0) ? guess->id : look_up_text(text, hint);
}

name_id name_of_value(const char *text)
{
    if (likely(!is_full(0, 2)) || !text)
        return name_of_text(text);
    size_t size = kept_size(text);
    const struct entry *entry = find(hash_of(ENTRY_TEXT, text, size), ENTRY_TEXT, text, size);
    loss_count(LOSS_NAMES_UNSTORED, !entry);
    return entry ? entry->id : NAME_TABLE_FULL;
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
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    bool stored = memcmp(previous, &fact, sizeof fact) == 0 || append(ENTRY_FACT, &fact, sizeof fact);
    *previous = fact;
    pthread_mutex_unlock(&lock);
    if (!stored)
        count_unstored();
}

const struct entry *names_entry(name_id id)
{
    if (!id || id > __atomic_load_n(&last_id, __ATOMIC_ACQUIRE))
        return NULL;
    return entry_at(offsets[id / OFFSETS_PER_PIECE][id % OFFSETS_PER_PIECE]);
}

int names_store(int (*publish)(void))
{
    pthread_mutex_lock(&lock);
    int error = names_file_create(pieces, howmany(arena_used, NAMES_PIECE_BYTES));
    if (!error)
        error = publish();
    if (error)
        names_file_close();
    pthread_mutex_unlock(&lock);
    return error;
}

void names_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
