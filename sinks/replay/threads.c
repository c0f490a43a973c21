#include "sinks/replay/threads.h"

#include "sinks/replay/laps.h"
#include "sinks/replay/naming.h"

#define ERRANDS_MAX 64
/* A thread that waited for another goes on within this time, or within a twentieth of the wait. */
#define WAKING_NS 200000

static node_id add_node(struct actor *actor, struct host_thread *thread, struct node node, int64_t since_ns)
{
    thread->node = graph_add(actor->graph, node, graph_node(actor->graph, node.after) ? 0 : since_ns);
    thread->charged_ns = node.ns;
    bool leads = thread == actor->lead || thread->is_helper;
    if (leads && node.ns >= graph_time(actor->graph, actor->account->latest_host))
        actor->account->latest_host = thread->node;
    return thread->node;
}

/* The first thread stands for the process from its start. */
static void begin_first_lap(struct actor *actor, struct host_thread *thread)
{
    struct account *account = actor->account;
    actor->has_begun = true;
    thread->charged_ns = account->traced_until_ns = actor->from_ns;
    account->done = graph_moment(actor->graph, actor->from_ns);
    laps_begin(account, 0, actor->from_ns, threads_cut(actor, thread, actor->from_ns));
}

struct host_thread *threads_find(struct actor *actor, uint32_t tid, place_id place, int64_t ns)
{
    struct host_thread **known = map_add(&actor->threads, tid, sizeof *known);
    if (*known)
        return *known;
    struct host_thread *thread = *known = memory_new(sizeof *thread);
    *thread = (struct host_thread){.tid = tid, .place = place, .charged_ns = ns, .stretch_ns = ns};
    bool is_unchosen = !actor->account->sums.has_frames && !actor->last_launch;
    if (!actor->lead || (tid == actor->account->pid && is_unchosen))
        actor->lead = thread;
    if (!actor->has_begun)
        begin_first_lap(actor, thread);
    return thread;
}

static void add_pending(struct actor *actor, struct host_thread *thread, int64_t ns)
{
    if (ns > thread->charged_ns)
        pieces_add(&thread->pending, &actor->graph->places, thread->place, ns - thread->charged_ns);
    thread->charged_ns = MAX(thread->charged_ns, ns);
}

static node_id end_node(struct actor *actor, struct host_thread *thread, node_id after, node_id awaited)
{
    int64_t since_ns = thread->charged_ns;
    array_each (piece, &thread->pending)
        since_ns -= piece->ns;
    struct node node = {thread->charged_ns, .after = after, .awaited = awaited, .place = thread->place,
                        .fixes = FIX(HOST_WORK)};
    add_node(actor, thread, node, awaited ? 0 : since_ns);
    graph_set_pieces(actor->graph, &thread->pending);
    thread->pending.count = 0;
    return thread->node;
}

/* A node's pieces have lost their order, so one ends where the GPU falls idle. */
void threads_charge_with_care(struct actor *actor, struct host_thread *thread, int64_t ns)
{
    bool passes_idle = actor->idle_from_ns > thread->charged_ns && actor->idle_from_ns < ns;
    if (!thread->call.begin && (passes_idle || thread->pending.count >= PENDING_MAX)) {
        add_pending(actor, thread, passes_idle ? actor->idle_from_ns : ns);
        end_node(actor, thread, thread->node, 0);
        cast_make_room(actor->cast);
    }
    add_pending(actor, thread, ns);
}

node_id threads_cut(struct actor *actor, struct host_thread *thread, int64_t ns)
{
    threads_charge(actor, thread, ns);
    bool is_current = !thread->pending.count && graph_node(actor->graph, thread->node);
    return is_current ? thread->node : end_node(actor, thread, thread->node, 0);
}

node_id threads_add(struct actor *actor, struct host_thread *thread, struct node node)
{
    int64_t since_ns = thread->event_ns;
    thread->pending.count = 0;
    return add_node(actor, thread, node, node.awaited ? 0 : since_ns);
}

