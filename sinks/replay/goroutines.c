#include "sinks/replay/goroutines.h"

#include "sinks/replay/go_stacks.h"
#include "sinks/replay/goroutine_sleeps.h"
#include "sinks/replay/links.h"
#include "sinks/replay/threads.h"

#define PREEMPTED_AFTER_NS (8 * NS_PER_MS) /* less the time between two samples */

/* Most of the waits that were too short to be seen are such searches. */
bool goroutines_is_idle_block(struct host_thread *thread)
{
    const struct thread_links *links = &thread->links;
    return links->block.frame ? go_stack_of(thread->replay, links->block.frame).is_searching : links->go.start != 0;
}

/* The runtime wakes a thread whenever there might be work. A wake that brought none ties it to nobody. */
void goroutines_block(struct host_thread *thread)
{
    struct thread_links *links = &thread->links;
    if (!goroutines_is_idle_block(thread))
        return;
    if (links->go.is_fresh && links->blocked_ns - links->go.woken_ns < BRIEF_NS) {
        if (links->block.state != STATE_LOCK || !graph_node(thread->replay->graph, links->go.idle_from))
            return;
        thread->node = links->arrival = links->go.idle_from;
        links->go.is_adrift = links->go.was_adrift;
    } else {
        links->go.finished = links->go.is_adrift ? 0 : links->arrival;
        links->go.finished_ns = links->blocked_ns;
        links->go.has_ended = links->block.turn_flags & TURN_FOLLOWS_END;
    }
}

/* Had the thread's next goroutine been ready when the others fell idle, one of them would have run it. So it waited for
 * this thread, and may have for them too, as at a WaitGroup. One that goes on in another function may likewise have
 * collected the goroutines that have ended. */
static void await_idle_threads(struct host_thread *thread, bool has_switched, int64_t ns)
{
    node_id all = 0;
    struct host_thread **each;
    map_each (each, &thread->replay->threads) {
        struct thread_links *other = &(*each)->links;
        if (*each != thread && other->go.finished && other->go.finished_ns <= ns &&
            (other->go.has_ended || (has_switched && other->is_blocked))) {
            all = graph_join(thread->replay->graph, all, other->go.finished);
            other->go.finished = 0;
        }
    }
    if (all)
        links_hold_back(thread, all, ns);
}

void goroutines_hand_over(struct host_thread *thread, struct host_thread *waker, int64_t ns)
{
    struct thread_links *links = &thread->links;
    if (!links->go.is_fresh || links->blocked_ns - links->go.woken_ns >= BRIEF_NS || links->block.state == STATE_LOCK) {
        links->go.idle_from = links->arrival;
        links->go.was_adrift = links->go.is_adrift;
    }
    links->go.woken_ns = ns;
    links->go.is_fresh = true;
    if (!waker) {
        links->go.is_adrift |= ns - links->blocked_ns >= BRIEF_NS;
        return;
    }
    /* Preempting a goroutine wakes a thread too. */
    if (waker->links.go.is_fresh || ns - waker->links.go.alike_from_ns < PREEMPTED_AFTER_NS)
        await_idle_threads(waker, false, ns);
    waker->links.go.woken = links->key;
    node_id given = links_node_at(waker, ns);
    /* Work that a timer set off keeps to the clock, and any other thread could have taken the next. */
    links_follow(thread, links->go.is_adrift ? 0 : links->arrival, given, ns);
    links->go.is_adrift = waker->links.go.is_adrift;
    links->adrift_ns = waker->links.adrift_ns;
    thread->replay->group->linked = thread->node;
}

/* The thread that was last seen to run such a goroutine, if that was just now. */
static struct host_thread *find_last_runner(const struct host_thread *thread, name_id start, int64_t ns)
{
    struct host_thread **each, *last = NULL;
    map_each (each, &thread->replay->threads) {
        struct host_thread *other = *each;
        if (other != thread && other->links.go.start == start && ns - other->links.go.seen_ns < GO_JUST_NOW_NS &&
            !threads_is_inside(other) && (!last || other->links.go.seen_ns > last->links.go.seen_ns))
            last = other;
    }
    return last;
}

static bool has_run_long(const struct thread_links *links)
{
    return links->go.seen_ns - links->go.run_from_ns >= PREEMPTED_AFTER_NS;
}

