#include "core/read/playback.h"

#include "core/control.h"
#include "core/log.h"
#include "core/read/checkpoint.h"
#include "core/read/early_marks.h"
#include "core/read/gpu_join.h"
#include "core/read/observations.h"
#include "core/read/spans.h"
#include "core/samples.h"

#include <sys/wait.h>

static const char *run_fact(struct player *player, enum run_fact key, const char *otherwise)
{
    const char *text = dictionary_fact(player->process.dictionary, FACT_RUN, key);
    return text ? text : otherwise;
}

/* A companion's own ending is that of its sampler. */
static void read_ending(struct process *process)
{
    const char *status = dictionary_fact(process->companion, FACT_SAMPLING, SAMPLING_EXIT);
    const char *stop = dictionary_fact(process->companion, FACT_SAMPLING, SAMPLING_WAS_STOPPED);
    process->status = status ? (int)strtol(status, NULL, 10) & UINT16_MAX : -1;
    if (!process->is_only_observed)
        return;
    if (status)
        process->ending = WIFSIGNALED(process->status) ? ENDING_DIED : ENDING_EXITED;
    else if (stop)
        process->ending = strcmp(stop, "running") == 0 ? ENDING_RUNNING : ENDING_DIED;
}

static void player_init(struct player *player, struct recording *recording)
{
    bool is_companion = recording_is_companion(recording);
    *player = (struct player){.recording = recording,
                              .own.recording = is_companion ? NULL : recording,
                              .companion.recording = is_companion ? recording : recording->companion};
    struct process *process = &player->process;
    process->dictionary = &recording->dictionary;
    process->status = -1;
    process->companion = player->companion.recording ? &player->companion.recording->dictionary : NULL;
    process->is_only_observed = is_companion;
    process->observer_died = process->companion && player->companion.recording->ending == ENDING_DIED;
    if (process->companion)
        process->unstored_samples = player->companion.recording->unstored_samples;
    process->pid = recording->identity.pid;
    process->rank = (int)strtol(run_fact(player, RUN_RANK, "-1"), NULL, 10);
    process->program = run_fact(player, RUN_PROGRAM, "process");
    process->command = run_fact(player, RUN_COMMAND, "");
    process->host = run_fact(player, RUN_HOST, "");
    process->gpu = run_fact(player, RUN_GPU, GPU_NOT_USED);
    process->ending = recording->ending;
    if (process->companion)
        read_ending(process);
    process->ns_per_tick = recording->timebase.ns_per_tick;
    player->latest_ns = process->begin_ns = recording_begin_ns(recording);
}

static void source_free(struct source *source)
{
    array_each (stream, &source->streams) {
        array_each (span, &stream->view.stack) {
            lineage_release(span->lineage);
            free(span->arguments);
        }
        array_free(&stream->view.stack);
        cursor_free(&stream->cursor);
        free(stream->kernel_name);
    }
    array_free(&source->streams);
    if (source->recording)
        recording_rest(source->recording);
}

void playback_free(struct player *player)
{
    for (struct sink **sink = player->sinks; *sink; sink++) {
        if ((*sink)->close)
            (*sink)->close(*sink);
    }
    source_free(&player->own);
    source_free(&player->companion);
    struct span *range;
    map_each (range, &player->ranges)
        free(range->arguments);
    map_free(&player->ranges);
    array_free(&player->holes);
    map_free(&player->threads);
    array_free(&player->backward_names);
    array_free(&player->queue);
    gpu_free(player);
}

static int compare_stream_ids(const void *left, const void *right)
{
    return COMPARE(((const struct stream_reader *)left)->id, ((const struct stream_reader *)right)->id);
}

/* Segments that the checkpoint covers may outlast it, after a kill. */
static void forget_retired_extents(struct source *source)
{
    struct recording *recording = source->recording;
    size_t kept = 0;
    array_each (extent, &recording->extents) {
        if (extent->segment >= source->first_segment)
            recording->extents.items[kept++] = *extent;
    }
    recording->extents.count = kept;
}

