#include "sinks/replay/errands.h"

#include "sinks/replay/links.h"

#include <string.h>

#define GIVEN_MAX 256
#define ENDED_MAX 16
#define MOST_GO_BETWEENS 4 /* as the threads that feed Python's queues are */
#define TOGETHER_NS 500000
#define TOGETHER_SHARE 5  /* one part in, of the time until the reply */
#define STOPPING_SHARE 50 /* one part in, of the time since it last had news */
#define FEW_TICKS 8
#define NODES_SEARCHED 64
#define LEAST_PART_NS 250000

void errands_give(struct host_thread *giver, struct host_thread *thread, int64_t ns)
{
    struct thread_links *links = &thread->links;
    __auto_type given = &giver->links.given;
    bool is_listed = links->has_mates = false;
    size_t kept = 0;
    array_each (key, given) {
        struct host_thread *other = threads_by_key(giver->replay->group, *key);
        is_listed |= *key == links->key;
        if (other && *key != links->key && other->links.giver == giver->links.key &&
            ns - other->links.given_ns < TOGETHER_NS)
            links->has_mates = other->links.has_mates = true;
        if (*key == links->key ||
            (other && other->links.giver == giver->links.key && !(other->links.ended_ns && !other->links.finished)))
            given->items[kept++] = *key;
    }
    given->count = kept;
    if (!is_listed && kept == GIVEN_MAX)
        memmove(given->items, given->items + 1, --given->count * sizeof *given->items);
    if (!is_listed)
        *array_push(given) = links->key;
    links->giver = giver->links.key;
    links->given_ns = ns;
    links->is_on_errand = true;
    links->finished = 0;
}

node_id errands_after_join(struct host_thread *giver, const struct host_thread *thread, node_id done, int64_t ns)
{
    struct graph *graph = giver->replay->graph;
    if (!thread->links.has_mates || thread->links.giver != giver->links.key || !graph_node(graph, done))
        return done;
    place_id last = 0;
    const struct node *node = graph_node(graph, links_node_at(giver, ns));
    for (int steps = 0; node && node->ns > graph_time(graph, done) && steps < NODES_SEARCHED; steps++) {
        place_id place = graph_standing(graph, node, node->place);
        if (graph_cause(graph, node) != node->after) /* it did wait, and has collected then */
            break;
        if (node->own_ns >= LEAST_PART_NS && last &&
            graph_place(graph, place)->cause != graph_place(graph, last)->cause)
            return graph_add(graph,
                             (struct node){graph_time(graph, done) + ns - node->ns, .after = done, .place = last,
                                           .fixes = FIX(HOST_WORK)},
                             0);
        last = node->own_ns >= LEAST_PART_NS ? place : last;
        node = graph_node(graph, node->after);
    }
    return done;
}

void errands_finish(struct host_thread *thread)
{
    if (thread->links.is_on_errand)
        thread->links.finished = thread->node;
    thread->links.is_on_errand = false;
}

int64_t errands_chance_ns(const struct thread_links *links, const struct thread_links *other)
{
    return (links->adrift_ns - other->adrift_ns) / STOPPING_SHARE;
}

int64_t errands_tick_ns(const struct thread_links *links, const struct thread_links *other, int64_t ns)
{
    int64_t alone_ns = (links->ended_ns ?: ns) - MAX(links->started_ns, links->news_ns);
    int64_t tick_ns = links->timer_wakes > FEW_TICKS ? 3 * alone_ns / links->timer_wakes : 0;
    return MAX(MAX(tick_ns, alone_ns / STOPPING_SHARE), errands_chance_ns(links, other));
}

void errands_end(struct host_thread *thread)
{
    struct thread_links *links = &thread->links;
    struct host_thread *starter = threads_by_key(thread->replay->group, links->starter);
    if (links->timer_wakes <= FEW_TICKS)
        errands_finish(thread);
    if (!starter || links_is_housekeeper(thread, links->ended_ns))
        return;
    __auto_type ended = &starter->links.ended;
    if (ended->count == ENDED_MAX) {
        ended->items[1].node = graph_join(thread->replay->graph, ended->items[0].node, ended->items[1].node);
        memmove(ended->items, ended->items + 1, --ended->count * sizeof *ended->items);
    }
    *array_push(ended) = (struct ended_thread){thread->node, links->ended_ns,
                                               errands_tick_ns(links, &starter->links, links->ended_ns), links->key};
}

int64_t errands_find_reply(const struct host_thread *thread, const struct host_thread *waker)
{
    for (int depth = 0; waker && depth <= MOST_GO_BETWEENS; depth++) {
        if (waker->links.giver == thread->links.key)
            return waker->links.given_ns;
        waker = threads_by_key(thread->replay->group, waker->links.giver);
    }
    return 0;
}

struct collection {
    const struct thread_links *collector;
    int64_t ns;
};

static node_id collect(const struct collection *by, const struct host_thread *giver, int64_t from_ns, int64_t until_ns,
                       int depth)
{
    struct graph *graph = giver->replay->graph;
    node_id all = 0;
    array_each (key, &giver->links.given) {
        struct host_thread *thread = threads_by_key(giver->replay->group, *key);
        struct thread_links *links = thread ? &thread->links : NULL;
        if (!links || links->giver != giver->links.key || links->given_ns < from_ns || links->given_ns > until_ns)
            continue;
        /* A go-between starts no threads, and a starter joins its own. */
        if (depth && links->given_ns == links->started_ns)
            continue;
        if (by->ns - graph_time(graph, links->finished) >= errands_chance_ns(links, by->collector) &&
            !links_is_housekeeper(thread, by->ns))
            all = graph_join(graph, all, links->finished);
        links->finished = 0;
        if (depth < MOST_GO_BETWEENS)
            all = graph_join(graph, all, collect(by, thread, links->given_ns + 1, INT64_MAX, depth + 1));
    }
    return all;
}

node_id errands_collect(struct host_thread *thread, int64_t given_ns, int64_t ns)
{
    int64_t together_ns = MAX(TOGETHER_NS, (ns - given_ns) / TOGETHER_SHARE);
    return collect(&(struct collection){&thread->links, ns}, thread, given_ns - together_ns, given_ns + together_ns, 0);
}

/* One that ended just now was more likely told to stop, or killed, than done at the very moment it was wanted. */
node_id errands_take_ended(struct host_thread *thread, int64_t from_ns, int64_t ns)
{
    __auto_type list = &thread->links.ended;
    /* Python stops its daemon threads as it begins to shut down, which may take long. */
    int64_t wanted_ns =
        thread == thread->replay->lead ? graph_time(thread->replay->graph, thread->replay->exit) ?: ns : ns;
    node_id all = 0;
    size_t kept = 0;
    array_each (ended, list) {
        const struct host_thread *other = threads_by_key(thread->replay->group, ended->key);
        if (ended->ns < from_ns) {
            list->items[kept++] = *ended;
        } else if (from_ns || wanted_ns - ended->ns >= ended->tick_ns) {
            all = graph_join(thread->replay->graph, all, ended->node);
            if (from_ns && other)
                links_count(thread, other, thread->links.tries.site, thread->links.tries.frame,
                            ns - thread->links.tries.since_ns, true);
        }
    }
    list->count = kept;
    return all;
}
