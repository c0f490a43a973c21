#include "sinks/tables/arena.h"

#include <obstack.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define CHUNK_BYTES (64 * KIB)

const char no_text[] = "";

struct arena {
    struct obstack stack;
};

static void *allocate_chunk(size_t size)
{
    return memory_checked(malloc(size));
}

struct arena *arena_new(void)
{
    struct arena *arena = memory_new(sizeof *arena);
    obstack_specify_allocation(&arena->stack, CHUNK_BYTES, sizeof(double), allocate_chunk, free);
    return arena;
}

void arena_free(struct arena *arena)
{
    if (arena)
        obstack_free(&arena->stack, NULL);
    free(arena);
}

/* glibc's macro aligns an address by adding it to a null pointer. */
__attribute__((no_sanitize("pointer-overflow"))) void *arena_allocate(struct arena *arena, size_t size)
{
    return memset(memory_checked(size <= INT32_MAX / 2 ? obstack_alloc(&arena->stack, size) : NULL), 0, size);
}

const char *arena_text(struct arena *arena, const char *text)
{
    return text && text != no_text ? strcpy(arena_allocate(arena, strlen(text) + 1), text) : no_text;
}

const char *arena_take(struct arena *arena, char *text)
{
    const char *kept = arena_text(arena, text);
    free(text);
    return kept;
}

const char *arena_format(struct arena *arena, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return arena_take(arena, memory_checked(length < 0 ? NULL : text));
}
