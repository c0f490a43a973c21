/* Perfetto's own trace format: track events with interned names, in batches of compressed packets.
 *
 * Perfetto sorts packets by time and keeps the file's order among equals, so a slice's begin and end are written
 * together. Ranges and arrows use its fields for Chrome's events, which import exactly as the JSON does: its newer
 * flows would chain a graph's kernels to one another, not each to the launch. */
#include "sinks/trace/perfetto_packets.h"

#include <libdeflate.h>

#define FASTEST_LEVEL 1
#define PLAIN_SLICE_MAX_BYTES 128

/* --- Tracks --- */

/* Small numbers, since every event carries one. */
static uint64_t track_uuid(struct perfetto *perfetto, struct track track)
{
    uint64_t *uuid = map_add(&perfetto->known.tracks, key_of_pair(track.pid, track.tid), sizeof *uuid);
    if (unlikely(!*uuid))
        *uuid = ++perfetto->last_uuid;
    return *uuid;
}

static uint64_t process_uuid(struct perfetto *perfetto, uint32_t pid)
{
    return track_uuid(perfetto, (struct track){pid, 0});
}

static struct message open_descriptor(struct perfetto *perfetto, uint64_t uuid)
{
    struct message message = open_message(perfetto, PACKET_TRACK_DESCRIPTOR);
    protobuf_integer(&perfetto->batch, TRACK_UUID, uuid);
    return message;
}

/* The order is given twice: older viewers read the sort index, and newer ones the rank. */
static void name_process(struct encoder *encoder, uint32_t pid, const char *name, uint32_t order)
{
    struct perfetto *perfetto = (struct perfetto *)encoder;
    protobuf *batch = &perfetto->batch;
    struct message message = open_descriptor(perfetto, process_uuid(perfetto, pid));
    protobuf_integer(batch, TRACK_ORDER_RANK, order);
    size_t process = protobuf_open(batch, TRACK_PROCESS);
    protobuf_integer(batch, PROCESS_PID, pid);
    protobuf_integer(batch, PROCESS_SORT_INDEX, order);
    protobuf_text(batch, PROCESS_NAME, name);
    protobuf_close(batch, process);
    close_message(perfetto, message, 0);
}

static void name_track(struct encoder *encoder, struct track track, const char *name, uint32_t order)
{
    struct perfetto *perfetto = (struct perfetto *)encoder;
    protobuf *batch = &perfetto->batch;
    struct message message = open_descriptor(perfetto, track_uuid(perfetto, track));
    protobuf_integer(batch, TRACK_ORDER_RANK, order);
    size_t thread = protobuf_open(batch, TRACK_THREAD);
    protobuf_integer(batch, THREAD_PID, track.pid);
    protobuf_integer(batch, THREAD_TID, track.tid);
    protobuf_integer(batch, THREAD_SORT_INDEX, order);
    protobuf_text(batch, THREAD_NAME, name);
    protobuf_close(batch, thread);
    close_message(perfetto, message, 0);
}

/* A hash of the process and the name (FNV-1a), so that no table of counters has to grow. */
static uint64_t counter_uuid(const struct trace_event *event)
{
    const uint64_t prime = UINT64_C(0x100000001b3);
    uint64_t hash = (UINT64_C(0xcbf29ce484222325) ^ event->track.pid) * prime;
    for (const char *next = event->name.text; *next; next++)
        hash = (hash ^ (uint8_t)*next) * prime;
    return hash | UINT64_C(1) << 62; /* above every other track's */
}

/* Named as Perfetto names a counter from JSON, so that one query serves both formats. */
COLD static void describe_counter(struct perfetto *perfetto, uint64_t uuid, const struct trace_event *event)
{
    protobuf *batch = &perfetto->batch;
    char *name = text_format("%s %s", event->name.text, event->arguments[0].key);
    struct message message = open_descriptor(perfetto, uuid);
    protobuf_integer(batch, TRACK_PARENT, process_uuid(perfetto, event->track.pid));
    protobuf_text(batch, TRACK_NAME, name);
    protobuf_close(batch, protobuf_open(batch, TRACK_COUNTER));
    close_message(perfetto, message, 0);
    free(name);
}

