/* A loop of two halves that take the same CPU time. With a third argument a child runs it, and the parent works as long
 * without a loop. Usage: steps COUNT MICROSECONDS [in-a-child] */
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile long sink;

static long cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void spin(long us)
{
    for (long end = cpu_us() + us; cpu_us() < end;) {
        for (int round = 0; round < 2000; round++)
            sink++;
    }
}

static __attribute__((noinline)) void first_half(long us)
{
    spin(us);
    sink += 1;
}

static __attribute__((noinline)) void second_half(long us)
{
    spin(us);
    sink += 2;
}

int main(int count, char **arguments)
{
    long steps = strtol(arguments[1], NULL, 10), us = strtol(arguments[2], NULL, 10);
    if (count > 3 && fork() != 0) {
        spin(2 * steps * us);
        return wait(NULL) < 0;
    }
    for (long step = 0; step < steps; step++) {
        first_half(us);
        second_half(us);
    }
    return 0;
}
