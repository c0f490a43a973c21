/* A program with a profiler of its own, which uses CUPTI as Kineto does and prints how many kernels it got. Each letter
 * of the argument is a step. */
#include "test/double/programs/kernels.h"

#include <cupti.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#define BUFFER_BYTES (4 * MIB)
#define BUFFER_MARK 0x5a
#define UNITS_PER_NS 3
#define SLACK (1000 * MS)

static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET,
                                           CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_RUNTIME};
static uint8_t *lent[64];
static _Atomic int lent_count, returned_count, kernels, strangers;
static _Atomic uint64_t kernel_units;

static uint64_t cycles(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000 * MS + now.tv_nsec) * UNITS_PER_NS;
}

static uint64_t real_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static uint64_t (*guest_now)(void) = real_time;
static _Atomic uint64_t began;

static void lend(uint8_t **buffer, size_t *size, size_t *record_limit)
{
    *buffer = lent[lent_count++] = memset(malloc(BUFFER_BYTES), BUFFER_MARK, BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *record_limit = 0;
}

static void take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid_bytes)
{
    bool is_own = false;
    for (int index = 0; index < lent_count; index++)
        is_own |= lent[index] == buffer;
    strangers += !is_own;
    returned_count += is_own;
    for (CUpti_Activity *record = NULL; is_own && !cuptiActivityGetNextRecord(buffer, valid_bytes, &record);) {
        const CUpti_ActivityKernel10 *kernel = (const void *)record;
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
            kernels += kernel->start > began - SLACK && kernel->end < guest_now() + SLACK; /* Kineto drops the others */
            kernel_units += kernel->end - kernel->start;
        }
    }
}

static void switch_kinds(CUptiResult (*function)(CUpti_ActivityKind))
{
    for (size_t index = 0; index < sizeof kinds / sizeof *kinds; index++)
        CHECK(function(kinds[index]));
}

static void launch_ten(cudaStream_t stream)
{
    for (int index = 0; index < 10; index++)
        launch(SAXPY, stream, 100 * US);
}

static void replay_ten(cudaStream_t stream)
{
    static cudaGraphExec_t executable;
    cudaGraph_t graph;
    if (!executable) {
        CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        launch_ten(stream);
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiate(&executable, graph, 0));
    }
    CHECK(cudaGraphLaunch(executable, stream));
}

static void batch(void (*start)(cudaStream_t))
{
    static int count;
    char name[] = {(char)('A' + count++), '\0'};
    RANGE(name) {
        start(NULL);
        CHECK(cudaDeviceSynchronize());
    }
}

/* As a profiler that opens CUPTI itself, which no hook sees. */
static void take_over_unseen(void)
{
    void *library = dlopen("libcupti.so.13", RTLD_LAZY);
    CHECK(cuptiActivityFlushAll(0));
    CHECK(((__typeof__(cuptiActivityRegisterCallbacks) *)dlsym(library, "cuptiActivityRegisterCallbacks"))(lend, take));
}

static void collect(void)
{
    if (lent_count == returned_count)
        kernels = 0; /* Kineto takes this to mean that it has recorded nothing */
    CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
}

static void take_step(char step)
{
    switch (step) {
    case 'k':
        return batch(launch_ten);
    case 'g':
        return batch(replay_ten);
    case 't':
        return CHECK(cuptiActivityRegisterTimestampCallback(guest_now = cycles));
    case 'r':
        return CHECK(cuptiActivityRegisterCallbacks(lend, take));
    case 'e':
        began = guest_now();
        return switch_kinds(cuptiActivityEnable);
    case 'd':
        return switch_kinds(cuptiActivityDisable);
    case 'f':
        return collect();
    case 'a':
        return CHECK(
            cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &(size_t){1}, &(uint8_t){0}));
    case 'z':
        return CHECK(
            cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &(size_t){1}, &(uint8_t){1}));
    case 'x':
        return CHECK(cuptiFinalize());
    case 'u':
        return take_over_unseen();
    default:
        usleep(400000);
    }
}

int main(int argc, char **argv)
{
    for (const char *step = argv[1]; *step; step++)
        take_step(*step);
    printf("{\"kernels\": %d, \"units\": %llu, \"buffers\": %d, \"strangers\": %d}\n", kernels,
           (unsigned long long)kernel_units, lent_count, strangers);
}
