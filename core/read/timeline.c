#include "core/read/timeline.h"

#include "core/log.h"
#include "core/read/player.h"

#include <errno.h>
#include <sys/file.h>

#define PROGRESS_STEPS 200

static const char *run_fact(struct player *player, enum run_fact key, const char *otherwise)
{
    const char *text = dictionary_fact(player->process.dictionary, FACT_RUN, key);
    return text ? text : otherwise;
}

static void player_init(struct player *player, struct recording *recording, struct sink *const *sinks)
{
    *player = (struct player){.recording = recording, .sinks = sinks};
    struct process *process = &player->process;
    process->dictionary = &recording->dictionary;
    process->pid = recording->identity.pid;
    process->rank = (int)strtol(run_fact(player, RUN_RANK, "-1"), NULL, 10);
    process->program = run_fact(player, RUN_PROGRAM, "process");
    process->command = run_fact(player, RUN_COMMAND, "");
    process->host = run_fact(player, RUN_HOST, "");
    process->gpu = run_fact(player, RUN_GPU, GPU_NOT_USED);
    process->ending = recording->ending;
    process->ns_per_tick = recording->timebase.ns_per_tick;
    player->latest_ns = process->begin_ns = recording_begin_ns(recording);
}

static void player_free(struct player *player)
{
    array_each (stream, &player->streams) {
        array_each (span, &stream->view.stack)
            lineage_release(span->lineage);
        array_free(&stream->view.stack);
        cursor_free(&stream->cursor);
        free(stream->kernel_name);
    }
    array_free(&player->streams);
    map_free(&player->ranges);
    gpu_free(player);
}

static int compare_stream_ids(const void *left, const void *right)
{
    return COMPARE(((const struct stream_reader *)left)->id, ((const struct stream_reader *)right)->id);
}

/* Segments that the checkpoint covers may outlast it, after a kill. */
static void forget_retired_extents(struct player *player)
{
    struct recording *recording = player->recording;
    size_t kept = 0;
    array_each (extent, &recording->extents) {
        if (extent->segment >= player->first_segment)
            recording->extents.items[kept++] = *extent;
    }
    recording->extents.count = kept;
}

/* Gives each stream its extents, adding the streams that the checkpoint did not know. */
static void attach_streams(struct player *player)
{
    struct recording *recording = player->recording;
    size_t known = player->streams.count;
    array_sort(&player->streams, compare_stream_ids);
    for (size_t first = 0, end = 0; first < recording->extents.count; first = end) {
        const struct extent *extent = &recording->extents.items[first];
        while (end < recording->extents.count && recording->extents.items[end].stream == extent->stream)
            end++;
        struct stream_reader fresh = {.id = extent->stream, .view = {extent->tid, .last_ns = player->process.begin_ns}};
        struct stream_reader *stream =
            known ? bsearch(&fresh, player->streams.items, known, sizeof fresh, compare_stream_ids) : NULL;
        if (!stream) {
            stream = array_push(&player->streams);
            *stream = fresh;
        }
        stream->cursor.extent = extent;
        stream->cursor.extents_end = extent + (end - first);
    }
    array_each (stream, &player->streams) {
        stream->cursor.recording = recording;
        if (stream->view.tid == GPU_STREAM_TID)
            player->gpu.stream = stream;
        if (stream->id == player->last_launcher_id)
            player->last_launcher = stream;
    }
}

/* Starts from the checkpoint, if there is a sound one. */
static void player_start(struct player *player, struct recording *recording, struct sink *const *sinks)
{
    player_init(player, recording, sinks);
    struct archive archive = {0};
    bool resumes = checkpoint_load(player, &archive);
    if (archive.failed) {
        recording_note_damage(recording, "its checkpoint is unreadable");
        player_free(player);
        player_init(player, recording, sinks);
        resumes = false;
    }
    player->process.retired = player->delivered;
    forget_retired_extents(player);
    attach_streams(player);

    deliver(player, process_begin, &player->process);
    if (resumes)
        deliver(player, archive, &archive);
    if (archive.failed)
        recording_note_damage(recording, "its checkpoint is unreadable");
    array_free(&archive.bytes);
    array_each (stream, &player->streams) {
        if (stream->begun && !stream->ended)
            spans_begin_thread(player, stream);
    }
}

/* A thread waits its turn under its first block's tick, so that only threads that are under way hold a buffer. */
static void queue_threads(struct player *player, heap *queue)
{
    array_each (stream, &player->streams) {
        if (stream->view.tid != GPU_STREAM_TID && stream->cursor.extent)
            heap_push(queue, stream->cursor.extent->first_tick, stream);
    }
}

