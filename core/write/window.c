#include "core/write/window.h"

#include "core/shield.h"
#include "core/write/storage.h"
#include "core/write/thread.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool follows_requests, requested, is_shut, is_open;
static enum { TIME_BEFORE, TIME_WITHIN, TIME_AFTER } phase;
static int64_t edges_ns[3];  /* where each phase ends; 0 if it does not */
static int64_t next_edge_ns; /* of the current phase */
static uint64_t opened_tick, closed_tick;
static uint64_t recent_openings[256];
static unsigned opening_count;

/* Sequentially consistent, against the store and recheck in the recorder's arm_fast_path(). */
static void tell_thread_of_close(struct thread *thread, void *unused)
{
    (void)unused;
    if (!is_shut && !__atomic_load_n(&thread->missed_close_tick, __ATOMIC_SEQ_CST)) {
        __atomic_store_n(&thread->missed_open_tick, opened_tick, __ATOMIC_RELAXED);
        __atomic_store_n(&thread->missed_close_tick, closed_tick, __ATOMIC_SEQ_CST);
    }
    __atomic_store_n(&thread->fast_span, 0, __ATOMIC_SEQ_CST);
}

static void apply(uint64_t tick)
{
    bool open = !is_shut && phase == TIME_WITHIN && (requested || !follows_requests);
    if (open == is_open)
        return;
    __atomic_store_n(open ? &opened_tick : &closed_tick, tick, __ATOMIC_RELAXED);
    if (open)
        __atomic_store_n(&recent_openings[opening_count++ % COUNT_OF(recent_openings)], tick, __ATOMIC_RELAXED);
    __atomic_store_n(&is_open, open, __ATOMIC_SEQ_CST);
    if (!is_shut)
        storage_note_window_closed(open ? 0 : tick);
    if (!open)
        threads_visit(tell_thread_of_close, NULL);
}

static void pass_timed_edges(void)
{
    struct clock_sample now = clock_take_sample();
    while (edges_ns[phase] && now.monotonic_ns >= edges_ns[phase]) {
        uint64_t ticks_ago = (uint64_t)((double)(now.monotonic_ns - edges_ns[phase]) / clock_ns_per_tick(&now));
        phase++;
        apply(now.tick - MIN(ticks_ago, now.tick - clock_origin().tick));
    }
    __atomic_store_n(&next_edge_ns, edges_ns[phase], __ATOMIC_RELEASE);
}

void window_configure(bool follows, int64_t from_ns, int64_t until_ns)
{
    follows_requests = follows;
    phase = from_ns ? TIME_BEFORE : TIME_WITHIN;
    edges_ns[TIME_BEFORE] = from_ns;
    edges_ns[TIME_WITHIN] = until_ns;
    next_edge_ns = edges_ns[phase];
    apply(clock_origin().tick);
}

void window_request(bool open)
{
    SHIELD_HOST();
    pthread_mutex_lock(&lock);
    pass_timed_edges();
    requested = open;
    apply(clock_ticks());
    pthread_mutex_unlock(&lock);
}

void window_shut(void)
{
    SHIELD_HOST();
    pthread_mutex_lock(&lock);
    pass_timed_edges();
    is_shut = true;
    apply(clock_ticks());
    pthread_mutex_unlock(&lock);
}

uint64_t window_update(void)
{
    int64_t edge_ns = __atomic_load_n(&next_edge_ns, __ATOMIC_ACQUIRE);
    if (!edge_ns)
        return UINT64_MAX;
    int64_t left_ns = edge_ns - clock_ns(CLOCK_MONOTONIC);
    if (left_ns > 0) /* half, since the rate is an estimate */
        return (uint64_t)((double)left_ns / storage_ns_per_tick() / 2);
    SHIELD_HOST();
    pthread_mutex_lock(&lock);
    pass_timed_edges();
    pthread_mutex_unlock(&lock);
    return 0;
}

bool window_is_open(void)
{
    return __atomic_load_n(&is_open, __ATOMIC_SEQ_CST);
}

bool window_has_opened(void)
{
    return window_opened_tick() != 0;
}

uint64_t window_opened_tick(void)
{
    return __atomic_load_n(&opened_tick, __ATOMIC_RELAXED);
}

uint64_t window_closed_tick(void)
{
    return __atomic_load_n(&closed_tick, __ATOMIC_RELAXED);
}

uint64_t window_opening_after(uint64_t tick)
{
    uint64_t first = 0;
    for (size_t index = 0; index < COUNT_OF(recent_openings); index++) {
        uint64_t opening = __atomic_load_n(&recent_openings[index], __ATOMIC_RELAXED);
        if (opening >= tick && (!first || opening < first))
            first = opening;
    }
    return first;
}

void window_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
