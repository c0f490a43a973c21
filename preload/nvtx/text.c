#include "preload/nvtx/text.h"

#include "core/files.h"
#include "core/write/names.h"
#include "core/write/storage.h"
#include "preload/nvtx/registry.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* Once the registry holds this much, it takes only the head of a long string. The whole waits in a ring for a while. */
#define WHOLE_STRINGS_BYTES (24 * MIB)
#define HEAD_BYTES 200
#define RING_BYTES (8 * MIB)

struct string {
    name_id id; /* 0 until it is used */
    uint32_t ring_offset;
    uint16_t size;
    bool is_head;
    char text[];
};

static char *ring;

static uint32_t unit_at(const void *units, size_t unit_size, size_t index)
{
    uint32_t unit = 0;
    memcpy(&unit, (const char *)units + index * unit_size, unit_size);
    return unit;
}

const char *narrow_units(const void *units, size_t unit_size, size_t count, struct narrowed *buffer)
{
    char *next = buffer->text;
    uint32_t code;
    for (size_t index = 0;
         index < count && (code = unit_at(units, unit_size, index)) && next <= buffer->text + NAME_MAX_BYTES; index++) {
        if (unit_size == 2 && code >> 10 == 0x36 && index + 1 < count && unit_at(units, 2, index + 1) >> 10 == 0x37)
            code = 0x10000 + ((code & 0x3ff) << 10 | (unit_at(units, 2, ++index) & 0x3ff));
        if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
            code = 0xfffd;
        int continuations = unit_size == 1 ? 0 : (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *next++ = (char)((continuations ? 0xff80 >> continuations : 0) | code >> 6 * continuations);
        while (continuations--)
            *next++ = (char)(0x80 | (code >> 6 * continuations & 0x3f));
    }
    *next = '\0';
    return buffer->text;
}

static uint32_t put_in_ring(const char *text, size_t size)
{
    static size_t written;
    int saved_errno = errno;
    size_t mapped = RING_BYTES + sizeof(struct narrowed);
    char *known = __atomic_load_n(&ring, __ATOMIC_ACQUIRE), *fresh = known ? NULL : pages_allocate(mapped);
    if (fresh && !__atomic_compare_exchange_n(&ring, &known, fresh, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        munmap(fresh, mapped);
    errno = saved_errno;
    size_t offset = __atomic_fetch_add(&written, size, __ATOMIC_RELAXED) % RING_BYTES;
    if (known || fresh)
        memcpy((known ? known : fresh) + offset, text, size);
    return offset;
}

static struct string *store(const char *text, size_t size, uint64_t hash)
{
    bool is_head = size > HEAD_BYTES && registry_bytes_used() > WHOLE_STRINGS_BYTES;
    size_t kept = is_head ? HEAD_BYTES : size;
    while (is_head && kept && (text[kept] & 0xc0) == 0x80)
        kept--;
    struct string *string = registry_new(sizeof *string + kept + 1);
    if (!string)
        return NULL;
    *string = (struct string){.size = size, .is_head = is_head, .ring_offset = is_head ? put_in_ring(text, size) : 0};
    memcpy(string->text, text, kept);
    registry_publish(string, hash);
    return string;
}

/* Handles up to NAME_TABLE_FULL are names' ids. */
void *string_register(const char *text)
{
    if (!text)
        return handle_of_id(name_of_text(NULL));
    size_t size = strnlen(text, NAME_MAX_BYTES + 1);
    uint64_t hash = XXH3_64bits(text, size);
    struct string *string = registry_find(hash);
    if (!string)
        string = store(text, size, hash);
    return handle_of_id(string ? NAME_TABLE_FULL + registry_number_of(string) : name_of_value(text));
}

/* The hash tells whether the ring still holds the string. */
COLD static name_id intern(struct string *string, name_id (*name_of)(const char *))
{
    struct narrowed whole;
    const char *text = string->text, *held = __atomic_load_n(&ring, __ATOMIC_ACQUIRE);
    if (string->is_head) {
        if (held)
            *(char *)mempcpy(whole.text, held + string->ring_offset, string->size) = '\0';
        if (held && XXH3_64bits(whole.text, string->size) == registry_key_of(string))
            text = whole.text;
    }
    name_id id = name_of(text);
    if (id == NAME_TABLE_FULL)
        return id;
    loss_count(LOSS_NAMES_CUT, string->is_head && text == string->text);
    __atomic_store_n(&string->id, id, __ATOMIC_RELEASE);
    return id;
}

HOT_INLINE name_id id_of_string(const void *handle, name_id (*name_of)(const char *))
{
    if (unlikely((uintptr_t)handle <= NAME_TABLE_FULL))
        return handle ? id_of_handle(handle) : name_of_text(NULL);
    struct string *string = registry_at((uintptr_t)handle - NAME_TABLE_FULL);
    if (unlikely(!string))
        return NAME_TABLE_FULL;
    name_id id = __atomic_load_n(&string->id, __ATOMIC_ACQUIRE);
    return likely(id) ? id : intern(string, name_of);
}

name_id string_as_name(const void *handle)
{
    return id_of_string(handle, name_of_text);
}

name_id string_as_value(const void *handle)
{
    return id_of_string(handle, name_of_value);
}
