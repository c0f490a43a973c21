/* Programs that strain what the recorder takes from its host: disk, address space, descriptors and rights. */
#include "test/hosts/scenario.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define NOBODY 65534

static void *flood(void *unused)
{
    zones("flood", number_argument(1));
    return unused;
}

/* THREADS ZONES */
static void floods(void)
{
    pthread_t threads[8];
    long count = number_argument(0);
    for (long index = 0; index < count; index++)
        threads[index] = start_thread(flood, NULL);
    for (long index = 0; index < count; index++)
        pthread_join(threads[index], NULL);
}

static void floods_on_signal(int signal)
{
    (void)signal;
    flood(NULL);
}

/* There, zprof may start no thread. */
static void floods_in_handler(void)
{
    signal(SIGUSR1, floods_on_signal);
    raise(SIGUSR1);
}

/* Holds the drain thread back, as a real-time thread that has the only core would. */
static bool holds_new_threads;
static void *(*held_work)(void *);

static void *start_when_released(void *argument)
{
    while (__atomic_load_n(&holds_new_threads, __ATOMIC_RELAXED))
        sleep_ms(1);
    return held_work(argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument)
{
    __typeof__(&pthread_create) real = dlsym(RTLD_NEXT, "pthread_create");
    if (!holds_new_threads)
        return real(thread, attributes, work, argument);
    held_work = work;
    return real(thread, attributes, start_when_released, argument);
}

static void outruns_the_drain(void)
{
    holds_new_threads = true;
    zones("flood", number_argument(0));
    __atomic_store_n(&holds_new_threads, false, __ATOMIC_RELAXED);
}

static pthread_key_t key;

static void record_in_last_round(void *round)
{
    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(key, (char *)round + 1);
    else
        zones("last", 1);
}

static void *record_late(void *records_before)
{
    zones("before", records_before != NULL);
    pthread_setspecific(key, (void *)1);
    return NULL;
}

/* Every other thread records for the first time in its last destructor. */
static void late_threads(void)
{
    pthread_key_create(&key, record_in_last_round);
    for (uintptr_t index = 0; index < 400; index++)
        pthread_join(start_thread(record_late, (void *)(index % 2)), NULL);
    pause_for_test();
}

static void limit_locked_memory(rlim_t bytes)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    syscall(SYS_capget, &header, sets);
    sets[0].effective &= ~(1U << CAP_IPC_LOCK);
    syscall(SYS_capset, &header, sets);
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}) != 0)
        exit(77);
}

/* ZONES_BEFORE: afterwards it still wants most of what it may lock. */
static void locks_memory(void)
{
    limit_locked_memory(8 << 20);
    zones("cycle", number_argument(0));
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    zones("cycle", 300000);
    void *more = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(more != MAP_FAILED);
    CHECK(madvise(more, 1, MADV_DONTNEED) != 0 && madvise((void *)((uintptr_t)&key & -4096UL), 1, MADV_DONTNEED) != 0);
}

/* LIBRARY, then copies of the filler. */
static void loads_late(void)
{
    char **filler = arguments + 1;
    while (*filler && dlopen(*filler, RTLD_NOW))
        filler++;
    CHECK(*filler); /* the reserve is used up */
    CHECK(dlopen(arguments[0], RTLD_NOW | RTLD_GLOBAL));
    zprof_instance *instance = zprof_instance_create();
    static char *words[] = {"2", "1000"};
    arguments = words;
    floods();
    zprof_counter("level", 2.5);
    zprof_instance_destroy(instance);
}

static void closes_stderr(void)
{
    zones("flood", 500000);
    close(STDERR_FILENO);
    for (;;) {
        zones("flood", 5000);
        sleep_ms(1);
    }
}

static void use_names(const char *prefix, int count)
{
    for (int index = 0; index < count; index++) {
        char name[64];
        snprintf(name, sizeof name, "%s %d with a name that is fairly long", prefix, index);
        zones(name, 1);
    }
}

static void in_child(void (*work)(void))
{
    pid_t child = fork();
    if (!child) {
        work();
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void use_old_names(void)
{
    use_names("parent", 2);
    use_names("child", 2);
}

static void add_names_and_fork(void)
{
    use_names("child", 3000);
    in_child(use_old_names);
}

static void forks_with_names(void)
{
    use_names("parent", 20000);
    for (int worker = 0; worker < 8; worker++)
        in_child(use_old_names);
    in_child(add_names_and_fork);
    use_names("later", 3000); /* with ids that the children gave to other names */
}

static void serve(void)
{
    use_names("request", 2000);
    zones("serve", 100000);
}

static void serve_as_nobody(void)
{
    CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    serve();
}

static void serve_as_other(void)
{
    CHECK(setresuid(NOBODY - 1, NOBODY - 1, NOBODY - 1) == 0);
    serve();
}

static void drops_root(void)
{
    zones("bind", 20000);
    serve_as_nobody();
}

static void forks_workers(void)
{
    zones("bind", 20000);
    in_child(serve_as_nobody);
    in_child(serve_as_other);
}

static void changes_back_and_forth(void)
{
    for (int turn = 0; turn < 2; turn++) {
        zones("bind", 10000);
        CHECK(seteuid(NOBODY - turn) == 0);
        serve();
        CHECK(seteuid(0) == 0);
    }
}

static void changes_root(void)
{
    zones("bind", 20000);
    CHECK(chroot("jail") == 0 && chdir("/") == 0);
    serve_as_nobody();
}

SCENARIOS(SCENARIO(floods), SCENARIO(floods_in_handler), SCENARIO(outruns_the_drain), SCENARIO(late_threads),
          SCENARIO(locks_memory), SCENARIO(loads_late), SCENARIO(closes_stderr), SCENARIO(forks_with_names),
          SCENARIO(drops_root), SCENARIO(forks_workers), SCENARIO(changes_back_and_forth), SCENARIO(changes_root))
