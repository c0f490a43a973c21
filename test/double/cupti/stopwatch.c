/* Times the client's callbacks, less the stopwatch's own cost. */
#include "test/double/cupti/profiler.h"

#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#define INTERRUPTED_NS 1000

static atomic_int_least64_t totals_ns[CLIENT_PARTS];

/* The thread's CPU time leaves out other programs, but is too dear to read around a short callback. */
static uint64_t read_clock(enum client_part part)
{
    struct timespec now;
    clock_gettime(part == PART_CALLBACKS ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

uint64_t stopwatch_start(enum client_part part)
{
    return fake_settings()->client_times ? read_clock(part) : 0;
}

void stopwatch_stop(enum client_part part, uint64_t start)
{
    if (!start)
        return;
    uint64_t end = read_clock(part), own_ns = read_clock(part) - end;
    totals_ns[part] += (int64_t)(end - start) - (int64_t)(own_ns < INTERRUPTED_NS ? own_ns : 0);
}

__attribute__((destructor)) static void write_times(void)
{
    FILE *file = fake_settings()->client_times && bridge ? fopen(fake_settings()->client_times, "w") : NULL;
    if (!file)
        return;
    fprintf(file, "{\"callbacks\": %lld, \"buffers\": %lld, \"records\": %lld}\n", (long long)totals_ns[PART_CALLBACKS],
            (long long)totals_ns[PART_BUFFERS], (long long)totals_ns[PART_RECORDS]);
    fclose(file);
}