/* --- Events --- */

static inline struct message open_event(struct perfetto *perfetto, uint64_t uuid)
{
    struct message message = open_message(perfetto, PACKET_TRACK_EVENT);
    protobuf_integer(&perfetto->batch, EVENT_TRACK, uuid);
    return message;
}

static inline void put_label(struct perfetto *perfetto, const char *category, struct trace_text name)
{
    struct known *known = &perfetto->known;
    protobuf *batch = &perfetto->batch;
    protobuf_integer(batch, EVENT_CATEGORY_IID,
                     intern_literal(perfetto, &known->categories, INTERNED_CATEGORY, category));
    if (name.id)
        protobuf_integer(batch, EVENT_NAME_IID, intern_text(perfetto, known->names, INTERNED_EVENT_NAME, name));
    else
        protobuf_text(batch, EVENT_NAME, name.text);
}

static void put_value(struct perfetto *perfetto, const struct trace_argument *argument)
{
    protobuf *batch = &perfetto->batch;
    switch (argument->type) {
    case ARGUMENT_UNSIGNED:
        protobuf_integer(batch, ANNOTATION_UNSIGNED, argument->as_unsigned);
        break;
    case ARGUMENT_SIGNED:
        protobuf_integer(batch, ANNOTATION_SIGNED, argument->as_signed);
        break;
    case ARGUMENT_REAL:
        protobuf_double(batch, ANNOTATION_DOUBLE, argument->as_real);
        break;
    case ARGUMENT_TRUE:
        protobuf_integer(batch, ANNOTATION_BOOL, true);
        break;
    case ARGUMENT_TEXT:
        if (argument->as_text.id)
            protobuf_integer(
                batch, ANNOTATION_STRING_IID,
                intern_text(perfetto, perfetto->known.strings, INTERNED_ANNOTATION_STRING, argument->as_text));
        else
            protobuf_text(batch, ANNOTATION_STRING, argument->as_text.text);
        break;
    case ARGUMENT_TRIPLE:
        for (int index = 0; index < 3; index++) {
            size_t element = protobuf_open(batch, ANNOTATION_ARRAY_VALUE);
            protobuf_integer(batch, ANNOTATION_UNSIGNED, argument->as_triple[index]);
            protobuf_close(batch, element);
        }
        break;
    }
}

static void put_arguments(struct perfetto *perfetto, const struct trace_event *event)
{
    protobuf *batch = &perfetto->batch;
    for (size_t index = 0; index < event->argument_count; index++) {
        const struct trace_argument *argument = &event->arguments[index];
        size_t annotation = protobuf_open(batch, EVENT_ANNOTATION);
        protobuf_integer(batch, ANNOTATION_NAME_IID,
                         intern_literal(perfetto, &perfetto->known.keys, INTERNED_ANNOTATION_NAME, argument->key));
        put_value(perfetto, argument);
        protobuf_close(batch, annotation);
    }
}

static void put_chrome_phase(protobuf *batch, char phase, unsigned id_field, uint64_t id)
{
    size_t legacy = protobuf_open(batch, EVENT_LEGACY);
    protobuf_integer(batch, LEGACY_PHASE, phase);
    if (phase == 'f')
        protobuf_integer(batch, LEGACY_BIND_TO_ENCLOSING, true);
    protobuf_integer(batch, id_field, id);
    protobuf_close(batch, legacy);
}

static void write_range(struct perfetto *perfetto, const struct trace_event *event)
{
    uint64_t uuid = process_uuid(perfetto, event->track.pid);
    struct message message = open_event(perfetto, uuid);
    put_label(perfetto, event->category, event->name);
    put_arguments(perfetto, event);
    put_chrome_phase(&perfetto->batch, 'b', LEGACY_LOCAL_ID, event->id);
    close_message(perfetto, message, event->begin_ns);

    message = open_event(perfetto, uuid);
    put_label(perfetto, event->category, event->name);
    put_chrome_phase(&perfetto->batch, 'e', LEGACY_LOCAL_ID, event->id);
    close_message(perfetto, message, event->end_ns);
}

