#include "core/import/observations.h"

#include "core/format/observation_fields.h"
#include "core/format/trace_words.h"
#include "core/import/limits.h"
#include "core/import/samples.h"
#include "core/read/timebase.h"

#include <zlib.h>

#define DAMAGED "the samples here are damaged"
#define MOST_FIELDS 8
/* An id takes memory even if it is skipped, as most are in a short part of a long run. */
#define FREE_IDS (UINT64_C(16) * NAME_MAX_COUNT)
#define IDS_PER_BYTE 64

/* A small message's fields, by number. */
struct fields {
    struct wire_field at[MOST_FIELDS];
};

static struct fields read_fields(struct wire message)
{
    struct fields fields = {0};
    wire_each (field, &message)
        fields.at[field.number < MOST_FIELDS ? field.number : 0] = field;
    return fields;
}

static name_id add_text(struct name_table *names, struct wire bytes)
{
    return wire_size(bytes) ? name_table_add(names, ENTRY_TEXT, bytes.next, wire_size(bytes)) : 0;
}

static void read_fact(struct import *import, struct observed *observed, struct wire_field message)
{
    struct fields fields = read_fields(message.bytes);
    uint64_t subject = fields.at[OBSERVED_FACT_SUBJECT].value, key = fields.at[OBSERVED_FACT_KEY].value;
    struct wire bytes = fields.at[OBSERVED_FACT_TEXT].bytes;
    bool is_method = subject == FACT_RUN && key == RUN_OBSERVER;
    if (message.number == OBSERVED_FACT) {
        char *text = wire_text(bytes);
        name_table_fact(&observed->names, subject, key, text);
        observed->has_companion |= is_method;
        free(text);
    } else if (subject == FACT_RUN && !is_method) {
        *array_push(&observed->own_facts) = (struct fact){key, FACT_RUN, add_text(&import->names, bytes)};
    }
}

static bool read_text(struct observed *observed, struct wire message)
{
    struct fields fields = read_fields(message);
    struct wire bytes = fields.at[OBSERVED_BYTES].bytes;
    return bytes.next &&
           name_table_restore(&observed->names, fields.at[OBSERVED_ID].value, ENTRY_TEXT, bytes.next, wire_size(bytes));
}

static bool read_function(struct observed *observed, struct wire message)
{
    struct fields fields = read_fields(message);
    const struct wire_field *at = fields.at;
    struct function_entry function = {at[OBSERVED_NAME].value, at[OBSERVED_MODULE].value, at[OBSERVED_FILE].value,
                                      at[OBSERVED_LINE].value, at[OBSERVED_FLAGS].value};
    return name_table_restore(&observed->names, at[OBSERVED_ID].value, ENTRY_FUNCTION, &function, sizeof function);
}

static bool read_reading(struct observed *observed, struct wire message)
{
    struct fields fields = read_fields(message);
    uint64_t type = fields.at[OBSERVED_READING_TYPE].value, ns = fields.at[OBSERVED_READING_NS].value;
    struct wire body = fields.at[OBSERVED_READING_BODY].bytes;
    if (type != RECORD_DEVICE_COUNTERS && type != RECORD_HARDWARE_COUNTERS)
        return true;
    if (ns >= TIME_LIMIT_NS || wire_size(body) < sizeof(uint64_t) || wire_size(body) > COUNTER_BODY_MAX)
        return false;
    imported_readings *list = type == RECORD_DEVICE_COUNTERS ? &observed->of_devices : &observed->of_hardware;
    struct imported_reading *reading = long_array_push(list);
    *reading = (struct imported_reading){.ns = (int64_t)ns, .size = wire_size(body)};
    memcpy(reading->body, body.next, reading->size);
    return true;
}

static bool read_row(struct wire *columns, uint64_t *row, enum observed_column first, enum observed_column last)
{
    while (first <= last && wire_varint(&columns[first], &row[first]))
        first++;
    return first > last;
}

