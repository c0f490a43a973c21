#include "sinks/trace/sample_tracks.h"

#include "core/format/trace_words.h"
#include "sinks/labels/sample_entries.h"

#define SHORTEST_GAP_NS (3 * NS_PER_MS) /* samples that lie closer are drawn as touching */
#define EVENTS_IN_FULL_DETAIL 300000
#define FIRST_STATE_ID (NAME_TABLE_FULL + 1)

struct open_call {
    name_id function; /* or FIRST_STATE_ID and a state */
    bool is_shown;
    int64_t begin_ns;
};

typedef ARRAY(struct open_call) open_calls;

struct sample_track {
    struct track track;
    open_calls calls; /* outermost first */
    int64_t end_ns;
};

struct sample_tracks {
    struct dictionary *dictionary;
    struct map threads; /* of struct sample_track, by tid */
    open_calls next;    /* innermost first */
    uint64_t memory[MEMORY_FILES + 1];
};

static struct trace_text state_text(enum thread_state state)
{
    static const char texts[THREAD_STATES][24] = {"(running)",
                                                  KERNEL_FUNCTION,
                                                  "(spinning)",
                                                  "(spinning for the GPU)",
                                                  "(waiting for a core)",
                                                  "(waiting for a lock)",
                                                  "(waiting for the GIL)",
                                                  "(waiting for I/O)",
                                                  "(sleeping)",
                                                  "(waiting for the GPU)",
                                                  "(waiting for a child)",
                                                  "(blocked)"};
    return (struct trace_text){.text = texts[state]};
}

/* An hour's samples would make a trace that no viewer opens, so ever more is left out as it grows. */
static double shortest_shown_ns(const struct trace *trace)
{
    double size = (double)trace->summary.written / EVENTS_IN_FULL_DETAIL;
    return size < 1 ? 0 : size * size * SHORTEST_GAP_NS;
}

static void close_calls(struct trace *trace, struct sample_track *thread, size_t depth)
{
    struct dictionary *dictionary = trace->samples->dictionary;
    while (thread->calls.count > depth) {
        const struct open_call *call = &thread->calls.items[--thread->calls.count];
        if (!call->is_shown || (double)(thread->end_ns - call->begin_ns) < shortest_shown_ns(trace))
            continue;
        struct trace_event event;
        event_init(&event, SHAPE_SLICE, OBSERVED_CATEGORY "sample", thread->track, (struct trace_text){0},
                   call->begin_ns, thread->end_ns);
        event.depth = thread->calls.count;
        if (call->function >= FIRST_STATE_ID) {
            event.name = state_text(call->function - FIRST_STATE_ID);
        } else {
            /* The host's ids are in use too. */
            struct function_entry function = function_read(dictionary, call->function);
            name_id name = MIN(function.name, NAME_TABLE_FULL);
            event.name = (struct trace_text){dictionary_text(dictionary, name), name + 2 * NAME_MAX_COUNT};
            event_add_text(&event, "module", dictionary_text(dictionary, function.module));
        }
        trace_emit(trace, &event);
    }
}

/* A call that only one sample on the CPU saw is left out, unless it is the innermost, or the innermost of Python's:
 * with them all, a trace would be ten times the size. */
static void read_calls(struct sample_tracks *tracks, const struct sample *sample)
{
    bool seeks_innermost = true, seeks_python = true;
    name_id id = sample->frame;
    tracks->next.count = 0;
    if (sample->state != STATE_WORKING || !id)
        *array_push(&tracks->next) = (struct open_call){FIRST_STATE_ID + sample->state, .is_shown = true};
    for (struct frame_entry frame;
         tracks->next.count < STACK_MAX_CALLS && frame_next(tracks->dictionary, &id, &frame);) {
        bool is_python = seeks_python && function_read(tracks->dictionary, frame.function).flags & FUNCTION_IS_PYTHON;
        *array_push(&tracks->next) =
            (struct open_call){MIN(frame.function, NAME_TABLE_FULL),
                               .is_shown = seeks_innermost || is_python || state_is_blocked(sample->state)};
        seeks_innermost = false;
        seeks_python &= !is_python;
    }
}

