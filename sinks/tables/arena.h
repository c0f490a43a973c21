/* Memory that is freed all at once, so that rows and their texts need no owners. */
#pragma once

#include "core/containers.h"

struct arena;

struct arena *arena_new(void);
/* Accepts NULL. */
void arena_free(struct arena *arena);
/* Zeroed. */
__attribute__((returns_nonnull)) void *arena_allocate(struct arena *arena, size_t size);

/* An unknown text reads as "", and is told from an empty one by its address. */
extern HIDDEN const char no_text[];

/* NULL gives no_text. */
const char *arena_text(struct arena *arena, const char *text);
/* The same for a text on the heap, which it frees. */
const char *arena_take(struct arena *arena, char *text);
const char *arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
