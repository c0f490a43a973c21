#include "sinks/trace/observations.h"

#include "core/counters.h"
#include "core/format/observation_fields.h"
#include "core/format/protobuf.h"
#include "sinks/labels/sample_entries.h"

#define MESSAGE_BYTES (96 * KIB) /* after which another is begun */

struct observations {
    protobuf message, columns[COLUMNS];
    size_t column_bytes;
    int64_t last_ns;
    name_id last_frame;
    ARRAY(bool) is_written; /* by id */
    ARRAY(name_id) new_frames;
};

static struct observations *observations_of(struct trace *trace)
{
    if (!trace->observations)
        trace->observations = memory_new(sizeof *trace->observations);
    return trace->observations;
}

static void write_message(struct trace *trace)
{
    struct observations *all = trace->observations;
    protobuf_integer(&all->message, OBSERVED_PID, trace->pid);
    for (enum observed_column column = 0; column < COLUMNS; column++) {
        protobuf *values = &all->columns[column];
        if (values->count)
            protobuf_bytes(&all->message, OBSERVED_COLUMNS + column, values->items, values->count);
        values->count = 0;
    }
    trace->encoder->observations(trace->encoder, trace->pid, all->message.items, all->message.count);
    all->message.count = all->column_bytes = 0;
    all->last_ns = all->last_frame = 0;
}

/* Between rows only. */
static void write_message_if_full(struct trace *trace)
{
    if (trace->observations->message.count + trace->observations->column_bytes >= MESSAGE_BYTES)
        write_message(trace);
}

static void put(struct observations *all, enum observed_column column, uint64_t value)
{
    protobuf *values = &all->columns[column];
    array_reserve(values, values->count + VARINT_MAX);
    size_t size = varint_put(values->items + values->count, value) - (values->items + values->count);
    values->count += size;
    all->column_bytes += size;
}

/* A demangled name can be far longer than any that a dictionary holds. */
static void put_text(protobuf *message, unsigned field, const char *text)
{
    protobuf_bytes(message, field, text, strnlen(text, NAME_MAX_BYTES));
}

/* Whether the entry exists and has yet to be written, which the caller then does. */
static bool is_new(struct observations *all, const struct dictionary *dictionary, name_id id, enum entry_kind kind)
{
    if (!dictionary_entry(dictionary, id, kind) || *array_at(&all->is_written, id))
        return false;
    return all->is_written.items[id] = true;
}

static void define_text(struct observations *all, struct dictionary *dictionary, name_id id)
{
    if (!is_new(all, dictionary, id, ENTRY_TEXT) && !is_new(all, dictionary, id, ENTRY_SYMBOL))
        return;
    size_t start = protobuf_open(&all->message, OBSERVED_TEXT);
    protobuf_integer(&all->message, OBSERVED_ID, id);
    put_text(&all->message, OBSERVED_BYTES, dictionary_text(dictionary, id));
    protobuf_close(&all->message, start);
}

static void define_function(struct observations *all, struct dictionary *dictionary, name_id id)
{
    if (!is_new(all, dictionary, id, ENTRY_FUNCTION))
        return;
    struct function_entry function = function_read(dictionary, id);
    const uint32_t fields[] = {[OBSERVED_ID] = id,
                               [OBSERVED_NAME] = function.name,
                               [OBSERVED_MODULE] = function.module,
                               [OBSERVED_FILE] = function.file,
                               [OBSERVED_LINE] = function.line,
                               [OBSERVED_FLAGS] = function.flags};
    for (unsigned field = OBSERVED_NAME; field <= OBSERVED_FILE; field++)
        define_text(all, dictionary, fields[field]);
    size_t start = protobuf_open(&all->message, OBSERVED_FUNCTION);
    for (unsigned field = OBSERVED_ID; field < COUNT_OF(fields); field++)
        protobuf_integer(&all->message, field, fields[field]);
    protobuf_close(&all->message, start);
}

/* Outermost first, so that the ids mostly rise by little. */
static void define_stack(struct trace *trace, struct dictionary *dictionary, name_id id)
{
    struct observations *all = trace->observations;
    struct frame_entry frame;
    for (; is_new(all, dictionary, id, ENTRY_FRAME); frame_next(dictionary, &id, &frame))
        *array_push(&all->new_frames) = id;
    while (all->new_frames.count) {
        id = all->new_frames.items[--all->new_frames.count];
        entry_read(dictionary, id, ENTRY_FRAME, &frame, sizeof frame);
        define_function(all, dictionary, frame.function);
        put(all, COLUMN_ID, id - all->last_frame);
        put(all, COLUMN_CALLER, id - frame.caller);
        put(all, COLUMN_FUNCTION, frame.function);
        put(all, COLUMN_LINE, frame.line);
        all->last_frame = id;
        write_message_if_full(trace);
    }
}

