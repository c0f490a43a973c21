/* The dictionary on the writing side: each distinct name is stored once, before any event uses it. Any thread may
 * call these, from signal handlers too; only a new entry takes a lock. */
#pragma once

#include "core/format.h"

#if defined(__SSE2__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define NAMES_COMPARE_INLINE
#include <emmintrin.h>
#endif

/* The ids from here on are for the marks of `zprof control`. */
#define FIRST_CONTROL_NAME (NAME_TABLE_FULL - 256)

#define NAME_HINTS 8192
#define SHORT_TEXT_BYTES 32
#define SMALLEST_PAGE 4096

/* Programs mostly pass the same text from the same address, and then one comparison takes the place of measuring,
 * hashing and probing. A hint is only ever a guess, so threads may overwrite each other's. */
extern HIDDEN const struct entry *name_hints[NAME_HINTS];

HOT_INLINE const struct entry **name_hint_for(const char *text)
{
    return &name_hints[(uintptr_t)text / 8 % NAME_HINTS];
}

/* False for a long text too. Like strcmp, it reads past the end of a short one, but never into another page. */
HOT_INLINE bool entry_is_short_text(const struct entry *entry, const char *text)
{
#ifdef NAMES_COMPARE_INLINE
    if (((uintptr_t)text - 1) % SMALLEST_PAGE >= SMALLEST_PAGE - SHORT_TEXT_BYTES) /* as for NULL */
        return false;
    __asm__("" : "+r"(text)); /* or the compiler would warn of the end of a literal */
    const __m128i_u *a = (const void *)entry->bytes, *b = (const void *)text;
    uint64_t equal = (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(a[0], b[0])) |
                     (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(a[1], b[1])) << 16;
    return (unsigned)__builtin_ctzll(equal + 1) > entry->size;
#else
    (void)entry, (void)text;
    return false;
#endif
}

name_id name_of_any_text(const char *text);

/* NULL is "(null)". A longer text than NAME_MAX_BYTES is cut and counted. Never 0. */
HOT_INLINE name_id name_of_text(const char *text)
{
    const struct entry *guess = __atomic_load_n(name_hint_for(text), __ATOMIC_ACQUIRE);
    return likely(guess && entry_is_short_text(guess, text)) ? guess->id : name_of_any_text(text);
}

/* For an argument's text. A new one is refused once the dictionary is half full, so that names keep their room. */
name_id name_of_value(const char *text);
name_id name_of_symbol(const char *mangled);
name_id name_of_label(struct label label);
name_id name_of_bytes(enum entry_kind kind, const void *bytes, size_t size);

void fact_set(enum fact_subject subject, uint64_t key, const char *value);
void fact_set_name(enum fact_subject subject, uint64_t key, name_id value);

/* NULL if there is no such id. */
const struct entry *names_entry(name_id id);
/* Writes the entries so far into the new recording, and if `publish` then succeeds, every later one as it comes. None
 * is added meanwhile, since the recording moves. */
int names_store(int (*publish)(void));
/* The child keeps its ids, since programs cache them. */
void names_after_fork(void);
