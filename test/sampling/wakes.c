/* For each way: prints the pid, the tid of a thread that blocks and that of its waker; wakes it after a line of input;
 * and prints "done". wakes.cpp, wakes.rs and wakes.py do the same. */
#include "test/hosts/scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <signal.h>

#include <sys/syscall.h>
#include <sys/wait.h>

enum way { SIGNAL, BROADCAST, POST, IN_HANDLER, FUTEX, FUTEX_AFTER_MISS, FUTEX_BITSET, OLD_SIGNAL, WAYS };

static enum way way;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition, old_condition;
static sem_t semaphore;
static int word;
static pid_t waker;

/* Before version 2.3.2, a condition variable was a pointer. */
#if defined(__x86_64__)
int old_wait(pthread_cond_t *, pthread_mutex_t *), old_signal(pthread_cond_t *);
__asm__(".symver old_wait, pthread_cond_wait@GLIBC_2.2.5\n.symver old_signal, pthread_cond_signal@GLIBC_2.2.5");
#else
#define old_wait pthread_cond_wait
#define old_signal pthread_cond_signal
#endif

static void *wait_once(void *unused)
{
    dprintf(STDOUT_FILENO, "%d %d %d\n", getpid(), gettid(), way == OLD_SIGNAL ? -1 : waker);
    pthread_mutex_lock(&mutex);
    if (way == OLD_SIGNAL)
        old_wait(&old_condition, &mutex);
    else if (way <= BROADCAST)
        pthread_cond_wait(&condition, &mutex);
    else if (way <= IN_HANDLER)
        sem_wait(&semaphore);
    else
        syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
    pthread_mutex_unlock(&mutex);
    return unused;
}

static void post(int unused)
{
    (void)unused;
    sem_post(&semaphore);
}

static void wake(void)
{
    errno = EDOM;
    if (way == SIGNAL)
        pthread_cond_signal(&condition);
    else if (way == BROADCAST)
        pthread_cond_broadcast(&condition);
    else if (way == POST)
        sem_post(&semaphore);
    else if (way == IN_HANDLER)
        raise(SIGUSR1);
    else if (way == OLD_SIGNAL)
        old_signal(&old_condition);
    else if (way == FUTEX_BITSET)
        syscall(SYS_futex, &word, FUTEX_WAKE_BITSET_PRIVATE, 1, NULL, NULL, FUTEX_BITSET_MATCH_ANY);
    else
        syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
    CHECK(errno == EDOM);
}

/* These are more than the ring holds, and some may come before the waiter has run again. */
static void *wake_nobody(void *unused)
{
    for (int round = 0; round < 10000; round++)
        wake();
    return unused;
}

void every_way(void)
{
    char byte;
    signal(SIGUSR1, post);
    waker = gettid();
    for (way = 0; way < WAYS; way++) {
        sem_init(&semaphore, 0, 0);
        pthread_t waiter = start_thread(wait_once, NULL);
        CHECK(read(STDIN_FILENO, &byte, 1) == 1);
        wake();
        pthread_join(start_thread(wake_nobody, NULL), NULL);
        pthread_join(waiter, NULL);
        dprintf(STDOUT_FILENO, "done\n");
    }
    CHECK(syscall(SYS_futex, 1, FUTEX_WAKE_PRIVATE, 1) == -1 && errno == EINVAL);
    CHECK(read(STDIN_FILENO, &byte, 1) == 0);
}

#ifndef IS_LIBRARY
static void forked(void)
{
    int status = 0;
    if (fork() == 0)
        every_way();
    else
        CHECK(wait(&status) > 0 && status == 0);
}

static void loaded(void)
{
    void *library = dlopen(arguments[0], RTLD_NOW);
    CHECK(library);
    ((void (*)(void))dlsym(library, "every_way"))();
}

static void owner_of_post(void)
{
    Dl_info info;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "sem_post"), &info));
    puts(info.dli_fname);
}

SCENARIOS(SCENARIO(every_way), SCENARIO(forked), SCENARIO(loaded), SCENARIO(owner_of_post))
#endif