/* Gives each stream its extents, adding the streams that the checkpoint did not know. */
static void attach_streams(struct source *source, int64_t begin_ns)
{
    struct recording *recording = source->recording;
    size_t known = source->streams.count;
    array_sort(&source->streams, compare_stream_ids);
    for (size_t first = 0, end = 0; first < recording->extents.count; first = end) {
        const struct extent *extent = &recording->extents.items[first];
        while (end < recording->extents.count && recording->extents.items[end].stream == extent->stream)
            end++;
        struct stream_reader fresh = {.id = extent->stream, .view = {extent->tid, .last_ns = begin_ns}};
        struct stream_reader *stream =
            known ? bsearch(&fresh, source->streams.items, known, sizeof fresh, compare_stream_ids) : NULL;
        if (!stream) {
            stream = array_push(&source->streams);
            *stream = fresh;
        }
        stream->cursor.extent = extent;
        stream->cursor.extents_end = extent + (end - first);
    }
}

/* A stream waits its turn under its first block's tick, so that only those that are under way hold a buffer. */
static void queue_streams(struct player *player, struct source *source)
{
    if (!source->recording)
        return;
    forget_retired_extents(source);
    attach_streams(source, player->process.begin_ns);
    array_each (stream, &source->streams) {
        stream->cursor.recording = source->recording;
        bool holds_marks = player->process.is_only_observed && stream->view.tid == CONTROL_TID;
        stream->is_observer = source == &player->companion && !holds_marks;
        if (!stream->is_observer && stream->id == player->last_launcher_id)
            player->last_launcher = stream;
        if (!stream->is_observer && stream->view.tid == GPU_STREAM_TID)
            player->gpu.stream = stream;
        else if (stream->cursor.extent)
            heap_push(&player->queue, stream->cursor.extent->first_tick, stream);
    }
}

static int64_t last_ns_of(struct recording *recording)
{
    uint64_t last = 0;
    array_each (extent, &recording->extents)
        last = MAX(last, MAX(extent->first_tick, extent->last_tick));
    return timebase_ns(&recording->timebase, MIN(last, recording->end_tick));
}

int64_t playback_last_ns(struct recording *recording)
{
    return MAX(last_ns_of(recording), recording->companion ? last_ns_of(recording->companion) : 0);
}

void playback_start(struct player *player, struct recording *recording, struct sink *const *sinks,
                    struct run_extent run)
{
    early_marks_adopt(recording);
    player_init(player, recording);
    struct archive archive = {0};
    bool resumes = checkpoint_load(player, &archive);
    if (archive.failed) {
        recording_note_damage(recording, "its checkpoint is unreadable");
        playback_free(player);
        player_init(player, recording);
        resumes = false;
    }
    player->process.run_begin_ns = run.begin_ns;
    player->process.life_ns = MAX(playback_last_ns(recording) - player->process.begin_ns, 0);
    player->process.is_step = player->process.rank < 0 && player->process.life_ns < run.longest_life_ns / 2;
    player->process.retired = player->delivered;
    queue_streams(player, &player->own);
    queue_streams(player, &player->companion);
    for (size_t index = 0; index < SINKS_MAX && sinks[index]; index++) {
        struct sink *sink = sinks[index];
        player->sinks[index] = sink->open ? sink->open(sink, &player->process, recording) : sink;
    }
    deliver(player, process_begin, &player->process);
    if (resumes)
        deliver(player, archive, &archive);
    if (archive.failed)
        recording_note_damage(recording, "its checkpoint is unreadable");
    array_free(&archive.bytes);
    array_each (stream, player_threads(player)) {
        if (stream->begun && !stream->ended)
            spans_begin_thread(player, stream);
    }
}

