/* GPU work counts in the zones around its launch. It also counts in the ranges that are open, and in PyTorch's backward
 * pass in the zone that waits for autograd's thread. A call's notes name the list of those further rows. */
#include "sinks/report/process_stats.h"

#define EXTRA_ZONES_MAX 65536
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
    extra_zones_each (extra, stats, notes) {
        if (top_row(stats, extra->zone) == top)
            return true;
    }
    return top == WHOLE_RUN || top == top_row(stats, zone_of(stats, notes));
}

static void add_extra_zone(struct process_stats *stats, struct span_notes *notes, uint32_t zone)
{
    struct extra_zones *extra_zones = &stats->extra_zones;
    uint64_t key = key_of_pair(notes->extra, zone);
    const uint32_t *known = map_find(&extra_zones->index, key);
    if (shares_tree(stats, notes, zone) || (!known && extra_zones->links.count >= EXTRA_ZONES_MAX))
        return;
    if (!known) {
        *array_push(&extra_zones->links) = (struct extra_zone){zone, notes->extra};
        *(uint32_t *)map_add(&extra_zones->index, key, sizeof *known) = extra_zones->links.count;
    }
    notes->extra = known ? *known : extra_zones->links.count;
}

void extra_zones_give(struct process_stats *stats, const struct thread_view *thread, struct span_notes *notes)
{
    if (thread->waiting_zone)
        add_extra_zone(stats, notes, zone_of(stats, (const struct span_notes *)&thread->waiting_zone->notes));
    /* Threads that each work in a range of their own do not count in each other's. */
    bool has_own = false;
    array_each (range, &stats->extra_zones.ranges)
        has_own |= range->tid == thread->tid;
    array_each (range, &stats->extra_zones.ranges) {
        if (!has_own || range->tid == thread->tid)
            add_extra_zone(stats, notes, range->zone);
    }
}

static void forget_range(struct extra_zones *extra_zones, size_t index)
{
    struct open_range *range = &extra_zones->ranges.items[index];
    memmove(range, range + 1, (--extra_zones->ranges.count - index) * sizeof *range);
}

void extra_zones_begin_range(struct process_stats *stats, const struct thread_view *thread, struct span *range)
{
    if (stats->extra_zones.ranges.count >= RANGES_FOLLOWED)
        forget_range(&stats->extra_zones, RANGES_FOLLOWED / 2); /* keeps the outermost and the newest */
    *array_push(&stats->extra_zones.ranges) = (struct open_range){range->range_id, thread->tid, notes_of(range)->zone};
}

void extra_zones_end_range(struct process_stats *stats, const struct span *range)
{
    for (size_t index = stats->extra_zones.ranges.count; index--;) {
        if (stats->extra_zones.ranges.items[index].id == range->range_id) {
            forget_range(&stats->extra_zones, index);
            return;
        }
    }
}

void extra_zones_archive(void *state, struct archive *archive)
{
    struct process_stats *stats = state;
    struct extra_zones *extra_zones = &stats->extra_zones;
    archive_array(archive, &extra_zones->links);
    archive_array(archive, &extra_zones->ranges);
    for (uint32_t index = 0; index < extra_zones->links.count; index++) {
        struct extra_zone link = extra_zones->links.items[index];
        archive->failed |= link.next > index || link.zone >= stats->tables.zones.rows.count;
        *(uint32_t *)map_add(&extra_zones->index, key_of_pair(link.next, link.zone), sizeof index) = index + 1;
    }
    array_each (range, &extra_zones->ranges)
        archive->failed |= range->zone >= stats->tables.zones.rows.count;
}

void extra_zones_free(struct extra_zones *extra_zones)
{
    array_free(&extra_zones->links);
    array_free(&extra_zones->ranges);
    map_free(&extra_zones->index);
}
