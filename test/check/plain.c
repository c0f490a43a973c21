/* A program with no annotations. Usage: check_plain WORK_MS NAP_MS MEGABYTES [together|in-turn]
 * It works by its own CPU clock, so a busy machine does not change its times. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void *volatile kept;

static long cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define WORK_FOR(ms)                                  \
    for (long end = cpu_ms() + (ms); cpu_ms() < end;) \
        for (volatile int turn = 0; turn < 20000; turn++)

__attribute__((noinline)) void assemble(long ms)
{
    WORK_FOR(ms);
}

__attribute__((noinline)) void solve(void)
{
    WORK_FOR(30);
}

__attribute__((noinline)) void back_off(long ms)
{
    if (ms)
        usleep(ms * 1000);
}

static void *fetch(void *unused)
{
    usleep(60000);
    return unused;
}

int main(int count, char **words)
{
    size_t bytes = strtoul(words[3], NULL, 10) << 20;
    kept = memset(malloc(bytes + 1), 1, bytes);
    assemble(strtol(words[1], NULL, 10));
    solve();
    back_off(strtol(words[2], NULL, 10));
    if (count < 5)
        return 0;
    pthread_t threads[2];
    int are_together = strcmp(words[4], "together") == 0;
    for (int index = 0; index < 2; index++) {
        pthread_create(&threads[index], NULL, fetch, NULL);
        if (!are_together)
            pthread_join(threads[index], NULL);
    }
    for (int index = 0; are_together && index < 2; index++)
        pthread_join(threads[index], NULL);
}
