/* Records on several threads, and starts short-lived ones, until it is killed or ends itself: load WAY MICROSECONDS */
#include "test/stress/load.h"
#include "test/hosts/scenario.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

static struct progress *progress;

static void *record(void *number)
{
    __auto_type counts = &progress->threads[(intptr_t)number];
    char name[32];
    snprintf(name, sizeof name, "load %d", (int)(intptr_t)number);
    zprof_thread_name(name);
    for (uint64_t index = 0;; index++) {
        load_name(name, index);
        zprof_zone_begin(name);
        counts->begins++;
        for (int depth = index % 3 == 2 ? 3 : 0; depth; depth--) {
            zprof_zone_end();
            counts->ends++;
        }
    }
    return NULL;
}

static void *record_once(void *unused)
{
    zprof_mark("passing");
    return unused;
}

static void *come_and_go(void *unused)
{
    for (;;)
        pthread_join(start_thread(record_once, NULL), NULL);
    return unused;
}

/* Returns a recording thread. */
static pthread_t run_for_a_while(void)
{
    int fd = open(PROGRESS_FILE, O_RDWR);
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(progress != MAP_FAILED);
    pthread_t last = start_thread(come_and_go, NULL);
    for (intptr_t number = 0; number < LOAD_THREADS; number++)
        last = start_thread(record, (void *)number);
    usleep(number_argument(0));
    for (int number = 0; number < LOAD_THREADS; number++)
        progress->threads[number].begins_at_exit = progress->threads[number].begins;
    return last;
}

static void by_return(void)
{
    run_for_a_while();
}

static void by_exit_at_once(void)
{
    run_for_a_while();
    _exit(0);
}

static void by_quick_exit(void)
{
    run_for_a_while();
    quick_exit(0);
}

static void exit_in_handler(int signal)
{
    _exit(signal == SIGUSR1 ? 0 : 1);
}

static void by_handler(void)
{
    signal(SIGUSR1, exit_in_handler);
    pthread_kill(run_for_a_while(), SIGUSR1);
    for (;;)
        pause();
}

SCENARIOS(SCENARIO(by_return), SCENARIO(by_exit_at_once), SCENARIO(by_quick_exit), SCENARIO(by_handler))
