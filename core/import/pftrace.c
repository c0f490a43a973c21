/* Reads a .pftrace, zprof's own or another tool's, as the events that its JSON would have had. */
#include "core/format/perfetto_fields.h"
#include "core/import/limits.h"
#include "core/import/observations.h"
#include "core/import/pftrace_clocks.h"
#include "core/import/pftrace_events.h"
#include "core/import/reader.h"
#include "core/log.h"
#include "core/progress.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

/* A batch has 128 KiB and one more packet, of which the largest describes every process. */
#define PACKET_MAX_BYTES (32 * MIB)
#define FIELDS_FREE_BYTES (8 * MIB)
/* Both grow by this for each process that the trace has named. */
#define FIELD_BYTES_PER_PROCESS (16 * KIB)

struct pftrace {
    struct pftrace_events events;
    struct map clocks;
    struct input_file *file;
    uint64_t offset, unpacked, field_bytes;
    uint8_t *packet, *batch; /* PACKET_MAX_BYTES each at first, of which only what is used takes memory */
    size_t batch_room;
    bool has_batches;
};

static size_t earned_bytes(const struct pftrace *pftrace)
{
    return MIN(pftrace->events.import->processes.count * FIELD_BYTES_PER_PROCESS, IMPORT_MAX_BYTES);
}

static const char *read_fields(struct pftrace *pftrace, struct wire bundle)
{
    pftrace->field_bytes += wire_size(bundle);
    if (pftrace->field_bytes > FIELDS_FREE_BYTES + earned_bytes(pftrace))
        return "its description of the run is over the limit of 8 MiB, and 16 KiB for each process";
    wire_each (entry, &bundle) {
        char *key = wire_text(wire_member(entry.bytes, METADATA_NAME).bytes);
        char *text = wire_text(wire_member(entry.bytes, METADATA_JSON).bytes);
        json_object_set_new(pftrace->events.import->header, key,
                            json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL));
        free(text);
        free(key);
    }
    return NULL;
}

static const char *read_batch(struct pftrace *pftrace, struct wire deflated);

struct packet {
    struct wire_field body, time;
    struct wire texts, defaults;
    uint32_t sequence, clock;
    bool is_cleared, is_from_service;
};

/* Leaves in `bytes` what is damaged. */
static struct packet split_packet(struct wire *bytes)
{
    struct packet packet = {0};
    wire_each (field, bytes) {
        if (field.number == PACKET_TIMESTAMP)
            packet.time = field;
        else if (field.number == PACKET_SEQUENCE_ID)
            packet.sequence = field.value;
        else if (field.number == PACKET_CLOCK)
            packet.clock = field.value;
        else if (field.number == PACKET_SEQUENCE_FLAGS || field.number == PACKET_STATE_CLEARED)
            packet.is_cleared |= field.value & SEQUENCE_STATE_CLEARED;
        else if (field.number == PACKET_TRUSTED_UID)
            packet.is_from_service = true;
        else if (field.number == PACKET_INTERNED_DATA)
            packet.texts = field.bytes;
        else if (field.number == PACKET_DEFAULTS)
            packet.defaults = field.bytes;
        else if (wire_size(field.bytes))
            packet.body = field;
    }
    return packet;
}

