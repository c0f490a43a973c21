/* Reads one event of a Chrome trace into the model. */
#include "core/read/timebase.h"
#include "scripts/cli/import/model.h"

#include <math.h>
#include <string.h>

#define STEP_ZONE "ProfilerStep"

int64_t whole_number(const json_t *value)
{
    if (json_is_integer(value))
        return json_integer_value(value);
    if (json_is_string(value))
        return strtoll(json_string_value(value), NULL, 10);
    double real = json_real_value(value);
    return fabs(real) < 0x1p63 ? (int64_t)real : 0;
}

uint64_t field_count(const json_t *object, const char *key)
{
    int64_t number = whole_number(json_object_get(object, key));
    return MAX(number, 0);
}

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* Tools write ids as numbers, as digits in quotes, and as names. */
static uint64_t key_of_id(const json_t *id)
{
    if (json_is_integer(id))
        return json_integer_value(id);
    if (json_is_string(id)) {
        const char *text = json_string_value(id);
        char *end;
        uint64_t number = strtoull(text, &end, 10);
        return end != text && !*end ? number : hash_bytes(text, strlen(text), 0);
    }
    double real = json_real_value(id);
    return fabs(real) < 0x1p63 ? (uint64_t)(int64_t)real : hash_bytes(&real, sizeof real, 0);
}

static uint32_t usable_id(struct import *import, uint64_t key)
{
    return key && key < FIRST_MADE_UP_ID ? key : FIRST_MADE_UP_ID + import->made_up_ids++;
}

static name_id name_of_id(struct import *import, const json_t *id)
{
    return json_string_length(id) ? name_table_text(&import->names, json_string_value(id)) : 0;
}

static struct imported_process *import_process(struct import *import, const json_t *pid)
{
    uint64_t key = key_of_id(pid);
    struct imported_process **process = map_add(&import->processes_by_key, key, sizeof(void *));
    if (!*process) {
        *process = memory_new(sizeof **process);
        **process = (struct imported_process){usable_id(import, key), name_of_id(import, pid), .first_ns = INT64_MAX,
                                              .last_ns = INT64_MIN};
        *array_push(&import->processes) = *process;
    }
    return *process;
}

struct imported_thread *import_thread(struct import *import, struct imported_process *process, const json_t *tid)
{
    uint64_t key = key_of_id(tid);
    struct imported_thread **thread = map_add(&process->threads_by_key, key, sizeof(void *));
    if (!*thread) {
        /* The main thread stays the main thread, whatever its id becomes. */
        struct imported_process **same_id = map_find(&import->processes_by_key, key);
        *thread = memory_new(sizeof **thread);
        (*thread)->tid = same_id && *same_id == process ? process->pid : usable_id(import, key);
        (*thread)->name = name_of_id(import, tid);
        *array_push(&process->threads) = *thread;
    }
    return *thread;
}

/* The whole microseconds are scaled apart from the rest, since times since 1970 fill a double's digits. */
static bool read_time(const json_t *microseconds, int64_t *ns)
{
    double value = json_number_value(microseconds);
    bool is_number = json_is_number(microseconds);
    if (json_string_length(microseconds)) {
        char *end;
        value = strtod(json_string_value(microseconds), &end);
        is_number = !*end;
    }
    if (!is_number || !(fabs(value) * 1000 < (double)TIME_LIMIT_NS))
        return false;
    double whole = floor(value);
    *ns = (int64_t)whole * 1000 + llround((value - whole) * 1000);
    return true;
}

static struct imported_thread *thread_of(struct import *import, const struct event *event)
{
    return import_thread(import, event->process, json_object_get(event->fields, "tid"));
}

static void add_item(struct imported_thread *thread, const struct event *event)
{
    *array_push(&thread->items) = event->item;
    event->process->has_events = true;
}

static void set_payload(struct import *import, struct item *item, struct payload payload)
{
    *array_push(&import->payloads) = payload;
    item->detail = import->payloads.count;
}

static uint32_t read_category(struct import *import, const json_t *arguments, name_id domain)
{
    const char *name = field_text(arguments, "category");
    if (!*name)
        return field_count(arguments, "category");
    uint32_t category = NAMED_CATEGORY | name_table_text(&import->names, name);
    (void)map_add(&import->categories, key_of_pair(domain, category), 0);
    return category;
}

