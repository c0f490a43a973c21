#include "sinks/replay/threads.h"

#include "sinks/replay/intervals.h"
#include "sinks/replay/naming.h"
#include "sinks/replay/settle.h"

#define HANDOFFS_MAX 64
#define RETIRED_KEPT 512
/* A thread that waited for another goes on within this time, or within a twentieth of the wait. */
#define WAKING_NS 200000
#define LEAST_STARVING_NS (3 * NS_PER_MS)
#define STARVING_SHARE 5 /* one part in, of the time since the last such wait */

static node_id add_node(struct process_replay *replay, struct host_thread *thread, struct node node, int64_t since_ns)
{
    thread->node = graph_add(replay->graph, node, graph_node(replay->graph, node.after) ? 0 : since_ns);
    thread->charged_ns = node.ns;
    bool leads = thread == replay->lead || thread->is_helper;
    if (leads && node.ns >= graph_time(replay->graph, replay->totals->latest_host))
        replay->totals->latest_host = thread->node;
    return thread->node;
}

/* The first thread stands for the process from its start. */
static void begin_first_interval(struct process_replay *replay, struct host_thread *thread)
{
    struct replay_totals *totals = replay->totals;
    replay->has_begun = true;
    thread->charged_ns = totals->traced_until_ns = replay->from_ns;
    totals->done = graph_times(replay->graph, replay->from_ns);
    intervals_begin(totals, 0, replay->from_ns, threads_cut(replay, thread, replay->from_ns));
}

void threads_name(struct process_replay *replay, struct host_thread *thread, uint32_t key)
{
    struct map *threads = &replay->group->threads;
    if (threads_by_key(replay->group, thread->links.key) == thread)
        map_remove(threads, thread->links.key);
    thread->links.key = key;
    *(struct host_thread **)map_add(threads, key, sizeof(void *)) = thread;
    if (thread == replay->lead)
        replay->totals->lead_key = key;
}

struct host_thread *threads_find(struct process_replay *replay, uint32_t tid, place_id place, int64_t ns)
{
    struct host_thread **known = map_add(&replay->threads, tid, sizeof *known);
    if (*known)
        return *known;
    struct host_thread *thread = *known = memory_new(sizeof *thread);
    *thread = (struct host_thread){.tid = tid,
                                   .place = place,
                                   .charged_ns = ns,
                                   .stretch_ns = ns,
                                   .replay = replay,
                                   .links.started_ns = ns,
                                   .links.program_ns = ns};
    bool is_unchosen = !replay->totals->sums.has_frames && !replay->last_launch;
    if (!replay->lead || (tid == replay->totals->pid && is_unchosen))
        replay->lead = thread;
    threads_name(replay, thread, ++replay->group->unkeyed_threads & ~THREAD_KEY_MARK);
    if (!replay->has_begun)
        begin_first_interval(replay, thread);
    return thread;
}

static void add_pending(struct process_replay *replay, struct host_thread *thread, int64_t ns)
{
    if (ns > thread->charged_ns)
        pieces_add(&thread->pending, &replay->graph->places, thread->place, ns - thread->charged_ns);
    thread->charged_ns = MAX(thread->charged_ns, ns);
}

node_id threads_link(struct process_replay *replay, struct host_thread *thread, node_id after, node_id awaited)
{
    int64_t since_ns = thread->charged_ns;
    array_each (piece, &thread->pending)
        since_ns -= piece->ns;
    struct node node = {thread->charged_ns,
                        .after = after,
                        .awaited = awaited,
                        .place = thread->place,
                        .fixes = FIX(HOST_WORK) | thread->compiling,
                        .spare = awaited ? 0 : thread->spare,
                        .is_serial = thread->is_serial};
    node.sampled = thread->charged_ns - thread->sampled_ns < SAMPLE_LASTS_NS ? thread->sampled_place : 0;
    add_node(replay, thread, node, awaited ? 0 : since_ns);
    graph_set_pieces(replay->graph, &thread->pending);
    thread->pending.count = 0;
    return thread->node;
}

/* A node's pieces have lost their order, so one ends where the GPU falls idle. */
void threads_charge_with_care(struct process_replay *replay, struct host_thread *thread, int64_t ns)
{
    bool passes_idle = replay->idle_from_ns > thread->charged_ns && replay->idle_from_ns < ns;
    if (!thread->call.begin && (passes_idle || thread->pending.count >= PENDING_MAX)) {
        add_pending(replay, thread, passes_idle ? replay->idle_from_ns : ns);
        threads_link(replay, thread, thread->node, 0);
        settle_make_room(replay->group);
    }
    add_pending(replay, thread, ns);
}

