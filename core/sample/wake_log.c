#include "core/sample/wake_log.h"

#include "core/clock.h"
#include "core/sample/procfs.h"
#include "core/stacks/remote.h"
#include "core/wake_ring.h"

#include <errno.h>
#include <string.h>

#define KEPT_WAKES (2 * WAKE_RING_SLOTS) /* 50 ms at 160,000 a second */
#define REREAD 16                        /* slots, which their writers may since have taken back */
#define PATIENCE 256                     /* later slots, before one that is still being written is given up */
#define FIRST_SEARCH_REST_NS NS_PER_MS
#define LONGEST_SEARCH_REST_NS (4 * NS_PER_SECOND)
#define SHORTEST_CALIBRATION_NS NS_PER_MS

struct wake {
    int64_t ns;
    int64_t latest_ns; /* of this and all before it, since they are not quite in order */
    uint64_t address;
    uint32_t size;
    pid_t tid;
};

struct wake_history {
    uint64_t ring; /* its address, or 0 */
    int64_t first_search_ns, next_search_ns;
    uint64_t begun, settled; /* counts of slots */
    struct wake *wakes;      /* by their numbers */
};

struct tick_scale {
    uint64_t tick;
    int64_t ns;
    double ns_per_tick; /* 0 until enough time has passed to tell */
};

/* The counter is the same for all processes. */
static struct tick_scale measure_ticks(void)
{
    static struct tick_scale first;
    struct tick_scale now = {0};
    uint64_t best = UINT64_MAX;
    for (int try = 0; try < 3; try++) {
        uint64_t before = clock_counter();
        int64_t ns = clock_ns(CLOCK_MONOTONIC);
        uint64_t spread = clock_counter() - before;
        if (spread < best)
            now = (struct tick_scale){before + spread / 2, .ns = ns};
        best = MIN(best, spread);
    }
    if (!first.ns)
        first = now;
    if (now.ns - first.ns >= SHORTEST_CALIBRATION_NS && now.tick > first.tick)
        now.ns_per_tick = (double)(now.ns - first.ns) / (double)(now.tick - first.tick);
    return now;
}

/* The ring appears just after an exec or never, so the searches grow rare. */
static void search(struct wake_history *history, pid_t pid, int64_t now_ns)
{
    if (!history->first_search_ns) {
        history->first_search_ns = now_ns;
        measure_ticks();
    }
    history->ring = procfs_shown_address(pid, WAKE_RING_NAME);
    history->next_search_ns =
        now_ns + MIN(FIRST_SEARCH_REST_NS + now_ns - history->first_search_ns, LONGEST_SEARCH_REST_NS);
}

static void read_slots(struct wake_history *history, pid_t pid, uint64_t begun)
{
    static struct wake_slot slots[WAKE_RING_SLOTS];
    uint64_t first = MAX(history->settled, REREAD) - REREAD + 1;
    first = MAX(first, MAX(begun, WAKE_RING_SLOTS) - WAKE_RING_SLOTS + 1);
    size_t count = begun - first + 1, at = first % WAKE_RING_SLOTS, ahead = MIN(count, WAKE_RING_SLOTS - at);
    uint64_t base = history->ring + offsetof(struct wake_ring, slots);
    struct iovec parts[] = {remote_part(base + at * sizeof *slots, ahead * sizeof *slots),
                            remote_part(base, (count - ahead) * sizeof *slots)};
    struct tick_scale scale = measure_ticks();
    if (!scale.ns_per_tick || remote_read_parts(pid, parts, 1 + (count > ahead), slots) != count * sizeof *slots)
        return;
    if (!history->wakes)
        history->wakes = memory_new(KEPT_WAKES * sizeof *history->wakes);
    /* What lies before a gap could be taken for the latest wake, when that was lost. */
    if (first > history->begun + 1)
        history->wakes[(first - 1) % KEPT_WAKES] = (struct wake){0};
    history->begun = history->settled = begun;
    for (uint64_t number = first; number <= begun; number++) {
        const struct wake_slot *slot = &slots[number - first];
        struct wake wake = {.latest_ns = MAX(1, history->wakes[(number - 1) % KEPT_WAKES].latest_ns)};
        if (slot->number == number) {
            double age_ns = (double)(int64_t)(scale.tick - slot->tick) * scale.ns_per_tick;
            int64_t ns = scale.ns - (int64_t)MIN(MAX(age_ns, -(double)NS_PER_SECOND), (double)scale.ns);
            wake = (struct wake){ns, MAX(ns, wake.latest_ns), slot->address, slot->size, slot->tid};
        } else if (slot->number < number && begun - number < PATIENCE) {
            history->settled = MIN(history->settled, number - 1);
        }
        history->wakes[number % KEPT_WAKES] = wake;
    }
}

void wake_log_drain(struct wake_log *log, pid_t pid, int64_t now_ns)
{
    if (!log->history)
        log->history = memory_new(sizeof *log->history);
    struct wake_history *history = log->history;
    if (!history->ring && now_ns >= history->next_search_ns)
        search(history, pid, now_ns);
    struct wake_ring_header header;
    int error = history->ring ? remote_read_once(pid, history->ring, &header, sizeof header) : ENOENT;
    if (error == EFAULT || (!error && (header.magic != WAKE_RING_MAGIC || header.begun < history->begun)))
        wake_log_close(log); /* after an exec */
    else if (!error && header.begun > history->settled && header.begun < INT64_MAX)
        read_slots(history, pid, header.begun);
}

pid_t wake_log_find(const struct wake_log *log, uint64_t futex_address, int64_t from_ns, int64_t until_ns, int64_t *ns)
{
    const struct wake_history *history = log->history;
    const struct wake *found = NULL;
    for (uint64_t age = 0; history && age < MIN(history->begun, KEPT_WAKES); age++) {
        const struct wake *wake = &history->wakes[(history->begun - age) % KEPT_WAKES];
        if (wake->latest_ns < MAX(from_ns, 1))
            break;
        if (futex_address - wake->address < wake->size && wake->ns >= from_ns && wake->ns <= until_ns) {
            found = wake;
            from_ns = wake->ns + 1;
        }
    }
    if (found)
        *ns = found->ns;
    return found ? found->tid : 0;
}

void wake_log_close(struct wake_log *log)
{
    if (log->history)
        free(log->history->wakes);
    free(log->history);
    log->history = NULL;
}
