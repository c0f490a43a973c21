/* Reads an .xplane.pb, the profile that JAX and TensorFlow save, as the events that its JSON would have had. */
#include "core/import/events.h"
#include "core/import/limits.h"
#include "core/import/reader.h"
#include "core/import/wire.h"
#include "core/log.h"
#include "core/read/timebase.h"

#include <ctype.h>

#define FILE_MAX_BYTES (2048 * MIB) /* as for any one message of Protocol Buffers */
#define READ_BYTES MIB
#define HOST_PLANE "/host:CPU"
#define HOST_PID 701 /* as in its JSON */
#define DAMAGED "this XLA profile is damaged or cut short"

/* The numbers of the fields, by message of xplane.proto. */
enum { SPACE_PLANE = 1, SPACE_HOST = 4 };
enum { PLANE_ID = 1, PLANE_NAME = 2, PLANE_LINE = 3, PLANE_EVENT_NAMES = 4, PLANE_STAT_NAMES = 5, PLANE_STAT = 6 };
enum { LINE_ID = 1, LINE_NAME = 2, LINE_BEGIN_NS = 3, LINE_EVENT = 4, LINE_SHOWN_ID = 10, LINE_SHOWN_NAME = 11 };
enum { XEVENT_NAME_ID = 1, XEVENT_OFFSET_PS = 2, XEVENT_DURATION_PS = 3, XEVENT_STAT = 4, XEVENT_OCCURRENCES = 5 };
enum { STAT_NAME_ID = 1, STAT_REAL, STAT_UNSIGNED, STAT_SIGNED, STAT_TEXT, STAT_TEXT_ID = 7 };
enum { MAP_KEY = 1, MAP_VALUE, NAMED_NAME = 2, NAMED_SHOWN_NAME = 4 };

struct plane {
    struct import *import;
    struct map event_names, stat_names; /* on the heap, by id */
    struct value pid, tid, arguments[1 + ARGUMENTS_MAX];
    ARRAY(char *) texts; /* of the arguments */
};

/* The last field of that number, or zeroes. */
static struct wire_field field_of(struct wire message, uint32_t number)
{
    struct wire_field found = {0};
    wire_each (field, &message)
        found = field.number == number ? field : found;
    return found;
}

static char *name_of(struct wire message, uint32_t shown_name, uint32_t name)
{
    struct wire shown = field_of(message, shown_name).bytes;
    return wire_text(wire_size(shown) ? shown : field_of(message, name).bytes);
}

static void add_name(struct map *names, struct wire entry)
{
    char **name = map_add(names, field_of(entry, MAP_KEY).value, sizeof *name);
    free(*name);
    *name = name_of(field_of(entry, MAP_VALUE).bytes, NAMED_SHOWN_NAME, NAMED_NAME);
}

static const char *find_name(const struct map *names, uint64_t id)
{
    char **name = map_find(names, id);
    return name ? *name : "";
}

static void free_names(struct map *names)
{
    char **name;
    map_each (name, names)
        free(*name);
    map_free(names);
}

static void clear_arguments(struct plane *plane)
{
    array_each (text, &plane->texts)
        free(*text);
    plane->texts.count = 0;
    plane->arguments[0] = (struct value){.key = "", .type = VALUE_OBJECT, .span = 1};
}

/* Names that start with an underscore are XLA's own links between events. */
static void add_stat(struct plane *plane, struct wire stat)
{
    const char *key = find_name(&plane->stat_names, field_of(stat, STAT_NAME_ID).value);
    if (*key == '_' || strcmp(key, "flow") == 0 || plane->arguments->span == COUNT_OF(plane->arguments))
        return;
    struct value *value = &plane->arguments[plane->arguments->span++];
    *value = (struct value){.key = key, .key_size = strlen(key), .span = 1};
    wire_each (field, &stat) {
        if (field.number == STAT_REAL)
            value_set_number(value, PAYLOAD_REAL, field.value);
        else if (field.number == STAT_UNSIGNED || field.number == STAT_SIGNED)
            value_set_number(value, field.number == STAT_SIGNED ? PAYLOAD_SIGNED : PAYLOAD_UNSIGNED, field.value);
        else if (field.number == STAT_TEXT_ID)
            value_set_text(value, find_name(&plane->stat_names, field.value));
        else if (field.number == STAT_TEXT)
            value_set_text(value, *array_push(&plane->texts) = wire_text(field.bytes));
    }
}

static const char *name_track(struct plane *plane, const char *kind, const char *name)
{
    clear_arguments(plane);
    plane->arguments[plane->arguments->span++] = (struct value){.key = "name", .key_size = strlen("name"), .span = 1};
    value_set_text(&plane->arguments[1], name);
    return import_event(plane->import,
                        &(struct event){'M', kind, "", &plane->pid, &plane->tid, .arguments = plane->arguments});
}

static const char *read_event(struct plane *plane, struct wire message, int64_t line_ns)
{
    struct event event = {'X',         find_name(&plane->event_names, 0), "", &plane->pid,
                          &plane->tid, .arguments = plane->arguments};
    int64_t offset_ps = 0, duration_ps = 0;
    clear_arguments(plane);
    wire_each (field, &message) {
        if (field.number == XEVENT_NAME_ID)
            event.name = find_name(&plane->event_names, field.value);
        else if (field.number == XEVENT_OFFSET_PS)
            offset_ps = (int64_t)field.value;
        else if (field.number == XEVENT_DURATION_PS)
            duration_ps = MAX((int64_t)field.value, 0);
        else if (field.number == XEVENT_STAT)
            add_stat(plane, field.bytes);
        else if (field.number == XEVENT_OCCURRENCES) /* a total, with no time of its own */
            return NULL;
    }
    event.item.begin_ns = line_ns + offset_ps / 1000 + (offset_ps % 1000 >= 500);
    event.item.end_ns = event.item.begin_ns + duration_ps / 1000 + (duration_ps % 1000 >= 500);
    return wire_size(message) ? DAMAGED : import_event(plane->import, &event);
}