// NOLINTNEXTLINE(misc-no-recursion): a batch holds no batch
static const char *read_packet(struct pftrace *pftrace, struct wire bytes, bool is_in_batch)
{
    struct pftrace_events *events = &pftrace->events;
    struct packet packet = split_packet(&bytes);
    struct wire_field body = packet.body;
    const char *fault = pftrace_enter_sequence(events, packet.sequence, packet.is_cleared);
    if (fault || wire_size(bytes))
        return fault ?: "a packet is damaged";
    events->is_foreign |= packet.is_from_service || wire_size(packet.defaults); /* zprof writes neither */
    struct pftrace_sequence *sequence = events->sequence;
    if (wire_size(packet.defaults)) {
        sequence->clock = wire_member(packet.defaults, PACKET_CLOCK).value;
        sequence->track = wire_member(wire_member(packet.defaults, PACKET_TRACK_EVENT).bytes, EVENT_TRACK).value;
    }
    pftrace_read_texts(events, packet.texts);
    uint64_t ns = packet.time.value;
    if (pftrace->clocks.count && packet.time.number && body.number != PACKET_CLOCK_SNAPSHOT)
        ns = pftrace_time(&pftrace->clocks, packet.sequence, packet.clock ?: sequence->clock, ns);
    switch (body.number) {
    case PACKET_TRACK_EVENT:
        return pftrace_read_event(events, body.bytes, ns);
    case PACKET_TRACK_DESCRIPTOR:
        return pftrace_read_track(events, body.bytes);
    case PACKET_CLOCK_SNAPSHOT:
        pftrace_read_clocks(&pftrace->clocks, packet.sequence, body.bytes);
        return NULL;
    case PACKET_OBSERVATIONS:
        return import_observations(events->import, body.bytes);
    case PACKET_CHROME_EVENTS:
        return events->is_foreign ? NULL : read_fields(pftrace, body.bytes);
    case PACKET_COMPRESSED_PACKETS:
        pftrace->has_batches = true;
        return is_in_batch ? "a packet is damaged" : read_batch(pftrace, body.bytes);
    default:
        return NULL;
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
static const char *read_batch(struct pftrace *pftrace, struct wire deflated)
{
    uLongf size = pftrace->batch_room;
    int result;
    while ((result = uncompress(pftrace->batch, &size, deflated.next, wire_size(deflated))) == Z_BUF_ERROR &&
           size == pftrace->batch_room && size < PACKET_MAX_BYTES + earned_bytes(pftrace)) {
        size = pftrace->batch_room *= 2;
        pftrace->batch = memory_checked(realloc(pftrace->batch, size));
    }
    if (result != Z_OK)
        return "a compressed packet is damaged, or over the limit of 32 MiB";
    pftrace->unpacked += size;
    if (unpacks_too_far(pftrace->offset + wire_size(deflated), pftrace->unpacked))
        return UNPACKS_TOO_FAR;
    if (pftrace->unpacked > IMPORT_MAX_BYTES)
        return "the file is over the limit of 8192 MiB when unpacked";
    struct wire batch = {pftrace->batch, pftrace->batch + size};
    wire_each (packet, &batch) {
        const char *fault = read_packet(pftrace, packet.bytes, true);
        if (fault)
            return fault;
    }
    return wire_size(batch) ? "a compressed packet is damaged" : NULL;
}

static int next_byte(struct input_file *file)
{
    uint8_t byte;
    return input_file_read(file, &byte, 1) ? byte : EOF;
}

/* The file is a list of packets, each behind a tag and its size. */
static const char *read_packets(struct pftrace *pftrace)
{
    for (int byte; (byte = next_byte(pftrace->file)) != EOF;) {
        if (byte != (TRACE_PACKET << 3 | WIRE_BYTES))
            return "a packet is damaged";
        uint64_t size = 0;
        unsigned length = 0;
        do {
            byte = next_byte(pftrace->file);
            size |= (uint64_t)(byte & 0x7f) << 7 * length++;
        } while (byte >= 0x80 && length < 8);
        if (size > PACKET_MAX_BYTES + earned_bytes(pftrace))
            return "a packet is damaged, or over the limit of 32 MiB";
        if (size > PACKET_MAX_BYTES)
            pftrace->packet = memory_checked(realloc(pftrace->packet, size));
        if (byte == EOF || input_file_read(pftrace->file, pftrace->packet, size) != size)
            return "the file is cut short";
        const char *fault = read_packet(pftrace, (struct wire){pftrace->packet, pftrace->packet + size}, false);
        if (fault)
            return fault;
        pftrace->offset += 1 + length + size;
        if (input_file_unpacks_too_far(pftrace->file))
            return UNPACKS_TOO_FAR;
        progress_show(input_file_share_read(pftrace->file));
    }
    return input_file_fault(pftrace->file) ?: pftrace_flush(&pftrace->events);
}

static enum reading read_pftrace(struct import *import, struct input_file *file)
{
    struct pftrace *pftrace = memory_new(sizeof *pftrace);
    pftrace->events.import = import;
    pftrace->file = file;
    pftrace->packet = memory_checked(malloc(PACKET_MAX_BYTES));
    pftrace->batch = memory_checked(malloc(pftrace->batch_room = PACKET_MAX_BYTES));
    const char *fault = read_packets(pftrace);
    bool is_own = json_object_get(json_object_get(import->header, "otherData"), "processes");
    if (!fault && !is_own && !pftrace->events.is_foreign && pftrace->has_batches)
        fault = "the file is cut short: it lacks the description with which zprof's traces end";
    progress_end();
    if (fault)
        log_warn("%s: at byte %" PRIu64 ": %s", import->path, pftrace->offset, fault);
    pftrace_events_free(&pftrace->events);
    map_free(&pftrace->clocks);
    free(pftrace->packet);
    free(pftrace->batch);
    free(pftrace);
    bool is_of_no_use = !is_own && !import->last_timed_ns && import->is_in_folder; /* as one of the kernel alone is */
    return fault ? READ_FAILED : is_of_no_use ? READ_NO_TRACE : READ_TRACE;
}

/* zprof's start with a batch, unless their description is too large for one. Only control characters tell any other
 * packet from text that starts with a newline. */
static enum match match_pftrace(const uint8_t *head, size_t size)
{
    struct wire packet = wire_first_message(head, size, TRACE_PACKET), rest = packet;
    uint64_t tag;
    if (wire_varint(&rest, &tag) && tag == (PACKET_COMPRESSED_PACKETS << 3 | WIRE_BYTES))
        return MATCH_TRACE;
    rest = packet;
    struct packet first = split_packet(&rest);
    bool is_sure = (!wire_size(rest) &&
                    (first.sequence || first.is_from_service || first.body.number == PACKET_TRACK_DESCRIPTOR)) ||
                   memmem(head, size, "otherData", strlen("otherData"));
    for (; packet.next < packet.end; packet.next++) {
        if (iscntrl(*packet.next) && !isspace(*packet.next))
            return is_sure ? MATCH_TRACE : MATCH_SYNTAX;
    }
    return MATCH_NONE;
}

const struct reader pftrace_reader = {"a .pftrace", match_pftrace, read_pftrace};
