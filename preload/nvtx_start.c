#include "preload/nvtx_start.h"

#include "core/clock.h"

#include <errno.h>
#include <pthread.h>

#define PATIENCE_NS (250 * NS_PER_MS) /* whoever asked for the path may not have been NVTX */
#define POLL_NS (NS_PER_MS / 20)

static pthread_t starter;
static int64_t deadline_ns;

void nvtx_start_begin(void)
{
    __atomic_store_n(&deadline_ns, INT64_MAX, __ATOMIC_RELAXED); /* a first read of the clock may take page faults */
    __atomic_store_n(&starter, pthread_self(), __ATOMIC_SEQ_CST);
    __atomic_store_n(&deadline_ns, clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS, __ATOMIC_RELAXED);
}

void nvtx_start_end(void)
{
    __atomic_compare_exchange_n(&starter, &(pthread_t){pthread_self()}, 0, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}

void nvtx_start_wait(void)
{
    int saved_errno = errno;
    int64_t latest_ns = 0;
    for (pthread_t other; (other = __atomic_load_n(&starter, __ATOMIC_SEQ_CST)) && other != pthread_self();) {
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        latest_ns = latest_ns ? latest_ns : now_ns + PATIENCE_NS;
        if (now_ns >= MIN(latest_ns, __atomic_load_n(&deadline_ns, __ATOMIC_RELAXED)))
            break;
        clock_sleep(POLL_NS);
    }
    errno = saved_errno;
}
