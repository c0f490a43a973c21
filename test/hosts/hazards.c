/* Does what real hosts do to a library that lives in their process. */
#include "test/hosts/scenario.h"

#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>

#define ENOUGH_FOR_DRAIN_THREAD 40000

static int count_threads(void)
{
    struct stat tasks;
    CHECK(stat("/proc/self/task", &tasks) == 0);
    return (int)tasks.st_nlink - 2;
}

static void print_peak_memory(void)
{
    printf("%ld\n", peak_memory_kib());
}

static void unshares(void)
{
    zones("before", 10);
    CHECK(count_threads() == 1);
    zones("before", ENOUGH_FOR_DRAIN_THREAD);
    CHECK(unshare(CLONE_THREAD) == 0); /* changes nothing, but fails with a second thread, as CLONE_NEWUSER does */
    zones("after", ENOUGH_FOR_DRAIN_THREAD);
    while (count_threads() > 1)
        sleep_ms(10);
}

static void enters_user_namespace(void)
{
    zones("before", ENOUGH_FOR_DRAIN_THREAD);
    CHECK(unshare(CLONE_NEWUSER) == 0);
    zones("after", ENOUGH_FOR_DRAIN_THREAD);
}

static void changes_directory(void)
{
    CHECK(chdir("/") == 0);
    zones("elsewhere", ENOUGH_FOR_DRAIN_THREAD);
}

static void reuses_descriptors(void)
{
    zones("before", ENOUGH_FOR_DRAIN_THREAD);
    for (int fd = 0; fd < 256; fd++)
        close(fd);
    for (int fd = 0; fd < 32; fd++)
        CHECK(open("data", O_WRONLY | O_CREAT | O_APPEND, 0600) == fd);
    zones("after", ENOUGH_FOR_DRAIN_THREAD);
    CHECK(write(STDERR_FILENO, "mine", 4) == 4);
}

static void closed_stderr_pipe(void)
{
    pause_for_test();
    zones("unheard", 10);
}

static void sets_locale(void)
{
    CHECK(setlocale(LC_ALL, arguments[0]));
    CHECK(zprof_set_config("duration", "1000.5s") == 0);
    zprof_counter("ratio", 1.5);
    zones("zone", 1);
    printf("%.1f\n", 1.5);
}

static volatile sig_atomic_t handled;

static void record_in_handler(int signal)
{
    (void)signal;
    ZPROF_ZONE("handler");
    handled++;
}

/* The first event of all comes in a handler too. */
static void zones_in_handlers(void)
{
    signal(SIGALRM, record_in_handler);
    raise(SIGALRM);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    for (int round = 0; round < 1000; round++) {
        char name[32];
        snprintf(name, sizeof name, "main %d", round);
        zones(name, 100);
    }
    signal(SIGALRM, SIG_IGN);
    printf("%d\n", handled);
}

/* BYTES ZONES */
static void limits_file_size(void)
{
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){number_argument(0), number_argument(0)}) == 0);
    zones("zone", number_argument(1));
    puts("finished");
}

/* ZONES, before and after the test has had its way with the disk */
static void interrupted(void)
{
    ZPROF_ZONE("whole run");
    zones("zone", number_argument(0));
    pause_for_test();
    zones("zone", number_argument(0));
    puts("finished");
}

/* ZONES, while the test keeps the recording from being written */
static void outage(void)
{
    zprof_zone_begin("ends in the outage");
    zones("zone", 1);
    pause_for_test();
    zones("zone", number_argument(0));
    zprof_zone_end();
    zprof_zone_begin("began in the outage");
    pause_for_test();
    sleep_ms(400); /* until the next try */
    zones("after", 1);
    zprof_zone_end();
}

static pthread_barrier_t barrier;

static void *record_briefly(void *waits)
{
    zones("brief", 2);
    if (waits)
        pthread_barrier_wait(&barrier);
    return NULL;
}

static void short_threads(void)
{
    for (long index = 0; index < number_argument(0); index++)
        pthread_join(start_thread(record_briefly, NULL), NULL);
    CHECK(zprof_flush() == 0);
    print_peak_memory();
}

static void live_threads(void)
{
    long count = number_argument(0);
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_barrier_init(&barrier, NULL, count + 1);
    for (long index = 0; index < count; index++)
        threads[index] = start_thread(record_briefly, &barrier);
    pthread_barrier_wait(&barrier);
    for (long index = 0; index < count; index++)
        pthread_join(threads[index], NULL);
    free(threads);
    CHECK(zprof_flush() == 0);
    print_peak_memory();
}

static void distinct_names(void)
{
    for (long index = 0; index < number_argument(0); index++) {
        char name[32];
        snprintf(name, sizeof name, "request %ld", index);
        zones(name, 1);
    }
    CHECK(zprof_flush() == 0);
    print_peak_memory();
}

static void traps_floating_point(void)
{
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    fesetround(FE_UPWARD);
    int traps = fegetexcept();
    zones("once", 1);
    CHECK(zprof_flush() == 0);
    CHECK(fegetexcept() == traps && fegetround() == FE_UPWARD && !fetestexcept(FE_INVALID | FE_DIVBYZERO));
    zones("again", 1);
}

static void runs_out_of_descriptors(void)
{
    zones("before", 10);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}) == 0);
    while (dup(STDIN_FILENO) >= 0)
        ;
}

static void starts_without_descriptors(void)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}) == 0);
    zones("lost", 10);
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    sleep_ms(300); /* past the pause between tries */
    zones("kept", number_argument(0));
}

static void record_and_leave(int number)
{
    stack_t now;
    zones("handler", number_argument(0));
    CHECK(zprof_flush() == 0 && sigaltstack(NULL, &now) == 0 && now.ss_flags == SS_ONSTACK && now.ss_size < 65536);
    execlp("no such program", "", NULL);
    _exit(number);
}

static volatile uintptr_t lowest_frame;

static void measure_frame(int number)
{
    (void)number;
    lowest_frame = (uintptr_t)__builtin_frame_address(0);
}

/* The handler gets what SIGSTKSZ leaves on a machine with AVX-512. */
static void raise_on_small_stack(void (*handler)(int))
{
    enum { SIZE = 1 << 20, ROOM = 4608 };
    char *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(sigaltstack(&(stack_t){pages, 0, SIZE}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = measure_frame, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    size_t size = (uintptr_t)pages + SIZE - lowest_frame + ROOM;
    CHECK(mprotect(pages, SIZE / 2, PROT_NONE) == 0 && sigaltstack(&(stack_t){pages + SIZE / 2, 0, size}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

/* ZONES */
static void has_small_signal_stack(void)
{
    raise_on_small_stack(record_and_leave);
}

static void leave_without_memory(int number)
{
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){0}) == 0 && zprof_flush() != 0);
    _exit(number);
}

static void has_small_signal_stack_and_no_memory(void)
{
    zones("before", 10);
    raise_on_small_stack(leave_without_memory);
}

SCENARIOS(SCENARIO(starts_without_descriptors), SCENARIO(has_small_signal_stack),
          SCENARIO(has_small_signal_stack_and_no_memory), SCENARIO(traps_floating_point),
          SCENARIO(runs_out_of_descriptors), SCENARIO(unshares), SCENARIO(enters_user_namespace),
          SCENARIO(changes_directory), SCENARIO(reuses_descriptors), SCENARIO(closed_stderr_pipe),
          SCENARIO(sets_locale), SCENARIO(zones_in_handlers), SCENARIO(limits_file_size), SCENARIO(interrupted),
          SCENARIO(outage), SCENARIO(short_threads), SCENARIO(live_threads), SCENARIO(distinct_names))
