/* The trace sink's state, and what the files that lay out tracks share. */
#pragma once

#include "sinks/trace.h"
#include "sinks/trace/encoder.h"

/* Viewers drop a slice that partly overlaps another on its track, so such slices spread over lanes. */
struct lane {
    uint32_t tid;
    int64_t busy_until_ns;
};

typedef ARRAY(struct lane) lanes;

struct trace {
    struct sink sink;
    struct trace_options options;
    struct output output;
    struct encoder *encoder;
    struct trace_summary summary;
    json_t *processes, *devices;
    struct map used_pids;
    uint32_t next_synthetic_id;
    uint32_t next_order;
    uint64_t emitted, unattributed;
    /* Of the process being written: */
    const struct process *process;
    uint32_t pid;
    int64_t reset_ns;                  /* when the statistics last started afresh; 0 if they never did */
    struct map crossing_lanes;         /* lanes, by tid */
    struct map gpu_pids;               /* by device */
    struct map gpu_streams;            /* by device, context and stream */
    struct map memory_peaks;           /* by device and kind */
    struct map device_counters;        /* the values last written, by device */
    struct sample_tracks *samples;     /* NULL until the first sample */
    struct observations *observations; /* likewise */
};

static inline struct trace_text trace_name(const struct trace *trace, name_id id)
{
    return (struct trace_text){dictionary_text(trace->process->dictionary, id), id};
}

/* Leaves the arguments unset, since clearing them would cost a zone more than formatting it. */
static inline void event_init(struct trace_event *event, enum shape shape, const char *category, struct track track,
                              struct trace_text name, int64_t begin_ns, int64_t end_ns)
{
    event->shape = shape;
    event->arrow = ARROW_NONE;
    event->track = track;
    event->name = name;
    event->category = category;
    event->begin_ns = begin_ns;
    event->end_ns = end_ns;
    event->id = 0;
    event->depth = 0;
    event->argument_count = 0;
}

#define event_add(event, ...) \
    ((event)->arguments[(event)->argument_count++] = (struct trace_argument){.key = __VA_ARGS__})
#define event_add_number(event, key, value) event_add(event, key, ARGUMENT_UNSIGNED, .as_unsigned = (value))
#define event_add_text(event, key, text) event_add(event, key, ARGUMENT_TEXT, .as_text = {text, 0})
#define event_add_flag(event, key) event_add(event, key, ARGUMENT_TRUE)
#define event_add_triple(event, key, values) \
    event_add(event, key, ARGUMENT_TRIPLE, .as_triple = {(values)[0], (values)[1], (values)[2]})

/* Takes the event's times from the timeline's axis to the trace's, cuts it to the part that is kept, and writes it. */
void trace_emit(struct trace *trace, struct trace_event *event);
/* Whether the trace shows the moment. */
bool trace_keeps(const struct trace *trace, int64_t ns);
/* A new track of the process `pid`, whose name is freed. */
struct track trace_add_track(struct trace *trace, uint32_t pid, char *name);
/* The first lane that is free over the times, now taken for them. One that is new has no tid yet. */
struct lane *lanes_take(lanes *all, int64_t begin_ns, int64_t end_ns);
uint64_t trace_arrow_id(const struct trace *trace, uint32_t correlation);