static void write_counter(struct perfetto *perfetto, const struct trace_event *event)
{
    uint64_t uuid = counter_uuid(event), *known = &perfetto->known.counters[uuid % CACHE_SLOTS];
    if (unlikely(*known != uuid)) {
        *known = uuid;
        describe_counter(perfetto, uuid, event);
    }
    const struct trace_argument *value = &event->arguments[0];
    struct message message = open_event(perfetto, uuid);
    protobuf_integer(&perfetto->batch, EVENT_TYPE, TYPE_COUNTER);
    protobuf_integer(&perfetto->batch, EVENT_CATEGORY_IID,
                     intern_literal(perfetto, &perfetto->known.categories, INTERNED_CATEGORY, event->category));
    if (value->type == ARGUMENT_REAL)
        protobuf_double(&perfetto->batch, EVENT_COUNTER_DOUBLE, value->as_real);
    else
        protobuf_integer(&perfetto->batch, EVENT_COUNTER_INTEGER, value->as_unsigned);
    close_message(perfetto, message, event->begin_ns);
}

static void write_slice_or_mark(struct perfetto *perfetto, const struct trace_event *event)
{
    protobuf *batch = &perfetto->batch;
    uint64_t uuid = track_uuid(perfetto, event->track);
    struct message message = open_event(perfetto, uuid);
    protobuf_integer(batch, EVENT_TYPE, event->shape == SHAPE_MARK ? TYPE_INSTANT : TYPE_SLICE_BEGIN);
    put_label(perfetto, event->category, event->name);
    put_arguments(perfetto, event);
    close_message(perfetto, message, event->begin_ns);
    if (event->shape == SHAPE_MARK)
        return;

    struct known *known = &perfetto->known;
    known->plain_track = event->track;
    known->plain_uuid = uuid;
    if (known->plain_category != event->category)
        known->plain_category_iid = intern_literal(perfetto, &known->categories, INTERNED_CATEGORY, event->category);
    known->plain_category = event->category;
    if (event->arrow) { /* between the begin and the end, so that it binds to this slice */
        message = open_event(perfetto, uuid);
        put_label(perfetto, "ac2g", (struct trace_text){"ac2g", 0});
        put_chrome_phase(batch, event->arrow == ARROW_LEAVES ? 's' : 'f', LEGACY_UNSCOPED_ID, event->id);
        close_message(perfetto, message, event->begin_ns);
    }
    message = open_event(perfetto, uuid);
    protobuf_integer(batch, EVENT_TYPE, TYPE_SLICE_END);
    close_message(perfetto, message, event->end_ns);
}

HOT_INLINE uint8_t *put_plain_edge(const struct perfetto *perfetto, uint8_t *next, name_id name, int64_t ns)
{
    uint8_t *packet = wire_put_tag(next, TRACE_PACKET, WIRE_BYTES) + 1;
    next = wire_put_integer(packet, PACKET_SEQUENCE_ID, perfetto->sequence);
    uint8_t *event = wire_put_tag(next, PACKET_TRACK_EVENT, WIRE_BYTES) + 1;
    next = wire_put_integer(event, EVENT_TRACK, perfetto->known.plain_uuid);
    next = wire_put_integer(next, EVENT_TYPE, name ? TYPE_SLICE_BEGIN : TYPE_SLICE_END);
    if (name) {
        next = wire_put_integer(next, EVENT_CATEGORY_IID, perfetto->known.plain_category_iid);
        next = wire_put_integer(next, EVENT_NAME_IID, name);
    }
    event[-1] = next - event;
    next = wire_put_integer(next, PACKET_TIMESTAMP, ns);
    packet[-1] = next - packet;
    return next;
}

/* Nearly every slice has only a name that is interned, and the track and category of the one before. These are the
 * bytes that write_slice_or_mark() would give. */
HOT_INLINE bool write_plain_slice(struct perfetto *perfetto, const struct trace_event *event)
{
    const struct known *known = &perfetto->known;
    protobuf *batch = &perfetto->batch;
    if (event->shape != SHAPE_SLICE || event->argument_count || event->arrow || !event->name.id ||
        known->names[event->name.id % CACHE_SLOTS] != event->name.id || event->category != known->plain_category ||
        event->track.tid != known->plain_track.tid || event->track.pid != known->plain_track.pid ||
        batch->count >= BATCH_BYTES)
        return false;
    array_reserve(batch, batch->count + PLAIN_SLICE_MAX_BYTES);
    uint8_t *next = put_plain_edge(perfetto, batch->items + batch->count, event->name.id, event->begin_ns);
    batch->count = put_plain_edge(perfetto, next, 0, event->end_ns) - batch->items;
    return true;
}

