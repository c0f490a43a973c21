#include "core/write/window.h"

#include "core/control.h"
#include "core/host_guard.h"
#include "core/settings.h"
#include "core/write/storage.h"
#include "core/write/thread.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct run *run;
static int64_t capture;
static bool requested, is_shut, is_open;
static enum { TIME_BEFORE, TIME_WITHIN, TIME_AFTER } phase;
static int64_t edges_ns[3];  /* where each phase ends; 0 if it does not */
static int64_t next_edge_ns; /* of the current phase, or of an order that is sooner */
static uint64_t opened_tick, closed_tick;
static uint64_t recent_openings[256];
static unsigned opening_count;

static struct control no_control; /* never written */
static struct control *control = &no_control;
static bool has_joined;
static uint64_t changes_seen;             /* in the control file */
static int64_t obeyed_ns, followed_ns;    /* the last order that was applied, and the last edge of another process */
static bool follows_others, says_is_open; /* what this process last told the control file */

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
    bool open = !is_shut && phase == TIME_WITHIN && requested;
    if (open == is_open)
        return;
    tick = MAX(tick, MAX(opened_tick, closed_tick));
    __atomic_store_n(open ? &opened_tick : &closed_tick, tick, __ATOMIC_RELAXED);
    if (open)
        __atomic_store_n(&recent_openings[opening_count++ % COUNT_OF(recent_openings)], tick, __ATOMIC_RELAXED);
    __atomic_store_n(&is_open, open, __ATOMIC_SEQ_CST);
    if (!is_shut)
        storage_note_window(open, tick);
    if (!open)
        threads_visit(tell_thread_of_close, NULL);
}

static void apply_at(int64_t ns, const struct clock_sample *now)
{
    uint64_t ticks_ago = (uint64_t)((double)(now->monotonic_ns - ns) / clock_ns_per_tick(now));
    apply(now->tick - MIN(ticks_ago, now->tick - clock_origin().tick));
}

/* Of the orders from before this process began, only the last counts. */
static struct window_edge next_order(void)
{
    struct window_edge standing = control_order_until(control, clock_origin().monotonic_ns);
    return standing.ns > obeyed_ns ? standing : control_order_after(control, obeyed_ns);
}

static uint64_t count_changes(void)
{
    const struct control *current = __atomic_load_n(&control, __ATOMIC_ACQUIRE);
    uint64_t count = __atomic_load_n(&current->order_count, __ATOMIC_ACQUIRE);
    if (__atomic_load_n(&follows_others, __ATOMIC_RELAXED))
        count += __atomic_load_n(&current->edge_count, __ATOMIC_ACQUIRE);
    return count;
}

static void follow_other_processes(const struct clock_sample *now)
{
    struct window_edge edge = control_edge_until(control, now->monotonic_ns);
    if (edge.ns > MAX(followed_ns, obeyed_ns)) {
        followed_ns = edge.ns;
        requested = edge.any_is_open;
        apply_at(edge.ns, now);
    }
}

static void pass_edges(void)
{
    uint64_t changes = count_changes();
    struct clock_sample now = clock_take_sample();
    for (;;) {
        struct window_edge order = next_order();
        bool order_is_next = order.ns && (!edges_ns[phase] || order.ns < edges_ns[phase]);
        int64_t edge_ns = order_is_next ? order.ns : edges_ns[phase];
        if (!edge_ns || edge_ns > now.monotonic_ns) {
            __atomic_store_n(&next_edge_ns, edge_ns, __ATOMIC_RELEASE);
            break;
        }
        if (order_is_next) {
            obeyed_ns = order.ns;
            requested = order.opens;
        } else {
            phase++;
        }
        apply_at(edge_ns, &now);
    }
    if (follows_others)
        follow_other_processes(&now);
    __atomic_store_n(&changes_seen, changes, __ATOMIC_RELEASE);
}

/* For the sampler, and for processes that have no frames. */
static void tell_other_processes(bool open)
{
    if (control != &no_control && open != says_is_open) {
        says_is_open = open;
        control_add_edge(control, clock_ns(CLOCK_MONOTONIC), open);
    }
}

