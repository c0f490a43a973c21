#include "preload/sample/wakes.h"

#include "core/clock.h"
#include "core/host_guard.h"
#include "core/wake_ring.h"
#include "preload/process/redirect.h"
#include "preload/process/sampled_run.h"
#include "preload/process/sandbox.h"
#include "preload/sample/for_sampler.h"

#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_VERSIONS 2 /* of one function */

/* Its pages cost nothing until they are used. After a fork the child has its own, with wakes from before its time. */
static struct wake_ring ring;

static struct wake_slot *note(const void *object, size_t size, uint64_t tick)
{
    /* The clock's id holds the thread's, which glibc keeps right across a fork. */
    clockid_t clock = -1;
    pthread_getcpuclockid(pthread_self(), &clock);
    uint64_t number = __atomic_add_fetch(&ring.header.begun, 1, __ATOMIC_RELAXED);
    struct wake_slot *slot = &ring.slots[number % WAKE_RING_SLOTS];
    slot->tick = tick;
    slot->address = (uintptr_t)object;
    slot->size = size;
    slot->tid = ~(clock >> 3);
    __atomic_store_n(&slot->number, number, __ATOMIC_RELEASE); /* wake_log_drain() reads it before the rest */
    return slot;
}

/* --- Condition variables and semaphores --- */

/* As in glibc's pthread_cond_t, where they follow two counters. */
struct condition_counts {
    uint32_t unsignalled[2]; /* in the older group of waiters; less those that have left the newer */
    uint32_t older_size;     /* times 4 */
    uint32_t waiters;        /* times 8, with flags. A waiter counts until it runs again */
};

enum hooked { SIGNAL, BROADCAST, POST, HOOKED_COUNT };

static int (*originals[HOOKED_COUNT])(void *);
static size_t counts_at;
static int start_shift;

/* Each hook ends in a jump, so it is not on the stack during the call, and never touches the object afterwards. */
__attribute__((noinline)) static int note_and_call(void *object, size_t size, enum hooked function)
{
    note(object, size, clock_counter());
    return originals[function](object);
}

HOT_INLINE int signal_condition(void *condition, enum hooked function)
{
    const volatile struct condition_counts *counts = (void *)((char *)condition + counts_at);
    if (likely(!(counts->waiters >> 3)))
        return originals[function](condition);
    const volatile uint64_t *arrived = condition, *older_start = arrived + 1;
    uint32_t newer = (uint32_t)((*arrived >> 1) - (*older_start >> start_shift)) - (counts->older_size >> 2);
    if (!(newer + counts->unsignalled[0] + counts->unsignalled[1]))
        return originals[function](condition);
    return note_and_call(condition, sizeof(pthread_cond_t), function);
}

static int hook_signal(void *condition)
{
    return signal_condition(condition, SIGNAL);
}

static int hook_broadcast(void *condition)
{
    return signal_condition(condition, BROADCAST);
}

static int hook_post(void *semaphore)
{
    uint64_t word = __atomic_load_n((uint64_t *)semaphore, __ATOMIC_RELAXED);
    uint32_t value = (uint32_t)word, waiters = word >> 32;
    return likely(waiters <= value) ? originals[POST](semaphore) : note_and_call(semaphore, sizeof(sem_t), POST);
}

/* The layouts are private, and glibc 2.41 has changed one. */
static bool layouts_are_known(void)
{
    enum { OLDER_AT = 24, NEWER_AT = 16, SHARED_AND_MONOTONIC = 3, VALUE = 5 };
    union {
        pthread_cond_t condition;
        sem_t semaphore;
        uint32_t words[sizeof(pthread_cond_t) / sizeof(uint32_t)];
    } probe = {0};
    if (sem_init(&probe.semaphore, 0, VALUE) != 0 || probe.words[0] != VALUE || probe.words[1])
        return false;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&probe.condition, &attributes);
    const uint32_t *flags = probe.words + offsetof(struct condition_counts, waiters) / sizeof *flags;
    start_shift = flags[OLDER_AT / sizeof *flags] == SHARED_AND_MONOTONIC;
    counts_at = start_shift ? OLDER_AT : NEWER_AT;
    return flags[counts_at / sizeof *flags] == SHARED_AND_MONOTONIC;
}

