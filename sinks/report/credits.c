/* GPU work counts in the zones around its launch. It also counts in the ranges that are open, and in PyTorch's backward
 * pass in the zone that waits for autograd's thread. A call's notes name the list of those further rows. */
#include "sinks/report/process_stats.h"

#define CREDITS_MAX 65536
#define RANGES_FOLLOWED 32

static uint32_t top_row(const struct process_stats *stats, uint32_t zone)
{
    const struct row *rows = stats->tables.zones.rows.items;
    while (rows[zone].parent != WHOLE_RUN)
        zone = rows[zone].parent;
    return zone;
}

/* Rows of one tree would count the work twice where their paths meet. */
static bool shares_tree(const struct process_stats *stats, const struct span_notes *notes, uint32_t zone)
{
    uint32_t top = top_row(stats, zone);
    credits_each (credit, stats, notes) {
        if (top_row(stats, credit->zone) == top)
            return true;
    }
    return top == WHOLE_RUN || top == top_row(stats, zone_of(stats, notes));
}

static void add_credit(struct process_stats *stats, struct span_notes *notes, uint32_t zone)
{
    struct credits *credits = &stats->credits;
    uint64_t key = key_of_pair(notes->credit, zone);
    const uint32_t *known = map_find(&credits->index, key);
    if (shares_tree(stats, notes, zone) || (!known && credits->links.count >= CREDITS_MAX))
        return;
    if (!known) {
        *array_push(&credits->links) = (struct credit){zone, notes->credit};
        *(uint32_t *)map_add(&credits->index, key, sizeof *known) = credits->links.count;
    }
    notes->credit = known ? *known : credits->links.count;
}

void credits_give(struct process_stats *stats, const struct thread_view *thread, struct span_notes *notes)
{
    if (thread->waiting_zone)
        add_credit(stats, notes, zone_of(stats, (const struct span_notes *)&thread->waiting_zone->notes));
    /* Threads that each work in a range of their own do not count in each other's. */
    bool has_own = false;
    array_each (range, &stats->credits.ranges)
        has_own |= range->tid == thread->tid;
    array_each (range, &stats->credits.ranges) {
        if (!has_own || range->tid == thread->tid)
            add_credit(stats, notes, range->zone);
    }
}

static void forget_range(struct credits *credits, size_t index)
{
    struct open_range *range = &credits->ranges.items[index];
    memmove(range, range + 1, (--credits->ranges.count - index) * sizeof *range);
}

void credits_begin_range(struct process_stats *stats, const struct thread_view *thread, struct span *range)
{
    if (stats->credits.ranges.count >= RANGES_FOLLOWED)
        forget_range(&stats->credits, RANGES_FOLLOWED / 2); /* keeps the outermost and the newest */
    *array_push(&stats->credits.ranges) = (struct open_range){range->range_id, thread->tid, notes_of(range)->zone};
}

void credits_end_range(struct process_stats *stats, const struct span *range)
{
    for (size_t index = stats->credits.ranges.count; index--;) {
        if (stats->credits.ranges.items[index].id == range->range_id) {
            forget_range(&stats->credits, index);
            return;
        }
    }
}

void credits_archive(void *state, struct archive *archive)
{
    struct process_stats *stats = state;
    struct credits *credits = &stats->credits;
    archive_array(archive, &credits->links);
    archive_array(archive, &credits->ranges);
    for (uint32_t index = 0; index < credits->links.count; index++) {
        struct credit link = credits->links.items[index];
        archive->failed |= link.next > index || link.zone >= stats->tables.zones.rows.count;
        *(uint32_t *)map_add(&credits->index, key_of_pair(link.next, link.zone), sizeof index) = index + 1;
    }
    array_each (range, &credits->ranges)
        archive->failed |= range->zone >= stats->tables.zones.rows.count;
}

void credits_free(struct credits *credits)
{
    array_free(&credits->links);
    array_free(&credits->ranges);
    map_free(&credits->index);
}
