#include "core/read/timeline.h"

#include "core/meanings.h"
#include "core/read/playback.h"

#define PROGRESS_STEPS 200
/* How far one rank may get ahead of the others. Taking turns at every record would cost more than playing it.
 * Sampled processes wake each other, and so keep exact order. */
#define TURN_NS 20000
#define MOST_DONE_WAITING 128

struct playing {
    struct run_extent run;
    void (*progress)(double share);
    double done, whole; /* in recordings */
};

static bool queue_player(heap *queue, struct player *player)
{
    uint64_t tick;
    bool has_more = playback_next_tick(player, &tick);
    if (has_more)
        heap_push(queue, timebase_ns(&player->recording->timebase, tick), player);
    return has_more;
}

/* Plays the process that is furthest behind, until it has passed the next one or `step_ns` are done. Returns whether
 * it has more. */
static bool take_turn(heap *queue, int64_t step_ns)
{
    struct heap_item first = queue->items[0];
    struct player *player = first.value;
    heap_pop(queue);
    uint64_t tick, lead_ns = player->process.companion ? 0 : TURN_NS;
    uint64_t ns = queue->count ? MIN(queue->items[0].key - first.key + lead_ns, (uint64_t)step_ns) : (uint64_t)step_ns;
    playback_next_tick(player, &tick);
    uint64_t ticks = (uint64_t)MIN((double)ns / MAX(player->process.ns_per_tick, 1e-3), 0x1p62);
    playback_advance(player, tick + MIN(ticks, UINT64_MAX - tick));
    return queue_player(queue, player);
}

static bool is_sampled(struct recording *recording)
{
    return recording->companion || recording_is_companion(recording);
}

/* Processes that meet at barriers are ranks in all but name. */
static bool is_rank(struct recording *recording)
{
    struct dictionary *dictionary = &recording->dictionary;
    bool is_one = dictionary_fact(dictionary, FACT_RUN, RUN_RANK);
    for (name_id id = 0; !is_one && !is_sampled(recording) && id < dictionary->offsets.count; id++)
        is_one =
            dictionary_entry(dictionary, id, ENTRY_TEXT) && name_means(dictionary_text(dictionary, id), MEANS_BARRIER);
    return is_one;
}

static void finish(struct player *player)
{
    playback_finish(player);
    playback_free(player);
    player->recording = NULL;
}

/* A build has thousands of processes, so each is started when its time comes, and finished early once many are done.
 * Otherwise they finish in order. Ranks all start at once, so that the sinks know how many there are. */
static void play_together(struct playing *playing, struct recording *const *recordings, size_t count,
                          struct sink *const *sinks)
{
    struct player *players = memory_new(count * sizeof *players);
    heap queue = {0};
    int64_t first_ns = INT64_MAX, last_ns = 0;
    for (size_t index = 0; index < count; index++) {
        heap_push(&queue,
                  count > 1 && is_rank(recordings[index]) ? index : (uint64_t)recording_begin_ns(recordings[index]),
                  &players[index]);
        first_ns = MIN(first_ns, recording_begin_ns(recordings[index]));
        last_ns = MAX(last_ns, playback_last_ns(recordings[index]));
    }
    int64_t length_ns = MAX(last_ns - first_ns, 1), step_ns = MAX(length_ns / PROGRESS_STEPS, TURN_NS);
    size_t done = 0;
    for (int64_t shown_ns = first_ns; queue.count;) {
        struct player *player = queue.items[0].value;
        int64_t ns = MIN((int64_t)queue.items[0].key, last_ns);
        if (!player->recording) {
            heap_pop(&queue);
            playback_start(player, recordings[player - players], sinks, playing->run);
            queue_player(&queue, player);
        } else if (!take_turn(&queue, step_ns) && player->process.is_step && ++done > MOST_DONE_WAITING) {
            finish(player);
        }
        if (playing->progress && ns >= shown_ns + step_ns) {
            shown_ns = ns;
            playing->progress((playing->done + (double)count * (double)(ns - first_ns) / (double)length_ns) /
                              playing->whole);
        }
    }
    for (size_t index = 0; index < count; index++) {
        if (players[index].recording)
            finish(&players[index]);
    }
    playing->done += (double)count;
    array_free(&queue);
    free(players);
}

/* Ranks and the processes that were sampled may have waited for each other. */
static bool may_wait(struct recording *recording)
{
    return is_sampled(recording) || is_rank(recording);
}

/* Sinks that take one process at a time get a pass of their own. */
static void play_group(struct playing *playing, struct recording *const *recordings, size_t count,
                       struct sink *const *sinks)
{
    struct sink *together[SINKS_MAX + 1] = {0}, *in_turn[SINKS_MAX + 1] = {0};
    for (size_t index = 0, joint = 0, single = 0; index < SINKS_MAX && sinks[index]; index++) {
        const struct sink *sink = sinks[index];
        bool takes_events = sink->span_begin || sink->span_end || sink->observation || sink->process_begin;
        *(sink->open || !takes_events ? &together[joint++] : &in_turn[single++]) = sinks[index];
    }
    bool is_joint = false;
    for (struct sink **sink = together; *sink; sink++)
        is_joint |= (*sink)->open != NULL;
    if (is_joint && in_turn[0])
        playing->whole += (double)count;
    for (size_t index = 0; index < count && (in_turn[0] || !is_joint); index++)
        play_together(playing, recordings + index, 1, is_joint ? in_turn : sinks);
    if (is_joint)
        play_together(playing, recordings, count, together);
}

void timeline_play_all(struct recording *const *recordings, size_t count, struct sink *const *sinks,
                       void (*progress)(double share))
{
    struct playing playing = {{.begin_ns = INT64_MAX}, progress, 0, (double)count};
    for (size_t index = 0; index < count; index++) {
        int64_t begin_ns = recording_begin_ns(recordings[index]);
        playing.run.begin_ns = MIN(playing.run.begin_ns, begin_ns);
        playing.run.longest_life_ns = MAX(playing.run.longest_life_ns, playback_last_ns(recordings[index]) - begin_ns);
    }
    for (size_t index = 0; index < SINKS_MAX && sinks[index]; index++) {
        if (sinks[index]->survey)
            sinks[index]->survey(sinks[index], recordings, count);
    }
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && may_wait(recordings[first]) && may_wait(recordings[end]);)
            end++;
        (end - first > 1 ? play_group : play_together)(&playing, recordings + first, end - first, sinks);
    }
}
