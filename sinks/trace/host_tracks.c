#include "sinks/trace/host_tracks.h"

#include "core/format/trace_words.h"
#include "core/operator_inputs.h"
#include "core/read/describe.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define ANNOTATION "user_annotation"

/* Holds the texts that are made for one event's arguments. */
struct spelled {
    char color[8];
    char stream[20], event[20];
};

static struct track thread_track(const struct trace *trace, uint32_t tid)
{
    return (struct track){trace->pid, tid == trace->process->pid ? trace->pid : tid};
}

static void thread_begin(struct sink *sink, const struct thread_view *thread)
{
    struct trace *trace = (struct trace *)sink;
    trace->encoder->name_track(trace->encoder, thread_track(trace, thread->tid), thread->name, trace->next_order++);
}

static void add_real(struct trace_event *event, const char *key, double value)
{
    if (isfinite(value))
        event_add(event, key, ARGUMENT_REAL, .as_real = value);
    else
        event_add_text(event, key, isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

static void add_payload(const struct trace *trace, struct trace_event *event, const char *key, struct payload payload)
{
    if (payload.type == PAYLOAD_UNSIGNED)
        event_add_number(event, key, payload.as_unsigned);
    else if (payload.type == PAYLOAD_SIGNED)
        event_add(event, key, ARGUMENT_SIGNED, .as_signed = payload.as_signed);
    else if (payload.type == PAYLOAD_REAL)
        add_real(event, key, payload.as_real);
    else if (payload.type == PAYLOAD_TEXT)
        event_add(event, key, ARGUMENT_TEXT, .as_text = trace_name(trace, MIN(payload.as_unsigned, NAME_TABLE_FULL)));
}

static void add_arguments(const struct trace *trace, struct trace_event *event, const struct arguments *arguments)
{
    for (size_t index = 0; index < MIN(arguments->count, ARGUMENTS_MAX); index++) {
        struct trace_text key = trace_name(trace, arguments->items[index].key);
        const char *renamed = renamed_argument_key(key.text);
        size_t place = event->argument_count;
        add_payload(trace, event, renamed ? renamed : key.text, arguments->items[index].value);
        event->arguments[place].key_id = renamed ? 0 : key.id;
    }
}

static void add_category(const struct trace *trace, struct trace_event *event, const struct label *label)
{
    const struct zone_source *source = label->domain ? NULL : zone_source_of(label->category);
    const char *name = source ? NULL
                              : dictionary_fact(trace->process->dictionary, FACT_CATEGORY_NAME,
                                                key_of_pair(label->domain, label->category));
    if (source && source->is_trace_category)
        event->category = source->name;
    else if (source)
        event_add_text(event, "source", source->name);
    else if (name)
        event_add_text(event, "category", name);
    else
        event_add_number(event, "category", label->category);
}

static inline void add_attributes(const struct trace *trace, struct trace_event *event, const struct label *label,
                                  struct payload payload, const struct arguments *arguments, struct spelled *spelled)
{
    if (label->domain)
        event_add(event, "domain", ARGUMENT_TEXT, .as_text = trace_name(trace, label->domain));
    if (label->color) {
        snprintf(spelled->color, sizeof spelled->color, "#%06x", label->color & 0xffffff);
        event_add_text(event, "color", spelled->color);
    }
    if (label->category)
        add_category(trace, event, label);
    if (payload.type)
        add_payload(trace, event, label->category == CATEGORY_OPERATOR ? INPUTS_KEY : "payload", payload);
    if (arguments)
        add_arguments(trace, event, arguments);
}

static void add_call(const struct trace *trace, struct trace_event *event, const struct span *span,
                     struct spelled *spelled)
{
    const struct cuda_call *call = &span->call;
    event->category = call->flags & CALL_IS_DRIVER ? "cuda_driver" : "cuda_runtime";
    if (call->correlation)
        event_add_number(event, "correlation", call->correlation);
    if (call->kernel)
        event_add(event, "kernel", ARGUMENT_TEXT, .as_text = trace_name(trace, call->kernel));
    if (call->kind == CALL_LAUNCH && (call->grid[0] || call->block[0])) {
        event_add_triple(event, "grid", call->grid);
        event_add_triple(event, "block", call->block);
    }
    if (call->flags & CALL_HAS_BYTES)
        event_add_number(event, call->kind == CALL_LAUNCH ? "shared memory" : "bytes", call->bytes);
    if (call->kind == CALL_COPY)
        event_add_text(event, "direction", copy_direction_names[call->direction]);
    if (call->flags & CALL_HAS_STREAM) {
        /* Not "stream", which makes HolisticTraceAnalysis count the call as GPU work. */
        snprintf(spelled->stream, sizeof spelled->stream, "0x%" PRIx64, call->stream);
        event_add_text(event, "stream handle", spelled->stream);
    }
    if (call->flags & CALL_HAS_EVENT) {
        snprintf(spelled->event, sizeof spelled->event, "0x%" PRIx64, call->event);
        event_add_text(event, "event handle", spelled->event);
    }
    if (call->flags & CALL_IS_CAPTURED)
        event_add_flag(event, "captured");
    if (span->result)
        event_add(event, "result", ARGUMENT_SIGNED, .as_signed = span->result);
    if (call_starts_gpu_work(call)) {
        event->arrow = ARROW_LEAVES;
        event->id = trace_arrow_id(trace, call->correlation);
    }
}

static struct track crossing_track(struct trace *trace, const struct thread_view *thread, const struct span *span)
{
    lanes *all = map_add(&trace->crossing_lanes, thread->tid, sizeof *all);
    struct lane *lane = lanes_take(all, span->begin_ns, span->end_ns);
    if (!lane->tid)
        lane->tid = trace_add_track(trace, trace->pid, text_format("%s (crossing zones)", thread->name)).tid;
    return (struct track){trace->pid, lane->tid};
}

static void span_end(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    (void)parent;
    struct trace *trace = (struct trace *)sink;
    struct trace_event event;
    struct spelled spelled;
    event_init(&event, SHAPE_SLICE, ANNOTATION, (struct track){trace->pid, trace->pid},
               trace_name(trace, span->label.text), span->begin_ns, span->end_ns);
    if (span->kind == SPAN_RANGE) {
        event.shape = SHAPE_RANGE;
        event.id = span->range_id;
    } else if (unlikely(span->flags & SPAN_CROSSED)) {
        event.track = crossing_track(trace, thread, span);
        event_add_number(&event, "crosses on thread", thread_track(trace, thread->tid).tid);
    } else {
        event.track = thread_track(trace, thread->tid);
        event.depth = thread->stack.count - 1;
    }
    if (span->kind == SPAN_CALL)
        add_call(trace, &event, span, &spelled);
    else
        add_attributes(trace, &event, &span->label, span->payload, span->arguments, &spelled);
    if (span->flags & SPAN_ROOT)
        event_add_flag(&event, "root");
    if (span->flags & SPAN_UNFINISHED)
        event_add_flag(&event, "unfinished");
    if (span->flags & SPAN_CLIPPED)
        event_add_flag(&event, "clipped");
    trace_emit(trace, &event);
}

static void mark(struct sink *sink, const struct thread_view *thread, int64_t ns, struct label label,
                 struct payload payload, const struct arguments *arguments)
{
    struct trace *trace = (struct trace *)sink;
    struct trace_event event;
    struct spelled spelled;
    event_init(&event, SHAPE_MARK, ANNOTATION, thread_track(trace, thread->tid), trace_name(trace, label.text), ns, ns);
    add_attributes(trace, &event, &label, payload, arguments, &spelled);
    trace_emit(trace, &event);
}

/* No counter track can show a value that is not finite, so that one becomes a mark. */
static void counter(struct sink *sink, const struct thread_view *thread, int64_t ns, struct label label, double value)
{
    struct trace *trace = (struct trace *)sink;
    struct trace_event event;
    event_init(&event, isfinite(value) ? SHAPE_COUNTER : SHAPE_MARK, "counter", thread_track(trace, thread->tid),
               trace_name(trace, label.text), ns, ns);
    add_real(&event, "value", value);
    trace_emit(trace, &event);
}

void host_tracks_connect(struct sink *sink)
{
    sink->thread_begin = thread_begin;
    sink->span_end = span_end;
    sink->mark = mark;
    sink->counter = counter;
}

void host_tracks_finish(struct trace *trace)
{
    lanes *all;
    map_each (all, &trace->crossing_lanes)
        array_free(all);
    map_free(&trace->crossing_lanes);
}