void threads_wait(struct actor *actor, struct host_thread *thread, node_id from, node_id awaited, int64_t ns)
{
    add_pending(actor, thread, ns);
    end_node(actor, thread, from, awaited);
    thread->stretch_ns = graph_time(actor->graph, awaited);
}

void threads_note_errand(struct actor *actor, struct errand errand)
{
    struct errand *slot = actor->errands.items;
    array_each (other, &actor->errands) {
        if (errand.thread && other->thread == errand.thread) {
            *other = errand;
            return;
        }
        slot = other->begin_ns < slot->begin_ns ? other : slot;
    }
    *(actor->errands.count < ERRANDS_MAX ? array_push(&actor->errands) : slot) = errand;
}

/* An idle thread that starts on something after the leading one has moved on is taken to have been set to it. */
static void start_errand(struct actor *actor, struct host_thread *thread, int64_t ns)
{
    struct host_thread *lead = actor->lead;
    if (!lead || lead->call.level || lead->collective || thread->was_working ||
        (thread->event_ns && lead->event_ns <= thread->event_ns))
        return;
    thread->node = threads_cut(actor, lead, ns);
    thread->pending.count = 0;
    thread->charged_ns = lead->charged_ns;
    thread->stretch_ns = lead->stretch_ns;
    thread->close_launches = lead->close_launches;
    thread->outer_zone = lead->zone;
    thread->place = lead->place;
    threads_note_errand(actor, (struct errand){thread, thread->node, .begin_ns = ns});
}

static bool is_over(const struct errand *errand)
{
    const struct host_thread *thread = errand->thread;
    return !thread || !thread->view || !thread->view->stack.count || (thread->is_helper && !thread->call.level);
}

static void close_errand(struct actor *actor, struct errand *errand)
{
    struct host_thread *thread = errand->thread;
    if (!thread)
        return;
    errand->end = threads_cut(actor, thread, thread->event_ns);
    errand->end_ns = thread->event_ns;
    errand->is_awaited = thread->is_helper;
    errand->is_collective =
        graph_place(actor->graph, graph_node(actor->graph, errand->end)->place)->key.kind == STEP_COMMUNICATION;
    errand->thread = NULL;
}

/* Samples since then have added to the thread's time, which is taken back. */
static node_id node_at_last_event(struct actor *actor, struct host_thread *thread)
{
    int64_t ns = thread->event_ns;
    node_id id = threads_cut(actor, thread, ns);
    const struct node *node = graph_node(actor->graph, id);
    while (node->ns - node->own_ns >= ns && graph_node(actor->graph, node->after))
        node = graph_node(actor->graph, id = node->after);
    if (node->ns <= ns)
        return id;
    struct node shorter = *node;
    shorter.ns = MAX(ns, node->ns - node->own_ns);
    shorter.place = graph_piece(actor->graph, node, 0).place;
    shorter.piece_count = shorter.progress = 0;
    pieces kept = {0};
    int64_t left_ns = shorter.ns - (node->ns - node->own_ns);
    for (uint32_t index = 0; index < node->piece_count && left_ns > 0; index++) {
        struct piece piece = graph_piece(actor->graph, node, index);
        *array_push(&kept) = (struct piece){piece.place, MIN(piece.ns, left_ns)};
        left_ns -= piece.ns;
    }
    id = graph_add(actor->graph, shorter, node->ns - node->own_ns);
    graph_set_pieces(actor->graph, &kept);
    array_free(&kept);
    return id;
}

/* A longer pause just before keeps its place for as long as a collective's end could still explain it. */
static void note_pause(struct actor *actor, struct host_thread *lead, int64_t ns)
{
    int64_t end_ns = graph_time(actor->graph, actor->pause.end);
    if (actor->pause.begin && ns - end_ns <= (end_ns - graph_time(actor->graph, actor->pause.begin)) / 4)
        return;
    actor->pause.begin = node_at_last_event(actor, lead);
    actor->pause.end = threads_cut(actor, lead, ns);
}

