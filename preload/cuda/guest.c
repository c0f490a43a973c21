/* Stands in for the CUPTI functions that would take the records. As with cudart's hooks, only programs that are linked
 * against libcupti bind to these; zprof's own calls go through dlsym(), and pass them by. */
#include "preload/cuda/guest.h"

#include "core/clock.h"
#include "core/host_guard.h"
#include "core/log.h"
#include "core/write/names.h"
#include "preload/cuda/activity.h"
#include "preload/cuda/call_state.h"
#include "preload/cuda/flusher.h"
#include "preload/cuda/forward.h"

#include <pthread.h>
#include <stdio.h>

#define KIND_LIMIT 256

/* Never held across a guest's own call, which may start CUDA and so attach zprof. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    CUpti_BuffersCallbackRequestFunc request;
    CUpti_BuffersCallbackCompleteFunc complete;
    CUpti_TimestampCallbackFunc clock;
    bool clock_is_given_to_cupti;
    bool kinds[KIND_LIMIT];
    unsigned kind_count;
} guest;

static enum { OWNER_NOBODY, OWNER_ZPROF, OWNER_GUEST } owner; /* nobody unless zprof is subscribed */

static struct {
    unsigned count;
    int64_t first_ns, began_ns, total_ns;
} gaps;

static double seconds_into_run(int64_t ns)
{
    return (double)(ns - clock_origin().monotonic_ns) / NS_PER_SECOND;
}

/* Only so often, since a fact takes room in the dictionary for good. */
static void state_gaps(void)
{
    const unsigned most_stated = 1000;
    char text[200];
    if (gaps.count > most_stated + 1)
        return;
    int length = snprintf(text, sizeof text, "the program's own profiler had CUPTI's records ");
    char *rest = text + length;
    size_t room = sizeof text - length;
    double first = seconds_into_run(gaps.first_ns), total = (double)gaps.total_ns / NS_PER_SECOND;
    if (gaps.count > most_stated)
        snprintf(rest, room, "over %u times, first at %.3f s", most_stated, first);
    else if (owner == OWNER_GUEST && gaps.count == 1)
        snprintf(rest, room, "from %.3f s to the end", first);
    else if (owner == OWNER_GUEST)
        snprintf(rest, room, "%u times, first at %.3f s and last from %.3f s to the end", gaps.count, first,
                 seconds_into_run(gaps.began_ns));
    else if (gaps.count == 1)
        snprintf(rest, room, "from %.3f s to %.3f s", first, first + total);
    else
        snprintf(rest, room, "%u times, for %.3f s in all, first at %.3f s", gaps.count, total, first);
    fact_set(FACT_RUN, RUN_GPU_GAP, text);
}

static void begin_gap(void)
{
    owner = OWNER_GUEST;
    gaps.began_ns = clock_ns(CLOCK_MONOTONIC);
    gaps.first_ns = gaps.count++ ? gaps.first_ns : gaps.began_ns;
    state_gaps();
    log_warn_once("the program's own profiler has taken CUPTI's records, so zprof's GPU work has a gap until that "
                  "stops; for all of it, run without that profiler");
}

/* zprof's buffers come back first, since the guest would not know them. */
static void give_way(void)
{
    activity_pause();
    flusher_flush(FLUSH_ALL);
    activity_hand_over(guest.complete);
    if (guest.clock && !guest.clock_is_given_to_cupti &&
        cupti.ActivityRegisterTimestampCallback(guest.clock) == CUPTI_SUCCESS)
        activity_follow_clock(guest.clock);
    guest.clock_is_given_to_cupti = true;
    cupti.ActivityRegisterCallbacks(guest.request, activity_pass_buffer);
    begin_gap();
}

static void take_back(void)
{
    owner = OWNER_ZPROF;
    gaps.total_ns += clock_ns(CLOCK_MONOTONIC) - gaps.began_ns;
    state_gaps();
    activity_start(AFTER_GUEST);
}

bool guest_share_activities(bool cuda_has_started)
{
    pthread_mutex_lock(&lock);
    bool is_taken = guest.request && guest.kind_count;
    if (guest.clock && guest.clock_is_given_to_cupti)
        activity_follow_clock(guest.clock);
    activity_hand_over(guest.complete);
    bool is_working = is_taken || activity_start(cuda_has_started ? AFTER_CUDA_START : AT_CUDA_START);
    if (is_taken)
        begin_gap();
    else if (is_working)
        owner = OWNER_ZPROF;
    pthread_mutex_unlock(&lock);
    return is_working;
}

void guest_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    owner = OWNER_NOBODY;
}

static void unlock(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&lock);
}

static int lock_and_look(void)
{
    pthread_mutex_lock(&lock);
    if (activity_is_closed())
        owner = OWNER_NOBODY;
    return 0;
}

#define LOCKED()  \
    GUARD_HOST(); \
    const int held __attribute__((cleanup(unlock), unused)) = lock_and_look()

/* The guest's callbacks wait until it enables something, which some do only much later, or never. */
static bool hold_callbacks(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete)
{
    LOCKED();
    if (!request || !complete)
        return false;
    guest.request = request;
    guest.complete = complete;
    if (owner == OWNER_ZPROF && guest.kind_count) {
        give_way();
        for (unsigned kind = 0; kind < KIND_LIMIT; kind++) {
            if (guest.kinds[kind])
                cupti.ActivityEnable(kind);
        }
    } else if (owner == OWNER_GUEST) {
        activity_hand_over(complete);
        cupti.ActivityRegisterCallbacks(request, activity_pass_buffer);
    }
    return owner != OWNER_NOBODY;
}

