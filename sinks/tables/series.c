#include "sinks/tables/series.h"

#include <string.h>

#define RECENT_FRAMES 42 /* one of the capacities that an ARRAY grows through */
#define FRAMES_SETTLED_AT_ONCE 10

static void settle_oldest(struct series *series, size_t count, const struct cut_frames *cut)
{
    struct frame_amount *recent = series->recent.items;
    for (size_t index = 0; index < count; index++) {
        if (recent[index].frame > cut->up_to && !(cut->numbers.count && map_find(&cut->numbers, recent[index].frame)))
            histogram_add(&series->per_frame, recent[index].amount);
    }
    series->recent.count -= count;
    if (series->recent.count)
        memmove(recent, recent + count, series->recent.count * sizeof *recent);
}

void series_add_to_frame(struct series *series, uint64_t frame, uint64_t amount, const struct cut_frames *cut)
{
    size_t place = series->recent.count;
    while (place && series->recent.items[place - 1].frame > frame)
        place--;
    if (place && series->recent.items[place - 1].frame == frame) {
        series->recent.items[place - 1].amount += amount;
        return;
    }
    (void)array_push(&series->recent);
    for (size_t index = series->recent.count - 1; index > place; index--)
        series->recent.items[index] = series->recent.items[index - 1];
    series->recent.items[place] = (struct frame_amount){frame, amount};
    if (series->recent.count >= RECENT_FRAMES)
        settle_oldest(series, FRAMES_SETTLED_AT_ONCE, cut);
}

void series_settle(struct series *series, const struct cut_frames *cut)
{
    settle_oldest(series, series->recent.count, cut);
    array_free(&series->recent);
}

uint64_t series_median(const struct series *series, uint64_t frames)
{
    uint64_t samples = series->per_frame.moments.count;
    uint64_t zeroes = frames - MIN(frames, samples), rank = (zeroes + samples + 1) / 2;
    return rank <= zeroes ? 0 : histogram_at_rank(&series->per_frame, rank - zeroes);
}

void series_archive(struct series *series, struct archive *archive)
{
    archive_value(archive, series->total);
    archive_array(archive, &series->recent);
    histogram_archive(&series->per_frame, archive);
}

void series_delete(struct series *series)
{
    if (!series)
        return;
    array_free(&series->recent);
    histogram_free(&series->per_frame);
    free(series);
}
