#include "sinks/replay/stretches.h"

#include "sinks/replay/naming.h"
#include "sinks/replay/threads.h"

#define STRETCHES_MAX 65536
#define LONGEST_NODE_NS (20 * NS_PER_MS)

struct known_stretch {
    place_id place;
    uint8_t spare;
    bool is_serial;
};

/* A place has its zone in it, so from another zone it can only stand for the thread's time. */
static void move_to(struct host_thread *thread, place_id place)
{
    const struct graph *graph = thread->replay->graph;
    thread->sampled_place = thread->links.worked_in = place;
    if (graph_place(graph, place)->key.zone == graph_place(graph, thread->place)->key.zone)
        thread->place = place;
}

void stretches_begin(struct host_thread *thread, name_id frame, place_id place, int64_t ns)
{
    thread->stretch = (struct stretch){key_of_pair(thread->replay->totals->index, frame << 1), .begin_ns = ns};
    thread->place = thread->links.worked_in = place;
    thread->sampled_place = 0;
    thread->spare = 0;
}

/* The change from one function to another came half way between their samples, on average. */
void stretches_add_sample(struct host_thread *thread, place_id place, int64_t ns)
{
    struct process_replay *replay = thread->replay;
    if (thread->stretch.is_sampled && place != thread->sampled_place)
        threads_cut(replay, thread, ns - (ns - thread->sampled_ns) / 2);
    else if (thread->stretch.is_sampled && ns - graph_time(replay->graph, thread->node) > LONGEST_NODE_NS)
        threads_cut(replay, thread, thread->charged_ns);
    thread->stretch.is_sampled = true;
    thread->links.has_own_code |= graph_place(replay->graph, place)->is_own_code;
    thread->links.is_messenger &= !graph_place(replay->graph, place)->is_own_code;
    thread->place = thread->sampled_place = thread->links.worked_in = place;
}

static uint64_t key_of(const struct stretch *stretch, int size_class)
{
    return stretch->context * 64 + size_class;
}

node_id stretches_cut(struct host_thread *thread, int64_t ns)
{
    struct stretch *stretch = &thread->stretch;
    struct map *known = &thread->replay->group->stretches;
    int size_class = 63 - __builtin_clzll(MAX(ns - stretch->begin_ns, 2));
    if (thread->links.is_followed && stretch->is_sampled && thread->sampled_place) {
        if (known->count >= STRETCHES_MAX)
            map_free(known);
        *(struct known_stretch *)map_add(known, key_of(stretch, size_class), sizeof(struct known_stretch)) =
            (struct known_stretch){thread->sampled_place, thread->spare, thread->is_serial};
    } else if (thread->links.is_followed) {
        const struct known_stretch *like = map_find(known, key_of(stretch, size_class))
                                               ?: map_find(known, key_of(stretch, size_class + 1))
                                               ?: map_find(known, key_of(stretch, size_class - 1));
        if (like) {
            move_to(thread, like->place);
            thread->spare = like->spare;
            thread->is_serial = like->is_serial;
            thread->sampled_ns = ns;
        }
    }
    if (ns > stretch->begin_ns)
        *stretch = (struct stretch){stretch->context | 1, .begin_ns = ns};
    return threads_cut(thread->replay, thread, ns);
}
