/* Reads a report document that may be malformed: what is missing or of the wrong type is simply not there. */
#pragma once

#include <jansson.h>
#include <math.h>

/* NaN if there is none, so that every comparison with it fails. */
static inline double field_number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* 0 if there is none. */
static inline double field_amount(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* A pid, a rank or the like; 0 if there is none. */
static inline long long field_id(const json_t *object, const char *key)
{
    double id = field_amount(object, key);
    return id > 0 && id < 0x1p62 ? (long long)id : 0;
}

/* "" if there is none. */
static inline const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* Over the list at `key`. It declares `item`, and its place as `item_index`. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define field_each(item, object, key)                                                                \
    for (json_t *item##_list = json_object_get(object, key), *item; item##_list; item##_list = NULL) \
        for (size_t item##_index = 0; (item = json_array_get(item##_list, item##_index)); item##_index++)
// NOLINTEND(bugprone-macro-parentheses)

/* Orders a list of objects by a number that they have, largest first, and otherwise as they were. */
void json_sort_by(json_t *list, const char *key);
/* As path_words(), on the heap. */
char *path_text(const json_t *path);
