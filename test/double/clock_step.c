/* Preloaded, this lets a program step CLOCK_REALTIME for its own process, as NTP or an administrator would. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <time.h>

static atomic_long step_seconds;

void fake_clock_step(long seconds)
{
    step_seconds += seconds;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    static __typeof__(clock_gettime) *_Atomic next;
    if (!next)
        next = dlsym(RTLD_NEXT, "clock_gettime");
    int result = next(clock, time);
    if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        time->tv_sec += step_seconds;
    return result;
}
