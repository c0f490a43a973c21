/* Reads the .pftrace files that zprof writes, as the events that their JSON would have had. */
#include "core/format/perfetto_fields.h"
#include "core/import/limits.h"
#include "core/import/observations.h"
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
    struct input_file *file;
    uint64_t offset, unpacked, field_bytes;
    uint8_t *packet, *batch; /* PACKET_MAX_BYTES each at first, of which only what is used takes memory */
    size_t batch_room;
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
        struct wire name = {0}, json = {0};
        wire_each (field, &entry.bytes) {
            name = field.number == METADATA_NAME ? field.bytes : name;
            json = field.number == METADATA_JSON ? field.bytes : json;
        }
        char *key = wire_text(name), *text = wire_text(json);
        json_object_set_new(pftrace->events.import->header, key,
                            json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL));
        free(text);
        free(key);
    }
    return NULL;
}

static const char *read_batch(struct pftrace *pftrace, struct wire deflated);

// NOLINTNEXTLINE(misc-no-recursion): a batch holds no batch
static const char *read_packet(struct pftrace *pftrace, struct wire packet, bool is_in_batch)
{
    struct wire_field body = {0};
    uint64_t ns = 0;
    wire_each (field, &packet) {
        if (field.number == PACKET_TIMESTAMP)
            ns = field.value;
        else if (field.number == PACKET_SEQUENCE_FLAGS && field.value & SEQUENCE_STATE_CLEARED)
            pftrace_forget_texts(&pftrace->events);
        else if (field.number == PACKET_INTERNED_DATA)
            pftrace_read_texts(&pftrace->events, field.bytes);
        else if (wire_size(field.bytes))
            body = field;
    }
    if (wire_size(packet))
        return "a packet is damaged";
    switch (body.number) {
    case PACKET_TRACK_EVENT:
        return pftrace_read_event(&pftrace->events, body.bytes, ns);
    case PACKET_TRACK_DESCRIPTOR:
        return pftrace_read_track(&pftrace->events, body.bytes);
    case PACKET_OBSERVATIONS:
        return import_observations(pftrace->events.import, body.bytes);
    case PACKET_CHROME_EVENTS:
        return read_fields(pftrace, body.bytes);
    case PACKET_COMPRESSED_PACKETS:
        return is_in_batch ? "a packet is damaged" : read_batch(pftrace, body.bytes);
    default:
        pftrace->events.is_foreign = true;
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
        if (fault || pftrace->events.is_foreign)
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
    for (int byte; !pftrace->events.is_foreign && (byte = next_byte(pftrace->file)) != EOF;) {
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
    return input_file_fault(pftrace->file);
}

static enum reading read_pftrace(struct import *import, struct input_file *file)
{
    struct pftrace *pftrace = memory_new(sizeof *pftrace);
    pftrace->events.import = import;
    pftrace->file = file;
    pftrace->packet = memory_checked(malloc(PACKET_MAX_BYTES));
    pftrace->batch = memory_checked(malloc(pftrace->batch_room = PACKET_MAX_BYTES));
    const char *fault = read_packets(pftrace);
    bool is_own =
        !pftrace->events.is_foreign && json_object_get(json_object_get(import->header, "otherData"), "processes");
    progress_end();
    if (fault)
        log_warn("%s: at byte %" PRIu64 ": %s", import->path, pftrace->offset, fault);
    else if (!is_own && !import->is_in_folder)
        log_warn("cannot read %s: zprof reads only the .pftrace files that it writes, and this is another tool's or is "
                 "cut short",
                 import->path);
    pftrace_events_free(&pftrace->events);
    free(pftrace->packet);
    free(pftrace->batch);
    free(pftrace);
    return fault ? READ_FAILED : is_own ? READ_TRACE : import->is_in_folder ? READ_NO_TRACE : READ_FAILED;
}

/* zprof's start with a batch, unless their description is too large for one. Only control characters tell any other
 * packet from text that starts with a newline. */
static enum match match_pftrace(const uint8_t *head, size_t size)
{
    struct wire packet = wire_first_message(head, size, TRACE_PACKET), rest = packet;
    uint64_t tag;
    if (wire_varint(&rest, &tag) && tag == (PACKET_COMPRESSED_PACKETS << 3 | WIRE_BYTES))
        return MATCH_TRACE;
    for (; packet.next < packet.end; packet.next++) {
        if (iscntrl(*packet.next) && !isspace(*packet.next))
            return memmem(head, size, "otherData", strlen("otherData")) ? MATCH_TRACE : MATCH_SYNTAX;
    }
    return MATCH_NONE;
}

const struct reader pftrace_reader = {"zprof's .pftrace", match_pftrace, read_pftrace};