static void draw(struct trace *trace, struct sample_track *thread, const struct sample *sample, int64_t end_ns)
{
    const open_calls *next = &trace->samples->next;
    int64_t begin_ns = MAX(end_ns - (int64_t)sample->ns - sample->queued_ns, trace->process->begin_ns);
    read_calls(trace->samples, sample);
    size_t shared = 0;
    if (begin_ns - thread->end_ns < SHORTEST_GAP_NS || sample->flags & SAMPLE_CONTINUES_WAIT) {
        begin_ns = MAX(thread->end_ns, trace->process->begin_ns);
        while (shared < MIN(thread->calls.count, next->count) &&
               thread->calls.items[shared].function == next->items[next->count - 1 - shared].function)
            thread->calls.items[shared++].is_shown = true;
    }
    if (end_ns - begin_ns <= (int64_t)next->count)
        return;
    close_calls(trace, thread, shared);
    for (size_t depth = shared; depth < next->count; depth++) {
        struct open_call *call = array_push(&thread->calls);
        *call = next->items[next->count - 1 - depth];
        call->begin_ns = begin_ns + (int64_t)depth;
    }
    thread->end_ns = end_ns;
}

static struct track add_track(struct trace *trace, const struct observation *observation, uint32_t tid)
{
    const char *name = observation->thread ? observation->thread->name
                                           : dictionary_fact(observation->dictionary, FACT_THREAD_NAME, tid);
    return trace_add_track(trace, trace->pid,
                           tid ? text_format("%s %u (samples)", name ? name : trace->process->program, tid)
                               : text_copy("short-lived processes (samples)"));
}

static void draw_memory(struct trace *trace, const struct sample *sample, int64_t ns)
{
    uint64_t *levels = trace->samples->memory;
    if (sample->memory <= MEMORY_FILES)
        levels[sample->memory] = sample->bytes;
    if (sample->memory != MEMORY_PRIVATE)
        return;
    struct trace_event event;
    event_init(&event, SHAPE_COUNTER, OBSERVED_CATEGORY "counter", (struct track){trace->pid, trace->pid},
               (struct trace_text){"resident memory (bytes)", 0}, ns, ns);
    event_add_number(&event, "value", levels[MEMORY_PRIVATE] + levels[MEMORY_SHARED] + levels[MEMORY_FILES]);
    trace_emit(trace, &event);
}

void sample_tracks_observe(struct trace *trace, const struct observation *observation)
{
    struct sample sample;
    if (!sample_read(observation, &sample) && !memory_read(observation, &sample))
        return;
    if (!trace->samples)
        trace->samples = memory_new(sizeof *trace->samples);
    if (sample.memory) {
        draw_memory(trace, &sample, observation->ns);
        return;
    }
    struct sample_tracks *tracks = trace->samples;
    tracks->dictionary = observation->dictionary;
    struct sample_track *thread = map_find(&tracks->threads, sample.tid);
    if (sample.flags & SAMPLE_ENDS_THREAD) {
        if (thread) {
            close_calls(trace, thread, 0);
            array_free(&thread->calls);
            map_remove(&tracks->threads, sample.tid);
        }
    } else if (!(sample.flags & SAMPLE_IS_LOST)) {
        if (!thread) {
            thread = map_add(&tracks->threads, sample.tid, sizeof *thread);
            thread->track = add_track(trace, observation, sample.tid);
        }
        draw(trace, thread, &sample, observation->ns);
    }
}

void sample_tracks_finish(struct trace *trace)
{
    struct sample_tracks *tracks = trace->samples;
    if (!tracks)
        return;
    struct sample_track *thread;
    map_each (thread, &tracks->threads) {
        close_calls(trace, thread, 0);
        array_free(&thread->calls);
    }
    map_free(&tracks->threads);
    array_free(&tracks->next);
    free(tracks);
    trace->samples = NULL;
}
