/* Times a loop against the floor, in the same process: PROGRAM CASE COUNT [THREADS]. Valid as C and as C++. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FLOOR_COUNT 4000000
#define MOST_THREADS 8

struct bench_case {
    const char *name;
    void (*loop)(long count);
};

static inline uint64_t read_counter(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    uint64_t value;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(value));
    return value;
#endif
}

static inline double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void two_counter_reads(long count)
{
    for (long index = 0; index < count; index++) {
        uint64_t first = read_counter(), second = read_counter();
        __asm__ volatile("" : : "r"(first), "r"(second));
    }
}

struct job {
    void (*loop)(long);
    long count;
};

static void *run_job(void *job)
{
    ((struct job *)job)->loop(((struct job *)job)->count);
    return NULL;
}

/* Wall time for each round of the loop, with that many threads all running it. */
static double ns_each(void (*loop)(long), long count, int threads)
{
    struct job job = {loop, count};
    pthread_t others[MOST_THREADS];
    double began = now_ns();
    for (int index = 1; index < threads; index++)
        pthread_create(&others[index], NULL, run_job, &job);
    loop(count);
    for (int index = 1; index < threads; index++)
        pthread_join(others[index], NULL);
    return (now_ns() - began) / (double)count;
}

static inline int measure(const struct bench_case *cases, int count, char **words)
{
    while (count > 2 && cases->name && strcmp(cases->name, words[1]) != 0)
        cases++;
    if (count < 3 || !cases->name)
        return 2;
    /* Before the loop, when no tool is busy; and not at all where the whole process is what is timed. */
    double floor = getenv("BENCH_NO_FLOOR") ? 0 : ns_each(two_counter_reads, FLOOR_COUNT, 1);
    int threads = count > 3 ? (int)strtol(words[3], NULL, 10) : 1;
    printf("floor=%f ns=%f\n", floor, ns_each(cases->loop, strtol(words[2], NULL, 10), threads));
    fflush(stdout);
    /* Spares an export of gigabytes that nobody times. */
    if (getenv("BENCH_KILL"))
        raise(SIGKILL);
    return 0;
}
