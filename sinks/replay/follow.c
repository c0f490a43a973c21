/* Takes a process's events into the graph. */
#include "sinks/replay/follow.h"

#include "sinks/replay/bounds.h"
#include "sinks/replay/calls.h"
#include "sinks/replay/laps.h"
#include "sinks/replay/meetings.h"
#include "sinks/replay/naming.h"
#include "sinks/replay/results.h"
#include "sinks/replay/sampled.h"
#include "sinks/replay/threads.h"
#include "sinks/replay/work.h"
#include "sinks/samples/entries.h"

#define SAMPLE_LASTS_NS (50 * NS_PER_MS)

static struct actor *actor_of(struct sink *sink)
{
    return (struct actor *)sink;
}

/* --- Threads --- */

static struct host_thread *meet_thread(struct actor *actor, const struct thread_view *view, struct span *was_in,
                                       int64_t ns, bool was_idle)
{
    if (unlikely(actor->closed_ns > 0) && was_idle)
        bounds_skip_uncaptured(actor, ns, false);
    struct host_thread *thread = actor->lead;
    if (!thread || thread->tid != view->tid)
        thread = threads_find(actor, view->tid, naming_zone(actor, row_of(actor, was_in))->place, ns);
    if (!thread->view) {
        thread->view = view;
        thread->is_helper = thread != actor->lead && strncmp(view->name, "pt_autograd", strlen("pt_autograd")) == 0;
    }
    if (ns - thread->event_ns >= SILENCE_NS || thread->was_working)
        threads_wake(actor, thread, ns, was_idle);
    if (actor->frame.begins) {
        actor->lead = thread;
        thread->is_helper = false;
        thread->close_launches = 0;
        bounds_pass_frame_edge(actor, thread->call.level ? thread->node : threads_cut(actor, thread, ns));
    }
    return actor->cached = thread;
}

/* Brings the thread up to an event, but for the time since its last one. */
static inline struct host_thread *thread_at(struct actor *actor, const struct thread_view *view, struct span *was_in,
                                            int64_t ns)
{
    struct host_thread *thread = actor->cached;
    if (likely(thread && thread->view == view && ns - thread->event_ns < SILENCE_NS))
        return thread;
    return meet_thread(actor, view, was_in, ns, !was_in);
}

static inline void enter_zone(struct actor *actor, struct host_thread *thread, uint32_t zone)
{
    thread->zone = zone;
    if (unlikely(thread->is_helper || (zone == WHOLE_RUN && thread != actor->lead)))
        thread->place = naming_helper_zone(actor, zone, thread->outer_zone);
    else
        thread->place = naming_zone(actor, zone)->place;
}

COLD static void begin_range(struct actor *actor, const struct thread_view *view, struct span *range,
                             struct span *parent)
{
    bool is_collective = naming_zone(actor, row_of(actor, range))->role & ZONE_IS_COLLECTIVE;
    if (!is_collective && !actor->frame.begins)
        return;
    struct host_thread *thread = thread_at(actor, view, parent, range->begin_ns);
    if (is_collective)
        meetings_begin_range(actor, thread, range);
}

/* --- Events --- */

static __attribute__((noinline)) void begin_any_span(struct sink *sink, const struct thread_view *view,
                                                     struct span *span, struct span *parent)
{
    struct actor *actor = actor_of(sink);
    int64_t ns = span->begin_ns;
    if (is_outside(actor, ns))
        return;
    if (unlikely(span->kind == SPAN_RANGE)) {
        begin_range(actor, view, span, parent);
        return;
    }
    struct host_thread *thread = thread_at(actor, view, span->flags & SPAN_BORROWS_ZONE ? NULL : parent, ns);
    if (likely(!thread->call.level)) {
        threads_charge(actor, thread, ns);
        thread->event_ns = ns;
    }
    if (unlikely(span->kind == SPAN_CALL)) {
        calls_begin(actor, thread, span);
    } else if (likely(!thread->call.level)) {
        uint32_t zone = row_of(actor, span);
        unsigned role = naming_zone(actor, zone)->role;
        if (unlikely(role & ZONE_IS_BACKWARD))
            thread->is_helper = thread != actor->lead;
        if (unlikely(role & ZONE_IS_COLLECTIVE))
            meetings_begin_zone(actor, thread, span);
        enter_zone(actor, thread, zone);
        thread->polling = 0;
    }
}