/* The thread from which the goroutine was just preempted, or NULL. Of two that change places, one has run long. A
 * sample may have shown the other thread's next goroutine already. */
static struct host_thread *find_preempted(const struct host_thread *thread, name_id start, int64_t ns)
{
    struct host_thread **each, *runner = find_last_runner(thread, start, ns);
    if (runner) {
        bool may_swap = !runner->links.is_blocked && !thread->links.go.is_fresh && has_run_long(&thread->links);
        return has_run_long(&runner->links) || may_swap ? runner : NULL;
    }
    map_each (each, &thread->replay->threads) {
        __auto_type preempted = &(*each)->links.go.preempted;
        if (*each != thread && preempted->start == start && ns - preempted->seen_ns < GO_JUST_NOW_NS &&
            !threads_is_inside(*each)) {
            preempted->start = 0;
            return *each;
        }
    }
    return NULL;
}

/* A preempted goroutine goes on in whichever thread is free first. One thread is as good as another, so the two
 * exchange their pasts, and each goroutine keeps its own. */
static void exchange(struct host_thread *thread, struct host_thread *other, int64_t ns)
{
    struct thread_links *links = &thread->links, *others = &other->links;
    node_id own = threads_cut(thread->replay, thread, ns);
    threads_link(thread->replay, thread, links_node_at(other, ns), 0);
    other->node = own;
    others->arrival = others->is_blocked ? own : others->arrival;
    others->go.finished = 0;
    if (!links->go.is_fresh && !others->is_blocked) { /* the other takes on what this one ran */
        others->go.start = links->go.start;
        others->go.run_from_ns = others->go.seen_ns;
    }
    bool is_adrift = links->go.is_adrift;
    links->go.is_adrift = others->go.is_adrift;
    others->go.is_adrift = is_adrift;
    thread->replay->group->linked = thread->node;
}

/* A goroutine that waited on a channel shows only by a wake that finds nothing left to do. */
static bool has_just_woken_in_vain(const struct host_thread *thread)
{
    const struct host_thread *woken = threads_by_key(thread->replay->group, thread->links.go.woken);
    return woken && woken->links.is_blocked && woken->links.go.is_fresh &&
           woken->links.go.woken_ns > thread->links.go.seen_ns;
}

void goroutines_add_sample(struct host_thread *thread, name_id frame, int64_t ns)
{
    struct process_replay *replay = thread->replay;
    __auto_type go = &thread->links.go;
    struct go_stack stack = go_stack_of(replay, frame);
    if (!stack.start || !thread->links.is_followed)
        return;
    cause_id cause = graph_place(replay->graph, thread->place)->cause;
    bool has_switched = stack.start != go->start, has_moved = has_switched || cause != go->cause;
    if (has_moved)
        goroutine_sleeps_note_leaving(&thread->links, ns);
    struct host_thread *runner =
        (go->is_fresh ? go->is_adrift : has_switched) ? find_preempted(thread, stack.start, ns) : NULL;
    if (has_switched && !runner && !go->is_fresh && has_run_long(&thread->links))
        go->preempted = (typeof(go->preempted)){go->start, go->seen_ns};
    if (runner)
        exchange(thread, runner, ns);
    else if (!go->is_fresh && has_moved)
        await_idle_threads(thread, has_switched || has_just_woken_in_vain(thread), thread->charged_ns);
    go->alike_from_ns = go->is_fresh || has_moved ? thread->charged_ns : go->alike_from_ns;
    go->run_from_ns = go->is_fresh || has_switched ? thread->charged_ns : go->run_from_ns;
    go->is_adrift &= !stack.is_main;
    go->start = stack.start;
    go->cause = cause;
    go->seen_ns = ns;
    go->is_fresh = false;
    go->finished = 0;
    replay->totals->has_goroutines = true;
    replay->go_main = stack.is_main ? stack.start : replay->go_main;
}

/* The program ends with its main goroutine, whatever the first thread was doing. */
void goroutines_end(struct host_thread *thread, int64_t ns)
{
    struct process_replay *replay = thread->replay;
    bool is_elsewhere = replay->go_main && (thread->links.go.start != replay->go_main || thread->links.go.is_fresh);
    struct host_thread *runner =
        thread == replay->lead && is_elsewhere ? find_last_runner(thread, replay->go_main, ns) : NULL;
    if (runner && !threads_is_inside(thread))
        exchange(thread, runner, ns);
}