node_id threads_cut(struct process_replay *replay, struct host_thread *thread, int64_t ns)
{
    threads_charge(replay, thread, ns);
    bool is_current = !thread->pending.count && graph_node(replay->graph, thread->node);
    return is_current ? thread->node : threads_link(replay, thread, thread->node, 0);
}

node_id threads_add(struct process_replay *replay, struct host_thread *thread, struct node node)
{
    int64_t since_ns = thread->event_ns;
    thread->pending.count = 0;
    return add_node(replay, thread, node, node.awaited ? 0 : since_ns);
}

void threads_wait(struct process_replay *replay, struct host_thread *thread, node_id from, node_id awaited, int64_t ns)
{
    add_pending(replay, thread, ns);
    threads_link(replay, thread, from, awaited);
    thread->stretch_ns = graph_time(replay->graph, awaited);
}

void threads_note_handoff(struct process_replay *replay, struct handoff handoff)
{
    struct handoff *slot = replay->handoffs.items;
    array_each (other, &replay->handoffs) {
        if (handoff.thread && other->thread == handoff.thread) {
            *other = handoff;
            return;
        }
        slot = other->begin_ns < slot->begin_ns ? other : slot;
    }
    *(replay->handoffs.count < HANDOFFS_MAX ? array_push(&replay->handoffs) : slot) = handoff;
}

void threads_inherit(struct host_thread *thread, const struct host_thread *lead)
{
    thread->stretch_ns = lead->stretch_ns;
    thread->close_launches = lead->close_launches;
    thread->outer_zone = lead->zone;
}

/* A process's first interval has begun by now, and must begin with what started it. */
void threads_begin_after(struct process_replay *replay, struct host_thread *thread, node_id origin, int64_t ns)
{
    if (thread == replay->lead && thread->node == replay->totals->intervals.items[0].begin_node &&
        !replay->totals->begins_read) {
        struct node *first = graph_node(replay->graph, thread->node);
        if (first && graph_node(replay->graph, origin)) /* or a gap between the two would tie it to the clock */
            first->own_ns = first->ns - graph_time(replay->graph, origin);
        graph_await(replay->graph, thread->node, origin);
        return;
    }
    thread->pending.count = 0;
    thread->charged_ns = ns;
    threads_link(replay, thread, origin, 0);
}

/* An idle thread that starts on something after the leading one has moved on is taken to have been set to it. */
static void start_handoff(struct process_replay *replay, struct host_thread *thread, int64_t ns)
{
    struct host_thread *lead = replay->lead;
    if (!lead || thread->links.is_followed || lead->call.level || lead->collective || thread->was_working ||
        (thread->event_ns && lead->event_ns <= thread->event_ns))
        return;
    thread->node = threads_cut(replay, lead, ns);
    thread->pending.count = 0;
    thread->charged_ns = lead->charged_ns;
    threads_inherit(thread, lead);
    thread->place = lead->place;
    threads_note_handoff(replay, (struct handoff){thread, thread->node, .begin_ns = ns});
}

static bool is_over(const struct handoff *handoff)
{
    const struct host_thread *thread = handoff->thread;
    return !thread || !thread->view || !thread->view->stack.count || (thread->is_helper && !thread->call.level);
}

static void close_handoff(struct process_replay *replay, struct handoff *handoff)
{
    struct host_thread *thread = handoff->thread;
    if (!thread)
        return;
    handoff->end = threads_cut(replay, thread, thread->event_ns);
    handoff->end_ns = thread->event_ns;
    handoff->is_awaited = thread->is_helper;
    handoff->is_collective =
        graph_place(replay->graph, graph_node(replay->graph, handoff->end)->place)->key.kind == STEP_COMMUNICATION;
    handoff->thread = NULL;
}

