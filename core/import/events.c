#include "core/import/events.h"

#include "core/format/observation_fields.h"
#include "core/format/trace_words.h"
#include "core/import/annotations.h"
#include "core/import/cuda_events.h"
#include "core/import/observations.h"
#include "core/read/timebase.h"

static void add_item(struct import *import, const struct event *event, const struct value *tid)
{
    struct imported_thread *thread = import_thread(import, event->process, tid);
    *long_array_push(&thread->items) = event->item;
    event->process->has_events = true;
}

static void add_slice(struct import *import, struct event *event)
{
    if (import_cuda_call(import, event))
        event->item.flags |= import_flags(event->arguments);
    else
        import_annotation(import, event);
    /* zprof draws a zone that crosses another on a spare track, and names its thread. */
    const struct value *true_thread = value_member(event->arguments, "crosses on thread");
    add_item(import, event, true_thread ? true_thread : event->tid);
}

static void add_range_edge(struct import *import, struct event *event, enum item_kind kind)
{
    event->item.kind = kind;
    event->item.range_id = hash_bytes(event->category, strlen(event->category), 0) + import_key_of(event->id);
    import_annotation(import, event);
    struct imported_thread *thread = import_thread(import, event->process, event->tid);
    *long_array_push(&event->process->range_edges) = (struct range_edge){event->item, thread};
    event->process->has_events = true;
}

static void add_counter_value(struct import *import, struct event *event, const char *name, double value)
{
    event->item.kind = ITEM_COUNTER;
    event->item.name = name_table_text(&import->names, name);
    event->item.value = value;
    add_item(import, event, event->tid);
}

static void add_counter(struct import *import, struct event *event)
{
    value_each (series, event->arguments) {
        struct payload number = value_number(series);
        if (!number.type)
            continue;
        char *name = event->arguments->span > 2 ? text_format("%s %s", event->name, series->key) : NULL;
        add_counter_value(import, event, name ? name : event->name, payload_real(number));
        free(name);
    }
}

static void add_mark(struct import *import, struct event *event)
{
    /* zprof writes a counter's value as a mark when it is not finite. */
    if (strcmp(event->category, "counter") == 0 && *member_text(event->arguments, "value")) {
        add_counter_value(import, event, event->name, strtod(member_text(event->arguments, "value"), NULL));
        return;
    }
    event->item.kind = ITEM_MARK;
    import_annotation(import, event);
    add_item(import, event, event->tid);
}

static void read_metadata(struct import *import, struct event *event)
{
    size_t processes = import->processes.count, threads = import->thread_count;
    event->process = import_process(import, event->pid);
    name_id name = import_name_of(import, value_member(event->arguments, "name"));
    if (strcmp(event->name, "process_name") == 0)
        event->process->name = name;
    else if (strcmp(event->name, "thread_name") == 0)
        import_thread(import, event->process, event->tid)->name = name;
    import->named_processes += import->processes.count - processes;
    import->named_threads += import->thread_count - threads;
}

/* Left out is what repeats other events, or is about the profiler and not the program. */
bool import_wants_event(const struct event *event)
{
    const char *category = event->category;
    if (!strchr("XMBEbeSFCiInR", event->phase))
        return false;
    if (*category == 'g' && strcmp(category, "gpu_user_annotation") == 0)
        return false;
    if (*category == 'o' &&
        (strcmp(category, "overhead") == 0 || strncmp(category, OBSERVED_CATEGORY, strlen(OBSERVED_CATEGORY)) == 0))
        return false;
    if (!value_is(event->pid, VALUE_STRING))
        return true;
    bool is_kinetos_mark = event->phase == 'i' && (!*event->pid->text || strcmp(event->pid->text, "Traces") == 0);
    return !is_kinetos_mark && strcmp(category, "Trace") != 0;
}

static void add_event(struct import *import, struct event *event)
{
    switch (event->phase) {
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
        add_item(import, event, event->tid);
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

static void note_extent(struct import *import, struct imported_process *process, const struct item *item,
                        const char *name)
{
    const int64_t traits[] = {item->begin_ns, item->end_ns, (int64_t)strlen(name)};
    process->first_ns = MIN(process->first_ns, item->begin_ns);
    process->last_ns = MAX(process->last_ns, item->end_ns);
    if (item->begin_ns > 0) {
        import->first_timed_ns = import->first_timed_ns ? MIN(import->first_timed_ns, item->begin_ns) : item->begin_ns;
        import->last_timed_ns = MAX(import->last_timed_ns, item->end_ns);
    }
    process->fingerprint += hash_bytes(traits, sizeof traits, *name);
}

const char *import_event(struct import *import, struct event *event)
{
    if (import_cuda_sync(import, event))
        return NULL;
    event->item.order = import->event_count++;
    if (event->phase != 'M') {
        event->process = import_process(import, event->pid);
        note_extent(import, event->process, &event->item, event->name);
        add_event(import, event);
    } else if (strcmp(event->name, OBSERVATIONS_EVENT) == 0) {
        return import_packed_observations(import, member_text(event->arguments, "data"));
    } else {
        read_metadata(import, event);
    }
    /* Only its end tells that a trace is zprof's, which has no limit. Until then, one that names all its tracks may be.
     */
    return import_count_fault(import->processes.count - import->named_processes,
                              import->thread_count - import->named_threads);
}

bool occasion_is_sound(const struct occasion *at)
{
    return at->begin_ns > -TIME_LIMIT_NS && at->begin_ns < TIME_LIMIT_NS && at->end_ns > -TIME_LIMIT_NS &&
           at->end_ns < TIME_LIMIT_NS;
}

static struct item item_at(struct import *import, const struct occasion *at, const char *name)
{
    struct item item = {at->begin_ns, .end_ns = MAX(at->end_ns, at->begin_ns), .order = import->event_count++,
                        .flags = at->is_clipped ? ITEM_CLIPPED : 0};
    note_extent(import, at->process, &item, name);
    return item;
}

void import_named_event(struct import *import, const struct occasion *at, char phase, const char *name,
                        const struct value *arguments)
{
    const struct value *id = VALUE_OF_ID(import->event_count);
    struct event event = {
        phase, name, "", NULL, VALUE_OF_ID(at->tid), id, arguments, at->process, item_at(import, at, name)};
    struct item end = {event.item.end_ns, .order = event.item.order + 1};
    add_event(import, &event);
    if (phase == 'b') {
        import->event_count++;
        event.item = end;
        event.arguments = NULL;
        add_range_edge(import, &event, ITEM_RANGE_END);
    }
}

void import_call(struct import *import, const struct occasion *at, const struct call_detail *detail)
{
    struct event event = {.process = at->process, .item = item_at(import, at, "")};
    event.item.kind = ITEM_CALL;
    event.item.detail = import_keep_detail(import, detail, sizeof *detail);
    add_item(import, &event, VALUE_OF_ID(at->tid));
    at->process->has_calls = true;
}

void import_work(struct import *import, const struct occasion *at, struct gpu_work *work)
{
    struct item times = item_at(import, at, "");
    work->begin_tick = times.begin_ns;
    work->duration_ns = times.end_ns - times.begin_ns;
    *long_array_push(&at->process->gpu_work) = *work;
    at->process->owner = at->process;
    at->process->has_events = true;
}