/* The name, with the attributes that NVTX may give it. */
static void read_annotation(struct import *import, struct event *event)
{
    struct label label = {.text = name_table_text(&import->names, event->name)};
    event->item.name = label.text;
    if (!event->arguments)
        return;
    const char *color = field_text(event->arguments, "color");
    label.domain = name_of_id(import, json_object_get(event->arguments, "domain"));
    label.color = *color == '#' ? 0xff000000 | strtoul(color + 1, NULL, 16) : 0;
    label.category = read_category(import, event->arguments, label.domain);
    if (label.domain || label.color || label.category)
        event->item.name = name_table_add(&import->names, ENTRY_LABEL, &label, sizeof label);

    const json_t *payload = json_object_get(event->arguments, "payload");
    if (json_is_integer(payload))
        set_payload(import, &event->item, (struct payload){PAYLOAD_SIGNED, .as_signed = json_integer_value(payload)});
    else if (json_is_real(payload))
        set_payload(import, &event->item, (struct payload){PAYLOAD_REAL, .as_real = json_real_value(payload)});
}

static uint8_t read_flags(const json_t *arguments)
{
    return (json_is_true(json_object_get(arguments, "root")) ? ITEM_ROOT : 0) |
           (json_is_true(json_object_get(arguments, "clipped")) ? ITEM_CLIPPED : 0) |
           (json_is_true(json_object_get(arguments, "unfinished")) ? ITEM_UNFINISHED : 0);
}

/* PyTorch's profiler names each step apart, as ProfilerStep#7. They are one zone, and its frames. */
static void join_profiler_steps(struct import *import, struct event *event)
{
    if (strncmp(event->name, STEP_ZONE "#", sizeof STEP_ZONE) != 0 || !json_object_get(event->arguments, "External id"))
        return;
    set_payload(import, &event->item,
                (struct payload){PAYLOAD_UNSIGNED, .as_unsigned = strtoull(event->name + sizeof STEP_ZONE, NULL, 10)});
    event->name = STEP_ZONE;
    event->item.flags |= ITEM_ROOT;
}

static void add_slice(struct import *import, struct event *event)
{
    event->item.flags |= read_flags(event->arguments);
    if (!import_cuda_call(import, event)) {
        join_profiler_steps(import, event);
        read_annotation(import, event);
    }
    /* zprof draws a zone that crosses another on a spare track, and names its thread. */
    const json_t *true_thread = json_object_get(event->arguments, "crosses on thread");
    add_item(true_thread ? import_thread(import, event->process, true_thread) : thread_of(import, event), event);
}

static void add_range_edge(struct import *import, struct event *event, enum item_kind kind)
{
    const json_t *scoped = json_object_get(event->fields, "id2");
    const json_t *id =
        scoped ? json_object_iter_value(json_object_iter((json_t *)scoped)) : json_object_get(event->fields, "id");
    event->item.kind = kind;
    event->item.flags = read_flags(event->arguments);
    event->item.range_id = hash_bytes(event->category, strlen(event->category), key_of_id(id));
    read_annotation(import, event);
    struct imported_thread *thread = thread_of(import, event);
    *array_push(&event->process->range_edges) = (struct range_edge){event->item, thread};
    event->process->has_events = true;
}

static void add_counter_value(struct import *import, struct event *event, const char *name, double value)
{
    event->item.kind = ITEM_COUNTER;
    event->item.name = name_table_text(&import->names, name);
    event->item.value = value;
    add_item(thread_of(import, event), event);
}

static void add_counter(struct import *import, struct event *event)
{
    const char *series;
    const json_t *value;
    json_object_foreach ((json_t *)event->arguments, series, value) {
        if (!json_is_number(value))
            continue;
        char *name = json_object_size(event->arguments) > 1 ? text_format("%s %s", event->name, series) : NULL;
        add_counter_value(import, event, name ? name : event->name, json_number_value(value));
        free(name);
    }
}

