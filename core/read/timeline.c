#include "core/read/timeline.h"

#include "core/read/playback.h"

#define PROGRESS_STEPS 200
/* How far one rank may get ahead of the others. Taking turns at every record would cost more than playing it. */
#define TURN_NS 20000

struct playing {
    int64_t run_begin_ns;
    void (*progress)(double share);
    double done, whole; /* in recordings */
};

static int64_t last_ns_of(struct recording *recording)
{
    uint64_t last = 0;
    array_each (extent, &recording->extents)
        last = MAX(last, MAX(extent->first_tick, extent->last_tick));
    return timebase_ns(&recording->timebase, MIN(last, recording->end_tick));
}

static void queue_player(heap *queue, struct player *player)
{
    uint64_t tick;
    if (playback_next_tick(player, &tick))
        heap_push(queue, timebase_ns(&player->recording->timebase, tick), player);
}

/* Plays the process that is furthest behind, until it has passed the next one or `step_ns` are done. */
static void take_turn(heap *queue, int64_t step_ns)
{
    struct heap_item first = queue->items[0];
    struct player *player = first.value;
    heap_pop(queue);
    uint64_t tick,
        ns = queue->count ? MIN(queue->items[0].key - first.key + TURN_NS, (uint64_t)step_ns) : (uint64_t)step_ns;
    playback_next_tick(player, &tick);
    uint64_t ticks = (uint64_t)MIN((double)ns / MAX(player->process.ns_per_tick, 1e-3), 0x1p62);
    playback_advance(player, tick + MIN(ticks, UINT64_MAX - tick));
    queue_player(queue, player);
}

static void play_together(struct playing *playing, struct recording *const *recordings, size_t count,
                          struct sink *const *sinks)
{
    struct player *players = memory_new(count * sizeof *players);
    heap queue = {0};
    int64_t first_ns = INT64_MAX, last_ns = 0;
    for (size_t index = 0; index < count; index++) {
        playback_start(&players[index], recordings[index], sinks, playing->run_begin_ns);
        queue_player(&queue, &players[index]);
        first_ns = MIN(first_ns, players[index].process.begin_ns);
        last_ns = MAX(last_ns, last_ns_of(recordings[index]));
    }
    int64_t length_ns = MAX(last_ns - first_ns, 1), step_ns = MAX(length_ns / PROGRESS_STEPS, TURN_NS);
    for (int64_t shown_ns = first_ns; queue.count; take_turn(&queue, step_ns)) {
        int64_t ns = MIN((int64_t)queue.items[0].key, last_ns);
        if (playing->progress && ns >= shown_ns + step_ns) {
            shown_ns = ns;
            playing->progress((playing->done + (double)count * (double)(ns - first_ns) / (double)length_ns) /
                              playing->whole);
        }
    }
    for (size_t index = 0; index < count; index++) {
        playback_finish(&players[index]);
        playback_free(&players[index]);
    }
    playing->done += (double)count;
    array_free(&queue);
    free(players);
}

static bool is_rank(struct recording *recording)
{
    return dictionary_fact(&recording->dictionary, FACT_RUN, RUN_RANK) != NULL;
}

/* Sinks that take one process at a time get a pass of their own. */
static void play_ranks(struct playing *playing, struct recording *const *recordings, size_t count,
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
    struct playing playing = {INT64_MAX, progress, 0, (double)count};
    for (size_t index = 0; index < count; index++)
        playing.run_begin_ns = MIN(playing.run_begin_ns, recording_begin_ns(recordings[index]));
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && is_rank(recordings[first]) && is_rank(recordings[end]);)
            end++;
        (end - first > 1 ? play_ranks : play_together)(&playing, recordings + first, end - first, sinks);
    }
}