static __attribute__((noinline)) void end_any_span(struct sink *sink, const struct thread_view *view, struct span *span,
                                                   struct span *parent)
{
    struct actor *actor = actor_of(sink);
    int64_t ns = span->end_ns;
    if (is_outside(actor, ns))
        return;
    if (unlikely(!view)) {
        meetings_end_range(actor, span);
        return;
    }
    struct host_thread *thread = thread_at(actor, view, span, ns);
    if (unlikely(span->kind == SPAN_CALL)) {
        calls_end(actor, thread, span);
        cast_make_room(actor->cast);
    } else if (unlikely(thread->collective)) {
        meetings_end_zone(actor, thread, span);
    }
    if (unlikely(thread->call.level))
        return;
    threads_charge(actor, thread, ns);
    thread->event_ns = ns;
    if (likely(!(span->flags & SPAN_CROSSED)))
        enter_zone(actor, thread, row_of(actor, parent));
    /* Calls come far more often than samples, so the time between them goes to the last function that was seen. */
    if (span->kind == SPAN_CALL && thread->sampled_place && ns - thread->sampled_ns < SAMPLE_LASTS_NS &&
        graph_place(actor->graph, thread->sampled_place)->key.zone ==
            graph_place(actor->graph, thread->place)->key.zone)
        thread->place = thread->sampled_place;
}

/* Nearly all zones only move a busy thread to a place where it has been before. Returns whether this one did. */
HOT_INLINE bool move_quickly(struct actor *actor, const struct thread_view *view, int64_t ns, uint32_t zone)
{
    struct host_thread *thread = actor->cached;
    if (unlikely(!thread || thread->view != view || (uint64_t)(ns - thread->charged_ns) >= SILENCE_NS ||
                 thread->event_ns != thread->charged_ns || ns >= actor->until_ns || actor->last_launch ||
                 thread->call.level || thread->collective || thread->is_helper || zone >= actor->zones.count))
        return false;
    const struct meaning *meaning = &actor->zones.items[zone];
    uint32_t slot = graph_place(actor->graph, thread->place)->slot;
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
    if (span->kind != SPAN_ZONE || !move_quickly(actor_of(sink), view, span->begin_ns, notes_of(span)->zone))
        begin_any_span(sink, view, span, parent);
}

static void span_end(struct sink *sink, const struct thread_view *view, struct span *span, struct span *parent)
{
    if (span->kind != SPAN_ZONE || span->flags & SPAN_CROSSED ||
        !move_quickly(actor_of(sink), view, span->end_ns, parent ? notes_of(parent)->zone : WHOLE_RUN))
        end_any_span(sink, view, span, parent);
}

static void mark(struct sink *sink, const struct thread_view *view, int64_t ns, struct label label,
                 struct payload payload, const struct arguments *arguments)
{
    (void)label;
    (void)payload;
    (void)arguments;
    struct actor *actor = actor_of(sink);
    if (actor->frame.begins)
        meet_thread(actor, view, NULL, ns, false);
}

static void gpu_work(struct sink *sink, const struct gpu_event *event)
{
    struct actor *actor = actor_of(sink);
    int64_t launch_ns = event->launch ? event->launch->begin_ns : event->begin_ns;
    if (event->begin_ns < actor->from_ns || launch_ns >= actor->until_ns)
        return;
    if (!actor->has_begun)
        threads_find(actor, actor->account->pid, naming_zone(actor, WHOLE_RUN)->place, event->begin_ns);
    if (actor->frame.begins) /* a kernel inside a graph makes them */
        bounds_pass_frame_edge(actor, actor->account->latest_gpu);
    work_add(actor, event);
    cast_make_room(actor->cast);
}