static const char *read_line(struct plane *plane, struct wire line)
{
    int64_t begin_ns = (int64_t)field_of(line, LINE_BEGIN_NS).value;
    if (begin_ns <= -TIME_LIMIT_NS || begin_ns >= TIME_LIMIT_NS)
        return DAMAGED;
    uint64_t shown_id = field_of(line, LINE_SHOWN_ID).value;
    value_set_number(&plane->tid, PAYLOAD_UNSIGNED, shown_id ? shown_id : field_of(line, LINE_ID).value);
    char *name = name_of(line, LINE_SHOWN_NAME, LINE_NAME);
    const char *fault = name_track(plane, "thread_name", name);
    free(name);
    wire_each (field, &line) {
        if (!fault && field.number == LINE_EVENT)
            fault = read_event(plane, field.bytes, begin_ns);
    }
    return fault ? fault : wire_size(line) ? DAMAGED : NULL;
}

/* With it, the profiles of several hosts share a time axis. */
static void read_start(struct plane *plane, struct wire stat)
{
    clear_arguments(plane);
    add_stat(plane, stat);
    uint64_t start_ns = member_count(plane->arguments, "profile_start_time");
    if (start_ns)
        json_object_set_new(plane->import->header, "baseTimeNanoseconds", json_integer((json_int_t)start_ns));
}

static const char *read_plane(struct import *import, struct wire message, uint32_t number)
{
    struct plane plane = {.import = import};
    struct wire names = message;
    wire_each (field, &names) {
        if (field.number == PLANE_EVENT_NAMES || field.number == PLANE_STAT_NAMES)
            add_name(field.number == PLANE_EVENT_NAMES ? &plane.event_names : &plane.stat_names, field.bytes);
    }
    char *name = wire_text(field_of(message, PLANE_NAME).bytes);
    value_set_number(&plane.pid, PAYLOAD_UNSIGNED, strcmp(name, HOST_PLANE) == 0 ? HOST_PID : HOST_PID + number);
    const char *fault = wire_size(names) ? DAMAGED : name_track(&plane, "process_name", name);
    wire_each (field, &message) {
        if (!fault && field.number == PLANE_LINE)
            fault = read_line(&plane, field.bytes);
        else if (field.number == PLANE_STAT)
            read_start(&plane, field.bytes);
    }
    free(name);
    clear_arguments(&plane);
    array_free(&plane.texts);
    free_names(&plane.event_names);
    free_names(&plane.stat_names);
    return fault;
}

static const char *read_space(struct import *import, struct wire space)
{
    uint32_t plane_count = 0;
    wire_each (field, &space) {
        const char *fault = field.number == SPACE_PLANE ? read_plane(import, field.bytes, ++plane_count) : NULL;
        char *host = field.number == SPACE_HOST ? wire_text(field.bytes) : NULL;
        if (host)
            json_object_set_new(import->header, "host_name", json_string(host));
        free(host);
        if (fault)
            return fault;
    }
    return wire_size(space) || !plane_count ? DAMAGED : NULL;
}

/* Names follow the events that use them, so the whole file is held. */
static const char *load(struct input_file *file, protobuf *bytes)
{
    for (size_t got = READ_BYTES; got == READ_BYTES; bytes->count += got) {
        if (bytes->count >= FILE_MAX_BYTES)
            return "the file is over the limit of 2048 MiB";
        if (input_file_unpacks_too_far(file))
            return UNPACKS_TOO_FAR;
        while (bytes->capacity < bytes->count + READ_BYTES)
            bytes->items = long_array_grow(bytes->items, &bytes->capacity, 1);
        got = input_file_read(file, bytes->items + bytes->count, READ_BYTES);
    }
    return input_file_fault(file);
}

static enum reading read_xplane(struct import *import, struct input_file *file)
{
    protobuf bytes = {0};
    const char *fault = load(file, &bytes);
    if (!fault)
        fault = read_space(import, (struct wire){bytes.items, bytes.items + bytes.count});
    if (fault)
        log_warn("%s: %s", import->path, fault);
    array_free(&bytes);
    return fault ? READ_FAILED : READ_TRACE;
}

/* A plane starts with its name, after its id unless that is 0. */
static enum match match_xplane(const uint8_t *head, size_t size)
{
    struct wire plane = wire_first_message(head, size, SPACE_PLANE);
    struct wire_field field = {0};
    if (wire_next(&plane, &field) && field.number == PLANE_ID && !wire_size(field.bytes))
        wire_next(&plane, &field);
    bool is_name = field.number == PLANE_NAME && wire_size(field.bytes);
    for (const uint8_t *byte = field.bytes.next; is_name && byte < field.bytes.end; byte++)
        is_name = isprint(*byte);
    return is_name ? MATCH_TRACE : MATCH_NONE;
}

const struct reader xplane_reader = {"XLA's .xplane.pb", match_xplane, read_xplane};
