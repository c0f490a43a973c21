#include "core/import/pftrace_events.h"

#include "core/files.h"
#include "core/format/perfetto_fields.h"
#include "core/import/events.h"
#include "core/import/rocm_slices.h"
#include "core/read/timebase.h"

#define COUNTER_SUFFIX " value"

/* With its uuid, the tid of a track that is no thread's. */
#define OWN_TRACK (UINT64_C(1) << 63)

struct known_track {
    uint32_t pid;
    uint64_t tid;
    char *counter_name;
};

static struct map *table_of(struct pftrace_events *events, unsigned field)
{
    return &events->sequence->tables[field <= INTERNED_ANNOTATION_NAME ? field : 0];
}

static void clear_sequence(struct pftrace_sequence *sequence)
{
    for (struct map *table = sequence->tables; table < sequence->tables + PFTRACE_TABLES; table++) {
        char **text;
        map_each (text, table)
            free(*text);
        map_free(table);
    }
    *sequence = (struct pftrace_sequence){.id = sequence->id};
}

const char *pftrace_enter_sequence(struct pftrace_events *events, uint32_t id, bool is_cleared)
{
    if (unlikely(!events->sequence || events->sequence->id != id)) {
        struct pftrace_sequence **known = map_add(&events->sequences, id, sizeof(void *));
        events->sequence = *known = *known ?: memory_new(sizeof **known);
        events->sequence->id = id;
    }
    const char *fault = is_cleared ? pftrace_flush(events) : NULL;
    if (is_cleared)
        clear_sequence(events->sequence);
    return fault;
}

