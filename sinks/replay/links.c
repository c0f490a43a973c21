#include "sinks/replay/links.h"

#include "sinks/replay/stretches.h"
#include "sinks/replay/threads.h"

#include <stdio.h>

#define NODES_BORROWED 4096
#define HOUSEKEEPING_SHARE 8 /* one part in, of its life, for which it works at most */

bool links_is_housekeeper(const struct host_thread *thread, int64_t ns)
{
    const struct thread_links *links = &thread->links;
    int64_t until_ns = links->ended_ns ?: ns, life_ns = until_ns - links->started_ns;
    int64_t rested_ns =
        links->rested_ns + (links->is_blocked && links_awaits_news(links) ? until_ns - links->blocked_ns : 0);
    return !links->has_own_code && thread != thread->replay->lead &&
           (life_ns - rested_ns) * HOUSEKEEPING_SHARE < life_ns;
}

node_id links_node_at(struct host_thread *thread, int64_t ns)
{
    if (thread->links.is_blocked || thread->links.ended_ns || threads_is_inside(thread))
        return thread->node;
    return stretches_cut(thread, ns);
}

static void describe_other(struct wait_sum *sum, const struct host_thread *waiter, const struct host_thread *other)
{
    const struct process *process = other->replay->follower.stats->process;
    const char *name = other->view          ? other->view->name
                       : process->companion ? dictionary_fact(process->companion, FACT_THREAD_NAME, other->tid)
                                            : NULL;
    if (other->tid & THREAD_KEY_MARK && other->links.command)
        snprintf(sum->other_name, sizeof sum->other_name, "%s",
                 other->replay->graph->causes.all.items[other->links.command].name);
    else if (other->replay != waiter->replay && process->rank >= 0 && process->rank != waiter->replay->totals->rank)
        snprintf(sum->other_name, sizeof sum->other_name, "rank %d", process->rank);
    else if (other->replay != waiter->replay)
        snprintf(sum->other_name, sizeof sum->other_name, "process %u (%.24s)", process->pid, process->program);
    else if (other->tid == process->pid)
        snprintf(sum->other_name, sizeof sum->other_name, MAIN_THREAD_WORDS);
    else if (name && *name && strncmp(name, process->program, strlen(name)) != 0)
        snprintf(sum->other_name, sizeof sum->other_name, "thread %u (%.24s)", other->tid, name);
    else
        snprintf(sum->other_name, sizeof sum->other_name, "thread %u", other->tid);
}

/* 0 in generated code, such as Java's, whose frames have only their function's first line. */
static uint32_t line_of_wait(struct process_replay *replay, name_id stack)
{
    struct dictionary *dictionary = replay->follower.stats->process->companion;
    struct frame_entry frame = frame_read(dictionary, stacks_summary(&replay->stacks, dictionary, stack).charged);
    return *dictionary_text(dictionary, function_read(dictionary, frame.function).module) == '(' ? 0 : frame.line;
}

/* One thread may wait for another at several lines, each time for something else. */
static void note_awaited(struct cause *cause, uint32_t waiter, place_id site, uint32_t line, int64_t ns)
{
    __auto_type awaited = &cause->awaited;
    awaited->lead_ns += awaited->waiter == waiter && awaited->site == site && awaited->line == line ? ns : -ns;
    if (awaited->lead_ns < 0)
        *awaited = (typeof(*awaited)){waiter, site, line, -awaited->lead_ns};
}

struct wait_sum *links_count(struct host_thread *waiter, const struct host_thread *other, place_id site, name_id frame,
                             int64_t ns, bool is_guess)
{
    struct process_replay *replay = waiter->replay;
    struct map *sums = &replay->group->wait_sums;
    uint64_t key = key_of_pair(waiter->links.key, other->links.key);
    struct wait_sum *sum = map_find(sums, key);
    if (!sum && sums->count >= WAIT_SUMS_MAX)
        return NULL;
    if (!sum) {
        sum = map_add(sums, key, sizeof *sum);
        *sum =
            (struct wait_sum){.owner = replay->totals->index, .tid = waiter->tid & THREAD_KEY_MARK ? 0 : waiter->tid};
        sum->is_in_process = other->replay == replay;
        describe_other(sum, waiter, other);
    }
    sum->guessed_ns += is_guess ? ns : 0;
    uint32_t line = frame ? line_of_wait(replay, frame) : 0;
    cause_id last = graph_place(replay->graph, other->links.worked_in)->cause;
    if (last && line)
        note_awaited(&replay->graph->causes.all.items[last], waiter->links.key, site, line, ns);
    if (wait_sum_add(sum, site, ns)) {
        sum->line = line;
        sum->is_lock = waiter->links.is_blocked && waiter->links.block.turn_flags & TURN_IS_LOCK;
    }
    return sum;
}

void links_follow(struct host_thread *thread, node_id arrival, node_id awaited, int64_t ns)
{
    threads_charge(thread->replay, thread, ns);
    threads_link(thread->replay, thread, arrival, awaited);
    thread->stretch_ns = ns;
}

/* Another's wait that has no cause, as for the network in a library's thread, is best told as the waiter's own. */
static void lend(struct host_thread *waiter, place_id place, place_id site, int64_t ns)
{
    struct graph *graph = waiter->replay->graph;
    const struct place *lent = graph_place(graph, place);
    bool is_telling = lent->key.kind != STEP_WAITING || (lent->cause && lent->is_own_code);
    pieces_add(&waiter->pending, &graph->places, place && is_telling ? place : site, ns);
    waiter->charged_ns += ns;
}

void links_borrow(struct host_thread *waiter, struct host_thread *other, place_id site, int64_t ns)
{
    struct graph *graph = waiter->replay->graph;
    const struct node *node = graph_node(graph, links_node_at(other, ns));
    if (other->links.is_blocked || threads_is_inside(other))
        lend(waiter, other->place, site, MAX(ns - MAX(other->charged_ns, waiter->charged_ns), 0));
    for (int steps = 0; node && waiter->charged_ns < ns && steps < NODES_BORROWED; steps++) {
        for (uint32_t index = MAX(node->piece_count, 1); index-- && waiter->charged_ns < ns;) {
            struct piece piece = graph_piece(graph, node, index);
            if (piece.ns > 0)
                lend(waiter, graph_standing(graph, node, piece.place), site, MIN(piece.ns, ns - waiter->charged_ns));
        }
        node = graph_node(graph, graph_cause(graph, node));
    }
    if (waiter->charged_ns < ns)
        lend(waiter, site, site, ns - waiter->charged_ns);
}

void links_hold_back(struct host_thread *thread, node_id awaited, int64_t ns)
{
    struct graph *graph = thread->replay->graph;
    node_id own = links_node_at(thread, ns);
    if (threads_is_inside(thread) || !graph_node(graph, own) || !graph_node(graph, awaited) ||
        graph_time(graph, awaited) > graph_time(graph, own))
        return;
    thread->links.before_hold = own;
    threads_link(thread->replay, thread, own, awaited);
    if (thread->links.is_blocked && thread->links.arrival == own)
        thread->links.arrival = thread->node;
}