static bool hold_clock(CUpti_TimestampCallbackFunc clock)
{
    LOCKED();
    if (!clock)
        return false;
    bool is_in_use = clock == guest.clock && guest.clock_is_given_to_cupti;
    guest.clock = clock;
    guest.clock_is_given_to_cupti = owner != OWNER_ZPROF || is_in_use;
    if (owner == OWNER_GUEST)
        activity_follow_clock(clock);
    return owner == OWNER_ZPROF;
}

static void note_kind(CUpti_ActivityKind kind, bool is_enabled)
{
    if ((unsigned)kind < KIND_LIMIT) {
        guest.kind_count += is_enabled - guest.kinds[kind];
        guest.kinds[kind] = is_enabled;
    }
}

static void before_enabling(CUpti_ActivityKind kind)
{
    LOCKED();
    if (owner == OWNER_ZPROF && guest.request)
        give_way();
    note_kind(kind, true);
}

static CUptiResult after_enabling(CUpti_ActivityKind kind, CUptiResult result)
{
    LOCKED();
    note_kind(kind, result == CUPTI_SUCCESS);
    if (owner == OWNER_GUEST && !guest.kind_count)
        take_back();
    return result;
}

/* Returns whether the kind must stay on, for zprof. */
static bool before_disabling(CUpti_ActivityKind kind)
{
    LOCKED();
    note_kind(kind, false);
    if (owner == OWNER_GUEST && activity_needs_throughout(kind) && !guest.kind_count)
        take_back();
    return (owner == OWNER_ZPROF && activity_uses(kind)) || (owner != OWNER_NOBODY && activity_needs_throughout(kind));
}

/* The guest's last flush may come much later, or never. */
static CUptiResult after_disabling(CUptiResult result)
{
    LOCKED();
    if (owner == OWNER_GUEST && !guest.kind_count)
        take_back();
    return result;
}

static CUptiResult after_flushing(CUptiResult result)
{
    if (__atomic_load_n(&calls_have_callbacks, __ATOMIC_RELAXED))
        activity_return_guest_buffers();
    return result;
}

/* Kineto changes the buffers' mode after its last flush, when zprof traces again, and that is undefined. A promise that
 * buffers come zeroed would not hold for zprof's. The guest gets the same records without either. */
static bool hold_attribute(CUpti_ActivityAttribute attribute)
{
    LOCKED();
    return owner != OWNER_NOBODY && (attribute == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER ||
                                     attribute == CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER);
}

/* Finalising would end zprof's subscription too. */
static bool is_attached(void)
{
    LOCKED();
    return owner != OWNER_NOBODY;
}

#define EXPORT_HOOK(symbol, major, parameters, body)                                      \
    __asm__(".symver hook_" #major "_" #symbol ", " #symbol "@libcupti.so." #major);      \
    EXPORT CUptiResult hook_##major##_##symbol parameters                                 \
    {                                                                                     \
        static const struct hooked_symbol hooked = {#symbol, "libcupti.so." #major,       \
                                                    FORWARD_CUDART_SLOTS + __COUNTER__};  \
        __typeof__(symbol) *forward = forward_find(&hooked, __builtin_return_address(0)); \
        return forward ? (body) : CUPTI_ERROR_NOT_INITIALIZED;                            \
    }
#define HOOK(symbol, parameters, ...) \
    EXPORT_HOOK(symbol, 12, parameters, (__VA_ARGS__)) EXPORT_HOOK(symbol, 13, parameters, (__VA_ARGS__))

// clang-format off
HOOK(cuptiActivityRegisterCallbacks, (CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete),
     hold_callbacks(request, complete) ? CUPTI_SUCCESS : forward(request, complete))
HOOK(cuptiActivityRegisterTimestampCallback, (CUpti_TimestampCallbackFunc clock),
     hold_clock(clock) ? CUPTI_SUCCESS : forward(clock))
HOOK(cuptiActivityEnable, (CUpti_ActivityKind kind),
     before_enabling(kind), after_enabling(kind, forward(kind)))
HOOK(cuptiActivityEnableAndDump, (CUpti_ActivityKind kind),
     before_enabling(kind), after_enabling(kind, forward(kind)))
HOOK(cuptiActivityEnableContext, (CUcontext context, CUpti_ActivityKind kind),
     before_enabling(kind), after_enabling(kind, forward(context, kind)))
HOOK(cuptiActivityDisable, (CUpti_ActivityKind kind),
     before_disabling(kind) ? CUPTI_SUCCESS : after_disabling(forward(kind)))
HOOK(cuptiActivityDisableContext, (CUcontext context, CUpti_ActivityKind kind),
     before_disabling(kind) ? CUPTI_SUCCESS : after_disabling(forward(context, kind)))
HOOK(cuptiActivityFlushAll, (uint32_t flags),
     after_flushing(forward(flags)))
HOOK(cuptiActivitySetAttribute, (CUpti_ActivityAttribute attribute, size_t *size, void *value),
     hold_attribute(attribute) ? CUPTI_SUCCESS : forward(attribute, size, value))
HOOK(cuptiFinalize, (void),
     is_attached() ? CUPTI_SUCCESS : forward())
// clang-format on

_Static_assert(FORWARD_CUDART_SLOTS + __COUNTER__ <= FORWARD_SLOTS, "each hook needs a slot");
