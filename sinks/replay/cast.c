#include "sinks/replay/cast.h"

#include "sinks/replay/laps.h"
#include "sinks/replay/paths.h"

#include <string.h>

#define FEWEST_NODES (1 << 16)
#define MOST_NODES (1 << 19)
#define NODES_PER_RANK (1 << 15)
#define MEETINGS_SEARCHED 256
/* Ranks leave a collective this close together, or within a quarter of its length. */
#define LEAVING_NS NS_PER_MS
#define CALL_FIXES (FIX(SYNCS) | FIX(ALLOCATIONS) | FIX(SLOW_CALLS))

struct account *cast_add(struct cast *cast, int64_t begin_ns)
{
    struct graph *graph = &cast->graph;
    struct account *account = memory_new(sizeof *account);
    account->index = cast->accounts.count;
    account->undecided_from_ns = account->steady_lap_ns = account->steady_from_ns = account->steady_until_ns = NEVER;
    *array_push(&cast->accounts) = account;
    cast->playing++;
    if (!graph->capacity) {
        graph->capacity = FEWEST_NODES;
        graph->origin_ns = begin_ns;
    }
    if (!graph->nodes && graph->capacity < MIN(MOST_NODES, NODES_PER_RANK * cast->accounts.count))
        graph->capacity *= 2;
    return account;
}

/* Counting would go wrong where ranks start recording at different times, or belong to different groups. */
static bool belongs(const struct meeting *meeting, const struct attendance *new)
{
    array_each (rank, &meeting->ranks) {
        if (rank->owner == new->owner)
            return false;
    }
    const struct attendance *first = meeting->ranks.items;
    int64_t length_ns = MAX(first->end_ns - first->begin_ns, new->end_ns - new->begin_ns);
    return new->begin_ns < first->end_ns &&
           first->begin_ns < new->end_ns &&llabs(new->end_ns - first->end_ns) <= MAX(LEAVING_NS, length_ns / 4);
}

void cast_attend(struct cast *cast, uint64_t key, bool is_exact, struct attendance attendance)
{
    if (cast->accounts.count < 2)
        return;
    struct meeting *found = NULL;
    size_t count = cast->meetings.count;
    for (size_t index = count; index-- > count - MIN(count, MEETINGS_SEARCHED) && !(found && is_exact);) {
        struct meeting *meeting = &cast->meetings.items[index];
        if (meeting->key == key && (is_exact || belongs(meeting, &attendance)))
            found = meeting;
    }
    if (!found) {
        found = array_push(&cast->meetings);
        *found = (struct meeting){.key = key};
    }
    *array_push(&found->ranks) = attendance;
}

/* Makes every rank wait for the last, unless it left before that one came, as the root of a broadcast may. */
static void hold_meeting(struct cast *cast, const struct meeting *meeting)
{
    const struct attendance *last = meeting->ranks.items;
    node_id all_came = 0;
    array_each (rank, &meeting->ranks) {
        last = rank->begin_ns > last->begin_ns ? rank : last;
        all_came = graph_join(&cast->graph, all_came, rank->begin_node);
    }
    struct account *late = cast->accounts.items[last->owner];
    bool counts = account_phase_at(late, last->begin_ns) == PHASE_STEADY;
    uint64_t waited_ns = 0;
    array_each (rank, &meeting->ranks) {
        struct account *account = cast->accounts.items[rank->owner];
        account->sums.collectives += counts;
        if (rank->end_ns <= last->begin_ns)
            continue;
        graph_await(&cast->graph, rank->end_node, all_came);
        /* Several collectives may be under way at once, and their waits count once. */
        int64_t ns = counts ? MAX(last->begin_ns - MAX(rank->begin_ns, account->waited_until_ns), 0) : 0;
        account->waited_until_ns = MAX(account->waited_until_ns, last->begin_ns);
        account->sums.waited_ns += ns;
        waited_ns += ns;
    }
    late->sums.came_last += counts;
    late->sums.caused_ns += waited_ns / (meeting->ranks.count - 1);
}

static void hold_meetings(struct cast *cast, node_id last)
{
    size_t kept = 0;
    array_each (meeting, &cast->meetings) {
        if (meeting->ranks.items[0].end_node > last) {
            cast->meetings.items[kept++] = *meeting;
            continue;
        }
        if (meeting->ranks.count > 1)
            hold_meeting(cast, meeting);
        array_free(&meeting->ranks);
    }
    cast->meetings.count = kept;
}

static void settle_node(struct cast *cast, node_id id, const struct node *node)
{
    struct graph *graph = &cast->graph;
    const struct moment *done = graph_replay(graph, id);
    if (!node->lap && !(node->fixes & CALL_FIXES))
        return;
    struct account *account = cast->accounts.items[graph_place(graph, node->place)->key.owner];
    struct lap *lap = laps_find(account, node->lap);
    if (lap)
        moment_raise(&lap->done, done);
    int64_t begin_ns = graph_time(graph, node->after);
    if (node->fixes & CALL_FIXES && node->is_call && begin_ns) {
        struct place_sums *sums =
            account_sums_at(account, node->place, account_phase_at(account, begin_ns), node->fixes);
        sums->total_ns += node->ns - begin_ns;
        sums->calls++;
    }
}

/* The newest quarter stays, to show what the rest led to. */
static node_id last_to_settle(const struct cast *cast)
{
    const struct graph *graph = &cast->graph;
    node_id last = MAX(graph->newest - MIN(graph->newest, graph->capacity / 4), cast->settled + 1);
    while (last < graph->newest && graph->piece_total - graph_node(graph, last)->first_piece > graph->capacity)
        last++;
    return last;
}

void cast_settle(struct cast *cast, bool is_final)
{
    struct graph *graph = &cast->graph;
    node_id last = is_final ? graph->newest : last_to_settle(cast);
    array_each (account, &cast->accounts)
        laps_find_phases(*account, is_final);
    hold_meetings(cast, last);
    int64_t until_ns = is_final ? NEVER : graph_time(graph, last);
    while (cast->settled < last) {
        const struct node *node = graph_node(graph, ++cast->settled);
        if (node) {
            settle_node(cast, cast->settled, node);
            cast->settled_pieces = node->first_piece + node->piece_count;
        }
    }
    array_each (account, &cast->accounts) {
        paths_trace(*account, graph, until_ns);
        paths_explain_delays(*account, graph, last);
        laps_add_up(*account, graph, last, is_final);
    }
}

void cast_free(struct cast *cast)
{
    if (!cast)
        return;
    graph_free_nodes(&cast->graph);
    places_free(&cast->graph.places);
    array_each (account, &cast->accounts)
        account_free(*account);
    array_free(&cast->accounts);
    array_each (meeting, &cast->meetings)
        array_free(&meeting->ranks);
    array_free(&cast->meetings);
    free(cast);
}
