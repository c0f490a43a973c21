#include "sinks/tables/levels.h"

#define WIDEST_SHIFT 56
#define FEWEST_POINTS 8
/* Less is what caches and a heap's own holes come to. */
#define LEAST_GROWTH (4.0 * MIB)
#define LEAST_GROWTH_SHARE 0.02
#define PARTS 4
#define NEAR_CEILING 0.95
#define LEAST_PART_SHARE 0.05

/* It may have come through a checkpoint. */
static unsigned shift_of(const struct levels *levels)
{
    return LEVEL_NARROWEST_SHIFT + MIN(levels->widenings, WIDEST_SHIFT - LEVEL_NARROWEST_SHIFT);
}

static uint64_t point_of(const struct levels *levels, int64_t ns)
{
    return ns > levels->begin_ns ? ((uint64_t)ns - levels->begin_ns) >> shift_of(levels) : 0;
}

void levels_add(struct levels *levels, int64_t ns, double level)
{
    levels->begin_ns = levels->count ? levels->begin_ns : ns;
    levels->count = MIN(levels->count, LEVEL_POINTS);
    for (; point_of(levels, ns) >= LEVEL_POINTS; levels->widenings++) {
        for (size_t point = 0; point < levels->count; point++)
            levels->points[point / 2] =
                point % 2 ? fmax(levels->points[point / 2], levels->points[point]) : levels->points[point];
        levels->count = (levels->count + 1) / 2;
    }
    while (levels->count <= point_of(levels, ns))
        levels->points[levels->count++] = levels->last;
    levels->points[levels->count - 1] = fmax(levels->points[levels->count - 1], level);
    levels->last = level;
}

/* By the highest level so far, which buffers that come and go leave alone. */
double levels_growth(const struct levels *levels, double ceiling)
{
    size_t end = 0;
    while (end < MIN(levels->count, LEVEL_POINTS) && levels->points[end] < NEAR_CEILING * ceiling)
        end++;
    if (end < FEWEST_POINTS)
        return 0;
    size_t step = end / 2 / PARTS, point = 0;
    double highest[PARTS + 1], most = 0;
    for (size_t part = 0; part <= PARTS; part++) {
        for (; point < end - (PARTS - part) * step; point++)
            most = fmax(most, levels->points[point]);
        highest[part] = most;
    }
    double growth = highest[PARTS] - highest[0];
    size_t rising = 0;
    for (size_t part = 0; part < PARTS; part++)
        rising += highest[part + 1] - highest[part] >= LEAST_PART_SHARE * growth;
    bool has_stopped = highest[PARTS] - highest[PARTS / 2] < PARTS * LEAST_PART_SHARE * growth;
    if (growth < fmax(LEAST_GROWTH, LEAST_GROWTH_SHARE * most) || rising < PARTS - 1 || has_stopped)
        return 0;
    return growth / ((double)(PARTS * step) * (double)(UINT64_C(1) << shift_of(levels)));
}

void levels_describe(const struct levels *levels, struct arena *arena, struct report_memory_levels *row)
{
    size_t count = MIN(levels->count, LEVEL_POINTS);
    row->ns_per_point = (double)(UINT64_C(1) << shift_of(levels));
    row->bytes = (whole_list){arena_allocate(arena, count * sizeof(double) + 1), count, count};
    row->peak_bytes = 0;
    for (size_t point = 0; point < count; point++)
        row->peak_bytes = fmax(row->peak_bytes, row->bytes.items[point] = round(fmax(levels->points[point], 0)));
}
