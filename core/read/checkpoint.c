#include "core/read/checkpoint.h"

#include "core/files.h"
#include "core/read/checkpoint_v1.h"
#include "core/read/gpu_join.h"
#include "core/read/span_parts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define NEW_CHECKPOINT_FILE CHECKPOINT_FILE ".new"
#define CHECKPOINT_MAGIC "sections"
#define LARGEST_CHECKPOINT (1024 * MIB)

static void archive_arguments(struct archive *archive, struct span *span)
{
    struct argument items[ARGUMENTS_MAX];
    size_t count = archive_count(archive, span->arguments ? span->arguments->count : 0);
    archive->failed |= count > ARGUMENTS_MAX;
    count = MIN(count, ARGUMENTS_MAX);
    archive_items(archive, span->arguments ? span->arguments->items : items, count, sizeof *items);
    if (archive->loading)
        span->arguments = arguments_new((const uint8_t *)items, count * sizeof *items, 0);
}

static void archive_span(struct archive *archive, struct span *span)
{
    archive_value(archive, span->kind);
    archive_value(archive, span->flags);
    archive_value(archive, span->payload);
    archive_value(archive, span->label);
    archive_time(archive, &span->begin_ns);
    archive_struct(archive, span->notes);
    if (span->kind == SPAN_CALL) {
        archive_struct(archive, span->call);
        call_make_valid(&span->call);
    } else if (span->kind == SPAN_RANGE) {
        archive_value(archive, span->range_id);
    }
    archive_arguments(archive, span);
    span->payload = payload_valid(span->payload);
    archive->failed |=
        span->kind > SPAN_RANGE || span->label.text > NAME_TABLE_FULL || span->label.domain > NAME_TABLE_FULL;
}

static void archive_stream(struct archive *archive, struct stream_reader *stream)
{
    struct thread_view *thread = &stream->view;
    archive_value(archive, stream->id);
    archive_value(archive, thread->tid);
    archive_value(archive, stream->cursor.position);
    archive_value(archive, stream->cursor.header.thread_name);
    archive_struct(archive, stream->cursor.header.health);
    archive_flag(archive, &stream->begun);
    archive_flag(archive, &stream->ended);
    archive_time(archive, &thread->last_ns);
    archive_value(archive, thread->events);
    size_t depth = archive_count(archive, thread->stack.count);
    for (size_t level = 0; level < depth && !archive->failed; level++) {
        struct span *span = array_at(&thread->stack, level);
        archive_span(archive, span);
        archive->failed |= span->kind == SPAN_RANGE || span->begin_ns > thread->last_ns || level >= ZONE_MAX_DEPTH;
    }
}

/* An ended thread is remembered only while a block of it remains, so that the checkpoint stays small. */
static bool is_worth_keeping(const struct source *source, const struct stream_reader *stream)
{
    if (!stream->ended)
        return true;
    for (const struct extent *extent = stream->cursor.extents_end;
         extent && extent > source->recording->extents.items;) {
        if ((--extent)->stream != stream->id)
            break;
        if (extent->segment >= source->first_segment)
            return true;
    }
    return false;
}

static void archive_streams(struct source *source, struct archive *archive)
{
    size_t count = 0;
    array_each (stream, &source->streams)
        count += is_worth_keeping(source, stream);
    count = archive_count(archive, count);
    if (archive->loading) {
        while (count-- && !archive->failed)
            archive_stream(archive, array_push(&source->streams));
        return;
    }
    array_each (stream, &source->streams) {
        if (is_worth_keeping(source, stream))
            archive_stream(archive, stream);
    }
}

static void archive_ranges(struct player *player, struct archive *archive)
{
    size_t count = archive_count(archive, player->ranges.count);
    if (!archive->loading) {
        struct span *range;
        map_each (range, &player->ranges)
            archive_span(archive, range);
        return;
    }
    while (count-- && !archive->failed) {
        struct span range = {0};
        archive_span(archive, &range);
        archive->failed |= range.kind != SPAN_RANGE;
        struct span *kept = map_add(&player->ranges, range.range_id, sizeof range);
        free(kept->arguments);
        *kept = range;
    }
}