node_id threads_node_back_at(struct process_replay *replay, struct host_thread *thread, int64_t ns)
{
    node_id id = threads_cut(replay, thread, ns);
    const struct node *node = graph_node(replay->graph, id);
    while (node->ns - node->own_ns >= ns && graph_node(replay->graph, node->after))
        node = graph_node(replay->graph, id = node->after);
    if (node->ns <= ns)
        return id;
    struct node shorter = *node;
    shorter.ns = MAX(ns, node->ns - node->own_ns);
    shorter.place = graph_piece(replay->graph, node, 0).place;
    shorter.piece_count = shorter.progress = 0;
    pieces kept = {0};
    int64_t left_ns = shorter.ns - (node->ns - node->own_ns);
    for (uint32_t index = 0; index < node->piece_count && left_ns > 0; index++) {
        struct piece piece = graph_piece(replay->graph, node, index);
        *array_push(&kept) = (struct piece){piece.place, MIN(piece.ns, left_ns)};
        left_ns -= piece.ns;
    }
    id = graph_add(replay->graph, shorter, node->ns - node->own_ns);
    graph_set_pieces(replay->graph, &kept);
    array_free(&kept);
    return id;
}

/* Samples since then have added to the thread's time, which is taken back. */
static node_id node_at_last_event(struct process_replay *replay, struct host_thread *thread)
{
    return threads_node_back_at(replay, thread, thread->event_ns);
}

/* A longer pause just before keeps its place for as long as a collective's end could still explain it. */
static void note_pause(struct process_replay *replay, struct host_thread *lead, int64_t ns)
{
    int64_t end_ns = graph_time(replay->graph, replay->pause.end);
    if (replay->pause.begin && ns - end_ns <= (end_ns - graph_time(replay->graph, replay->pause.begin)) / 4)
        return;
    replay->pause.begin = node_at_last_event(replay, lead);
    replay->pause.end = threads_cut(replay, lead, ns);
}

/* Nothing records that one thread waits for another. It shows as work that fills a silence and ends just before it. */
static void await_handoffs(struct process_replay *replay, struct host_thread *lead, int64_t ns)
{
    int64_t silence_ns = ns - lead->event_ns;
    node_id from = 0, awaited = 0;
    bool has_waited = false;
    size_t kept = 0;
    array_each (handoff, &replay->handoffs) {
        if (!is_over(handoff)) {
            replay->handoffs.items[kept++] = *handoff;
            continue;
        }
        close_handoff(replay, handoff);
        int64_t busy_ns = handoff->end_ns - MAX(handoff->begin_ns, lead->event_ns);
        if (busy_ns <= 0 || handoff->end_ns > ns || (!handoff->is_awaited && busy_ns < silence_ns / 4))
            continue;
        has_waited |= handoff->is_awaited ||
                      (busy_ns >= silence_ns / 2 &&
                       ns - handoff->end_ns <= MAX(WAKING_NS, silence_ns / (handoff->is_collective ? 4 : 20)));
        awaited = graph_join(replay->graph, awaited, handoff->end);
        if (handoff->begin_ns >= lead->event_ns && graph_node(replay->graph, handoff->from))
            from = from ? MIN(from, handoff->from) : handoff->from;
    }
    replay->handoffs.count = kept;
    if (has_waited) {
        threads_wait(replay, lead, from ? from : node_at_last_event(replay, lead), awaited, ns);
    } else if (replay->collectives_under_way && silence_ns >= WAKING_NS) {
        note_pause(replay, lead, ns);
    }
}

static int64_t longest_waking_ns(int64_t silence_ns)
{
    return MIN(silence_ns / 4, MAX(WAKING_NS, silence_ns / 20));
}

/* Some frameworks wait for the GPU on another thread, or by a call that is not recorded. */
bool threads_await_gpu(struct process_replay *replay, struct host_thread *lead, int64_t ns)
{
    const struct place_key *key = &graph_place(replay->graph, lead->place)->key;
    int64_t silence_ns = ns - lead->event_ns, late_ns = ns - replay->idle_from_ns;
    bool seems_to_wait = key->sampled ? key->kind == STEP_WAITING && key->sampled != STATE_SLEEP + 1
                                      : naming_zone(replay, lead->zone)->role & ZONE_WAITS;
    array_each (handoff, &replay->handoffs)
        seems_to_wait &= !handoff->thread || !handoff->thread->is_helper || handoff->thread->event_ns < lead->event_ns;
    if (!seems_to_wait || late_ns < 0 || late_ns > longest_waking_ns(silence_ns))
        return false;
    threads_wait(replay, lead, node_at_last_event(replay, lead), replay->totals->latest_gpu, ns);
    graph_node(replay->graph, lead->node)->frees = FIX(SYNCS);
    return true;
}

/* A zone that is named as a wait or as input, and ends just after another thread's work does, was waiting for that.
 * The other may go straight on to its next item, as a loader does. */