static void observation(struct sink *sink, const struct observation *observed)
{
    struct actor *actor = actor_of(sink);
    struct sample sample;
    if (!sample_read(observed, &sample) || is_outside(actor, observed->ns))
        return;
    bounds_skip_uncaptured(actor, observed->ns - (int64_t)sample.ns - sample.queued_ns, true);
    actor->sampled_ns = observed->ns;
    sampled_add(actor, observed, sample);
}

static void thread_end(struct sink *sink, const struct thread_view *view)
{
    threads_end(actor_of(sink), view->tid);
}

/* --- The process --- */

static void archive(struct sink *sink, struct archive *archive)
{
    struct actor *actor = actor_of(sink);
    struct account *account = actor->account;
    const struct process_stats *stats = actor->follower.stats;
    if (!archive->loading) {
        bounds_end_laps(actor, MIN(stats->process->retired_until_ns, actor->until_ns), true);
        bounds_settle(actor->cast);
    }
    account_archive(account, &actor->graph->places, stats->tables.zones.rows.count, archive);
    if (archive->failed)
        account_clear(account);
    account->retired = account->sums;
    if (account->sums.has_started)
        account->steady_lap_ns = account->steady_from_ns = actor->from_ns;
}

static void process_begin(struct sink *sink, const struct process *process)
{
    struct actor *actor = actor_of(sink);
    struct replay *replay = actor->follower.state;
    const struct process_stats *stats = actor->follower.stats;
    if (!replay->playing)
        replay->playing = memory_new(sizeof *replay->playing);
    actor->cast = replay->playing;
    actor->graph = &actor->cast->graph;
    actor->matched_changes = &replay->matched_changes;
    actor->from_ns = MAX(MAX(process->begin_ns, process->retired_until_ns), stats->from_ns);
    actor->until_ns = stats->until_ns;
    actor->counted_from_ns = actor->from_ns;
    actor->closed_ns =
        (int64_t)MIN((double)stats->recording->closed_ticks * process->ns_per_tick, (double)TIME_LIMIT_NS);
    actor->has_met = actor->from_ns > process->begin_ns;
    struct account *account = actor->account = cast_add(actor->cast, process->begin_ns);
    account->pid = process->pid;
    account->rank = process->rank;
    account->from_ns = actor->from_ns;
    account->has_gpu_data = has_gpu_data(process);
    account->is_only_observed = process->is_only_observed;
    naming_zone(actor, WHOLE_RUN);
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct actor *actor = actor_of(sink);
    struct account *account = actor->account;
    const struct process_stats *stats = actor->follower.stats;
    bounds_end_laps(actor, bounds_captured_end(actor, process->end_ns), false);
    account->has_ended = true;
    account->lacks_history = actor->follower.lacks_history;
    account->sums.zones += stats->tables.zones.rows.count - 1;
    results_note_process(account, actor->graph, stats);
}

static void close_actor(struct sink *sink)
{
    struct actor *actor = actor_of(sink);
    struct replay *replay = actor->follower.state;
    threads_free(actor);
    calls_free(actor);
    array_free(&actor->zones);
    array_free(&actor->kernel_kinds);
    map_free(&actor->zone_names);
    map_free(&actor->functions);
    map_free(&actor->stacks);
    map_free(&actor->open_ranges);
    if (--actor->cast->playing)
        return;
    bounds_settle(actor->cast);
    graph_free_nodes(actor->graph);
    results_take_cast(replay, actor->follower.stats->report);
}

struct follower *replay_follow(const struct process_stats *stats)
{
    (void)stats;
    struct actor *actor = memory_new(sizeof *actor);
    actor->follower = (struct follower){
        .sink = {.close = close_actor,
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
    return &actor->follower;
}
