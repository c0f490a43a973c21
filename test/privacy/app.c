/* Works, copies to the GPU, and gives itself the title $TITLE in both of the ways that there are. The test builds it
 * inside a home folder. */
#include "zprof.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

int cudaMalloc(void **memory, size_t size);
int cudaMemcpy(void *to, const void *from, size_t size, int kind);

static void *compute(void *unused)
{
    ZPROF_ZONE("compute");
    for (struct timespec used = {0}; used.tv_nsec < 130000000;) {
        for (volatile int turn = 0; turn < 100000;)
            turn++;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    return unused;
}

int main(int count, char **words)
{
    char *title = getenv("TITLE"), *end = strchr(words[count - 1], '\0'), name[4096];
    if (title) {
        memset(words[0], 0, end - words[0]);
        snprintf(words[0], end - words[0], "%s", title);
        prctl(PR_SET_NAME, title);
    }
    snprintf(name, sizeof name, "load %s/data", getenv("HOME"));
    zprof_zone_begin(name);
    zprof_set_metadata("model", name);
    void *memory;
    cudaMalloc(&memory, sizeof name);
    cudaMemcpy(memory, name, sizeof name, 1);
    zprof_zone_end();
    pthread_t thread;
    pthread_create(&thread, NULL, compute, NULL);
    pthread_join(thread, NULL);
    compute(NULL);
    return 0;
}
