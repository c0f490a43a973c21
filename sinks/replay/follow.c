/* Takes a process's events into the graph. */
#include "sinks/replay/follow.h"

#include "sinks/labels/sample_entries.h"
#include "sinks/replay/bounds.h"
#include "sinks/replay/calls.h"
#include "sinks/replay/checkpoint.h"
#include "sinks/replay/collectives.h"
#include "sinks/replay/intervals.h"
#include "sinks/replay/naming.h"
#include "sinks/replay/results.h"
#include "sinks/replay/sampled.h"
#include "sinks/replay/settle.h"
#include "sinks/replay/stack_causes.h"
#include "sinks/replay/threads.h"
#include "sinks/replay/turns.h"
#include "sinks/replay/work.h"

static struct process_replay *replay_of(struct sink *sink)
{
    return (struct process_replay *)sink;
}

/* --- Threads --- */

static struct host_thread *meet_thread(struct process_replay *replay, const struct thread_view *view,
                                       struct span *was_in, int64_t ns, bool was_idle)
{
    if (unlikely(replay->closed_ns > 0) && was_idle)
        bounds_skip_uncaptured(replay, ns, false);
    struct host_thread *thread = replay->lead;
    if (!thread || thread->tid != view->tid)
        thread = threads_find(replay, view->tid, naming_zone(replay, row_of(replay, was_in))->place, ns);
    if (!thread->view) {
        thread->view = view;
        thread->is_helper = thread != replay->lead && name_means(view->name, MEANS_BACKWARD_THREAD);
    }
    if (ns - thread->event_ns >= SILENCE_NS || thread->was_working)
        threads_wake(replay, thread, ns, was_idle);
    if (replay->frame.begins) {
        replay->lead = thread;
        thread->is_helper = false;
        thread->close_launches = 0;
        bounds_pass_frame_edge(replay, thread->call.level ? thread->node : threads_cut(replay, thread, ns));
    }
    return replay->cached = thread;
}

/* Brings the thread up to an event, but for the time since its last one. */
static inline struct host_thread *thread_at(struct process_replay *replay, const struct thread_view *view,
                                            struct span *was_in, int64_t ns)
{
    struct host_thread *thread = replay->cached;
    if (likely(thread && thread->view == view && ns - thread->event_ns < SILENCE_NS))
        return thread;
    return meet_thread(replay, view, was_in, ns, !was_in);
}

static inline void enter_zone(struct process_replay *replay, struct host_thread *thread, uint32_t zone)
{
    thread->zone = zone;
    if (unlikely(thread->makes_input && zone != WHOLE_RUN))
        thread->place = naming_input_zone(replay, zone);
    else if (unlikely(thread->is_helper || (zone == WHOLE_RUN && thread != replay->lead)))
        thread->place = naming_helper_zone(replay, zone, thread->outer_zone);
    else
        thread->place = naming_zone(replay, zone)->place;
}

COLD static void begin_range(struct process_replay *replay, const struct thread_view *view, struct span *range,
                             struct span *parent)
{
    bool is_collective = naming_zone(replay, row_of(replay, range))->role & ZONE_IS_COLLECTIVE;
    if (!is_collective && !replay->frame.begins)
        return;
    struct host_thread *thread = thread_at(replay, view, parent, range->begin_ns);
    if (is_collective)
        collectives_begin_range(replay, thread, range);
}

/* --- Events --- */

static __attribute__((noinline)) void begin_any_span(struct sink *sink, const struct thread_view *view,
                                                     struct span *span, struct span *parent)
{
    struct process_replay *replay = replay_of(sink);
    int64_t ns = span->begin_ns;
    if (is_outside(replay, ns))
        return;
    if (unlikely(span->kind == SPAN_RANGE)) {
        begin_range(replay, view, span, parent);
        return;
    }
    struct host_thread *thread = thread_at(replay, view, span->flags & SPAN_BORROWS_ZONE ? NULL : parent, ns);
    if (likely(!thread->call.level)) {
        threads_charge(replay, thread, ns);
        thread->event_ns = ns;
    }
    if (unlikely(span->kind == SPAN_CALL)) {
        calls_begin(replay, thread, span);
    } else if (likely(!thread->call.level)) {
        uint32_t zone = row_of(replay, span);
        unsigned role = naming_zone(replay, zone)->role;
        if (unlikely(role & ZONE_IS_BACKWARD))
            thread->is_helper = thread != replay->lead;
        if (unlikely(role & ZONE_IS_COLLECTIVE))
            collectives_begin_zone(replay, thread, span);
        enter_zone(replay, thread, zone);
        thread->polling = 0;
    }
}