static void add_mark(struct import *import, struct event *event)
{
    /* zprof writes a counter's value as a mark when it is not finite. */
    if (strcmp(event->category, "counter") == 0 && *field_text(event->arguments, "value")) {
        add_counter_value(import, event, event->name, strtod(field_text(event->arguments, "value"), NULL));
        return;
    }
    event->item.kind = ITEM_MARK;
    read_annotation(import, event);
    add_item(thread_of(import, event), event);
}

static void read_metadata(struct import *import, struct event *event)
{
    name_id name = name_of_id(import, json_object_get(event->arguments, "name"));
    if (strcmp(event->name, "process_name") == 0)
        event->process->name = name;
    else if (strcmp(event->name, "thread_name") == 0)
        thread_of(import, event)->name = name;
}

/* What repeats other events, or is about the profiler and not the program. */
static bool is_left_out(const struct event *event, char phase)
{
    static const char *const categories[] = {"gpu_user_annotation", "cuda_sync", "overhead"};
    for (size_t index = 0; index < COUNT_OF(categories); index++) {
        if (strcmp(event->category, categories[index]) == 0)
            return true;
    }
    const json_t *pid = json_object_get(event->fields, "pid");
    if (!json_is_string(pid))
        return false;
    const char *process = json_string_value(pid);
    bool is_kinetos = !*process || strcmp(process, "Spans") == 0 || strcmp(process, "Traces") == 0;
    return is_kinetos && (phase == 'i' || strcmp(event->category, "Trace") == 0);
}

static const char *read_times(struct event *event, char phase)
{
    struct item *item = &event->item;
    int64_t duration_ns = 0;
    const json_t *duration = phase == 'X' ? json_object_get(event->fields, "dur") : NULL;
    if (!read_time(json_object_get(event->fields, "ts"), &item->begin_ns))
        return "this event needs a \"ts\" that is a time in microseconds";
    if (duration && !read_time(duration, &duration_ns))
        return "this event's \"dur\" is not a time in microseconds";
    item->end_ns = item->begin_ns + MAX(duration_ns, 0);
    event->process->first_ns = MIN(event->process->first_ns, item->begin_ns);
    event->process->last_ns = MAX(event->process->last_ns, item->end_ns);
    /* That is how tracers write a slice that was still open. */
    if (phase == 'X' && (!duration || duration_ns < 0))
        item->flags = ITEM_UNFINISHED;
    return NULL;
}

static void add_event(struct import *import, struct event *event, char phase)
{
    switch (phase) {
    case 'X':
        if (!import_gpu_work(import, event))
            add_slice(import, event);
        break;
    case 'B':
        event->item.flags = ITEM_HAS_EDGES;
        add_slice(import, event);
        break;
    case 'E':
        event->item.kind = ITEM_END;
        event->item.flags = ITEM_HAS_EDGES;
        add_item(thread_of(import, event), event);
        break;
    case 'b':
    case 'S':
        add_range_edge(import, event, ITEM_RANGE_BEGIN);
        break;
    case 'e':
    case 'F':
        add_range_edge(import, event, ITEM_RANGE_END);
        break;
    case 'C':
        if (!import_gpu_memory(event))
            add_counter(import, event);
        break;
    default:
        add_mark(import, event);
    }
}

const char *import_event(struct import *import, const json_t *fields)
{
    if (!json_is_object(fields))
        return "this is not a trace: an event must be an object";
    char phase = *field_text(fields, "ph");
    /* Some writers end the list with an empty object, to spare themselves the last comma. */
    if (!phase)
        return json_object_size(fields) ? "this is not a trace: an event must have a \"ph\"" : NULL;
    struct event event = {fields, json_object_get(fields, "args"), field_text(fields, "name"),
                          field_text(fields, "cat"), .item.order = import->event_count};
    if (!strchr("MXBEbeSFCiInR", phase) || is_left_out(&event, phase))
        return NULL;
    event.process = import_process(import, json_object_get(fields, "pid"));
    if (import->processes.count > IMPORT_MAX_PROCESSES)
        return "a trace may have up to 4096 processes, and this is one more";
    if (phase == 'M') {
        read_metadata(import, &event);
        return NULL;
    }
    const char *fault = read_times(&event, phase);
    if (!fault)
        add_event(import, &event, phase);
    return fault;
}
