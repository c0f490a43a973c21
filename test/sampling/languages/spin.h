#include <time.h>

static volatile unsigned long sink;

/* A macro, so that the time is on the line that uses it. */
#define SPIN(ms)                                                                 \
    for (clock_t end = clock() + (ms) * (CLOCKS_PER_SEC / 1000); clock() < end;) \
        for (int turn = 0; turn < 200000; turn++)                                \
    (sink = sink * 31 + turn)
