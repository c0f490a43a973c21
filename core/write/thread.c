#include "core/write/thread.h"

#include "core/files.h"
#include "core/shield.h"
#include "core/write/drain.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static struct thread unattached; /* never written */
THREAD_LOCAL struct thread *this_thread = &unattached;
THREAD_LOCAL bool recorder_is_busy;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct thread *first_thread;
static uint64_t events_of_ended_threads;
static pthread_key_t destructor_key;
static bool has_destructor_key;
static void (*at_thread_end)(struct thread *);

static void detach(void *state)
{
    struct thread *thread = state;
    /* The host's own destructors may still record, so wait for their round to end. */
    if (!thread->outlived_first_destructors) {
        thread->outlived_first_destructors = true;
        pthread_setspecific(destructor_key, thread);
        return;
    }

    SHIELD_HOST();
    at_thread_end(thread);
    stream_close(&thread->stream);
    this_thread = &unattached;

    pthread_mutex_lock(&lock);
    *(thread->previous ? &thread->previous->next : &first_thread) = thread->next;
    if (thread->next)
        thread->next->previous = thread->previous;
    events_of_ended_threads += thread->stream.events;
    bool was_last = !first_thread;
    pthread_mutex_unlock(&lock);
    munmap(thread, sizeof *thread);

    /* After pthread_exit from main, the last thread runs the exit handlers: that must be one of the host's. */
    if (was_last)
        drain_stop();
}

void threads_init(void (*at_end)(struct thread *))
{
    at_thread_end = at_end;
    has_destructor_key = pthread_key_create(&destructor_key, detach) == 0;
}

bool thread_is_attached(void)
{
    return this_thread != &unattached;
}

struct thread *thread_attach(void)
{
    if (thread_is_attached())
        return this_thread;
    SHIELD_HOST();
    struct thread *thread = pages_allocate(sizeof *thread);
    if (!thread)
        return NULL;
    thread->stream.tid = gettid();
    if (has_destructor_key)
        pthread_setspecific(destructor_key, thread);

    pthread_mutex_lock(&lock);
    thread->next = first_thread;
    if (first_thread)
        first_thread->previous = thread;
    first_thread = thread;
    pthread_mutex_unlock(&lock);
    this_thread = thread;
    return thread;
}

void threads_visit(void (*visit)(struct thread *, void *), void *context)
{
    pthread_mutex_lock(&lock);
    for (struct thread *thread = first_thread; thread; thread = thread->next)
        visit(thread, context);
    pthread_mutex_unlock(&lock);
}

__attribute__((no_sanitize("thread"))) static void add_events(struct thread *thread, void *total)
{
    *(uint64_t *)total += thread->stream.events;
}

uint64_t threads_count_events(void)
{
    SHIELD_HOST();
    uint64_t total = 0;
    threads_visit(add_events, &total);
    return total + __atomic_load_n(&events_of_ended_threads, __ATOMIC_RELAXED);
}

void threads_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    first_thread = NULL;
    events_of_ended_threads = 0;
    if (!thread_is_attached())
        return;

    /* A copy, since a fork from a signal handler returns into a recorder that still uses the old state. */
    const struct thread *parent = this_thread;
    this_thread = &unattached;
    struct thread *child = thread_attach();
    if (child) {
        child->inherited = child->depth = parent->depth;
        child->too_deep = parent->too_deep;
        memcpy(child->stack, parent->stack, parent->depth * sizeof parent->stack[0]);
    }
}
