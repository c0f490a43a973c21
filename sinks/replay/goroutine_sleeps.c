#include "sinks/replay/goroutine_sleeps.h"

#include "sinks/replay/go_stacks.h"
#include "sinks/replay/links.h"
#include "sinks/replay/threads.h"

#define UNSAMPLED_NS (2 * NS_PER_MS)

/* Zeroed unless the thread's block is a goroutine's sleep. */
static struct go_stack sleeper_of(struct host_thread *thread)
{
    const struct sample *block = &thread->links.block;
    return block->frame && block->state == STATE_SLEEP ? go_stack_of(thread->replay, block->frame)
                                                       : (struct go_stack){0};
}

static void add_visit(struct thread_links *links, struct go_visit visit)
{
    links->go.visits.all[links->go.visits.count++ % COUNT_OF(links->go.visits.all)] = visit;
}

void goroutine_sleeps_note_leaving(struct thread_links *links, int64_t ns)
{
    if (links->go.start && !links->go.is_fresh && links->go.seen_ns > links->resumed_ns)
        add_visit(links, (struct go_visit){links->go.start, links->go.seen_ns, ns});
}

/* It may sleep again before any sample finds it. */
void goroutine_sleeps_end(struct host_thread *thread, int64_t ns)
{
    name_id start = sleeper_of(thread).start;
    if (start)
        add_visit(&thread->links, (struct go_visit){start, ns, ns + UNSAMPLED_NS});
}

/* The visit to such a goroutine, or for 0 the whole run between two blocks, that was under way then; or NULL. */
static const struct go_visit *visit_at(const struct thread_links *links, name_id start, int64_t ns)
{
    const struct go_visits *visits = &links->go.visits;
    for (const struct go_visit *visit = visits->all; visit < visits->all + COUNT_OF(visits->all); visit++) {
        if (visit->start == start && visit->from_ns <= ns && ns <= visit->until_ns)
            return visit;
    }
    return NULL;
}

/* The thread that ran a goroutine until it fell asleep went on to another then, or fell idle. One that was never seen
 * fell asleep as soon as it ran, so most likely on the thread that had woken last. */
static struct host_thread *find_last_host(struct host_thread *thread, name_id start, int64_t ns)
{
    struct host_thread **each, *seen = NULL, *awake = NULL;
    int64_t latest_ns = -1;
    map_each (each, &thread->replay->threads) {
        const struct thread_links *links = &(*each)->links;
        if (threads_is_inside(*each) || !(links->go.woken_ns || links->go.start))
            continue;
        const struct go_visit *run = visit_at(links, 0, ns);
        int64_t woken_ns = run ? run->from_ns : !links->is_blocked && links->resumed_ns <= ns ? links->resumed_ns : -1;
        bool was_there =
            visit_at(links, start, ns) || (links->go.start == start && (*each == thread || !links->is_blocked) &&
                                           links->go.seen_ns <= ns && ns - links->go.seen_ns < GO_JUST_NOW_NS);
        seen = seen != thread && was_there ? *each : seen;
        awake = woken_ns > latest_ns ? *each : awake;
        latest_ns = MAX(latest_ns, woken_ns);
    }
    return seen ?: awake;
}

void goroutine_sleeps_block(struct host_thread *thread)
{
    struct thread_links *links = &thread->links;
    goroutine_sleeps_note_leaving(links, links->blocked_ns);
    add_visit(links, (struct go_visit){0, links->resumed_ns, links->blocked_ns});
    struct go_stack sleeper = sleeper_of(thread);
    int64_t set_ns = links_timer_set_ns(links);
    struct host_thread *setter = sleeper.start && set_ns ? find_last_host(thread, sleeper.start, set_ns) : NULL;
    thread->replay->totals->has_sleeping_goroutines |= sleeper.start && !sleeper.is_main;
    if (setter)
        links_node_at(setter, links->blocked_ns);
    links->go.fell_asleep = setter ? threads_node_back_at(thread->replay, setter, set_ns) : 0;
}