static void archive_timeline(void *state, struct archive *archive)
{
    struct player *player = state;
    archive_value(archive, player->own.first_segment);
    archive_value(archive, player->own.retired_bytes);
    archive_value(archive, player->delivered);
    archive_time(archive, &player->latest_ns);
    archive_time(archive, &player->process.retired_until_ns);
    archive_value(archive, player->process.losses[LOSS_DROPPED]);
    archive_value(archive, player->process.losses[LOSS_UNMATCHED_ENDS]);
    archive_value(archive, player->process.losses[LOSS_GPU_MISSING]);
    archive_value(archive, player->last_launcher_id);
    archive_streams(&player->own, archive);
    archive_ranges(player, archive);
}

static void archive_companion(void *state, struct archive *archive)
{
    struct source *companion = state;
    uint64_t start_tick = companion->recording->identity.start.tick;
    archive_value(archive, start_tick);
    if (start_tick != companion->recording->identity.start.tick)
        return;
    archive_value(archive, companion->first_segment);
    archive_value(archive, companion->retired_bytes);
    archive_streams(companion, archive);
}

static void archive_player(struct player *player, struct archive *archive)
{
    archive->failed |= archive_section(archive, "time", 1, archive_timeline, player) != SECTION_DONE;
    archive->failed |= archive_section(archive, "join", 1, gpu_archive, player) != SECTION_DONE;
    if (player->companion.recording)
        archive->failed |=
            archive_section(archive, "comp", 1, archive_companion, &player->companion) == SECTION_DAMAGED;
}

bool checkpoint_load(struct player *player, struct archive *archive)
{
    int fd = recording_open_file(player->recording, CHECKPOINT_FILE);
    /* A companion retires alone until its process begins to record. */
    if (fd < 0 && player->own.recording && player->companion.recording)
        fd = recording_open_file(player->companion.recording, CHECKPOINT_FILE);
    if (fd < 0)
        return false;
    struct stat status;
    uint32_t expected = 0;
    size_t size = fstat(fd, &status) == 0 ? MIN((size_t)status.st_size, LARGEST_CHECKPOINT) : 0;
    array_reserve(&archive->bytes, size + 1);
    file_read_at(fd, &expected, sizeof expected, 0);
    archive->bytes.count = file_read_at(fd, archive->bytes.items, size, sizeof expected);
    recording_close_file(fd);

    archive->loading = true;
    archive->failed = checksum(archive->bytes.items, archive->bytes.count) != expected;
    archive->offset = strlen(CHECKPOINT_MAGIC);
    if (archive->bytes.count < archive->offset ||
        memcmp(archive->bytes.items, CHECKPOINT_MAGIC, archive->offset) != 0) {
        archive->offset = 0;
        checkpoint_upgrade_v1(archive);
    }
    if (!archive->failed)
        archive_player(player, archive);
    return true;
}

int checkpoint_save(struct player *player)
{
    struct archive archive = {0};
    archive_bytes(&archive, CHECKPOINT_MAGIC, strlen(CHECKPOINT_MAGIC));
    archive_player(player, &archive);
    deliver(player, archive, &archive);
    uint32_t sum = checksum(archive.bytes.items, archive.bytes.count);

    int directory = player->recording->directory;
    int fd = openat(directory, NEW_CHECKPOINT_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    int error = fd < 0 ? -errno : file_write(fd, &sum, sizeof sum);
    if (!error)
        error = file_write(fd, archive.bytes.items, archive.bytes.count);
    if (fd >= 0 && close(fd) != 0 && !error)
        error = -errno;
    if (!error && renameat(directory, NEW_CHECKPOINT_FILE, directory, CHECKPOINT_FILE) != 0)
        error = -errno;
    if (error)
        unlinkat(directory, NEW_CHECKPOINT_FILE, 0);
    array_free(&archive.bytes);
    return error;
}