/* Only glibc's own, and only where no other library, such as a sanitizer's, stands in for them. */
static void redirect_libc(void)
{
    static const char names[HOOKED_COUNT][24] = {"pthread_cond_signal", "pthread_cond_broadcast", "sem_post"};
    void *const hooks[HOOKED_COUNT] = {hook_signal, hook_broadcast, hook_post};
    struct redirection redirections[HOOKED_COUNT * MOST_VERSIONS];
    size_t count = 0;
    struct exports libc, first;
    if (!exports_with("gnu_get_libc_version", &libc) || !exports_with("pthread_getcpuclockid", &first) ||
        first.symbols != libc.symbols)
        return;
    for (enum hooked function = 0; function < HOOKED_COUNT; function++) {
        ElfW(Sym) * symbols[MOST_VERSIONS];
        size_t versions = exports_newest(&libc, names[function], symbols, MOST_VERSIONS);
        if (!versions || !exports_with(names[function], &first) || first.symbols != libc.symbols)
            return;
        originals[function] = (void *)(libc.base + symbols[0]->st_value);
        while (versions)
            redirections[count++] = (struct redirection){symbols[--versions], .hook = hooks[function]};
    }
    if (layouts_are_known())
        redirect_functions(&libc, redirections, count);
}

/* --- Bare futexes --- */

__attribute__((used)) static system_call *next_call;

/* Only the result tells whether anybody waited, but the thread that is woken may take this one's core before then. So
 * a wake is noted in advance, unless the last on that futex found nobody. */
__attribute__((used)) static long wake_futex(long number, long address, long operation, long count, long d, long e,
                                             long f)
{
    static bool found_nobody[251];
    bool *hint = &found_nobody[(unsigned long)address % COUNT_OF(found_nobody)];
    uint64_t tick = clock_counter();
    struct wake_slot *slot = __atomic_load_n(hint, __ATOMIC_RELAXED) ? NULL : note((void *)address, sizeof(int), tick);
    long woken = next_call(number, address, operation, count, d, e, f);
    if (slot && woken <= 0 && slot->tick == tick)
        slot->size = 0;
    else if (!slot && woken > 0)
        note((void *)address, sizeof(int), tick);
    if (!slot != (woken <= 0))
        __atomic_store_n(hint, woken <= 0, __ATOMIC_RELAXED);
    return woken;
}

#if defined(__x86_64__)
_Static_assert(SYS_futex == 202 && FUTEX_WAKE == 1 && FUTEX_WAKE_BITSET == 10, "the numbers below");
/* Other calls pass on by a jump, which leaves the argument on the stack alone, as in preload/raw_exit.c. */
HIDDEN system_call hook_system_call;
__asm__(".pushsection .text\n"
        ".type hook_system_call, @function\n"
        "hook_system_call: .cfi_startproc\n"
        "endbr64\n"
        "cmp $202, %rdi\n"
        "jne 1f\n"
        "mov %edx, %r11d\n"
        "and $127, %r11d\n"
        "cmp $1, %r11d\n"
        "je wake_futex\n"
        "cmp $10, %r11d\n"
        "je wake_futex\n"
        "1: jmp *next_call(%rip)\n"
        ".cfi_endproc\n"
        ".size hook_system_call, . - hook_system_call\n"
        ".popsection");
#else
static long hook_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    int command = (int)b & FUTEX_CMD_MASK;
    bool wakes = number == SYS_futex && (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET);
    return (wakes ? wake_futex : next_call)(number, a, b, c, d, e, f);
}
#endif

/* --- Starting --- */

/* Most commands of a script or a build have no way to a second thread, and are spared the cost of starting. dlopen()
 * counts only in the program itself, since the likes of ls and sed link to a library that has it. */
static bool may_wake(const struct exports *object, void *unused)
{
    (void)unused;
    const char *const names[] = {
        "dlopen", "pthread_create", "thrd_create", "sem_post", "pthread_cond_signal", "pthread_cond_broadcast", NULL};
    return !exports_holds(object, (uintptr_t)&ring) && exports_needs_any(object, *object->path ? names + 1 : names);
}

system_call *wakes_start(system_call *next)
{
    if (!sampled_run_has_samples() || !clock_uses_counter || !exports_visit(may_wake, NULL))
        return next;
    GUARD_HOST();
    if (!sandbox_allows_shared_memory())
        return next;
    ring.header.magic = WAKE_RING_MAGIC;
    if (!for_sampler_show(WAKE_RING_NAME, &ring))
        return next;
    redirect_libc();
    next_call = next;
    return hook_system_call;
}
