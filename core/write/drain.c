#include "core/write/drain.h"

#include "core/shield.h"
#include "core/write/segments.h"

#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* It polls, so that a recording thread never pays for a wake-up. A large ring lasts ten times as long. */
#define POLL_NS NS_PER_MS
#define IDLE_NS (100 * NS_PER_MS)
#define RETIRE_RETRY_NS (200 * NS_PER_MS)
#define TOLERATED_EXTRA_SEGMENTS 1
#define UNSHARE_DESCRIPTORS 2U /* CLOSE_RANGE_UNSHARE */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over starting and stopping */
static pthread_t thread;
static pid_t thread_id;
static bool joinable, running, stop_requested, retiring_works;
static retire_function *retire;

void drain_set_retirer(retire_function *function)
{
    retire = function;
}

bool drain_is_running(void)
{
    return __atomic_load_n(&running, __ATOMIC_ACQUIRE);
}

bool drain_is_behind(void)
{
    /* Retiring allocates, and the host's malloc may open zones: the thread must not wait for itself. */
    return segments_over_limit() > TOLERATED_EXTRA_SEGMENTS && __atomic_load_n(&retiring_works, __ATOMIC_RELAXED) &&
           gettid() != __atomic_load_n(&thread_id, __ATOMIC_RELAXED);
}

static bool drain_all_rings(void)
{
    bool worked = false;
    for (struct ring *ring = rings_first(); ring; ring = ring->next) {
        if (ring_backlog(ring))
            worked |= segments_drain(ring);
    }
    return worked;
}

static bool any_ring_is_filling(void)
{
    for (struct ring *ring = rings_first(); ring; ring = ring->next) {
        if (ring_backlog(ring) >= ring->block_count / 4)
            return true;
    }
    return false;
}

/* With descriptors of its own, the thread cannot write into a file that the host opened after closing all of its. */
static void leave_host_descriptors(void)
{
    if (syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, UNSHARE_DESCRIPTORS) == 0) {
        close(STDIN_FILENO);
        close(STDOUT_FILENO);
    }
}

static void *run(void *unused)
{
    __atomic_store_n(&thread_id, gettid(), __ATOMIC_RELAXED);
    pthread_setname_np(pthread_self(), "zprof-drain");
    leave_host_descriptors();
    int64_t now = clock_ns(CLOCK_MONOTONIC), last_work = now, retire_after = now;
    while (now - last_work < IDLE_NS && !__atomic_load_n(&stop_requested, __ATOMIC_RELAXED)) {
        bool worked = drain_all_rings();
        if (retire && segments_over_limit() && now >= retire_after) {
            __atomic_store_n(&retiring_works, true, __ATOMIC_RELAXED);
            bool retired = retire(segments_first_wanted());
            __atomic_store_n(&retiring_works, retired, __ATOMIC_RELAXED);
            retire_after = retired ? now : now + RETIRE_RETRY_NS;
            worked |= retired;
        }
        if (!worked || !any_ring_is_filling())
            clock_sleep(POLL_NS);
        now = clock_ns(CLOCK_MONOTONIC);
        if (worked)
            last_work = now;
    }
    __atomic_store_n(&retiring_works, false, __ATOMIC_RELAXED);
    __atomic_store_n(&running, false, __ATOMIC_RELEASE);
    return unused;
}

/* After pthread_exit from main, the last thread may already be running the exit handlers. glibc no longer counts it,
 * and would take the end of one more thread for a second exit(). */
static bool may_be_last_thread_exiting(void)
{
    enum { DOT_LINKS = 2, MAIN_AND_THIS_THREAD = 2 };
    struct stat tasks;
    bool main_has_left = access("/proc/self/exe", F_OK) != 0;
    return main_has_left && stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == DOT_LINKS + MAIN_AND_THIS_THREAD;
}

void drain_start(void)
{
    SHIELD_HOST(); /* the thread inherits the blocked signals */
    if ((!segments_over_limit() && may_be_last_thread_exiting()) || pthread_mutex_trylock(&lock) != 0)
        return;
    if (!drain_is_running()) {
        if (joinable)
            pthread_join(thread, NULL);
        __atomic_store_n(&running, true, __ATOMIC_RELAXED);
        joinable = pthread_create(&thread, NULL, run, NULL) == 0;
        if (!joinable)
            __atomic_store_n(&running, false, __ATOMIC_RELAXED);
    }
    pthread_mutex_unlock(&lock);
}

void drain_stop(void)
{
    SHIELD_HOST();
    pthread_mutex_lock(&lock);
    if (joinable) {
        __atomic_store_n(&stop_requested, true, __ATOMIC_RELAXED);
        pthread_join(thread, NULL);
        stop_requested = joinable = false;
        /* A joined thread stays in its group a moment longer. */
        for (int try = 0; try < 1000 && tgkill(getpid(), thread_id, 0) == 0; try++)
            clock_sleep(NS_PER_MS / 50);
    }
    pthread_mutex_unlock(&lock);
}

void drain_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    joinable = running = stop_requested = retiring_works = false;
}