/* A sample that straddles an edge of the part that is kept is cut there, as a zone is. */
static void add_sample(struct trace *trace, struct dictionary *dictionary, struct sample sample, int64_t ns)
{
    const struct trace_options *options = &trace->options;
    int64_t begin_ns = ns - (int64_t)sample.ns;
    if (ns < options->from_ns || begin_ns > options->until_ns)
        return;
    ns = MIN(ns, options->until_ns);
    sample.ns = ns - (options->from_ns ? MAX(begin_ns, options->from_ns) : begin_ns);
    define_stack(trace, dictionary, sample.frame);
    struct observations *all = trace->observations;
    put(all, COLUMN_STEP, MAX(ns - all->last_ns, 0));
    all->last_ns = MAX(ns, all->last_ns);
    put(all, COLUMN_TID, sample.tid);
    put(all, COLUMN_FRAME, sample.frame);
    put(all, COLUMN_NS, sample.ns);
    put(all, COLUMN_QUEUED_NS, sample.queued_ns);
    put(all, COLUMN_STATE, sample.state);
    put(all, COLUMN_FLAGS, sample.flags);
    put(all, COLUMN_KEY, sample.key);
    put(all, COLUMN_OTHER_KEY, sample.other_key);
    put(all, COLUMN_TURN, sample.turn);
    put(all, COLUMN_TURN_FLAGS, sample.turn_flags);
    put(all, COLUMN_WAIT, sample.wait);
    put(all, COLUMN_MEMORY, sample.memory);
    put(all, COLUMN_BYTES, sample.bytes);
}

void observations_add(struct trace *trace, const struct observation *observation)
{
    protobuf *message = &observations_of(trace)->message;
    int64_t ns = observation->ns - trace->options.base_ns;
    struct sample sample;
    if (sample_or_turn_read(observation, &sample) || memory_read(observation, &sample)) {
        if (observation->dictionary == trace->process->companion)
            add_sample(trace, observation->dictionary, sample, ns);
    } else if (observation->size <= COUNTER_BODY_MAX && trace_keeps(trace, observation->ns)) {
        size_t start = protobuf_open(message, OBSERVED_READING);
        protobuf_integer(message, OBSERVED_READING_TYPE, observation->type);
        protobuf_integer(message, OBSERVED_READING_NS, ns);
        protobuf_bytes(message, OBSERVED_READING_BODY, observation->body, observation->size);
        protobuf_close(message, start);
    }
    write_message_if_full(trace);
}

/* Who the process was is in its description, which knows how much of that may be shown. */
static bool is_about_observing(const struct fact *fact, unsigned field)
{
    if (fact->subject == FACT_RUN)
        return fact->key >= RUN_OBSERVER && fact->key != RUN_ARGUMENTS && fact->key != RUN_HOME;
    return field == OBSERVED_FACT && (fact->subject == FACT_SAMPLING || fact->subject == FACT_THREAD_NAME);
}

static void add_facts(struct trace *trace, struct dictionary *dictionary, unsigned field)
{
    protobuf *message = &observations_of(trace)->message;
    array_each (fact, &dictionary->facts) {
        if (!is_about_observing(fact, field))
            continue;
        size_t start = protobuf_open(message, field);
        protobuf_integer(message, OBSERVED_FACT_SUBJECT, fact->subject);
        protobuf_integer(message, OBSERVED_FACT_KEY, fact->key);
        put_text(message, OBSERVED_FACT_TEXT, dictionary_text(dictionary, fact->value));
        protobuf_close(message, start);
        write_message_if_full(trace);
    }
}

void observations_finish(struct trace *trace)
{
    const struct process *process = trace->process;
    if (process->companion)
        add_facts(trace, process->companion, OBSERVED_FACT);
    if (!process->is_only_observed)
        add_facts(trace, process->dictionary, OBSERVED_OWN_FACT);
    struct observations *all = observations_of(trace);
    if (all->message.count || all->column_bytes)
        write_message(trace);
    array_free(&all->message);
    for (enum observed_column column = 0; column < COLUMNS; column++)
        array_free(&all->columns[column]);
    array_free(&all->is_written);
    array_free(&all->new_frames);
    free(all);
    trace->observations = NULL;
}