static void write_event(struct encoder *encoder, const struct trace_event *event)
{
    struct perfetto *perfetto = (struct perfetto *)encoder;
    if (likely(write_plain_slice(perfetto, event)))
        return;
    if (event->shape == SHAPE_RANGE)
        write_range(perfetto, event);
    else if (event->shape == SHAPE_COUNTER)
        write_counter(perfetto, event);
    else
        write_slice_or_mark(perfetto, event);
}

static void write_observations(struct encoder *encoder, uint32_t pid, const uint8_t *bytes, size_t size)
{
    (void)pid;
    struct perfetto *perfetto = (struct perfetto *)encoder;
    size_t packet = open_packet(perfetto);
    protobuf_bytes(&perfetto->batch, PACKET_OBSERVATIONS, bytes, size);
    protobuf_close(&perfetto->batch, packet);
}

/* --- The trace as a whole --- */

static void forget_names(struct encoder *encoder)
{
    struct perfetto *perfetto = (struct perfetto *)encoder;
    map_free(&perfetto->known.categories);
    map_free(&perfetto->known.keys);
    map_free(&perfetto->known.tracks);
    memset(&perfetto->known, 0, sizeof perfetto->known);
    perfetto->sequence++;
}

/* Each field's value is its JSON. Perfetto lists them under "Info and stats", and in its table `metadata`. */
static void write_fields(struct perfetto *perfetto, json_t *fields)
{
    protobuf *batch = &perfetto->batch;
    struct message message = {.packet = open_packet(perfetto)};
    protobuf_integer(batch, PACKET_CLOCK, CLOCK_OF_TRACE); /* this kind of packet assumes another */
    message.body = protobuf_open(batch, PACKET_CHROME_EVENTS);
    const char *key;
    json_t *value;
    json_object_foreach (fields, key, value) {
        char *json = memory_checked(json_dumps(value, JSON_ENCODE_ANY));
        size_t entry = protobuf_open(batch, BUNDLE_METADATA);
        protobuf_text(batch, METADATA_NAME, key);
        protobuf_text(batch, METADATA_JSON, json);
        protobuf_close(batch, entry);
        free(json);
    }
    close_message(perfetto, message, 0);
}

static void begin(struct encoder *encoder, json_t *header)
{
    struct perfetto *perfetto = (struct perfetto *)encoder;
    perfetto->header = memory_checked(json_copy(header));
    struct message root = open_descriptor(perfetto, 0);
    protobuf_integer(&perfetto->batch, TRACK_PROCESS_ORDERING, ORDERING_EXPLICIT);
    protobuf_integer(&perfetto->batch, TRACK_THREAD_ORDERING, ORDERING_EXPLICIT);
    close_message(perfetto, root, 0);
}

static void end(struct encoder *encoder, json_t *footer)
{
    struct perfetto *perfetto = (struct perfetto *)encoder;
    json_object_update(perfetto->header, footer);
    write_fields(perfetto, perfetto->header);
    json_decref(perfetto->header);
    perfetto_write_batch(perfetto);
    forget_names(encoder);
    libdeflate_free_compressor(perfetto->compressor);
    array_free(&perfetto->batch);
    array_free(&perfetto->interned);
    array_free(&perfetto->deflated);
    array_free(&perfetto->framed);
    free(perfetto);
}

struct encoder *perfetto_encoder_new(struct output *output)
{
    struct perfetto *perfetto = memory_new(sizeof *perfetto);
    perfetto->encoder =
        (struct encoder){begin, name_process, name_track, write_event, write_observations, forget_names, end};
    perfetto->output = output;
    perfetto->sequence = 1;
    perfetto->compressor = memory_checked(libdeflate_alloc_compressor(FASTEST_LEVEL));
    return &perfetto->encoder;
}
