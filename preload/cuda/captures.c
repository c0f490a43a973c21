#include "preload/cuda/captures.h"

#include "core/clock.h"
#include "core/containers.h"
#include "core/host_guard.h"

#include <driver_types.h>
#include <pthread.h>

unsigned captures_open;

static unsigned holders;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map origins; /* the stream on which the capture began, by each stream and event that is part of it */
static THREAD_LOCAL uint8_t begun_by_thread;

static uint64_t key_of_stream(uint64_t handle)
{
    return handle == STREAM_PER_THREAD ? (uintptr_t)&begun_by_thread : handle;
}

static uint64_t origin_of(uint64_t member)
{
    const uint64_t *origin = map_find(&origins, member);
    return origin ? *origin : 0;
}

struct membership {
    uint64_t member, origin;
};

static int add_member(void *context)
{
    const struct membership *membership = context;
    *(uint64_t *)map_add(&origins, membership->member, sizeof membership->origin) = membership->origin;
    return 0;
}

static void join(uint64_t member, uint64_t origin)
{
    if (member && origin)
        memory_guarded(add_member, &(struct membership){member, origin});
}

static void end_capture(uint64_t stream)
{
    if (!stream || origin_of(stream) != stream)
        return;
    for (const uint64_t *origin = map_next(&origins, NULL); origin;) {
        bool is_member = *origin == stream;
        if (is_member)
            map_remove(&origins, map_key_of(origin));
        origin = map_next(&origins, is_member ? NULL : origin);
    }
    begun_by_thread -= begun_by_thread > 0;
    __atomic_fetch_sub(&captures_open, 1, __ATOMIC_SEQ_CST);
}

void captures_enter(struct api_call *call)
{
    uint64_t stream = key_of_stream(call->record.stream);
    if (call->role != ROLE_BEGIN_CAPTURE || !stream)
        return;
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    call->began_capture = !origin_of(stream);
    if (call->began_capture) {
        join(stream, stream);
        begun_by_thread++;
        __atomic_fetch_add(&captures_open, 1, __ATOMIC_SEQ_CST);
    }
    pthread_mutex_unlock(&lock);
    /* Either captures_hold_off() sees the count above, or this sees its holder. */
    while (call->began_capture && __atomic_load_n(&holders, __ATOMIC_SEQ_CST))
        clock_sleep(NS_PER_MS / 20);
}

void captures_leave(const struct api_call *call, int result)
{
    if (!captures_are_open())
        return;
    uint64_t stream = key_of_stream(call->record.stream), event = call->event_is_external ? 0 : call->record.event;
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    if ((call->role == ROLE_BEGIN_CAPTURE && result && call->began_capture) ||
        (call->role == ROLE_END_CAPTURE && result != cudaErrorStreamCaptureWrongThread) ||
        (call->role == ROLE_DESTROY_STREAM && !result)) {
        end_capture(stream);
    } else if (call->role == ROLE_RECORD_EVENT && !result) {
        map_remove(&origins, event);
        join(event, origin_of(stream));
    } else if (call->role == ROLE_WAIT_FOR_EVENT && !result && !origin_of(stream)) {
        join(stream, origin_of(event));
    }
    pthread_mutex_unlock(&lock);
}

bool captures_take_in(const struct cuda_call *call)
{
    /* A guess, for a launch whose stream only a nested call will tell. */
    if (!(call->flags & CALL_HAS_STREAM))
        return call->kind == CALL_LAUNCH && begun_by_thread;
    pthread_mutex_lock(&lock);
    bool is_member =
        origin_of(key_of_stream(call->stream)) || (call->kind == CALL_STREAM_WAIT && origin_of(call->event));
    pthread_mutex_unlock(&lock);
    return is_member;
}

bool captures_hold_off(void)
{
    __atomic_fetch_add(&holders, 1, __ATOMIC_SEQ_CST);
    if (!__atomic_load_n(&captures_open, __ATOMIC_SEQ_CST))
        return true;
    captures_allow();
    return false;
}

void captures_allow(void)
{
    __atomic_fetch_sub(&holders, 1, __ATOMIC_SEQ_CST);
}

void captures_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    origins = (struct map){0};
    captures_open = holders = begun_by_thread = 0;
}
