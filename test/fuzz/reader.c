/* libFuzzer's target: reads any bytes as a recording, into the trace and the report.
 *
 * An input is a list of pieces, each MARKER, a letter that names a file, and bytes to append to it. Unless the input
 * begins with '!', checksums are then put right, or no mutation would get past them. */
#include "core/files.h"
#include "core/log.h"
#include "core/read/timeline.h"
#include "sinks/report/report.h"
#include "sinks/trace.h"
#include "sinks/views/text_report.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

#define MARKER "\nFILE"
#define RECORDING "fuzz" RECORDING_ENDING

typedef ARRAY(uint8_t) bytes;

static void pad_to_multiple(bytes *file, size_t size)
{
    array_reserve(file, roundup(file->count, size));
    file->count = roundup(file->count, size);
}

static void seal_state(bytes *file)
{
    pad_to_multiple(file, sizeof(struct state));
    struct state *state = (void *)file->items;
    state_identity_seal(&state->identity);
    for (struct stored_sample *stored = state->samples; stored < state->samples + CLOCK_SAMPLES_MAX && stored->checksum;
         stored++)
        *stored = clock_sample_seal(stored->sample);
}

static void seal_names(bytes *file)
{
    pad_to_multiple(file, KIB);
    for (size_t offset = 0; offset + sizeof(struct entry) <= file->count;) {
        struct entry *entry = (void *)(file->items + offset);
        offset += entry_stride(entry->size);
        if (entry->id && offset <= file->count)
            entry->checksum = entry_checksum(entry);
    }
}

static void seal_segment(bytes *file)
{
    static _Alignas(struct block) uint8_t aligned[BLOCK_BYTES];
    struct block *block = (void *)aligned;
    for (size_t offset = 0; offset + sizeof *block <= file->count; offset += sizeof *block + block->size) {
        size_t size = MIN(file->count - offset, BLOCK_BYTES);
        memcpy(aligned, file->items + offset, size);
        block->size = MIN(block->size, size - sizeof *block);
        block_add_checksums(block);
        memcpy(file->items + offset, block, sizeof *block);
    }
}

static void seal_checkpoint(bytes *file)
{
    if (file->count >= sizeof(uint32_t))
        *(uint32_t *)file->items = checksum(file->items + sizeof(uint32_t), file->count - sizeof(uint32_t));
}

static const struct {
    char letter;
    const char *path;
    void (*seal)(bytes *);
} kinds[] = {
    {'s', RECORDING "/" STATE_FILE, seal_state},
    {'n', RECORDING "/" NAMES_FILE, seal_names},
    {'r', RECORDING "/" RING_PREFIX "0", NULL},
    {'g', RECORDING "/" SEGMENT_PREFIX "00009999", seal_segment},
    {'c', RECORDING "/" CHECKPOINT_FILE, seal_checkpoint},
};

static void write_file(size_t kind, const uint8_t *data, size_t size)
{
    bytes file = {0};
    const char start[] = {MARKER[0], MARKER[1], MARKER[2], MARKER[3], MARKER[4], kinds[kind].letter};
    for (const uint8_t *piece = data; (piece = memmem(piece, data + size - piece, start, sizeof start));) {
        piece += sizeof start;
        const uint8_t *end = memmem(piece, data + size - piece, MARKER, strlen(MARKER));
        size_t length = (end ? end : data + size) - piece;
        array_reserve(&file, file.count + length + 1);
        memcpy(file.items + file.count, piece, length);
        file.count += length;
        if (!kinds[kind].seal)
            pad_to_multiple(&file, BLOCK_BYTES);
    }
    if (file.count) {
        if (kinds[kind].seal && data[0] != '!')
            kinds[kind].seal(&file);
        int fd = open(kinds[kind].path, O_WRONLY | O_CREAT, 0600);
        file_write(fd, file.items, file.count);
        close(fd);
    }
    array_free(&file);
}

static void read_recording(struct recording *recording, bool as_json)
{
    int error;
    struct trace_summary summary;
    struct trace_options options = {.path = as_json ? "fuzz.json" : "fuzz.pftrace",
                                    .base_ns = recording_begin_ns(recording)};
    struct trace *trace = trace_open(&options, &error);
    struct report *report = report_new(NULL);
    timeline_play(recording, (struct sink *const[]){trace_sink(trace), report_sink(report), NULL}, NULL);
    struct report_data *data = report_finish(report);
    json_t *document = report_data_to_json(data);
    free(report_format(data, &(struct view_options){0}));
    report_data_free(data);
    json_decref(document);
    report_free(report);
    if (trace_close(trace, &summary) != 0)
        abort();

    /* Whatever went in, JSON comes out. */
    json_t *written = as_json ? json_load_file(options.path, JSON_DECODE_INT_AS_REAL, NULL) : json_null();
    if (!written)
        abort();
    json_decref(written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    log_set_level(LOG_OFF);
    directory_remove(RECORDING);
    mkdir(RECORDING, 0700);
    for (size_t kind = 0; kind < COUNT_OF(kinds) && size; kind++)
        write_file(kind, data, size);
    struct recording *recording = recording_open(RECORDING);
    if (recording) {
        read_recording(recording, size % 2);
        recording_close(recording);
    }
    return 0;
}
