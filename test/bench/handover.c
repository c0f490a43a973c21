/* Two threads that wake each other in turn. For each line of input, prints the seconds that 5,000 handovers took. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <time.h>

#define ROUNDS 2500
#define WORK 14000

static sem_t turns[2];
static volatile long sink;

static void work(void)
{
    for (int step = 0; step < WORK; step++)
        sink++;
}

static void *answer(void *unused)
{
    while (sem_wait(&turns[1]) == 0) {
        work();
        sem_post(&turns[0]);
    }
    return unused;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(void)
{
    pthread_t other;
    sem_init(&turns[0], 0, 0);
    sem_init(&turns[1], 0, 0);
    pthread_create(&other, NULL, answer, NULL);
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        double began = seconds();
        for (int round = 0; round < ROUNDS; round++) {
            work();
            sem_post(&turns[1]);
            sem_wait(&turns[0]);
        }
        printf("%.6f\n", seconds() - began);
    }
    return 0;
}
