#include "preload/cuda/gpu_clock.h"

#include "core/clock.h"

#include <math.h>

#define SAMPLE_COUNT 4096
#define SPACING_NS (50 * NS_PER_MS)
#define TOLERATED_SKEW_NS (10 * NS_PER_SECOND)
#define YEAR_2001_NS (NS_PER_SECOND * NS_PER_SECOND)

struct sample {
    struct clock_sample clocks;
    int64_t raw_ns;
};

static struct sample samples[SAMPLE_COUNT];
static uint64_t taken;

/* The pair of samples that placed the last timestamp, and mostly places the next. */
static struct stretch {
    int64_t timestamp;
    uint64_t length_ns, tick;
    double ticks_per_ns;
} stretch;

static struct sample *sample_at(uint64_t age)
{
    return &samples[(taken - 1 - age) % SAMPLE_COUNT];
}

/* A clock that another client has given CUPTI, in any unit: PyTorch's counts cycles. */
static struct {
    uint64_t (*read)(void);
    struct pair {
        uint64_t units;
        int64_t realtime_ns, monotonic_ns;
    } first, last;
} guest;

/* The closest of a few tries, since an interrupt may land in one. */
static struct pair take_pair(void)
{
    struct pair best = {0};
    int64_t least_ns = INT64_MAX;
    for (int try = 0; try < 4; try++) {
        int64_t before_ns = clock_ns(CLOCK_MONOTONIC);
        struct pair pair = {guest.read(), clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC)};
        best = pair.monotonic_ns - before_ns < least_ns ? pair : best;
        least_ns = MIN(least_ns, pair.monotonic_ns - before_ns);
    }
    return best;
}

void gpu_clock_follow(uint64_t (*read)(void))
{
    if (guest.read == read)
        return;
    guest.read = read;
    guest.first = guest.last = take_pair();
}

bool gpu_clock_is_guests(void)
{
    return guest.read && guest.last.units != guest.first.units;
}

static double ns_per_guest_unit(void)
{
    return (double)(guest.last.monotonic_ns - guest.first.monotonic_ns) /
           (double)(guest.last.units - guest.first.units);
}

/* Records that were begun before the change may keep the old clock, so each time goes by the one that is nearer. Sets
 * its distance from the last pair. */
static bool is_in_guest_units(uint64_t timestamp, double *since_ns)
{
    double by_guest_ns = (double)(int64_t)(timestamp - guest.last.units) * ns_per_guest_unit();
    double by_own_ns = (double)(int64_t)(timestamp - guest.last.realtime_ns);
    bool is_guests = fabs(by_guest_ns) < fabs(by_own_ns);
    *since_ns = is_guests ? by_guest_ns : by_own_ns;
    return is_guests;
}

uint64_t gpu_clock_ns(uint64_t timestamp)
{
    double since_ns;
    if (likely(!gpu_clock_is_guests()) || !timestamp || !is_in_guest_units(timestamp, &since_ns))
        return timestamp;
    return guest.last.realtime_ns + (uint64_t)llround(since_ns);
}

uint64_t gpu_clock_guest_units(uint64_t timestamp)
{
    double since_ns;
    if (!timestamp || is_in_guest_units(timestamp, &since_ns))
        return timestamp;
    return guest.last.units + (uint64_t)llround(since_ns / ns_per_guest_unit());
}

void gpu_clock_sample(void)
{
    stretch.length_ns = 0;
    if (guest.read)
        guest.last = take_pair();
    bool newest_is_worth_keeping =
        taken < 2 || sample_at(0)->clocks.monotonic_ns - sample_at(1)->clocks.monotonic_ns >= SPACING_NS;
    taken += newest_is_worth_keeping;
    sample_at(0)->clocks = clock_take_sample();
    sample_at(0)->raw_ns = clock_ns(CLOCK_MONOTONIC_RAW);
}

/* Under WSL, CUPTI counts from the boot. */
static int64_t ns_since(const struct sample *sample, int64_t timestamp)
{
    bool is_raw = timestamp < YEAR_2001_NS && sample->clocks.realtime_ns >= YEAR_2001_NS;
    return timestamp - (is_raw ? sample->raw_ns : sample->clocks.realtime_ns);
}

static uint64_t extrapolate(int64_t timestamp, const struct sample *oldest)
{
    const struct sample *newest = sample_at(0);
    const struct sample *from = ns_since(oldest, timestamp) < 0 ? oldest : newest;
    double ns_per_tick = clock_ns_per_tick(&newest->clocks);
    double ticks = (double)ns_since(from, timestamp) / ns_per_tick, skew = TOLERATED_SKEW_NS / ns_per_tick;
    double since_origin = (double)(from->clocks.tick - clock_origin().tick) + ticks;
    if (since_origin < -skew || ticks > skew)
        return 0;
    return since_origin < 0 ? clock_origin().tick : from->clocks.tick + (uint64_t)llround(ticks);
}

static uint64_t tick_in_stretch(int64_t timestamp)
{
    return stretch.tick + (uint64_t)(int64_t)((double)(timestamp - stretch.timestamp) * stretch.ticks_per_ns + 0.5);
}

uint64_t gpu_clock_tick(uint64_t timestamp)
{
    if (!timestamp || timestamp > INT64_MAX)
        return 0;
    if (likely(timestamp - stretch.timestamp < stretch.length_ns))
        return tick_in_stretch((int64_t)timestamp);
    uint64_t kept = MIN(taken, SAMPLE_COUNT);
    for (uint64_t age = 1; age < kept; age++) {
        const struct sample *before = sample_at(age), *after = sample_at(age - 1);
        int64_t length = after->clocks.monotonic_ns - before->clocks.monotonic_ns;
        int64_t offset = ns_since(before, (int64_t)timestamp);
        if (offset < 0 || offset >= length) /* the clock may have stepped in between */
            offset = length + ns_since(after, (int64_t)timestamp);
        if (offset >= 0 && offset < length) {
            stretch = (struct stretch){(int64_t)timestamp - offset, length, before->clocks.tick,
                                       (double)(after->clocks.tick - before->clocks.tick) / (double)length};
            return tick_in_stretch((int64_t)timestamp);
        }
    }
    return extrapolate((int64_t)timestamp, sample_at(kept - 1));
}
