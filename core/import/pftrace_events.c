#include "core/import/pftrace_events.h"

#include "core/files.h"
#include "core/format/perfetto_fields.h"
#include "core/import/events.h"
#include "core/read/timebase.h"

#define COUNTER_SUFFIX " value"

struct known_track {
    uint32_t pid, tid;
    char *counter_name;
};

static struct map *table_of(struct pftrace_events *events, unsigned field)
{
    return &events->tables[field <= INTERNED_ANNOTATION_NAME ? field : 0];
}

void pftrace_forget_texts(struct pftrace_events *events)
{
    events->is_foreign |= events->open_uuid != 0;
    for (struct map *table = events->tables; table < events->tables + PFTRACE_TABLES; table++) {
        char **text;
        map_each (text, table)
            free(*text);
        map_free(table);
    }
}

/* A text that is written again is the same, and may be in use. */
void pftrace_read_texts(struct pftrace_events *events, struct wire interned)
{
    wire_each (entry, &interned) {
        uint64_t iid = 0;
        struct wire bytes = {0};
        wire_each (field, &entry.bytes) {
            iid = field.number == INTERNED_IID ? field.value : iid;
            bytes = field.number == INTERNED_TEXT ? field.bytes : bytes;
        }
        char **text = map_add(table_of(events, entry.number), iid, sizeof *text);
        if (!*text)
            *text = wire_text(bytes);
    }
}

static const char *interned_text(struct pftrace_events *events, unsigned table, uint64_t iid)
{
    char **text = map_find(table_of(events, table), iid);
    return text ? *text : "";
}

static const char *own_text(struct pftrace_events *events, struct wire bytes)
{
    char *text = wire_text(bytes);
    *array_push(&events->texts) = text;
    return text;
}

static void begin_event(struct pftrace_events *events)
{
    array_each (text, &events->texts)
        free(*text);
    events->texts.count = 0;
    events->values[0] = (struct value){.key = "", .type = VALUE_OBJECT, .span = 1};
    events->event = (struct event){.name = "", .category = "", &events->pid, &events->tid, &events->id, events->values};
}

/* NULL if there is no room. */
static struct value *add_value(struct pftrace_events *events, const char *key)
{
    if (events->values->span == PFTRACE_MAX_VALUES)
        return NULL;
    struct value *value = &events->values[events->values->span++];
    *value = (struct value){.key = key, .key_size = strlen(key), .span = 1};
    return value;
}

static const char *deliver_event(struct pftrace_events *events, const struct known_track *track)
{
    value_set_number(&events->pid, PAYLOAD_UNSIGNED, track->pid);
    value_set_number(&events->tid, PAYLOAD_UNSIGNED, track->tid ? track->tid : track->pid);
    return import_wants_event(&events->event) ? import_event(events->import, &events->event) : NULL;
}

static const char *read_owner(struct pftrace_events *events, struct wire_field owner, struct known_track *track)
{
    bool is_thread = owner.number == TRACK_THREAD;
    begin_event(events);
    events->event.phase = 'M';
    events->event.name = is_thread ? "thread_name" : "process_name";
    struct value *name = add_value(events, "name");
    wire_each (field, &owner.bytes) {
        if (field.number == PROCESS_PID) /* and THREAD_PID */
            track->pid = field.value;
        else if (is_thread && field.number == THREAD_TID)
            track->tid = field.value;
        else if (name && field.number == (is_thread ? (unsigned)THREAD_NAME : (unsigned)PROCESS_NAME))
            value_set_text(name, own_text(events, field.bytes));
    }
    return deliver_event(events, track);
}

const char *pftrace_read_track(struct pftrace_events *events, struct wire descriptor)
{
    events->is_foreign |= events->open_uuid != 0;
    uint64_t uuid = 0;
    struct known_track track = {0};
    struct wire name = {0};
    const char *fault = NULL;
    wire_each (field, &descriptor) {
        const struct known_track *parent = field.number == TRACK_PARENT ? map_find(&events->tracks, field.value) : NULL;
        if (parent)
            track.pid = parent->pid;
        else if (field.number == TRACK_UUID)
            uuid = field.value;
        else if (field.number == TRACK_NAME)
            name = field.bytes;
        else if (field.number == TRACK_PROCESS || field.number == TRACK_THREAD)
            fault = read_owner(events, field, &track);
    }
    track.counter_name = wire_text(name);
    if (text_ends_with(track.counter_name, COUNTER_SUFFIX))
        track.counter_name[strlen(track.counter_name) - strlen(COUNTER_SUFFIX)] = '\0';
    struct known_track *known = map_add(&events->tracks, uuid, sizeof track);
    free(known->counter_name);
    *known = track;
    return fault;
}

static void read_array_item(struct pftrace_events *events, struct value *array, struct wire message)
{
    struct value *item = add_value(events, "");
    array->type = VALUE_ARRAY;
    array->span += item != NULL;
    wire_each (field, &message) {
        if (item && field.number == ANNOTATION_UNSIGNED)
            value_set_number(item, PAYLOAD_UNSIGNED, field.value);
    }
}

