#include "sinks/trace/gpu_tracks.h"

#include "core/counters.h"
#include "core/format/trace_words.h"
#include "core/read/describe.h"

#include <stdio.h>

/* A zone over a run of work on one stream. It ends when the thread's work there comes from another zone. */
struct projected_zone {
    struct lineage *zone;
    int64_t begin_ns, end_ns;
    uint64_t gpu_ns, operations;
};

struct projection {
    struct track track;
    ARRAY(struct projected_zone) open; /* outermost first */
    int64_t cursor_ns;                 /* nothing more may begin at or before this */
};

struct gpu_stream {
    uint32_t pid;
    char *name;
    lanes work;
    struct map projections; /* by the zones' tid */
};

uint32_t gpu_tracks_pid(struct trace *trace, uint32_t device)
{
    uint32_t *pid = map_add(&trace->gpu_pids, device, sizeof *pid);
    if (*pid)
        return *pid;
    *pid = trace->next_synthetic_id++;
    json_t *properties = describe_device(trace->process, device);
    const char *label = dictionary_fact(trace->process->dictionary, FACT_DEVICE_NAME, device);
    if (!label)
        label = json_string_value(json_object_get(properties, "name"));
    char *name = text_format("GPU %u%s%s (of %s %u)", device, label ? ": " : "", label ? label : "",
                             trace->process->program, trace->pid);
    trace->encoder->name_process(trace->encoder, *pid, name, trace->next_order++);
    free(name);
    json_array_append_new(trace->devices, properties);
    return *pid;
}

static struct gpu_stream *stream_of(struct trace *trace, const struct gpu_work *work)
{
    /* Stream ids repeat across contexts, and a context has one device. */
    uint64_t key = key_of_pair(work->context, work->stream);
    struct gpu_stream *stream = map_add(&trace->gpu_streams, key ^ (uint64_t)work->device << 56, sizeof *stream);
    if (!stream->name) {
        const char *label = dictionary_fact(trace->process->dictionary, FACT_STREAM_NAME, key);
        stream->name =
            label ? text_format("%s (stream %u)", label, work->stream) : text_format("stream %u", work->stream);
        stream->pid = gpu_tracks_pid(trace, work->device);
    }
    return stream;
}

static void close_projected_zones(struct trace *trace, struct projection *projection, size_t keep)
{
    while (projection->open.count > keep) {
        struct projected_zone *open = &projection->open.items[--projection->open.count];
        projection->cursor_ns = MAX(projection->cursor_ns, MAX(open->end_ns, open->begin_ns + 1));
        struct trace_event event;
        event_init(&event, SHAPE_SLICE, "gpu_user_annotation", projection->track,
                   trace_name(trace, open->zone->label.text), open->begin_ns, projection->cursor_ns);
        event.depth = projection->open.count;
        event_add_number(&event, "gpu_ns", open->gpu_ns);
        event_add_number(&event, "operations", open->operations);
        trace_emit(trace, &event);
        lineage_release(open->zone);
    }
}

static void project(struct trace *trace, struct gpu_stream *stream, const struct gpu_event *work)
{
    struct lineage *innermost = work->launch->zone;
    struct projection *projection = map_add(&stream->projections, innermost->tid, sizeof *projection);
    if (!projection->track.tid)
        projection->track =
            trace_add_track(trace, stream->pid, text_format("%s: zones of thread %u", stream->name, innermost->tid));

    struct lineage *shared = innermost;
    while (shared && (shared->depth >= projection->open.count || projection->open.items[shared->depth].zone != shared))
        shared = shared->parent;
    size_t kept = shared ? shared->depth + 1 : 0, depth = innermost->depth + 1;
    close_projected_zones(trace, projection, kept);

    /* The new zones begin a nanosecond apart, since viewers cannot order equal starts. */
    int64_t first_ns = MAX(work->begin_ns - (int64_t)(depth - kept) + 1, projection->cursor_ns + 1);
    for (struct lineage *zone = innermost; zone != shared; zone = zone->parent) {
        int64_t begin_ns = first_ns + (int64_t)(zone->depth - kept);
        *array_at(&projection->open, zone->depth) = (struct projected_zone){lineage_retain(zone), begin_ns, 0, 0, 0};
        projection->cursor_ns = MAX(projection->cursor_ns, begin_ns);
    }
    array_each (open, &projection->open) {
        open->end_ns = MAX(open->end_ns, work->end_ns);
        open->gpu_ns += work->end_ns - work->begin_ns;
        open->operations++;
    }
}

static void add_kernel(const struct trace *trace, struct trace_event *event, const struct gpu_work *work)
{
    event->category = "kernel";
    event->name = trace_name(trace, work->kernel);
    event_add_triple(event, "grid", work->grid);
    event_add_triple(event, "block", work->block);
    event_add_number(event, "registers per thread", work->registers);
    event_add_number(event, "shared memory", work->bytes);
}

static void add_transfer(struct trace_event *event, const struct gpu_work *work)
{
    event->category = work->kind == GPU_COPY ? "gpu_memcpy" : "gpu_memset";
    event_add_number(event, "bytes", work->bytes);
    if (work->duration_ns)
        event_add(event, "memory bandwidth (GB/s)", ARGUMENT_REAL,
                  .as_real = (double)work->bytes / (double)work->duration_ns);
    if (work->kind == GPU_COPY && work->direction == COPY_PTOP) {
        event_add_number(event, "fromDevice", work->source_device);
        event_add_number(event, "toDevice", work->destination_device);
    }
}

