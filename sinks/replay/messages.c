#include "sinks/replay/messages.h"

#define CALLS_SEARCHED 256

static int compare_begins(const void *left, const void *right)
{
    const struct message_call *a = left, *b = right;
    return a->part.begin_ns != b->part.begin_ns ? COMPARE(a->part.begin_ns, b->part.begin_ns)
                                                : COMPARE(a->part.end_node, b->part.end_node);
}

/* The last that a peer began during this call. Peers are numbered within a communicator, so any other will do if none
 * fits. */
static const struct message_call *find_awaited(const struct rank_group *group, const struct message_call *call)
{
    const struct message_call *low = call + 1, *high = group->messages.items + group->messages.count, *any = NULL;
    while (low < high) {
        const struct message_call *middle = low + (high - low) / 2;
        if (middle->part.begin_ns < call->part.end_ns)
            low = middle + 1;
        else
            high = middle;
    }
    for (int steps = 0; --low > call && steps < CALLS_SEARCHED; steps++) {
        if (low->part.owner != call->part.owner && call->peers >> (group->ranks.items[low->part.owner]->rank & 63) & 1)
            return low;
        any = any ?: low->part.owner != call->part.owner ? low : NULL;
    }
    return call->peers && group->ranks.count > 3 ? NULL : any;
}

void messages_match(struct rank_group *group, node_id last)
{
    array_sort(&group->messages, compare_begins);
    array_each (call, &group->messages) {
        const struct message_call *late = call->part.end_node <= last ? find_awaited(group, call) : NULL;
        if (!late)
            continue;
        struct replay_totals *waiter = group->ranks.items[call->part.owner],
                             *other = group->ranks.items[late->part.owner];
        rank_group_await(group, call->part, late->part.begin_node);
        const struct node *first =
            graph_node(&group->graph, rank_group_node_at(group, late->part, call->part.begin_ns));
        if (first && !first->awaited) /* or it would run ahead of this one in a replay */
            rank_group_await(group, late->part, call->part.begin_node);
        rank_group_count_wait(group, waiter, other, late->part.begin_ns, late->part.begin_ns - call->part.begin_ns);
        rank_group_note_chain(group, call->part, late->part);
    }
    size_t kept = 0;
    array_each (call, &group->messages) {
        if (call->part.end_node > last)
            group->messages.items[kept++] = *call;
    }
    group->messages.count = kept;
}
