/* NVTX's forms of text: wide strings, and the handles of domains and of registered strings. */
#pragma once

#include "core/records.h"

#include <wchar.h>

struct narrowed {
    char text[NAME_MAX_BYTES + 8]; /* a character over the limit, so that cutting a name is still counted */
};

/* A string of at most `count` units of 1, 2 or 4 bytes, as UTF-8, whatever the locale. It need not be aligned. */
const char *narrow_units(const void *units, size_t unit_size, size_t count, struct narrowed *buffer);

static inline const char *narrow(const wchar_t *wide, struct narrowed *buffer)
{
    return wide ? narrow_units(wide, sizeof *wide, SIZE_MAX, buffer) : NULL;
}

/* A domain's handle is the id of its name, so it needs no memory and survives a fork. */
static inline name_id id_of_handle(const void *handle)
{
    return MIN((uintptr_t)handle, NAME_TABLE_FULL);
}

static inline void *handle_of_id(name_id id)
{
    return (void *)(uintptr_t)id;
}

/* Compilers register far more strings than events ever use, so one enters the dictionary only when it is used. */
void *string_register(const char *text);
name_id string_as_name(const void *handle);
name_id string_as_value(const void *handle);