/* A text that is written again is the same, and may be in use. */
void pftrace_read_texts(struct pftrace_events *events, struct wire interned)
{
    wire_each (entry, &interned) {
        if (entry.number > INTERNED_ANNOTATION_NAME && entry.number != INTERNED_ANNOTATION_STRING)
            continue;
        char **text =
            map_add(table_of(events, entry.number), wire_member(entry.bytes, INTERNED_IID).value, sizeof *text);
        if (!*text)
            *text = wire_text(wire_member(entry.bytes, INTERNED_TEXT).bytes);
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
    events->values[0] = (struct value)EMPTY_OBJECT;
    events->event = (struct event){.name = "", .category = "", &events->pid, &events->tid, &events->id, events->values};
}

/* NULL if there is no room. */
static struct value *add_value(struct pftrace_events *events, const char *key)
{
    return events->values->span < PFTRACE_MAX_VALUES ? value_add_member(events->values, key) : NULL;
}

static const char *deliver_event(struct pftrace_events *events, const struct known_track *track)
{
    value_set_number(&events->pid, PAYLOAD_UNSIGNED, track->pid);
    value_set_number(&events->tid, PAYLOAD_UNSIGNED, track->tid ? track->tid : track->pid);
    return import_wants_event(&events->event) ? import_event_or_rocm_slice(events->import, &events->event) : NULL;
}

static const char *deliver_name(struct pftrace_events *events, const struct known_track *track, struct wire name)
{
    begin_event(events);
    events->event.phase = 'M';
    events->event.name = track->tid ? "thread_name" : "process_name";
    value_set_text(value_add_member(events->values, "name"), own_text(events, name));
    return deliver_event(events, track);
}

/* Its descriptor may come after its first events. */
static struct known_track *track_of(struct pftrace_events *events, uint64_t uuid)
{
    struct known_track *track = map_add(&events->tracks, uuid, sizeof *track);
    if (unlikely(!track->counter_name))
        *track = (struct known_track){events->last_pid, uuid ? uuid | OWN_TRACK : 0, text_copy("")};
    return track;
}

const char *pftrace_flush(struct pftrace_events *events)
{
    if (!events->awaits_end)
        return NULL;
    events->awaits_end = false;
    return deliver_event(events, track_of(events, events->uuid));
}

const char *pftrace_read_track(struct pftrace_events *events, struct wire descriptor)
{
    const char *fault = pftrace_flush(events);
    struct wire_field process = wire_member(descriptor, TRACK_PROCESS), thread = wire_member(descriptor, TRACK_THREAD);
    struct wire_field name = wire_member(descriptor, TRACK_NAME);
    name = name.number ? name : wire_member(descriptor, TRACK_STATIC_NAME);
    const struct known_track *parent = map_find(&events->tracks, wire_member(descriptor, TRACK_PARENT).value);
    uint32_t parent_pid = parent ? parent->pid : 0;
    struct known_track *track = track_of(events, wire_member(descriptor, TRACK_UUID).value);
    track->pid = parent_pid ?: track->pid;
    if (wire_member(descriptor, TRACK_COUNTER).number) {
        free(track->counter_name);
        *track = (struct known_track){track->pid, 0, wire_text(name.bytes)};
        if (text_ends_with(track->counter_name, COUNTER_SUFFIX))
            track->counter_name[strlen(track->counter_name) - strlen(COUNTER_SUFFIX)] = '\0';
        return fault;
    }
    if (thread.number || process.number) {
        struct wire owner = thread.number ? thread.bytes : process.bytes;
        track->pid = events->last_pid = wire_member(owner, PROCESS_PID).value; /* and THREAD_PID */
        track->tid = thread.number ? wire_member(owner, THREAD_TID).value ?: track->pid : 0;
        struct wire_field own_name = wire_member(owner, thread.number ? (unsigned)THREAD_NAME : (unsigned)PROCESS_NAME);
        name = own_name.number ? own_name : name;
    }
    return fault || (!name.number && !process.number) ? fault : deliver_name(events, track, name.bytes);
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
        if (field.number == ANNOTATION_NAME_IID || field.number == ANNOTATION_NAME) {
            value->key = field.number == ANNOTATION_NAME ? own_text(events, field.bytes)
                                                         : interned_text(events, INTERNED_ANNOTATION_NAME, field.value);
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

static void read_chrome_phase(struct pftrace_events *events, struct wire legacy)
{
    wire_each (field, &legacy) {
        if (field.number == LEGACY_PHASE && field.value < 128 && strchr("beBEiI", (int)field.value))
            events->event.phase = (char)field.value;
        else if (field.number == LEGACY_LOCAL_ID || field.number == LEGACY_UNSCOPED_ID)
            value_set_number(&events->id, PAYLOAD_UNSIGNED, field.value);
    }
}

static void read_event_fields(struct pftrace_events *events, struct wire message)
{
    static const char phases[] = {
        [TYPE_SLICE_BEGIN] = 'B', [TYPE_SLICE_END] = 'E', [TYPE_INSTANT] = 'i', [TYPE_COUNTER] = 'C'};
    struct event *event = &events->event;
    events->uuid = events->sequence->track;
    wire_each (field, &message) {
        bool is_value = field.number == EVENT_COUNTER_INTEGER || field.number == EVENT_COUNTER_DOUBLE;
        struct value *value = is_value ? add_value(events, "value") : NULL;
        if (value)
            value_set_number(value, field.number == EVENT_COUNTER_DOUBLE ? PAYLOAD_REAL : PAYLOAD_SIGNED, field.value);
        else if (field.number == EVENT_TRACK)
            events->uuid = field.value;
        else if (field.number == EVENT_TYPE && field.value < sizeof phases)
            event->phase = phases[field.value];
        else if (field.number == EVENT_CATEGORY_IID)
            event->category = interned_text(events, INTERNED_CATEGORY, field.value);
        else if (field.number == EVENT_CATEGORY)
            event->category = own_text(events, field.bytes);
        else if (field.number == EVENT_NAME_IID)
            event->name = interned_text(events, INTERNED_EVENT_NAME, field.value);
        else if (field.number == EVENT_NAME)
            event->name = own_text(events, field.bytes);
        else if (field.number == EVENT_ANNOTATION)
            read_annotation(events, field.bytes);
        else if (field.number == EVENT_LEGACY)
            read_chrome_phase(events, field.bytes);
        /* zprof's first release gave counters no category, and integers to those of memory alone. */
        if (field.number == EVENT_COUNTER_INTEGER && !*event->category && !events->is_foreign)
            event->category = "gpu_memory";
    }
}

/* Returns whether the event is the end for which a begin waits, or an arrow between the two. */
static bool follows_begin(struct pftrace_events *events, struct wire message, int64_t ns)
{
    uint64_t uuid = events->sequence->track, type = 0, phase = 0;
    wire_each (field, &message) {
        uuid = field.number == EVENT_TRACK ? field.value : uuid;
        type = field.number == EVENT_TYPE ? field.value : type;
        phase = field.number == EVENT_LEGACY ? wire_member(field.bytes, LEGACY_PHASE).value : phase;
    }
    if (type != TYPE_SLICE_END || uuid != events->uuid || ns < events->event.item.begin_ns)
        return phase == 's' || phase == 'f';
    events->event.phase = 'X';
    events->event.item.end_ns = ns;
    return true;
}

const char *pftrace_read_event(struct pftrace_events *events, struct wire message, uint64_t ns)
{
    struct event *event = &events->event;
    if (ns >= TIME_LIMIT_NS)
        return "an event's time is out of range";
    if (events->awaits_end && follows_begin(events, message, (int64_t)ns))
        return event->phase == 'X' ? pftrace_flush(events) : NULL;
    const char *fault = pftrace_flush(events);
    begin_event(events);
    read_event_fields(events, message);
    event->item.begin_ns = event->item.end_ns = (int64_t)ns;
    events->awaits_end = event->phase == 'B';
    if (fault || !event->phase || events->awaits_end)
        return fault;
    const struct known_track *track = track_of(events, events->uuid);
    if (event->phase == 'C')
        event->name = track->counter_name;
    return deliver_event(events, track);
}

void pftrace_events_free(struct pftrace_events *events)
{
    begin_event(events);
    array_free(&events->texts);
    struct pftrace_sequence **sequence;
    map_each (sequence, &events->sequences) {
        clear_sequence(*sequence);
        free(*sequence);
    }
    map_free(&events->sequences);
    struct known_track *track;
    map_each (track, &events->tracks)
        free(track->counter_name);
    map_free(&events->tracks);
}