static bool read_columns(struct imported_process *process, struct wire *columns)
{
    uint64_t row[COLUMNS] = {0}, ns = 0;
    enum observed_column last = wire_size(columns[COLUMN_KEY]) ? COLUMN_BYTES : COLUMN_FLAGS;
    for (name_id id = 0; wire_size(columns[COLUMN_ID]);) {
        if (!read_row(columns, row, COLUMN_ID, COLUMN_LINE))
            return false;
        id += row[COLUMN_ID];
        struct frame_entry frame = {id - row[COLUMN_CALLER], row[COLUMN_FUNCTION], row[COLUMN_LINE]};
        if (!name_table_restore(&process->observed->names, id, ENTRY_FRAME, &frame, sizeof frame))
            return false;
    }
    while (wire_size(columns[COLUMN_STEP])) {
        if (!read_row(columns, row, COLUMN_STEP, last) || row[COLUMN_STEP] >= TIME_LIMIT_NS - ns)
            return false;
        ns += row[COLUMN_STEP];
        import_sample(process, (int64_t)ns,
                      (struct sample){row[COLUMN_TID], row[COLUMN_FRAME], row[COLUMN_NS], row[COLUMN_QUEUED_NS],
                                      row[COLUMN_STATE], row[COLUMN_FLAGS], row[COLUMN_KEY], row[COLUMN_OTHER_KEY],
                                      row[COLUMN_TURN], row[COLUMN_TURN_FLAGS], row[COLUMN_WAIT], row[COLUMN_MEMORY],
                                      row[COLUMN_BYTES]});
    }
    return true;
}

/* What names ids needs no check: a dictionary's readers take any. */
static bool read_message(struct import *import, struct imported_process *process, struct wire message)
{
    struct observed *observed = process->observed;
    struct wire columns[COLUMNS] = {0};
    struct wire facts = message;
    wire_each (field, &message) {
        if ((field.number == OBSERVED_TEXT && !read_text(observed, field.bytes)) ||
            (field.number == OBSERVED_FUNCTION && !read_function(observed, field.bytes)) ||
            (field.number == OBSERVED_READING && !read_reading(observed, field.bytes)))
            return false;
        if (field.number - OBSERVED_COLUMNS < COLUMNS)
            columns[field.number - OBSERVED_COLUMNS] = field.bytes;
    }
    if (wire_size(message) || !read_columns(process, columns))
        return false;
    wire_each (field, &facts) {
        if (field.number == OBSERVED_FACT || field.number == OBSERVED_OWN_FACT)
            read_fact(import, observed, field);
    }
    return true;
}

const char *import_observations(struct import *import, struct wire message)
{
    struct imported_process **process =
        map_find(&import->processes_by_key, read_fields(message).at[OBSERVED_PID].value);
    if (!process)
        return DAMAGED;
    struct observed *observed = import_observed(*process);
    size_t ids = observed->names.offsets.count;
    if (!read_message(import, *process, message))
        return DAMAGED;
    import->observed_ids += observed->names.offsets.count - ids;
    import->observed_bytes += wire_size(message);
    return import->observed_ids > FREE_IDS + IDS_PER_BYTE * import->observed_bytes ? DAMAGED : NULL;
}

/* Returns how many bytes there were before the first character that is no digit. */
static size_t decode_base64(const char *text, uint8_t *bytes)
{
    static const char digits[] = BASE64_DIGITS;
    size_t size = 0;
    unsigned bits = 0, bit_count = 0;
    for (const char *digit; *text && (digit = strchr(digits, *text)); text++) {
        bits = bits << 6 | (unsigned)(digit - digits);
        if ((bit_count += 6) >= 8)
            bytes[size++] = bits >> (bit_count -= 8);
    }
    return size;
}

const char *import_packed_observations(struct import *import, const char *text)
{
    uint8_t *deflated = memory_new(strlen(text) + 1), *bytes = memory_checked(malloc(OBSERVATIONS_MAX_BYTES));
    uLongf size = OBSERVATIONS_MAX_BYTES;
    const char *fault = DAMAGED;
    if (uncompress(bytes, &size, deflated, decode_base64(text, deflated)) == Z_OK)
        fault = unpacks_too_far(import->packed_bytes += strlen(text), import->observed_bytes + size)
                    ? UNPACKS_TOO_FAR
                    : import_observations(import, (struct wire){bytes, bytes + size});
    free(deflated);
    free(bytes);
    return fault;
}
