/* Programs that keep a known amount of memory. */
#include "core/clock.h"
#include "test/hosts/scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define STEPS 96
#define KEPT_BYTES MIB /* in each step */
#define APART __attribute__((noinline))

static void *volatile latest;

#define fill(block, size) (latest = memset(block, 1, size))

APART static void keep(size_t piece)
{
    for (size_t left = KEPT_BYTES; left; left -= piece)
        fill(malloc(piece), piece);
}

APART static void churn(size_t piece)
{
    for (size_t left = 10 * KEPT_BYTES; left; left -= piece) {
        void *block = malloc(piece);
        fill(block, piece);
        free(block);
    }
}

APART static void think(void)
{
    for (int64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 8 * NS_PER_MS;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        for (volatile int turn = 0; turn < 10000; turn++)
            ;
}

static void leak(void)
{
    for (int step = 0; step < STEPS; step++) {
        think();
        keep(KEPT_BYTES);
    }
}

static void killed(void)
{
    leak();
    sleep_ms(30);
    raise(SIGKILL);
}

static void among_churn(void)
{
    for (int step = 0; step < 3 * STEPS; step++) {
        churn(64 * KIB);
        keep(4 * KIB);
        think();
    }
    sleep_ms(30);
}

APART static void use_buffer(int filling)
{
    free(latest = memset(malloc(8 * MIB), filling, 8 * MIB));
}

/* The buffer touches each page first, and the heap then hands that to the leak. */
static void behind_a_buffer(void)
{
    for (int step = 0; step < 3 * STEPS; step++) {
        use_buffer(2 + step % 200);
        keep(4 * KIB);
        think();
    }
}

static void steady(void)
{
    fill(malloc(64 * MIB), 64 * MIB);
    for (int step = 0; step < STEPS; step++) {
        think();
        churn(5 * MIB);
    }
    raise(SIGKILL);
}

APART static void write_to(char *table, size_t size)
{
    for (size_t at = 0; at < size; at += 4 * KIB)
        table[at]++;
}

/* Each of three workers writes to a quarter of its parent's 128 MiB. */
static void forks(void)
{
    const size_t size = 128 * MIB;
    char *table = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(table, size, MADV_NOHUGEPAGE);
    fill(table, size);
    sleep_ms(200);
    for (int worker = 0; worker < 3; worker++) {
        if (fork())
            continue;
        for (size_t part = 0; part < 16; part++) {
            sleep_ms(20);
            write_to(table + part * size / 64, size / 64);
        }
        sleep_ms(400);
        _exit(0);
    }
    while (wait(NULL) > 0)
        ;
}

APART static void by_calloc(void)
{
    latest = calloc(MIB, 20);
}

APART static void by_realloc(void)
{
    latest = realloc(malloc(10 * MIB), 30 * MIB);
}

APART static void by_alignment(void)
{
    void *block;
    CHECK(posix_memalign(&block, 256, 40 * MIB) == 0 && (uintptr_t)block % 256 == 0);
}

APART static void by_mapping(void)
{
    void *block = mmap(NULL, 5 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    latest = mremap(block, 5 * MIB, 50 * MIB, MREMAP_MAYMOVE);
    latest = mmap(NULL, 999 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(munmap(mmap(NULL, 5 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 5 * MIB) == 0);
}

static void every_way(void)
{
    volatile size_t too_much = SIZE_MAX / 2;
    sleep_ms(250);
    by_calloc();
    by_realloc();
    by_mapping();
    by_alignment();
    CHECK(!malloc(too_much) && errno == ENOMEM && !calloc(too_much, 4));
    sleep_ms(250);
}

static void whose_malloc(void)
{
    Dl_info owner;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &owner));
    puts(basename(owner.dli_fname));
}

/* For the benchmark: the least nanoseconds that a malloc() and its free() take. */
static void time_pairs(void)
{
    enum { PAIRS = 200000 };
    int64_t best_ns = INT64_MAX;
    for (int round = 0; round < 20; round++) {
        int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
        for (int pair = 0; pair < PAIRS; pair++)
            free(malloc(16 + pair % 8 * 16));
        best_ns = MIN(best_ns, clock_ns(CLOCK_MONOTONIC) - began_ns);
    }
    printf("ns %.2f\n", (double)best_ns / PAIRS);
}

SCENARIOS(SCENARIO(leak), SCENARIO(killed), SCENARIO(among_churn), SCENARIO(behind_a_buffer), SCENARIO(steady),
          SCENARIO(forks), SCENARIO(every_way), SCENARIO(whose_malloc), SCENARIO(time_pairs))