static void read_annotation(struct pftrace_events *events, struct wire message)
{
    struct value *value = add_value(events, "");
    if (!value)
        return;
    wire_each (field, &message) {
        if (field.number == ANNOTATION_NAME_IID) {
            value->key = interned_text(events, INTERNED_ANNOTATION_NAME, field.value);
            value->key_size = strlen(value->key);
        } else if (field.number == ANNOTATION_BOOL) {
            value->type = field.value ? VALUE_TRUE : VALUE_FALSE;
        } else if (field.number == ANNOTATION_UNSIGNED) {
            value_set_number(value, PAYLOAD_UNSIGNED, field.value);
        } else if (field.number == ANNOTATION_SIGNED) {
            value_set_number(value, PAYLOAD_SIGNED, field.value);
        } else if (field.number == ANNOTATION_DOUBLE) {
            value_set_number(value, PAYLOAD_REAL, field.value);
        } else if (field.number == ANNOTATION_STRING) {
            value_set_text(value, own_text(events, field.bytes));
        } else if (field.number == ANNOTATION_STRING_IID) {
            value_set_text(value, interned_text(events, INTERNED_ANNOTATION_STRING, field.value));
        } else if (field.number == ANNOTATION_ARRAY_VALUE) {
            read_array_item(events, value, field.bytes);
        }
    }
}

static void read_range_edge(struct pftrace_events *events, struct wire legacy)
{
    wire_each (field, &legacy) {
        if (field.number == LEGACY_PHASE && (field.value == 'b' || field.value == 'e'))
            events->event.phase = (char)field.value;
        else if (field.number == LEGACY_LOCAL_ID)
            value_set_number(&events->id, PAYLOAD_UNSIGNED, field.value);
    }
}

/* Returns the track's uuid. */
static uint64_t read_event_fields(struct pftrace_events *events, struct wire message)
{
    static const char phases[] = {[TYPE_SLICE_BEGIN] = 'X', [TYPE_INSTANT] = 'i', [TYPE_COUNTER] = 'C'};
    struct event *event = &events->event;
    uint64_t uuid = 0;
    wire_each (field, &message) {
        bool is_value = field.number == EVENT_COUNTER_INTEGER || field.number == EVENT_COUNTER_DOUBLE;
        struct value *value = is_value ? add_value(events, "value") : NULL;
        if (value)
            value_set_number(value, field.number == EVENT_COUNTER_DOUBLE ? PAYLOAD_REAL : PAYLOAD_UNSIGNED,
                             field.value);
        else if (field.number == EVENT_TRACK)
            uuid = field.value;
        else if (field.number == EVENT_TYPE && field.value < sizeof phases)
            event->phase = phases[field.value];
        else if (field.number == EVENT_CATEGORY_IID)
            event->category = interned_text(events, INTERNED_CATEGORY, field.value);
        else if (field.number == EVENT_NAME_IID)
            event->name = interned_text(events, INTERNED_EVENT_NAME, field.value);
        else if (field.number == EVENT_NAME)
            event->name = own_text(events, field.bytes);
        else if (field.number == EVENT_ANNOTATION)
            read_annotation(events, field.bytes);
        else if (field.number == EVENT_LEGACY)
            read_range_edge(events, field.bytes);
        /* The first release gave counters no category, and integers to those of memory alone. */
        if (field.number == EVENT_COUNTER_INTEGER && !*event->category)
            event->category = "gpu_memory";
    }
    return uuid;
}

static const char *end_slice(struct pftrace_events *events, struct wire message, int64_t ns)
{
    uint64_t uuid = 0, type = 0;
    wire_each (field, &message) {
        uuid = field.number == EVENT_TRACK ? field.value : uuid;
        type = field.number == EVENT_TYPE ? field.value : type;
    }
    events->is_foreign |= uuid != events->open_uuid || (type && type != TYPE_SLICE_END);
    if (events->is_foreign || !type)
        return NULL;
    events->open_uuid = 0;
    events->event.item.end_ns = MAX(ns, events->event.item.begin_ns);
    return deliver_event(events, map_find(&events->tracks, uuid));
}

const char *pftrace_read_event(struct pftrace_events *events, struct wire message, uint64_t ns)
{
    events->is_foreign |= ns >= TIME_LIMIT_NS;
    if (events->open_uuid)
        return end_slice(events, message, (int64_t)ns);
    begin_event(events);
    struct event *event = &events->event;
    uint64_t uuid = read_event_fields(events, message);
    const struct known_track *track = uuid ? map_find(&events->tracks, uuid) : NULL;
    events->is_foreign |= !track || !event->phase;
    if (!track || events->is_foreign)
        return NULL;
    event->item.begin_ns = event->item.end_ns = (int64_t)ns;
    if (event->phase == 'C')
        event->name = track->counter_name;
    if (event->phase != 'X')
        return deliver_event(events, track);
    events->open_uuid = uuid;
    return NULL;
}

void pftrace_events_free(struct pftrace_events *events)
{
    begin_event(events);
    array_free(&events->texts);
    pftrace_forget_texts(events);
    struct known_track *track;
    map_each (track, &events->tracks)
        free(track->counter_name);
    map_free(&events->tracks);
}