static __attribute__((noinline)) void end_any_span(struct sink *sink, const struct thread_view *view, struct span *span,
                                                   struct span *parent)
{
    struct process_replay *replay = replay_of(sink);
    int64_t ns = span->end_ns;
    if (is_outside(replay, ns))
        return;
    if (unlikely(!view)) {
        collectives_end_range(replay, span);
        return;
    }
    struct host_thread *thread = thread_at(replay, view, span, ns);
    if (unlikely(span->kind == SPAN_CALL)) {
        calls_end(replay, thread, span);
        settle_make_room(replay->group);
    } else if (unlikely(thread->collective)) {
        collectives_end_zone(replay, thread, span);
    }
    if (unlikely(thread->call.level))
        return;
    threads_charge(replay, thread, ns);
    thread->event_ns = ns;
    if (likely(!(span->flags & SPAN_CROSSED)))
        enter_zone(replay, thread, row_of(replay, parent));
    /* Calls come far more often than samples, so the time between them goes to the last function that was seen. */
    if (span->kind == SPAN_CALL && thread->sampled_place && ns - thread->sampled_ns < SAMPLE_LASTS_NS &&
        graph_place(replay->graph, thread->sampled_place)->key.zone ==
            graph_place(replay->graph, thread->place)->key.zone)
        thread->place = thread->sampled_place;
}

/* Nearly all zones only move a busy thread to a place where it has been before. Returns whether this one did. */
HOT_INLINE bool move_quickly(struct process_replay *replay, const struct thread_view *view, int64_t ns, uint32_t zone)
{
    struct host_thread *thread = replay->cached;
    if (unlikely(!thread || thread->view != view || (uint64_t)(ns - thread->charged_ns) >= SILENCE_NS ||
                 thread->event_ns != thread->charged_ns || ns >= replay->until_ns || replay->last_launch ||
                 thread->call.level || thread->collective || thread->is_helper || thread->makes_input ||
                 zone >= replay->zones.count))
        return false;
    const struct meaning *meaning = &replay->zones.items[zone];
    uint32_t slot = graph_place(replay->graph, thread->place)->slot;
    if (unlikely(!meaning->is_known || meaning->role || slot >= thread->pending.count ||
                 thread->pending.items[slot].place != thread->place))
        return false;
    thread->pending.items[slot].ns += ns - thread->charged_ns;
    thread->charged_ns = thread->event_ns = ns;
    thread->zone = zone;
    thread->place = meaning->place;
    return true;
}

static void span_begin(struct sink *sink, const struct thread_view *view, struct span *span, struct span *parent)
{
    if (span->kind != SPAN_ZONE || !move_quickly(replay_of(sink), view, span->begin_ns, notes_of(span)->zone))
        begin_any_span(sink, view, span, parent);
}

static void span_end(struct sink *sink, const struct thread_view *view, struct span *span, struct span *parent)
{
    if (span->kind != SPAN_ZONE || span->flags & SPAN_CROSSED ||
        !move_quickly(replay_of(sink), view, span->end_ns, parent ? notes_of(parent)->zone : WHOLE_RUN))
        end_any_span(sink, view, span, parent);
}

static void mark(struct sink *sink, const struct thread_view *view, int64_t ns, struct label label,
                 struct payload payload, const struct arguments *arguments)
{
    (void)label;
    (void)payload;
    (void)arguments;
    struct process_replay *replay = replay_of(sink);
    if (replay->frame.begins)
        meet_thread(replay, view, NULL, ns, false);
}

static void gpu_work(struct sink *sink, const struct gpu_event *event)
{
    struct process_replay *replay = replay_of(sink);
    int64_t launch_ns = event->launch ? event->launch->begin_ns : event->begin_ns;
    if (event->begin_ns < replay->from_ns || launch_ns >= replay->until_ns)
        return;
    if (!replay->has_begun)
        threads_find(replay, replay->totals->pid, naming_zone(replay, WHOLE_RUN)->place, event->begin_ns);
    if (replay->frame.begins) /* a kernel inside a graph makes them */
        bounds_pass_frame_edge(replay, replay->totals->latest_gpu);
    work_add(replay, event);
    settle_make_room(replay->group);
}

static void observation(struct sink *sink, const struct observation *observed)
{
    struct process_replay *replay = replay_of(sink);
    struct sample sample;
    if (!sample_or_turn_read(observed, &sample) || is_outside(replay, observed->ns))
        return;
    if (sample.turn) {
        if (!threads_id_of(&sample))
            return;
        if (!replay->lead || !replay->lead->links.is_followed)
            bounds_skip_uncaptured(replay, observed->ns, true);
        turns_add(replay, observed, &sample);
        return;
    }
    bounds_skip_uncaptured(replay, observed->ns - (int64_t)sample.ns - sample.queued_ns, true);
    replay->sampled_ns = observed->ns;
    if (replay->frame.begins && replay->follower.stats->sampled.cycle.steps) { /* this sample makes the frame */
        replay->lead = threads_find(replay, sample.tid, naming_zone(replay, WHOLE_RUN)->place, replay->frame.ns);
        bounds_pass_frame_edge(replay, replay->lead->call.level ? replay->lead->node
                                                                : threads_cut(replay, replay->lead, replay->frame.ns));
    }
    sampled_add(replay, observed, sample);
}

