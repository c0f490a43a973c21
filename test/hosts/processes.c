/* Starts other processes in every way. */
#include "test/hosts/scenario.h"

#include <link.h>
#include <spawn.h>
#include <sys/wait.h>

#define SELF "/proc/self/exe"

static void wait_for(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* NAME */
static void leaf(void)
{
    zones(arguments[0], 10);
}

static void *record_in_background(void *unused)
{
    zones("background", 100000);
    return unused;
}

static void forks_in_zone(void)
{
    uint64_t range = zprof_range_begin("parent's range");
    zprof_zone_begin("around fork");
    for (int child = 0; child < 5; child++) {
        ZPROF_ZONE("forking");
        pid_t pid = fork();
        if (pid == 0) {
            zones("child", 20000);
            zprof_range_end(range);
            zprof_zone_end();
            zprof_zone_end();
            ZPROF_ZONE("forking");
            exit(0);
        }
        wait_for(pid);
    }
    zprof_zone_end();
    zprof_range_end(range);
}

/* Not for gcc 12's AddressSanitizer: its allocator stays locked in a child that is forked as another thread starts. */
static void forks_beside_thread(void)
{
    pthread_t background = start_thread(record_in_background, NULL);
    forks_in_zone();
    pthread_join(background, NULL);
}

/* The grandchild outlives the program, until the test lets it go. */
static void daemonises(void)
{
    zones("parent", 10);
    pid_t pid = fork();
    if (pid == 0) {
        if (fork() != 0)
            _exit(0);
        zones("daemon", 10);
        pause_for_test();
        exit(0);
    }
    wait_for(pid);
}

static void spawns(void)
{
    zones("parent", 10);
    // NOLINTBEGIN(clang-analyzer-unix.Vfork): vfork is what is tested
    pid_t pid = vfork();
    if (pid == 0)
        _exit(0);
    wait_for(pid);
    pid = vfork();
    if (pid == 0) {
        execl(SELF, "self", "leaf", "vforked", NULL);
        _exit(1);
    }
    // NOLINTEND(clang-analyzer-unix.Vfork)
    wait_for(pid);
    CHECK(posix_spawn(&pid, SELF, NULL, NULL, (char *[]){"self", "leaf", "spawned", NULL}, environ) == 0);
    wait_for(pid);
    char command[64];
    snprintf(command, sizeof command, "cd / && /proc/%d/exe leaf system", getpid());
    CHECK(system(command) == 0);
    zones("parent", 10);
}

/* PROGRAM ARGUMENTS... */
static void replaces_itself(void)
{
    zones("before exec", 10);
    CHECK(execlp("no such program", "name", NULL) == -1);
    zones("before exec", 10);
    execv(arguments[0], arguments);
}

static void fork_and_record(void)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(30);
        zones("child", 1);
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void forks_once(void)
{
    zones("parent", 10);
    fork_and_record();
}

static int hold_loader_lock(struct dl_phdr_info *module, size_t size, void *barrier)
{
    (void)module;
    (void)size;
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    return 1;
}

static void *walk_modules(void *barrier)
{
    dl_iterate_phdr(hold_loader_lock, barrier);
    return NULL;
}

/* ZONES before. As when another thread is unwinding its stack or loading a library. */
static void forks_while_loader_is_busy(void)
{
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    zones("parent", number_argument(0));
    pthread_t walker = start_thread(walk_modules, &barrier);
    pthread_barrier_wait(&barrier);
    fork_and_record();
    pthread_barrier_wait(&barrier);
    pthread_join(walker, NULL);
}

static void calls_daemon(void)
{
    zones("parent", 10);
    CHECK(daemon(1, 1) == 0);
    zones("daemon", 10);
}

/* TIMES */
static void restarts(void)
{
    char left[24];
    zones("piece", 1);
    snprintf(left, sizeof left, "%ld", number_argument(0) - 1);
    CHECK(number_argument(0) == 1 || !execl("/proc/self/exe", "processes", "restarts", left, NULL));
}

/* Storing so many names takes a while. */
static void opens_slowly(void)
{
    char key[32], value[900] = "";
    memset(value, 'v', sizeof value - 1);
    for (int number = 0; number < 5000; number++) {
        memcpy(value, key, sprintf(key, "key %d", number));
        zprof_set_metadata(key, value);
    }
    zones("first", 1);
    pause();
}

SCENARIOS(SCENARIO(restarts), SCENARIO(opens_slowly), SCENARIO(forks_once), SCENARIO(forks_while_loader_is_busy),
          SCENARIO(calls_daemon), SCENARIO(leaf), SCENARIO(forks_in_zone), SCENARIO(forks_beside_thread),
          SCENARIO(daemonises), SCENARIO(spawns), SCENARIO(replaces_itself))
