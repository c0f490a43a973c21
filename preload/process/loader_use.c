#include "preload/process/loader_use.h"

#include "core/base.h"
#include "core/host_guard.h"

#include <pthread.h>
#include <time.h>

#define FORK_PAUSE_NS 100000
#define FORK_MAX_PAUSES 10000

static unsigned forks_under_way, uses;
static THREAD_LOCAL uint8_t own_uses; /* a signal handler may fork during one */

static void before_fork(void)
{
    __atomic_add_fetch(&forks_under_way, 1, __ATOMIC_SEQ_CST);
    GUARD_HOST();
    /* Not for ever: a use may be waiting for the loader's lock, and this thread may hold it. */
    for (int pause = 0; pause < FORK_MAX_PAUSES && !own_uses && __atomic_load_n(&uses, __ATOMIC_SEQ_CST); pause++)
        nanosleep(&(struct timespec){.tv_nsec = FORK_PAUSE_NS}, NULL);
}

static void after_fork_in_parent(void)
{
    __atomic_sub_fetch(&forks_under_way, 1, __ATOMIC_SEQ_CST);
}

static void after_fork_in_child(void)
{
    forks_under_way = 0;
    uses = own_uses;
}

void loader_use_watch_forks(void)
{
    static bool is_watching;
    if (!__atomic_exchange_n(&is_watching, true, __ATOMIC_RELAXED))
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

bool loader_use_begin(void)
{
    if (__atomic_load_n(&forks_under_way, __ATOMIC_RELAXED))
        return false;
    /* Either a fork sees this count, or the check below sees the fork. */
    own_uses++;
    __atomic_add_fetch(&uses, 1, __ATOMIC_SEQ_CST);
    if (likely(!__atomic_load_n(&forks_under_way, __ATOMIC_SEQ_CST)))
        return true;
    loader_use_end();
    return false;
}

void loader_use_end(void)
{
    __atomic_sub_fetch(&uses, 1, __ATOMIC_SEQ_CST);
    own_uses--;
}
