#include "core/containers.h"

#include "core/log.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static THREAD_LOCAL jmp_buf *innermost_guard;
static int quiet_status;

void memory_fail_quietly(int status)
{
    quiet_status = status;
}

int memory_guarded(int (*work)(void *), void *context)
{
    jmp_buf guard, *volatile outer = innermost_guard;
    if (setjmp(guard)) {
        innermost_guard = outer;
        return -ENOMEM;
    }
    innermost_guard = &guard;
    int result = work(context);
    innermost_guard = outer;
    return result;
}

void *memory_checked(void *memory)
{
    if (likely(memory))
        return memory;
    if (innermost_guard)
        longjmp(*innermost_guard, 1);
    if (quiet_status)
        _exit(quiet_status);
    log_warn("out of memory");
    exit(2);
}

void *memory_new(size_t size)
{
    return memory_checked(calloc(1, MAX(size, 1)));
}

char *text_copy(const char *text)
{
    return memory_checked(strdup(text));
}

char *text_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return memory_checked(length < 0 ? NULL : text);
}

void *array_grow_storage(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t grown = MAX(MAX(wanted, 4), *capacity + *capacity / 2);
    char *storage = memory_checked(reallocarray(items, grown, item_size));
    memset(storage + *capacity * item_size, 0, (grown - *capacity) * item_size);
    *capacity = grown;
    return storage;
}

struct slot {
    uint64_t key;
    uint64_t used;
    uint8_t value[];
};

static struct slot *slot_at(const struct map *map, size_t index)
{
    return (struct slot *)(map->slots + (index & (map->capacity - 1)) * map->slot_size);
}

static size_t home_of(uint64_t key)
{
    key *= UINT64_C(0x9e3779b97f4a7c15);
    return key ^ key >> 32;
}

/* The index of the key's slot, or of the free one where it belongs. */
static size_t probe(const struct map *map, uint64_t key)
{
    size_t index = home_of(key);
    while (slot_at(map, index)->used && slot_at(map, index)->key != key)
        index++;
    return index;
}

void *map_find(const struct map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    struct slot *slot = slot_at(map, probe(map, key));
    return slot->used ? slot->value : NULL;
}

COLD static void grow_map(struct map *map, size_t value_size)
{
    struct map grown = {.count = map->count, .capacity = MAX(8, 2 * map->capacity)};
    grown.slot_size = sizeof(struct slot) + roundup(value_size, sizeof(uint64_t));
    grown.slots = memory_new(grown.capacity * grown.slot_size);
    for (size_t index = 0; index < map->capacity; index++) {
        const struct slot *slot = slot_at(map, index);
        if (slot->used)
            memcpy(slot_at(&grown, probe(&grown, slot->key)), slot, map->slot_size);
    }
    free(map->slots);
    *map = grown;
}

void *map_add(struct map *map, uint64_t key, size_t value_size)
{
    if (4 * (map->count + 1) > 3 * map->capacity)
        grow_map(map, value_size);
    struct slot *slot = slot_at(map, probe(map, key));
    if (!slot->used) {
        *slot = (struct slot){.key = key, .used = true};
        map->count++;
    }
    return slot->value;
}

void map_remove(struct map *map, uint64_t key)
{
    if (!map_find(map, key))
        return;
    /* Moves later slots of the run back over the hole, unless that would put them before their home. */
    size_t hole = probe(map, key), mask = map->capacity - 1;
    for (size_t index = hole + 1; slot_at(map, index)->used; index++) {
        if (((index - home_of(slot_at(map, index)->key)) & mask) >= ((index - hole) & mask)) {
            memcpy(slot_at(map, hole), slot_at(map, index), map->slot_size);
            hole = index;
        }
    }
    memset(slot_at(map, hole), 0, map->slot_size);
    map->count--;
}

void *map_next(const struct map *map, const void *previous)
{
    size_t index = previous ? ((const uint8_t *)previous - sizeof(struct slot) - map->slots) / map->slot_size + 1 : 0;
    for (; index < map->capacity; index++) {
        if (slot_at(map, index)->used)
            return slot_at(map, index)->value;
    }
    return NULL;
}

uint64_t map_key_of(const void *value)
{
    return ((const struct slot *)value - 1)->key;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

void heap_push(heap *items, uint64_t key, void *value)
{
    (void)array_push(items);
    size_t index = items->count - 1;
    for (; index && items->items[(index - 1) / 2].key > key; index = (index - 1) / 2)
        items->items[index] = items->items[(index - 1) / 2];
    items->items[index] = (struct heap_item){key, value};
}

void heap_pop(heap *items)
{
    struct heap_item last = items->items[--items->count];
    size_t index = 0;
    for (size_t child = 1; child < items->count; index = child, child = 2 * child + 1) {
        child += child + 1 < items->count && items->items[child + 1].key < items->items[child].key;
        if (items->items[child].key >= last.key)
            break;
        items->items[index] = items->items[child];
    }
    items->items[index] = last;
}
