#include "preload/nvtx/payloads.h"

#include "core/log.h"
#include "core/write/names.h"
#include "preload/nvtx/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define MAX_NESTING 4
#define MAX_KEY_BYTES 256
#define UNKNOWN_LENGTH SIZE_MAX
#define FLAG(name) NVTX_PAYLOAD_ENTRY_FLAG_##name

struct bytes {
    const char *start;
    size_t size;
};

/* Where in a payload the reading is. */
struct place {
    struct payload_event *event;
    const struct place *outer;
    const struct schema_field *field;
    size_t index; /* in an array, or UNKNOWN_LENGTH */
    int depth;
};

static uint64_t load_unsigned(const char *at, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, at, MIN(size, sizeof value));
    return value;
}

static double real_of_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                                 : ldexp(exponent ? fraction + 1024 : fraction, MAX(exponent, 1) - 25);
    return bits >> 15 ? -size : size;
}

static double load_real(const char *at, const struct schema *type)
{
    union {
        uint32_t bits;
        float narrow;
        double usual;
        long double wide;
    } value = {0};
    memcpy(&value, at, type->size);
    if (type->form == VALUE_BFLOAT)
        value.bits <<= 16;
    else if (type->size == sizeof(uint16_t))
        return real_of_half(value.bits);
    return type->size <= sizeof(float) ? value.narrow : type->size == sizeof(double) ? value.usual : (double)value.wide;
}

static struct payload text_payload(name_id text)
{
    return (struct payload){PAYLOAD_TEXT, .as_unsigned = text};
}

static bool is_message(const struct place *place)
{
    return (place->field->flags & 3 << 10) == FLAG(EVENT_MESSAGE);
}

static struct payload load_value(const struct place *place, const struct schema *type, const char *at)
{
    uint64_t bits = load_unsigned(at, type->size);
    int spare_bits = 64 - 8 * (int)MIN(type->size, sizeof bits);
    switch (type->form) {
    case VALUE_SIGNED:
        return (struct payload){PAYLOAD_SIGNED, .as_signed = (int64_t)(bits << spare_bits) >> spare_bits};
    case VALUE_REAL:
    case VALUE_BFLOAT:
        return (struct payload){PAYLOAD_REAL, .as_real = load_real(at, type)};
    case VALUE_STRING_HANDLE:
        return text_payload((is_message(place) ? string_as_name : string_as_value)((const void *)(uintptr_t)bits));
    case VALUE_ENUM:
        for (size_t index = 0; index < type->count; index++) {
            if (type->fields[index].type == bits)
                return text_payload(type->fields[index].key);
        }
        return (struct payload){PAYLOAD_UNSIGNED, .as_unsigned = bits};
    default:
        return (struct payload){PAYLOAD_UNSIGNED, .as_unsigned = bits};
    }
}

/* Such as "shape.sides[2]". Returns the length. */
static size_t spell_key(const struct place *place, char key[MAX_KEY_BYTES]) // NOLINT(misc-no-recursion): MAX_NESTING
{
    size_t length = place->outer ? spell_key(place->outer, key) : 0;
    if (place->field->name)
        length += snprintf(key + length, MAX_KEY_BYTES - length, "%s%s", length ? "." : "", place->field->name);
    if (place->index != UNKNOWN_LENGTH && length < MAX_KEY_BYTES)
        length += snprintf(key + length, MAX_KEY_BYTES - length, "[%zu]", place->index);
    return MIN(length, MAX_KEY_BYTES - 1);
}

static name_id key_at(const struct place *place)
{
    bool is_plain = place->index == UNKNOWN_LENGTH && place->depth == 1 && !place->outer->field->name &&
                    place->outer->index == UNKNOWN_LENGTH;
    if (is_plain)
        return place->field->key;
    char key[MAX_KEY_BYTES] = "";
    spell_key(place, key);
    return name_of_text(key);
}

static bool has_room(const struct place *place)
{
    if (place->event->count < ARGUMENTS_MAX || is_message(place))
        return true;
    log_warn_once("an NVTX payload has over %d values; the rest are left out", ARGUMENTS_MAX);
    return false;
}

static void add(const struct place *place, struct payload value)
{
    struct payload_event *event = place->event;
    if (is_message(place) && value.type == PAYLOAD_TEXT)
        event->label.text = value.as_unsigned;
    else if (place->field->type == NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB)
        event->label.color = value.as_unsigned;
    else if (place->field->type == NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY)
        event->label.category = value.as_unsigned;
    else if (event->count < ARGUMENTS_MAX)
        event->body.arguments[event->count++] = (struct argument){key_at(place), value};
}

/* Out of line, to keep its buffer off the stack of the others. */
__attribute__((noinline)) static void add_string(const struct place *place, const char *at, size_t unit, size_t count)
{
    struct narrowed buffer;
    narrow_units(at, unit, count, &buffer);
    add(place, text_payload((is_message(place) ? name_of_text : name_of_value)(buffer.text)));
}

static size_t read_struct(const struct place *outer, const struct schema *schema, struct bytes data);

