#include "core/write/retiring.h"

#include "core/log.h"
#include "core/write/segments.h"
#include "core/write/storage.h"

#include <errno.h>
#include <pthread.h>

#define FIRST_PAUSE_NS (50 * NS_PER_MS)
#define PAUSE_FOR_READER_NS (200 * NS_PER_MS)
#define LONGEST_WAIT_SECONDS 5
#define LONGEST_PAUSE_NS (10 * NS_PER_SECOND)

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static retire_function *retire;
static int64_t pause_ns, retry_at_ns;
static int last_error;

void retiring_configure(retire_function *function)
{
    retire = function;
}

bool retiring_is_due(void)
{
    return segments_over_limit() && clock_ns(CLOCK_MONOTONIC_COARSE) >= __atomic_load_n(&retry_at_ns, __ATOMIC_RELAXED);
}

/* A job waits a little for a reader. One that has outlasted that is not waited for again. */
static int retire_unless_read(void)
{
    if (pause_ns && storage_is_being_read())
        return -EWOULDBLOCK;
    segments_lift_bound(false);
    return retire(segments_first_wanted());
}

static void run_job(void)
{
    int error = retire ? retire_unless_read() : -ENOSYS;
    /* A job that was stopped halfway may have deleted some, and one that deleted none must not be repeated at once. */
    bool has_worked = segments_note_deleted();
    int64_t longest_ns = error == -EWOULDBLOCK ? PAUSE_FOR_READER_NS : LONGEST_PAUSE_NS;
    pause_ns = has_worked ? 0 : MIN(MAX(2 * pause_ns, FIRST_PAUSE_NS), longest_ns);
    segments_lift_bound(!has_worked);
    __atomic_store_n(&retry_at_ns, clock_ns(CLOCK_MONOTONIC_COARSE) + pause_ns, __ATOMIC_RELAXED);
    if (error && error != -EWOULDBLOCK)
        __atomic_store_n(&last_error, error, __ATOMIC_RELAXED);
}

void retiring_catch_up(void)
{
    /* A job may be stopped, or, in a sandbox where it runs inside the host, wait for a lock that this thread holds. */
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LONGEST_WAIT_SECONDS;
    if (pthread_mutex_timedlock(&lock, &deadline) != 0) {
        segments_lift_bound(true);
        return;
    }
    if (retiring_is_due())
        run_job();
    pthread_mutex_unlock(&lock);
}

void retiring_warn_of_failure(void)
{
    int error = __atomic_load_n(&last_error, __ATOMIC_RELAXED);
    if (error)
        log_warn_once("cannot retire old events from %s: %s; it may grow past its limit", storage_path(),
                      error_text(error));
}

void retiring_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    pause_ns = retry_at_ns = last_error = 0;
}
