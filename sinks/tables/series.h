/* One figure's total, and its distribution over frames. Frames are numbered from 1, and 0 is none. */
#pragma once

#include "sinks/tables/histogram.h"

/* Frames that turned out to have no true length, and so give no sample. */
struct cut_frames {
    uint64_t up_to;
    struct map numbers;
};

struct frame_amount {
    uint64_t frame, amount;
};

struct series {
    uint64_t total;
    /* The latest frames, ascending. They stay open because threads and streams finish out of order. */
    ARRAY(struct frame_amount) recent;
    struct histogram per_frame; /* of the frames that had any */
};

void series_add_to_frame(struct series *series, uint64_t frame, uint64_t amount, const struct cut_frames *cut);
/* Moves every recent frame into the histogram. */
void series_settle(struct series *series, const struct cut_frames *cut);
/* Over `frames` frames, of which those without a sample had zero. */
uint64_t series_median(const struct series *series, uint64_t frames);
void series_archive(struct series *series, struct archive *archive);
/* Accepts NULL. */
void series_delete(struct series *series);

static inline void series_add(struct series *series, uint64_t frame, uint64_t amount, const struct cut_frames *cut)
{
    series->total += amount;
    size_t count = series->recent.count;
    if (count && series->recent.items[count - 1].frame == frame)
        series->recent.items[count - 1].amount += amount;
    else if (frame)
        series_add_to_frame(series, frame, amount, cut);
}