bool playback_next_tick(struct player *player, uint64_t *tick)
{
    *tick = UINT64_MAX;
    gpu_next_tick(player, tick);
    if (player->queue.count && player->queue.items[0].key <= player->recording->end_tick)
        *tick = MIN(*tick, player->queue.items[0].key);
    return *tick != UINT64_MAX;
}

/* GPU records may be stamped after the recording's end, but threads are cut there. */
void playback_advance(struct player *player, uint64_t last_tick)
{
    heap *queue = &player->queue;
    uint64_t last_thread_tick = MIN(last_tick, player->recording->end_tick);
    for (;;) {
        uint64_t gpu_tick = UINT64_MAX;
        bool gpu_is_due = gpu_next_tick(player, &gpu_tick) && gpu_tick <= last_tick;
        bool thread_is_due = queue->count && queue->items[0].key <= last_thread_tick;
        if (gpu_is_due && (!thread_is_due || gpu_tick < queue->items[0].key)) {
            gpu_play_next(player);
        } else if (thread_is_due) {
            struct stream_reader *stream = queue->items[0].value;
            heap_pop(queue);
            uint64_t turn_ends = MIN(last_thread_tick, queue->count ? queue->items[0].key : UINT64_MAX);
            turn_ends = gpu_is_due ? MIN(turn_ends, gpu_tick) : turn_ends;
            if ((stream->is_observer ? observations_play : spans_play)(player, stream, turn_ends))
                heap_push(queue, stream->cursor.tick, stream);
        } else {
            return;
        }
    }
}

uint64_t source_bytes_before(const struct source *source, uint32_t segment)
{
    uint64_t bytes = 0;
    array_each (extent, &source->recording->extents)
        bytes += extent->segment < segment ? extent->size : 0;
    return bytes;
}

/* Returns the damage, or NULL. */
static const char *check_source(const struct source *source)
{
    struct recording *recording = source->recording;
    if (!recording)
        return NULL;
    if (source->retired_bytes + source_bytes_before(source, UINT32_MAX) < recording->drained_bytes)
        recording_note_damage(recording, "part of its segments is missing");
    if (recording->dictionary.damaged)
        recording_note_damage(recording, "names are lost");
    if (recording->read_error)
        log_warn("cannot read all of %s: %s", recording->path, error_text(recording->read_error));
    else if (recording->damage)
        log_warn("%s is damaged (%s); using its good part", recording->path, recording->damage);
    return recording->damage;
}

static void total_up(struct player *player)
{
    struct process *process = &player->process;
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        process->losses[loss] += player->recording->losses[loss];
    process->losses[LOSS_DROPPED] += process->losses[LOSS_GPU_DROPPED] + process->losses[LOSS_GPU_BAD_TIMES];
    process->emitted = player->delivered + process->losses[LOSS_DROPPED];
    const char *own = check_source(&player->own), *companions = check_source(&player->companion);
    process->damage = own ? own : companions;
}

static int64_t uncaptured_ns(struct player *player)
{
    struct recording *recording = player->recording;
    const struct process *process = &player->process;
    double ns = (double)recording->closed_ticks * process->ns_per_tick;
    if (recording->window_closed_tick)
        ns += (double)MAX(process->end_ns - timebase_ns(&recording->timebase, recording->window_closed_tick), 0);
    return (int64_t)MIN(ns, (double)(process->end_ns - process->begin_ns));
}

void playback_finish(struct player *player)
{
    struct recording *recording = player->recording;
    playback_advance(player, UINT64_MAX);
    player->process.end_ns = player->latest_ns;
    if (recording->end_tick != UINT64_MAX)
        player->process.end_ns = MAX(player->latest_ns, timebase_ns(&recording->timebase, recording->end_tick));
    player->process.uncaptured_ns = uncaptured_ns(player);
    spans_finish(player);
    gpu_finish(player);
    total_up(player);
    deliver(player, process_end, &player->process);
}