static void use_control(const char *folder)
{
    /* An earlier one stays mapped, since other threads may be reading it. */
    struct control *opened = control_open(folder, run->start_ns);
    if (opened)
        __atomic_store_n(&control, opened, __ATOMIC_RELEASE);
}

void window_start(const struct run *of_run)
{
    run = of_run;
    capture = setting_number(SETTING_CAPTURE);
    follows_others = capture == CAPTURE_FRAMES;
    has_joined = run->folder[0];
    if (has_joined)
        use_control(run->folder);

    struct timed_window timed = timed_window_of_run(run->start_ns);
    phase = timed.from_ns ? TIME_BEFORE : TIME_WITHIN;
    edges_ns[TIME_BEFORE] = timed.from_ns;
    edges_ns[TIME_WITHIN] = timed.until_ns;
    next_edge_ns = edges_ns[phase];
    struct window_edge standing = control_order_until(control, clock_origin().monotonic_ns);
    requested = standing.ns ? standing.opens : capture == CAPTURE_ALL;
    storage_note_window(false, clock_origin().tick);
    apply(clock_origin().tick);
}

bool window_awaits_recording(void)
{
    return !__atomic_load_n(&has_joined, __ATOMIC_ACQUIRE) && (window_is_open() || capture == CAPTURE_MANUAL);
}

static bool link_control(int parent, const char *name, void *unused)
{
    (void)unused;
    int from = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int to = storage_open(".", O_PATH | O_DIRECTORY);
    bool is_linked = from >= 0 && to >= 0 && linkat(from, CONTROL_FILE, to, CONTROL_FILE, 0) == 0;
    if (from >= 0)
        close(from);
    if (to >= 0)
        close(to);
    return !is_linked;
}

void window_join_recording(void)
{
    pthread_mutex_lock(&lock);
    if (!has_joined && *storage_path()) {
        /* One file for all, so that a process that starts later finds the orders that were given. */
        control_visit_job(storage_path(), job_identity_here(run->start_ns), link_control, NULL);
        tell_other_processes(false);
        use_control(storage_path());
        tell_other_processes(requested && capture == CAPTURE_FRAMES && !follows_others);
        pass_edges();
    }
    __atomic_store_n(&has_joined, true, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
}

static void take_request(bool open)
{
    pass_edges();
    requested = open;
    apply(clock_ticks());
    tell_other_processes(open);
}

void window_request(bool open)
{
    if (capture != CAPTURE_API)
        return;
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    take_request(open);
    pthread_mutex_unlock(&lock);
}

void window_request_for_frames(bool open)
{
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    __atomic_store_n(&follows_others, false, __ATOMIC_RELAXED);
    take_request(open);
    pthread_mutex_unlock(&lock);
}

void window_stop_following(void)
{
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    /* A start by `zprof control` stands. */
    if (__atomic_exchange_n(&follows_others, false, __ATOMIC_RELAXED) && followed_ns >= obeyed_ns)
        take_request(false);
    pthread_mutex_unlock(&lock);
}

void window_shut(void)
{
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    pass_edges();
    is_shut = true;
    apply(clock_ticks());
    tell_other_processes(false);
    pthread_mutex_unlock(&lock);
}

uint64_t window_update(void)
{
    int64_t left_ns = 0;
    if (count_changes() == __atomic_load_n(&changes_seen, __ATOMIC_ACQUIRE)) {
        int64_t edge_ns = __atomic_load_n(&next_edge_ns, __ATOMIC_ACQUIRE);
        left_ns = edge_ns ? edge_ns - clock_ns(CLOCK_MONOTONIC) : INT64_MAX;
    }
    if (left_ns > 0) /* half, since the rate is an estimate */
        return (uint64_t)((double)MIN(left_ns, 2 * CONTROL_POLL_NS) / storage_ns_per_tick() / 2);
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    pass_edges();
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
    has_joined = run && run->folder[0];
    follows_others = capture == CAPTURE_FRAMES;
    says_is_open = false;
}