static bool await_delivery(struct process_replay *replay, struct host_thread *lead, int64_t ns)
{
    const struct meaning *zone = naming_zone(replay, lead->zone);
    bool is_input = zone->kind == STEP_INPUT;
    struct host_thread *other = threads_by_key(replay->group, replay->delivery.thread);
    int64_t silence_ns = ns - lead->event_ns, end_ns = replay->delivery.end_ns;
    if (!other || !(is_input || zone->role & ZONE_WAITS) || threads_is_inside(other) ||
        ns - end_ns > longest_waking_ns(silence_ns) ||
        end_ns - MAX(replay->delivery.begin_ns, lead->event_ns) < silence_ns / 2)
        return false;
    node_id awaited = threads_cut(replay, other, other->charged_ns);
    threads_wait(replay, lead, node_at_last_event(replay, lead), awaited, ns);
    graph_node(replay->graph, lead->node)->frees = is_input ? FIX(INPUT) : 0;
    other->makes_input |= is_input;
    return true;
}

/* Workers that keep a loader waiting never rest, so each batch comes as long after the last in any replay that leaves
 * them alone. A shorter wait may be the loader's own work. */
static bool await_workers(struct process_replay *replay, struct host_thread *lead, int64_t ns)
{
    int64_t silence_ns = ns - lead->event_ns;
    if (!naming_zone(replay, lead->zone)->awaits_workers || silence_ns < LEAST_STARVING_NS || lead->was_working)
        return false;
    node_id from = node_at_last_event(replay, lead);
    bool starves = silence_ns * STARVING_SHARE >= ns - graph_time(replay->graph, replay->supply);
    struct node batch = {ns, .after = starves ? replay->supply : from, .place = naming_zone(replay, lead->zone)->place};
    replay->supply = graph_add(replay->graph, batch, 0);
    threads_wait(replay, lead, from, replay->supply, ns);
    return true;
}

void threads_wake(struct process_replay *replay, struct host_thread *thread, int64_t ns, bool was_idle)
{
    if (thread != replay->lead && was_idle)
        start_handoff(replay, thread, ns);
    else if (thread != replay->lead && !thread->call.level && !thread->is_helper && !replay->totals->is_sampled)
        replay->delivery = (typeof(replay->delivery)){thread->links.key, thread->event_ns, ns};
    else if (thread == replay->lead && !thread->call.level && !thread->collective &&
             !threads_await_gpu(replay, thread, ns) && !thread->links.is_followed &&
             !await_delivery(replay, thread, ns) && !await_workers(replay, thread, ns))
        await_handoffs(replay, thread, ns);
    thread->was_working = false;
    settle_make_room(replay->group);
}

static void free_thread(struct host_thread *thread)
{
    struct rank_group *group = thread->replay->group;
    if (threads_by_key(group, thread->links.key) == thread)
        map_remove(&group->threads, thread->links.key);
    array_free(&thread->links.given);
    array_free(&thread->links.ended);
    array_free(&thread->pending);
    free(thread);
}

static void remove_thread(struct process_replay *replay, struct host_thread *thread)
{
    array_each (handoff, &replay->handoffs) {
        if (handoff->thread == thread)
            close_handoff(replay, handoff);
    }
    map_remove(&replay->threads, thread->tid);
    replay->cached = NULL;
    free_thread(thread);
    settle_make_room(replay->group);
}

void threads_end(struct process_replay *replay, uint32_t tid)
{
    struct host_thread **known = map_find(&replay->threads, tid), *thread = known ? *known : NULL;
    replay->cached = NULL;
    if (!thread)
        return;
    thread->view = NULL;
    if (thread != replay->lead && !thread->links.is_followed) /* the process may go on without recording more */
        remove_thread(replay, thread);
}

void threads_retire(struct process_replay *replay, struct host_thread *thread)
{
    uint32_t *slot = array_at(&replay->retired_threads, replay->retired_count % RETIRED_KEPT);
    struct host_thread **oldest = replay->retired_count++ >= RETIRED_KEPT ? map_find(&replay->threads, *slot) : NULL;
    *slot = thread->tid;
    if (oldest && *oldest != thread && *oldest != replay->lead && !(*oldest)->view &&
        ((*oldest)->links.ended_ns || !(*oldest)->links.is_followed))
        remove_thread(replay, *oldest);
}

void threads_free(struct process_replay *replay)
{
    struct host_thread **thread;
    map_each (thread, &replay->threads)
        free_thread(*thread);
    array_free(&replay->retired_threads);
    replay->retired_count = 0;
    map_free(&replay->threads);
    array_free(&replay->handoffs);
}