static void gpu_work(struct sink *sink, const struct gpu_event *gpu)
{
    struct trace *trace = (struct trace *)sink;
    const struct gpu_work *work = &gpu->work;
    const struct launch *launch = gpu->launch;
    struct gpu_stream *stream = stream_of(trace, work);
    struct lane *lane = lanes_take(&stream->work, gpu->begin_ns, gpu->end_ns);
    if (!lane->tid)
        lane->tid = trace_add_track(trace, stream->pid,
                                    text_format("%s%s", stream->name, stream->work.count > 1 ? " (overlapping)" : ""))
                        .tid;

    char transfer_name[64];
    struct trace_event event;
    event_init(&event, SHAPE_SLICE, NULL, (struct track){stream->pid, lane->tid}, (struct trace_text){transfer_name, 0},
               gpu->begin_ns, gpu->end_ns);
    event_add_number(&event, "device", work->device);
    event_add_number(&event, "context", work->context);
    event_add_number(&event, "stream", work->stream);
    event_add_number(&event, "correlation", launch ? launch->correlation : work->correlation);
    if (work->graph)
        event_add_number(&event, "graph id", work->graph);
    if (work->graph_node)
        event_add_number(&event, GRAPH_NODE_ID, work->graph_node);
    if (work->kind == GPU_KERNEL) {
        add_kernel(trace, &event, work);
    } else {
        describe_transfer(transfer_name, sizeof transfer_name, work);
        add_transfer(&event, work);
    }

    bool launch_is_shown = launch && launch->begin_ns > trace->process->retired_until_ns;
    if (launch_is_shown && launch->starts_work && trace_keeps(trace, launch->begin_ns)) {
        event.arrow = ARROW_ARRIVES;
        event.id = trace_arrow_id(trace, launch->correlation);
    }
    if (!launch || (launch_is_shown && !launch->zone)) {
        event_add_flag(&event, "unattributed");
        trace->unattributed++;
    }
    trace_emit(trace, &event);
    if (launch && launch->zone)
        project(trace, stream, gpu);
}

static void gpu_memory(struct sink *sink, const struct memory_event *change)
{
    struct trace *trace = (struct trace *)sink;
    uint32_t pid = change->memory.kind == MEMORY_PINNED ? trace->pid : gpu_tracks_pid(trace, change->memory.device);
    char name[48];
    snprintf(name, sizeof name, "%s memory in use (bytes)", memory_kind_names[change->memory.kind]);
    struct trace_event event;
    event_init(&event, SHAPE_COUNTER, "gpu_memory", (struct track){pid, pid}, (struct trace_text){name, 0}, change->ns,
               change->ns);
    event_add_number(&event, "value", change->in_use);
    trace_emit(trace, &event);

    uint64_t *peak =
        map_add(&trace->memory_peaks, key_of_pair(change->memory.device, change->memory.kind), sizeof *peak);
    if (change->in_use > *peak) {
        *peak = change->in_use;
        snprintf(name, sizeof name, "%s memory at peak (bytes)", memory_kind_names[change->memory.kind]);
        event.begin_ns = event.end_ns = change->ns;
        trace_emit(trace, &event);
    }
}

/* A reading holds from the start of its interval. Most repeat the one before, and add nothing to a track. */
void gpu_tracks_observe(struct trace *trace, const struct observation *observation)
{
    struct counter_reading reading;
    if (!counter_reading_unpack(observation->type, observation->body, observation->size, &reading) ||
        !trace_keeps(trace, observation->ns))
        return;
    int64_t ns = observation->ns - (int64_t)MIN(reading.duration_ns, (uint64_t)observation->ns);
    ns = MAX(ns, MAX(trace->process->begin_ns, trace->options.base_ns + trace->options.from_ns));
    uint32_t pid = gpu_tracks_pid(trace, reading.device);
    struct counter_reading *shown = map_add(&trace->device_counters, reading.device, sizeof *shown);
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        bool is_repeat = shown->present & COUNTER_BIT(key) && shown->values[key] == reading.values[key];
        if (!(reading.present & COUNTER_BIT(key)) || is_repeat)
            continue;
        shown->present |= COUNTER_BIT(key);
        shown->values[key] = reading.values[key];
        char name[48];
        snprintf(name, sizeof name, "%.20s (%.6s)", counter_definitions[key].key, counter_definitions[key].unit);
        struct trace_event event;
        event_init(&event, SHAPE_COUNTER, OBSERVED_CATEGORY "counter", (struct track){pid, pid},
                   (struct trace_text){name, 0}, ns, ns);
        event_add(&event, "value", ARGUMENT_REAL, .as_real = reading.values[key]);
        trace_emit(trace, &event);
    }
}

void gpu_tracks_connect(struct sink *sink)
{
    sink->gpu_work = gpu_work;
    sink->gpu_memory = gpu_memory;
}

void gpu_tracks_finish(struct trace *trace)
{
    struct gpu_stream *stream;
    map_each (stream, &trace->gpu_streams) {
        struct projection *projection;
        map_each (projection, &stream->projections) {
            close_projected_zones(trace, projection, 0);
            array_free(&projection->open);
        }
        map_free(&stream->projections);
        array_free(&stream->work);
        free(stream->name);
    }
    map_free(&trace->gpu_streams);
    map_free(&trace->gpu_pids);
    map_free(&trace->memory_peaks);
    map_free(&trace->device_counters);
}
