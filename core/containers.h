/* Heap memory and containers for the reading side. A zeroed container is empty. Running out of memory does not
 * return: it unwinds to memory_guarded(), so that no caller checks and the host never aborts. */
#pragma once

#include "core/base.h"

#include <stdlib.h>

/* Returns what `work` returns, or -ENOMEM if it ran out of memory, leaking what it held. Outside a guard, running
 * out ends the process with status 2, which suits the command alone. */
int memory_guarded(int (*work)(void *), void *context);
/* From now on, running out outside a guard ends the process with this status and no message, for its parent to word. */
void memory_fail_quietly(int status);
/* Returns `memory`, which another allocator gave, unless it is NULL. */
__attribute__((returns_nonnull)) void *memory_checked(void *memory);
/* Zeroed; free() releases it. */
__attribute__((returns_nonnull)) void *memory_new(size_t size);
char *text_copy(const char *text);
char *text_format(const char *format, ...) PRINTF_LIKE(1);

/* --- Growing arrays --- */

#define ARRAY(type)             \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

__attribute__((returns_nonnull)) void *array_grow_storage(void *items, size_t *capacity, size_t wanted,
                                                          size_t item_size);

/* Storage that was never used is zeroed. */
#define array_reserve(array, wanted)                                                                            \
    (unlikely((wanted) > (array)->capacity || !(array)->items)                                                  \
         ? (void)((array)->items =                                                                              \
                      array_grow_storage((array)->items, &(array)->capacity, (wanted), sizeof *(array)->items)) \
         : (void)0)
/* Adds an item and gives its address. */
#define array_push(array) (array_reserve(array, (array)->count + 1), &(array)->items[(array)->count++])
/* The address of item `index`, growing the array to hold it. */
#define array_at(array, index)                                                                             \
    (array_reserve(array, (size_t)(index) + 1), (array)->count = MAX((array)->count, (size_t)(index) + 1), \
     &(array)->items[index])
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here
#define array_each(item, array) \
    for (__auto_type item = (array)->items; item && item < (array)->items + (array)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)
#define array_sort(array, compare) \
    ((array)->count ? qsort((array)->items, (array)->count, sizeof *(array)->items, compare) : (void)0)
#define array_free(array) (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* --- Hash maps from 64-bit keys to values of one size. A value's address lasts until the next add or remove. --- */

struct map {
    uint8_t *slots;
    size_t count, capacity, slot_size;
};

void *map_find(const struct map *map, uint64_t key);
/* Finds the key's value or adds a zeroed one. */
__attribute__((returns_nonnull)) void *map_add(struct map *map, uint64_t key, size_t value_size);
void map_remove(struct map *map, uint64_t key);
/* The value after `previous` in no particular order; the first for NULL; NULL after the last. */
void *map_next(const struct map *map, const void *previous);
uint64_t map_key_of(const void *value);
void map_free(struct map *map);

#define map_each(value, map) for ((value) = map_next(map, NULL); (value); (value) = map_next(map, value))

static inline uint64_t key_of_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

/* --- A binary min-heap --- */

struct heap_item {
    uint64_t key;
    void *value;
};

typedef ARRAY(struct heap_item) heap;

void heap_push(heap *items, uint64_t key, void *value);
/* The least item is items->items[0]. */
void heap_pop(heap *items);
