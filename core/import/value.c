#include "core/import/value.h"

#include "core/read/timebase.h"

#include <errno.h>
#include <math.h>

#define SAFE_DIGITS 18

/* Nearly all numbers are a few plain digits, for which libc's general functions are slow. */
static inline const char *read_digits(const char *text, uint64_t *number)
{
    const char *next = text;
    for (*number = 0; next - text < SAFE_DIGITS && (unsigned)(*next - '0') < 10; next++)
        *number = *number * 10 + (*next - '0');
    return next;
}

static struct payload parse_number(const char *text, size_t size)
{
    struct payload number = {.type = PAYLOAD_UNSIGNED};
    uint64_t plain;
    if (size && read_digits(text, &plain) == text + size)
        return (struct payload){PAYLOAD_UNSIGNED, .as_unsigned = plain};
    char *end;
    errno = 0;
    if (*text == '-')
        number = (struct payload){PAYLOAD_SIGNED, .as_signed = strtoll(text, &end, 10)};
    else
        number.as_unsigned = strtoull(text, &end, 10);
    if (errno || end != text + size)
        number = (struct payload){PAYLOAD_REAL, .as_real = strtod(text, &end)};
    return size && end == text + size ? number : (struct payload){0};
}

struct payload value_number(const struct value *value)
{
    if (value_is(value, VALUE_DIGITS))
        return parse_number(value->text, value->size);
    return value_is(value, VALUE_NUMBER) ? value->number : (struct payload){0};
}

double payload_real(struct payload number)
{
    if (number.type == PAYLOAD_REAL)
        return number.as_real;
    return number.type == PAYLOAD_SIGNED ? (double)number.as_signed : (double)number.as_unsigned;
}

int64_t value_whole(const struct value *value)
{
    struct payload number =
        value_is(value, VALUE_STRING) ? parse_number(value->text, value->size) : value_number(value);
    if (number.type != PAYLOAD_REAL)
        return number.as_signed;
    return fabs(number.as_real) < 0x1p63 ? (int64_t)number.as_real : 0;
}

/* Plain decimals are read exactly, since times since 1970 have more digits than a double. */
bool value_time(const struct value *microseconds, int64_t *ns)
{
    if (!value_is(microseconds, VALUE_DIGITS) && !value_is(microseconds, VALUE_STRING))
        return false;
    const char *text = microseconds->text, *end = text + microseconds->size;
    uint64_t whole, tenths_of_ns = 0;
    const char *next = read_digits(text, &whole);
    if (next > text && next < end && *next == '.') {
        for (unsigned scale = 1000; ++next < end && (unsigned)(*next - '0') < 10; scale /= 10)
            tenths_of_ns += (uint64_t)(*next - '0') * scale;
    }
    if (next > text && next == end && whole < TIME_LIMIT_NS / 1000) {
        *ns = (int64_t)(whole * 1000 + (tenths_of_ns + 5) / 10);
        return true;
    }
    struct payload number = parse_number(text, microseconds->size);
    double real = payload_real(number);
    if (!number.type || !(fabs(real) * 1000 < (double)TIME_LIMIT_NS))
        return false;
    *ns = (int64_t)floor(real) * 1000 + llround((real - floor(real)) * 1000);
    return true;
}

struct value *value_add_member(struct value *object, const char *key)
{
    struct value *member = &object[object->span++];
    *member = (struct value){.key = key, .key_size = strlen(key), .span = 1};
    return member;
}
