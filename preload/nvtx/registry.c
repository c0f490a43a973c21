#include "preload/nvtx/registry.h"

#include "core/files.h"
#include "core/log.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define CHUNK_BYTES MIB
#define BUCKET_COUNT 65536
#define FIRST_ID_OF_PROGRAMS (UINT64_C(1) << 24)
#define FIRST_ID_OF_TOOLS (UINT64_C(1) << 32)

/* Precedes an item. */
struct header {
    uint64_t key;
    uint32_t number, next_in_bucket;
};

static char *chunks[REGISTRY_BYTES / CHUNK_BYTES]; /* the first begins with the buckets */
static size_t used = BUCKET_COUNT * sizeof(uint32_t);

static char *chunk_at(size_t index)
{
    char *chunk = __atomic_load_n(&chunks[index], __ATOMIC_ACQUIRE);
    if (chunk)
        return chunk;
    int saved_errno = errno;
    char *fresh = pages_allocate(CHUNK_BYTES);
    if (fresh && !__atomic_compare_exchange_n(&chunks[index], &chunk, fresh, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        munmap(fresh, CHUNK_BYTES);
    errno = saved_errno;
    return chunk ? chunk : fresh;
}

void *registry_new(size_t size)
{
    size_t stride = roundup(sizeof(struct header) + MAX(size, 1), sizeof(struct header)), start;
    do
        start = __atomic_fetch_add(&used, stride, __ATOMIC_RELAXED);
    while (start % CHUNK_BYTES + stride > CHUNK_BYTES);
    char *chunk = start < REGISTRY_BYTES && chunk_at(0) ? chunk_at(start / CHUNK_BYTES) : NULL;
    if (!chunk) {
        log_warn_once("no room for more of NVTX's registered strings, schemas and counters (the limit is %zu MB)",
                      REGISTRY_BYTES / MIB);
        return NULL;
    }
    struct header *header = (void *)(chunk + start % CHUNK_BYTES);
    header->number = start + sizeof *header;
    return header + 1;
}

const char *registry_copy(const char *name)
{
    size_t length = strnlen(name, KIB);
    char *copy = registry_new(length + 1);
    return copy ? memcpy(copy, name, length) : NULL;
}

static struct header *header_of(const void *item)
{
    return (struct header *)item - 1;
}

uint64_t registry_key_of(const void *item)
{
    return header_of(item)->key;
}

uint32_t registry_number_of(const void *item)
{
    return header_of(item)->number;
}

void *registry_at(uint64_t number)
{
    char *chunk = number < REGISTRY_BYTES ? __atomic_load_n(&chunks[number / CHUNK_BYTES], __ATOMIC_ACQUIRE) : NULL;
    if (!chunk || number % sizeof(struct header) || !(number % CHUNK_BYTES))
        return NULL;
    void *item = chunk + number % CHUNK_BYTES;
    return header_of(item)->number == number ? item : NULL;
}

size_t registry_bytes_used(void)
{
    return __atomic_load_n(&used, __ATOMIC_RELAXED);
}

void registry_publish(void *item, uint64_t key)
{
    struct header *header = header_of(item);
    uint32_t *bucket = (uint32_t *)chunk_at(0) + key % BUCKET_COUNT;
    header->key = key;
    /* registry_find() acquires. */
    while (!__atomic_compare_exchange_n(bucket, &header->next_in_bucket, header->number, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        ;
}

void *registry_find(uint64_t key)
{
    const uint32_t *buckets = (void *)__atomic_load_n(&chunks[0], __ATOMIC_ACQUIRE);
    void *item = buckets ? registry_at(__atomic_load_n(&buckets[key % BUCKET_COUNT], __ATOMIC_ACQUIRE)) : NULL;
    while (item && header_of(item)->key != key)
        item = registry_at(header_of(item)->next_in_bucket);
    return item;
}

uint64_t registry_key(enum registered_kind kind, uint32_t domain, uint64_t id)
{
    const uint64_t parts[] = {(uint64_t)kind << 32 | domain, id};
    return XXH3_64bits(parts, sizeof parts);
}

uint64_t registry_choose_id(uint64_t wish)
{
    static uint64_t next = FIRST_ID_OF_TOOLS;
    bool is_valid = wish >= FIRST_ID_OF_PROGRAMS && wish < FIRST_ID_OF_TOOLS;
    return is_valid ? wish : __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED);
}