static void thread_end(struct sink *sink, const struct thread_view *view)
{
    threads_end(replay_of(sink), view->tid);
}

/* --- The process --- */

static void archive(struct sink *sink, struct archive *archive)
{
    struct process_replay *replay = replay_of(sink);
    struct replay_totals *totals = replay->totals;
    const struct process_stats *stats = replay->follower.stats;
    if (!archive->loading) {
        bounds_end_intervals(replay, MIN(stats->process->retired_until_ns, replay->until_ns), true);
        bounds_settle(replay->group);
    }
    totals_archive(totals, &replay->graph->places, stats->tables.zones.rows.count, archive);
    if (archive->failed)
        totals_clear(totals);
    totals->retired = totals->sums;
    if (totals->sums.has_started)
        totals->steady_interval_ns = totals->steady_from_ns = replay->from_ns;
}

static void process_begin(struct sink *sink, const struct process *process)
{
    struct process_replay *replay = replay_of(sink);
    struct run_replay *run = replay->follower.state;
    const struct process_stats *stats = replay->follower.stats;
    if (!run->playing)
        run->playing = memory_new(sizeof *run->playing);
    replay->group = run->playing;
    replay->graph = &replay->group->graph;
    replay->graph->places.further_fixes_of = replay->further_fixes_of;
    replay->matched_changes = &run->matched_changes;
    replay->from_ns = MAX(MAX(process->begin_ns, process->retired_until_ns), stats->from_ns);
    replay->until_ns = stats->until_ns;
    replay->counted_from_ns = replay->from_ns;
    replay->closed_ns =
        (int64_t)MIN((double)stats->recording->closed_ticks * process->ns_per_tick, (double)TIME_LIMIT_NS);
    replay->has_met = replay->from_ns > process->begin_ns;
    struct replay_totals *totals = replay->totals = rank_group_add(replay->group, process->rank, process->begin_ns);
    totals->pid = process->pid;
    totals->is_sampled = process->companion;
    totals->life_ns = process->life_ns;
    const char *cores = process->companion ? dictionary_fact(process->companion, FACT_SAMPLING, SAMPLING_CORES) : NULL;
    replay->cores = cores ? (int)MAX(MIN(strtol(cores, NULL, 10), INT32_MAX), 0) : 0;
    totals->from_ns = totals->edge_ns = replay->from_ns;
    totals->has_gpu_data = has_gpu_data(process);
    totals->is_only_observed = process->is_only_observed;
    naming_zone(replay, WHOLE_RUN);
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct process_replay *replay = replay_of(sink);
    struct replay_totals *totals = replay->totals;
    const struct process_stats *stats = replay->follower.stats;
    bounds_end_intervals(replay, bounds_captured_end(replay, process->end_ns), false);
    totals->has_ended = true;
    totals->is_blocked = false;
    totals->lead_key = replay->lead ? replay->lead->links.key : 0;
    stack_causes_finish(replay);
    totals->lacks_history = replay->follower.lacks_history;
    totals->sums.zones += zones_count_of_work(stats);
    results_note_process(totals, replay->graph, stats);
}

static void close_replay(struct sink *sink)
{
    struct process_replay *replay = replay_of(sink);
    struct run_replay *run = replay->follower.state;
    threads_free(replay);
    calls_free(replay);
    array_free(&replay->zones);
    array_free(&replay->kernel_kinds);
    map_free(&replay->zone_names);
    map_free(&replay->stack_changes);
    stacks_free(&replay->stacks);
    compiles_free(&replay->compiles);
    array_free(&replay->charged_stacks);
    array_free(&replay->go_stacks);
    map_free(&replay->open_ranges);
    if (--replay->group->playing)
        return;
    bounds_settle(replay->group);
    graph_free_nodes(replay->graph);
    results_take_group(run, replay->follower.stats->report);
}

struct follower *replay_follow(fix_set (*further_fixes_of)(const struct place *place))
{
    struct process_replay *replay = memory_new(sizeof *replay);
    replay->further_fixes_of = further_fixes_of;
    replay->follower = (struct follower){
        .sink = {.close = close_replay,
                 .process_begin = process_begin,
                 .span_begin = span_begin,
                 .span_end = span_end,
                 .mark = mark,
                 .gpu_work = gpu_work,
                 .observation = observation,
                 .reset = bounds_reset,
                 .thread_end = thread_end,
                 .process_end = process_end,
                 .archive = archive},
        .frame_begin = bounds_frame_begin,
        .frame_end = bounds_frame_end,
    };
    return &replay->follower;
}