/* Nothing records that one thread waits for another. It shows as work that fills a silence and ends just before it. */
static void await_errands(struct actor *actor, struct host_thread *lead, int64_t ns)
{
    int64_t silence_ns = ns - lead->event_ns;
    node_id from = 0, awaited = 0;
    bool has_waited = false;
    size_t kept = 0;
    array_each (errand, &actor->errands) {
        if (!is_over(errand)) {
            actor->errands.items[kept++] = *errand;
            continue;
        }
        close_errand(actor, errand);
        int64_t busy_ns = errand->end_ns - MAX(errand->begin_ns, lead->event_ns);
        if (busy_ns <= 0 || errand->end_ns > ns || (!errand->is_awaited && busy_ns < silence_ns / 4))
            continue;
        has_waited |= errand->is_awaited ||
                      (busy_ns >= silence_ns / 2 &&
                       ns - errand->end_ns <= MAX(WAKING_NS, silence_ns / (errand->is_collective ? 4 : 20)));
        awaited = graph_join(actor->graph, awaited, errand->end);
        if (errand->begin_ns >= lead->event_ns && graph_node(actor->graph, errand->from))
            from = from ? MIN(from, errand->from) : errand->from;
    }
    actor->errands.count = kept;
    if (has_waited) {
        threads_wait(actor, lead, from ? from : node_at_last_event(actor, lead), awaited, ns);
    } else if (actor->collectives_under_way && silence_ns >= WAKING_NS) {
        note_pause(actor, lead, ns);
    }
}

/* Some frameworks wait for the GPU on another thread, or by a call that is not recorded. */
static bool await_gpu(struct actor *actor, struct host_thread *lead, int64_t ns)
{
    const struct place_key *key = &graph_place(actor->graph, lead->place)->key;
    int64_t silence_ns = ns - lead->event_ns, late_ns = ns - actor->idle_from_ns;
    bool seems_to_wait = key->sampled ? key->kind == STEP_WAITING && key->sampled != STATE_SLEEP + 1
                                      : naming_zone(actor, lead->zone)->role & ZONE_WAITS;
    array_each (errand, &actor->errands)
        seems_to_wait &= !errand->thread || !errand->thread->is_helper || errand->thread->event_ns < lead->event_ns;
    if (!seems_to_wait || late_ns < 0 || late_ns > MIN(silence_ns / 4, MAX(WAKING_NS, silence_ns / 20)))
        return false;
    threads_wait(actor, lead, node_at_last_event(actor, lead), actor->account->latest_gpu, ns);
    graph_node(actor->graph, lead->node)->frees = FIX(SYNCS);
    return true;
}

void threads_wake(struct actor *actor, struct host_thread *thread, int64_t ns, bool was_idle)
{
    if (thread != actor->lead && was_idle)
        start_errand(actor, thread, ns);
    else if (thread == actor->lead && !thread->call.level && !thread->collective && !await_gpu(actor, thread, ns))
        await_errands(actor, thread, ns);
    thread->was_working = false;
    cast_make_room(actor->cast);
}

void threads_end(struct actor *actor, uint32_t tid)
{
    struct host_thread **known = map_find(&actor->threads, tid), *thread = known ? *known : NULL;
    actor->cached = NULL;
    if (!thread)
        return;
    thread->view = NULL;
    if (thread == actor->lead) /* the process may go on without recording more */
        return;
    array_each (errand, &actor->errands) {
        if (errand->thread == thread)
            close_errand(actor, errand);
    }
    map_remove(&actor->threads, tid);
    array_free(&thread->pending);
    free(thread);
    cast_make_room(actor->cast);
}

void threads_free(struct actor *actor)
{
    struct host_thread **thread;
    map_each (thread, &actor->threads) {
        array_free(&(*thread)->pending);
        free(*thread);
    }
    map_free(&actor->threads);
    array_free(&actor->errands);
}
