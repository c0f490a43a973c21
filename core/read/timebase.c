#include "core/read/timebase.h"

/* How far past the last sample one line reaches. */
#define LAST_LINE_TICKS (UINT64_C(1) << 40)

static bool is_plausible(int64_t ns)
{
    return ns >= 0 && ns < TIME_LIMIT_NS;
}

static double rate_between(const struct clock_sample *from, const struct clock_sample *to)
{
    return (double)(to->monotonic_ns - from->monotonic_ns) / (double)(to->tick - from->tick);
}

void timebase_add(struct timebase *timebase, struct clock_sample sample)
{
    if (!is_plausible(sample.monotonic_ns) || !is_plausible(sample.realtime_ns) || sample.tick > INT64_MAX)
        return;
    if (timebase->samples.count) {
        const struct clock_sample *last = &timebase->samples.items[timebase->samples.count - 1];
        if (sample.tick <= last->tick || sample.monotonic_ns <= last->monotonic_ns)
            return;
        timebase->ns_per_tick = rate_between(timebase->samples.items, &sample);
    } else {
        timebase->epoch_ns = sample.realtime_ns - sample.monotonic_ns;
    }
    *array_push(&timebase->samples) = sample;
}

static int64_t advance(int64_t ns, double by)
{
    int64_t step = __builtin_llround(MAX(MIN(by, (double)TIME_LIMIT_NS), (double)-TIME_LIMIT_NS));
    return MAX(0, MIN(ns + step, TIME_LIMIT_NS));
}

int64_t timebase_ns_slowly(struct timebase *timebase, uint64_t tick)
{
    const struct clock_sample *samples = timebase->samples.items;
    size_t low = 0, high = timebase->samples.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(samples[middle].tick <= tick ? &low : &high) = middle;
    }
    const struct clock_sample *from = &samples[low];
    int64_t from_ns = from->monotonic_ns + timebase->epoch_ns;
    if (tick < from->tick)
        return advance(from_ns, -(double)(from->tick - tick) * timebase->ns_per_tick);

    bool is_last = low + 1 == timebase->samples.count;
    double rate = is_last ? timebase->ns_per_tick : rate_between(from, from + 1);
    uint64_t length = is_last ? LAST_LINE_TICKS : from[1].tick - from->tick;
    if (from_ns >= 0 && advance(from_ns, (double)length * rate) < TIME_LIMIT_NS) {
        timebase->line_tick = from->tick;
        timebase->line_length = length;
        timebase->line_ns = from_ns;
        timebase->line_rate = rate;
    }
    return advance(from_ns, (double)(tick - from->tick) * rate);
}