/* Delivers the threads' records up to `last_tick`, and GPU records up to `last_gpu_tick`. */
static void play_until(struct player *player, heap *queue, uint64_t last_tick, uint64_t last_gpu_tick)
{
    for (;;) {
        uint64_t gpu_tick = UINT64_MAX;
        bool gpu_is_due = gpu_next_tick(player, &gpu_tick) && gpu_tick <= last_gpu_tick;
        bool thread_is_due = queue->count && queue->items[0].key <= last_tick;
        if (gpu_is_due && (!thread_is_due || gpu_tick < queue->items[0].key)) {
            gpu_play_next(player);
        } else if (thread_is_due) {
            struct stream_reader *stream = queue->items[0].value;
            heap_pop(queue);
            uint64_t turn_ends = MIN(last_tick, queue->count ? queue->items[0].key : UINT64_MAX);
            if (spans_play(player, stream, gpu_is_due ? MIN(turn_ends, gpu_tick) : turn_ends))
                heap_push(queue, stream->cursor.tick, stream);
        } else {
            return;
        }
    }
}

static void play_with_progress(struct player *player, heap *queue, void (*progress)(double share))
{
    uint64_t first = UINT64_MAX, last = 0;
    array_each (extent, &player->recording->extents) {
        first = MIN(first, extent->first_tick);
        last = MIN(MAX(last, extent->last_tick), player->recording->end_tick);
    }
    for (int step = 1; step < PROGRESS_STEPS && first < last; step++) {
        uint64_t tick = first + (last - first) / PROGRESS_STEPS * step;
        play_until(player, queue, tick, tick);
        progress((double)step / PROGRESS_STEPS);
    }
}

static uint64_t bytes_in_segments_before(const struct recording *recording, uint32_t segment)
{
    uint64_t bytes = 0;
    array_each (extent, &recording->extents)
        bytes += extent->segment < segment ? extent->size : 0;
    return bytes;
}

static void total_up(struct player *player)
{
    struct recording *recording = player->recording;
    struct process *process = &player->process;
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        process->losses[loss] += recording->losses[loss];
    process->losses[LOSS_DROPPED] += process->losses[LOSS_GPU_DROPPED] + process->losses[LOSS_GPU_BAD_TIMES];
    process->emitted = player->delivered + process->losses[LOSS_DROPPED];

    if (player->retired_bytes + bytes_in_segments_before(recording, UINT32_MAX) < recording->drained_bytes)
        recording_note_damage(recording, "part of its segments is missing");
    if (recording->dictionary.damaged)
        recording_note_damage(recording, "names are lost");
    process->damage = recording->damage;
    if (process->damage)
        log_warn("%s is damaged (%s); using its good part", recording->path, process->damage);
}

void timeline_play(struct recording *recording, struct sink *const *sinks, void (*progress)(double share))
{
    struct player player;
    heap queue = {0};
    player_start(&player, recording, sinks);
    queue_threads(&player, &queue);
    if (progress)
        play_with_progress(&player, &queue, progress);
    play_until(&player, &queue, recording->end_tick, UINT64_MAX);

    player.process.end_ns = player.latest_ns;
    if (recording->end_tick != UINT64_MAX)
        player.process.end_ns = MAX(player.latest_ns, timebase_ns(&recording->timebase, recording->end_tick));
    spans_finish(&player);
    gpu_finish(&player);
    total_up(&player);
    deliver(&player, process_end, &player.process);
    array_free(&queue);
    player_free(&player);
}

int64_t timeline_retire(struct recording *recording, struct sink *sink, uint32_t first_wanted)
{
    if (flock(recording->directory, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return -EWOULDBLOCK;
    struct player player;
    struct sink *const sinks[] = {sink, NULL};
    heap queue = {0};
    player_start(&player, recording, sinks);
    queue_threads(&player, &queue);

    uint64_t horizon = 0;
    array_each (extent, &recording->extents)
        horizon = extent->segment < first_wanted ? MAX(horizon, extent->last_tick) : horizon;
    play_until(&player, &queue, horizon, horizon);

    uint32_t first_needed = first_wanted;
    array_each (stream, &player.streams)
        first_needed = MIN(first_needed, cursor_oldest_segment(&stream->cursor));
    player.first_segment = first_needed;
    player.retired_bytes += bytes_in_segments_before(recording, first_needed);
    player.process.retired_until_ns = MAX(player.process.retired_until_ns, timebase_ns(&recording->timebase, horizon));
    player.last_launcher_id = player.last_launcher ? player.last_launcher->id : 0;
    int error = checkpoint_save(&player);
    array_free(&queue);
    player_free(&player);
    return error ? error : (int64_t)first_needed;
}
