/* An event's fields as a flat list, in which each value is followed by those inside it. The readers of all file
 * formats make these, and nothing is allocated for one. Every function takes NULL for a value that is absent. */
#pragma once

#include "core/records.h"

#include <string.h>

enum value_form {
    VALUE_NULL,
    VALUE_FALSE,
    VALUE_TRUE,
    VALUE_DIGITS, /* a number as JSON spells it; no digit follows its text */
    VALUE_NUMBER,
    VALUE_STRING, /* a zero follows it */
    VALUE_ARRAY,
    VALUE_OBJECT,
};

struct value {
    const char *key; /* "" outside an object */
    const char *text;
    uint32_t key_size, size;
    uint32_t span; /* how many values it takes, itself included */
    uint8_t type;
    struct payload number;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here
#define value_each(item, container)                                       \
    for (const struct value *item = (container) ? (container) + 1 : NULL; \
         item && item < (container) + (container)->span; item += item->span)
// NOLINTEND(bugprone-macro-parentheses)

HOT_INLINE bool value_has_key(const struct value *value, const char *key)
{
    return value->key_size == strlen(key) && memcmp(value->key, key, strlen(key)) == 0;
}

HOT_INLINE const struct value *value_member(const struct value *object, const char *key)
{
    value_each (member, object) {
        if (value_has_key(member, key))
            return member;
    }
    return NULL;
}

static inline bool value_is(const struct value *value, enum value_form type)
{
    return value && value->type == type;
}

/* "" if it is anything but text. */
static inline const char *value_text(const struct value *value)
{
    return value_is(value, VALUE_STRING) ? value->text : "";
}

static inline void value_set_text(struct value *value, const char *text)
{
    value->type = VALUE_STRING;
    value->text = text;
    value->size = strlen(text);
}

/* For a pid or a tid. It lasts as long as the enclosing block. */
#define VALUE_OF_ID(id) (&(struct value){.type = VALUE_NUMBER, .number = {PAYLOAD_UNSIGNED, .as_unsigned = (id)}})

static inline void value_set_number(struct value *value, enum payload_type type, uint64_t bits)
{
    value->type = VALUE_NUMBER;
    value->number.type = type;
    value->number.as_unsigned = bits;
}

/* Adds a member to an object in an array of values that has room for it. */
struct value *value_add_member(struct value *object, const char *key);

#define EMPTY_OBJECT                               \
    {                                              \
        .key = "", .type = VALUE_OBJECT, .span = 1 \
    }

/* PAYLOAD_NONE if it is no number. */
struct payload value_number(const struct value *value);
/* Tools write 7 as 7.0 or "7" too. 0 for anything else. */
int64_t value_whole(const struct value *value);
/* Returns false unless it is a time in microseconds, which may be in quotes. */
bool value_time(const struct value *microseconds, int64_t *ns);
double payload_real(struct payload number);

#define member_text(object, key) value_text(value_member(object, key))
/* The member as a number from 0 up; 0 if it is anything else. */
#define member_count(object, key) value_count(value_member(object, key))

static inline uint64_t value_count(const struct value *value)
{
    int64_t number = value ? value_whole(value) : 0;
    return MAX(number, 0);
}
