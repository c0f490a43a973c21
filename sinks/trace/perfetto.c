/* Perfetto's own trace format: track events with interned names, in batches of compressed packets.
 *
 * Perfetto sorts packets by time and keeps the file's order among equals, so a slice's begin and end are written
 * together. Ranges and arrows use its fields for Chrome's events, which import exactly as the JSON does: its newer
 * flows would chain a graph's kernels to one another, not each to the launch. */
#include "sinks/trace/encoder.h"
#include "sinks/trace/perfetto_fields.h"
#include "sinks/trace/protobuf.h"

#include <zlib.h>

#define BATCH_BYTES (128 * KIB)
#define COMPRESSED_PACKET_MAX (500 * KIB) /* Perfetto's limit, less the framing */
#define CACHE_SLOTS 16384                 /* bounds the memory that a million distinct names take */

/* What the reader has been told. Each process has a sequence of packets of its own, and starts with none of this. */
struct known {
    struct map categories, keys; /* iids, by the literal's address */
    struct map tracks;           /* uuids, by pid and tid; tid 0 is the process */
    /* A name's id is its iid. One that has lost its slot is only written again. */
    name_id names[CACHE_SLOTS], strings[CACHE_SLOTS];
    uint64_t counters[CACHE_SLOTS];
    bool has_started;
};

struct perfetto {
    struct encoder encoder;
    struct output *output;
    protobuf batch;
    protobuf interned; /* what the open packet is the first to use */
    protobuf deflated, framed;
    z_stream deflater;
    json_t *header; /* waits for the footer, since Perfetto numbers the names in a second group of fields */
    uint32_t sequence;
    uint64_t last_uuid;
    struct known known;
};

/* --- Packets --- */

static void write_batch(struct perfetto *perfetto)
{
    protobuf *batch = &perfetto->batch, *deflated = &perfetto->deflated, *framed = &perfetto->framed;
    z_stream *deflater = &perfetto->deflater;
    deflateReset(deflater);
    size_t room = MIN(deflateBound(deflater, batch->count), COMPRESSED_PACKET_MAX);
    array_reserve(deflated, room);
    deflater->next_in = batch->items;
    deflater->avail_in = batch->count;
    deflater->next_out = deflated->items;
    deflater->avail_out = room;
    if (deflate(deflater, Z_FINISH) == Z_STREAM_END) {
        framed->count = 0;
        size_t packet = protobuf_open(framed, TRACE_PACKET);
        protobuf_bytes(framed, PACKET_COMPRESSED_PACKETS, deflated->items, deflater->total_out);
        protobuf_close(framed, packet);
        output_write(perfetto->output, framed->items, framed->count);
    } else { /* a huge footer does not fit, and plain packets have no limit */
        output_write(perfetto->output, batch->items, batch->count);
    }
    batch->count = 0;
}

static inline size_t open_packet(struct perfetto *perfetto)
{
    if (unlikely(perfetto->batch.count >= BATCH_BYTES))
        write_batch(perfetto);
    size_t packet = protobuf_open(&perfetto->batch, TRACE_PACKET);
    protobuf_integer(&perfetto->batch, PACKET_SEQUENCE_ID, perfetto->sequence);
    if (unlikely(!perfetto->known.has_started)) {
        protobuf_integer(&perfetto->batch, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
        perfetto->known.has_started = true;
    }
    return packet;
}

/* A packet and the one message in it. */
struct message {
    size_t packet, body;
};

static inline struct message open_message(struct perfetto *perfetto, unsigned field)
{
    size_t packet = open_packet(perfetto);
    return (struct message){packet, protobuf_open(&perfetto->batch, field)};
}

static inline void close_message(struct perfetto *perfetto, struct message message, int64_t ns)
{
    protobuf *batch = &perfetto->batch;
    protobuf_close(batch, message.body);
    if (unlikely(perfetto->interned.count)) {
        protobuf_bytes(batch, PACKET_INTERNED_DATA, perfetto->interned.items, perfetto->interned.count);
        perfetto->interned.count = 0;
    }
    protobuf_integer(batch, PACKET_TIMESTAMP, ns);
    protobuf_close(batch, message.packet);
}

/* --- Interning --- */

COLD static void intern(struct perfetto *perfetto, unsigned table, uint64_t iid, const char *text)
{
    size_t entry = protobuf_open(&perfetto->interned, table);
    protobuf_integer(&perfetto->interned, INTERNED_IID, iid);
    protobuf_text(&perfetto->interned, INTERNED_TEXT, text);
    protobuf_close(&perfetto->interned, entry);
}

static uint32_t intern_literal(struct perfetto *perfetto, struct map *known, unsigned table, const char *literal)
{
    uint32_t *iid = map_add(known, (uintptr_t)literal, sizeof *iid);
    if (unlikely(!*iid)) {
        *iid = known->count;
        intern(perfetto, table, *iid, literal);
    }
    return *iid;
}

static inline name_id intern_text(struct perfetto *perfetto, name_id *known, unsigned table, struct trace_text text)
{
    if (unlikely(known[text.id % CACHE_SLOTS] != text.id)) {
        known[text.id % CACHE_SLOTS] = text.id;
        intern(perfetto, table, text.id, text.text);
    }
    return text.id;
}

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

static void write_event(struct encoder *encoder, const struct trace_event *event)
{
    struct perfetto *perfetto = (struct perfetto *)encoder;
    if (event->shape == SHAPE_RANGE)
        write_range(perfetto, event);
    else if (event->shape == SHAPE_COUNTER)
        write_counter(perfetto, event);
    else
        write_slice_or_mark(perfetto, event);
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
    write_batch(perfetto);
    forget_names(encoder);
    deflateEnd(&perfetto->deflater);
    array_free(&perfetto->batch);
    array_free(&perfetto->interned);
    array_free(&perfetto->deflated);
    array_free(&perfetto->framed);
    free(perfetto);
}

struct encoder *perfetto_encoder_new(struct output *output)
{
    struct perfetto *perfetto = memory_new(sizeof *perfetto);
    perfetto->encoder = (struct encoder){begin, name_process, name_track, write_event, forget_names, end};
    perfetto->output = output;
    perfetto->sequence = 1;
    if (deflateInit(&perfetto->deflater, Z_BEST_SPEED) != Z_OK)
        (void)memory_checked(NULL);
    return &perfetto->encoder;
}