/* Reads `count` values, or those before a zero. Returns how many bytes they take, or UNKNOWN_LENGTH. */
// NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING
static size_t read_values(struct place *place, const struct schema *type, size_t count, struct bytes data)
{
    size_t terminator = 0;
    if (!type->size)
        return count == 1 && type->form == VALUE_STRUCT ? read_struct(place, type, data) : UNKNOWN_LENGTH;
    if (count == UNKNOWN_LENGTH) {
        for (count = 0; count < data.size / type->size && load_unsigned(data.start + count * type->size, type->size);)
            count++;
        terminator = type->size;
    }
    if (count > data.size / type->size)
        return UNKNOWN_LENGTH;
    bool is_shown = type->form != VALUE_OPAQUE && (!(place->field->flags & FLAG(HIDE)) || is_message(place));
    if (is_shown && type->form == VALUE_STRING && has_room(place))
        add_string(place, data.start, type->size, count);
    for (size_t index = 0; is_shown && type->form != VALUE_STRING && index < count && has_room(place); index++) {
        const char *at = data.start + index * type->size;
        place->index = FIELD_ARRAY_KIND(place->field) ? index : UNKNOWN_LENGTH;
        if (type->form == VALUE_STRUCT)
            read_struct(place, type, (struct bytes){at, type->size});
        else
            add(place, load_value(place, type, at));
    }
    return count * type->size + terminator;
}

/* `earlier` holds the values of the fields before it. */
static size_t length_of(const struct schema_field *field, const struct schema *type, const uint64_t *earlier)
{
    switch (FIELD_ARRAY_KIND(field)) {
    case 0:
        return type->form != VALUE_STRING ? 1 : field->detail ?: UNKNOWN_LENGTH;
    case FLAG(ARRAY_FIXED_SIZE):
        return field->detail;
    case FLAG(ARRAY_ZERO_TERMINATED):
        return UNKNOWN_LENGTH;
    case FLAG(ARRAY_LENGTH_INDEX):
        return field->detail < SCHEMA_MAX_FIELDS ? earlier[field->detail] : 0;
    default:
        return 0;
    }
}

/* Only strings and deep copies are sure to be readable. */
// NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING
static size_t read_pointer(struct place *place, const struct schema *type, size_t count, struct bytes data)
{
    const char *target;
    if (data.size < sizeof target)
        return UNKNOWN_LENGTH;
    memcpy((void *)&target, data.start, sizeof target);
    if (target && (type->form == VALUE_STRING || place->field->flags & FLAG(DEEP_COPY)))
        read_values(place, type, count, (struct bytes){target, PTRDIFF_MAX});
    return sizeof target;
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING
static size_t read_struct(const struct place *outer, const struct schema *schema, struct bytes data)
{
    uint64_t values[SCHEMA_MAX_FIELDS];
    size_t end = outer->depth < MAX_NESTING ? 0 : UNKNOWN_LENGTH;
    memset(values, 0, sizeof values);
    for (size_t index = 0; outer->depth < MAX_NESTING && index < schema->count; index++) {
        const struct schema_field *field = &schema->fields[index];
        struct schema type = schema_of_type(outer->event->label.domain, field->type);
        bool is_pointer = field_is_pointer(field, &type);
        size_t alignment = MIN(is_pointer ? sizeof(void *) : type.alignment, schema->packing);
        size_t offset = field->offset ?: end == UNKNOWN_LENGTH || !alignment ? UNKNOWN_LENGTH : roundup(end, alignment);
        end = UNKNOWN_LENGTH; /* after a field that is not understood, only stated offsets help */
        if (offset > data.size || !type.alignment || field->flags & (FLAG(OFFSET_FROM_BASE) | FLAG(OFFSET_FROM_HERE)))
            continue;
        struct place place = {outer->event, outer, field, UNKNOWN_LENGTH, outer->depth + 1};
        struct bytes rest = {data.start + offset, data.size - offset};
        size_t size = (is_pointer ? read_pointer : read_values)(&place, &type, length_of(field, &type, values), rest);
        if (size != UNKNOWN_LENGTH) {
            end = offset + size;
            values[index] = load_unsigned(rest.start, MIN(size, rest.size));
        }
    }
    return end;
}

void payloads_read(const nvtxPayloadData_t *payloads, size_t count, struct payload_event *event)
{
    for (const nvtxPayloadData_t *payload = payloads; payload && payload < payloads + count; payload++) {
        struct schema type = schema_of_type(event->label.domain, payload->schemaId);
        if (!payload->payload || !type.alignment)
            continue;
        /* A size of SIZE_MAX leaves it to the schema. */
        bool is_sized = payload->size <= PTRDIFF_MAX, is_string = type.form == VALUE_STRING;
        struct bytes data = {payload->payload, is_sized ? payload->size : (is_string ? 0 : type.size) ?: PTRDIFF_MAX};
        size_t length = is_string ? UNKNOWN_LENGTH : type.size ? data.size / type.size : 1;
        struct schema_field whole = {.name = event->name, .type = payload->schemaId};
        struct place place = {event, NULL, &whole, UNKNOWN_LENGTH, 0};
        if (type.form == VALUE_STRUCT) {
            read_struct(&place, &type, data);
            continue;
        }
        whole.name = event->name ? event->name : "value";
        whole.flags = length > 1 ? FLAG(ARRAY_FIXED_SIZE) : 0;
        read_values(&place, &type, length, data);
    }
}
