#include "preload/cuda/activity_buffers.h"

#include "core/files.h"

#include <errno.h>
#include <sys/mman.h>

#define SLOT_COUNT 4096
#define KEPT_SLOTS 16 /* the others serve bursts, and give their memory back */

static struct slot {
    uint8_t *memory;
    bool is_lent;
} slots[SLOT_COUNT];
static unsigned lent_count;

uint8_t *buffer_lend(void)
{
    for (struct slot *slot = slots; slot < slots + SLOT_COUNT; slot++) {
        /* buffer_take_back() releases. */
        if (__atomic_load_n(&slot->is_lent, __ATOMIC_RELAXED) ||
            __atomic_exchange_n(&slot->is_lent, true, __ATOMIC_ACQUIRE))
            continue;
        int saved_errno = errno;
        uint8_t *memory = slot->memory ? slot->memory : pages_allocate(BUFFER_BYTES);
        errno = saved_errno;
        __atomic_store_n(&slot->memory, memory, __ATOMIC_RELAXED);
        if (memory)
            __atomic_fetch_add(&lent_count, 1, __ATOMIC_RELAXED);
        else
            __atomic_store_n(&slot->is_lent, false, __ATOMIC_RELEASE);
        return memory;
    }
    return NULL;
}

static struct slot *slot_of(const uint8_t *buffer)
{
    for (struct slot *slot = slots; slot < slots + SLOT_COUNT; slot++) {
        if (__atomic_load_n(&slot->memory, __ATOMIC_RELAXED) == buffer)
            return slot;
    }
    return NULL;
}

bool buffer_is_lent(const uint8_t *buffer)
{
    return slot_of(buffer);
}

void buffer_take_back(uint8_t *buffer)
{
    struct slot *slot = slot_of(buffer);
    if (slot >= slots + KEPT_SLOTS) {
        __atomic_store_n(&slot->memory, NULL, __ATOMIC_RELAXED);
        munmap(buffer, BUFFER_BYTES);
    }
    __atomic_store_n(&slot->is_lent, false, __ATOMIC_RELEASE);
    __atomic_fetch_sub(&lent_count, 1, __ATOMIC_RELAXED);
}

unsigned buffers_lent(void)
{
    return __atomic_load_n(&lent_count, __ATOMIC_RELAXED);
}
