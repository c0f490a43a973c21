#include "preload/cuda/kernel_names.h"

#include "core/files.h"
#include "core/write/names.h"

#include <errno.h>
#include <pthread.h>

#define FIRST_SLOT_COUNT 256

struct slot {
    const void *key;
    const char *mangled;
    name_id id;
};

/* Open addressing, at most half full. Outgrown tables stay mapped, since a reader may be inside one. */
struct kernel_cache {
    size_t mask, used;
    struct slot slots[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kernel_cache *table;

/* The key's slot, or the empty one where it belongs. */
HOT_INLINE struct slot *slot_of(struct kernel_cache *in, const void *key)
{
    for (size_t index = (uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15) >> 32;; index++) {
        struct slot *slot = &in->slots[index & in->mask];
        const void *held = __atomic_load_n(&slot->key, __ATOMIC_ACQUIRE);
        if (held == key || !held)
            return slot;
    }
}

static void put(struct kernel_cache *into, const void *key, const char *mangled, name_id id)
{
    struct slot *slot = slot_of(into, key);
    into->used += !slot->key;
    __atomic_store_n(&slot->mangled, mangled, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->id, id, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->key, key, __ATOMIC_RELEASE); /* slot_of() acquires */
}

static bool make_room(void)
{
    if (table && table->used < table->mask / 2)
        return true;
    size_t count = table ? 2 * (table->mask + 1) : FIRST_SLOT_COUNT;
    int saved_errno = errno;
    struct kernel_cache *grown = pages_allocate(sizeof *grown + count * sizeof grown->slots[0]);
    errno = saved_errno;
    if (!grown)
        return false;
    grown->mask = count - 1;
    for (size_t index = 0; table && index <= table->mask; index++) {
        const struct slot *slot = &table->slots[index];
        if (slot->key)
            put(grown, slot->key, slot->mangled, __atomic_load_n(&slot->id, __ATOMIC_ACQUIRE));
    }
    __atomic_store_n(&table, grown, __ATOMIC_RELEASE);
    return true;
}

static void add(const void *key, const char *mangled, name_id id)
{
    pthread_mutex_lock(&lock);
    if (key && make_room())
        put(table, key, mangled, id);
    pthread_mutex_unlock(&lock);
}

void kernel_name_add(const void *stub, const char *mangled)
{
    add(stub, mangled, 0);
}

/* A handle's address may be reused after its module has gone, so it keeps no pointer into the module. */
void kernel_name_share(const void *handle, const void *stub)
{
    add(handle, NULL, kernel_name_find(stub));
}

name_id kernel_name_find(const void *key)
{
    struct kernel_cache *current = __atomic_load_n(&table, __ATOMIC_ACQUIRE);
    struct slot *slot = current ? slot_of(current, key) : NULL;
    if (!slot || __atomic_load_n(&slot->key, __ATOMIC_ACQUIRE) != key)
        return 0;
    name_id id = __atomic_load_n(&slot->id, __ATOMIC_ACQUIRE);
    const char *mangled = __atomic_load_n(&slot->mangled, __ATOMIC_RELAXED);
    if (unlikely(!id) && mangled) {
        id = name_of_symbol(mangled);
        __atomic_store_n(&slot->id, id, __ATOMIC_RELEASE);
    }
    return id;
}

void kernel_names_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
