/* The Perfetto encoder's state, its packets, and the texts that they intern. */
#pragma once

#include "core/format/perfetto_fields.h"
#include "core/format/protobuf.h"
#include "sinks/trace/encoder.h"

#define BATCH_BYTES (128 * KIB)
#define CACHE_SLOTS 16384 /* bounds the memory that a million distinct names take */

/* What the reader has been told. Each process has a sequence of packets of its own, and starts with none of this. */
struct known {
    struct map categories, keys; /* iids, by the literal's address */
    struct map tracks;           /* uuids, by pid and tid; tid 0 is the process */
    /* A name's id is its iid. One that has lost its slot is only written again. */
    name_id names[CACHE_SLOTS], strings[CACHE_SLOTS];
    uint64_t counters[CACHE_SLOTS];
    bool has_started;
    /* Of the last slice that took the long way, whose like can then be written without looking anything up: */
    struct track plain_track;
    const char *plain_category;
    uint64_t plain_uuid, plain_category_iid;
};

struct perfetto {
    struct encoder encoder;
    struct output *output;
    protobuf batch;
    protobuf interned; /* what the open packet is the first to use */
    protobuf deflated, framed;
    struct libdeflate_compressor *compressor;
    json_t *header; /* waits for the footer, since Perfetto numbers the names in a second group of fields */
    uint32_t sequence;
    uint64_t last_uuid;
    struct known known;
};

void perfetto_write_batch(struct perfetto *perfetto);
COLD void perfetto_intern(struct perfetto *perfetto, unsigned table, uint64_t iid, const char *text);

static inline size_t open_packet(struct perfetto *perfetto)
{
    if (unlikely(perfetto->batch.count >= BATCH_BYTES))
        perfetto_write_batch(perfetto);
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

static inline uint32_t intern_literal(struct perfetto *perfetto, struct map *known, unsigned table, const char *literal)
{
    uint32_t *iid = map_add(known, (uintptr_t)literal, sizeof *iid);
    if (unlikely(!*iid)) {
        *iid = known->count;
        perfetto_intern(perfetto, table, *iid, literal);
    }
    return *iid;
}

static inline name_id intern_text(struct perfetto *perfetto, name_id *known, unsigned table, struct trace_text text)
{
    if (unlikely(known[text.id % CACHE_SLOTS] != text.id)) {
        known[text.id % CACHE_SLOTS] = text.id;
        perfetto_intern(perfetto, table, text.id, text.text);
    }
    return text.id;
}
