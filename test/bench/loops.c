/* The loops that zprof, Nsight Systems and uftrace are timed on. */
#include "test/bench/measure.h"

#include <nvtx3/nvToolsExt.h>
#include <zprof.h>

#define ROTATION 1000
#define PACED_NS 200 /* 5 million a second */
#define PACED_BATCH 1024
#define LONGEST_COUNTED_TICKS 65536

int cudaMemsetAsync(void *memory, int value, size_t size, void *stream);

static void zone(long count)
{
    for (long index = 0; index < count; index++) {
        ZPROF_ZONE("zone");
        __asm__ volatile("");
    }
}

static void nvtx(long count)
{
    for (long index = 0; index < count; index++) {
        nvtxRangePushA("a name of twenty B..");
        nvtxRangePop();
    }
}

static void nvtx_rotation(long count)
{
    static char names[ROTATION][24];
    for (int index = 0; index < ROTATION; index++)
        snprintf(names[index], sizeof names[index], "solver iteration %03d", index);
    for (long index = 0, name = 0; index < count; index++, name = name + 1 == ROTATION ? 0 : name + 1) {
        nvtxRangePushA(names[name]);
        nvtxRangePop();
    }
}

static void cuda_call(long count)
{
    for (long index = 0; index < count; index++)
        cudaMemsetAsync(NULL, 0, 64, NULL);
}

/* Each figure includes one counter read. Stalls that the machine causes are in it too: see `stalls_of_floor`. */
static inline void print_stalls(long count, void (*step)(long), double ns_apart)
{
    static uint32_t histogram[LONGEST_COUNTED_TICKS];
    memset(histogram, 0, sizeof histogram);
    step(1); /* the first event creates the recording */
    double began_ns = now_ns(), due_ns = began_ns;
    uint64_t began = read_counter(), previous = began, worst = 0;
    for (long index = 0; index < count; index++) {
        step(1);
        uint64_t now = read_counter(), ticks = now - previous;
        histogram[ticks < LONGEST_COUNTED_TICKS ? ticks : LONGEST_COUNTED_TICKS - 1]++;
        worst = ticks > worst ? ticks : worst;
        previous = now;
        /* Timed like the steps, since the machine may stall the thread here too. Lost time is not made up. */
        for (double left_ns = 1; ns_apart && index % PACED_BATCH == 0 && left_ns > 0; previous = now) {
            left_ns = due_ns - now_ns();
            due_ns += left_ns > 0 ? 0 : PACED_BATCH * ns_apart - left_ns;
            now = read_counter();
            worst = now - previous > worst ? now - previous : worst;
        }
    }
    double ns_per_tick = (now_ns() - began_ns) / (double)(previous - began);
    long ticks = LONGEST_COUNTED_TICKS - 1;
    for (long above = histogram[ticks]; above < count / 10000; above += histogram[ticks])
        ticks--;
    printf("p9999=%f worst=%f\n", (double)ticks * ns_per_tick, (double)worst * ns_per_tick);
}

static void stalls(long count)
{
    print_stalls(count, zone, 0);
}

static void stalls_of_floor(long count)
{
    print_stalls(count, two_counter_reads, 0);
}

static void paced(long count)
{
    print_stalls(count, zone, PACED_NS);
}

static void paced_floor(long count)
{
    print_stalls(count, two_counter_reads, PACED_NS);
}

/* For uftrace, which records the functions that are built with -pg: see traced.c. */
void traced_function(void);

static void function(long count)
{
    for (long index = 0; index < count; index++)
        traced_function();
}

int main(int count, char **words)
{
    static const struct bench_case cases[] = {
        {"zone", zone},
        {"nvtx", nvtx},
        {"nvtx_rotation", nvtx_rotation},
        {"cuda_call", cuda_call},
        {"stalls", stalls},
        {"function", function},
        {"stalls_of_floor", stalls_of_floor},
        {"paced", paced},
        {"paced_floor", paced_floor},
        {NULL, NULL},
    };
    return measure(cases, count, words);
}
