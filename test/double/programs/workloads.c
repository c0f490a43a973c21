/* Scenarios that differ in the work that they give the GPU. */
#include "test/double/programs/scenarios.h"

#include <nvtx3/nvToolsExtCudaRt.h>
#include <pthread.h>
#include <stdbool.h>
#include <unistd.h>

#define FRAMES 20

static char pageable[MIB];

static void *device_memory(size_t bytes)
{
    void *address;
    CHECK(cudaMalloc(&address, bytes));
    return address;
}

static void *pinned_memory(size_t bytes)
{
    void *address;
    CHECK(cudaMallocHost(&address, bytes));
    return address;
}

static cudaStream_t new_stream(void)
{
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument));
    return thread;
}

void launch_batch(const char *range, int count)
{
    RANGE(range)
        for (int i = 0; i < count; i++)
            launch(SAXPY, NULL, 100 * US);
    CHECK(cudaDeviceSynchronize());
}

void scenario_basic(const char *unused)
{
    void *data = device_memory(MIB);
    RANGE("upload") {
        CHECK(cudaMemset(data, 0, MIB));
        CHECK(cudaMemcpy(data, pageable, MIB, cudaMemcpyHostToDevice));
    }
    for (int step = 0; step < 5; step++) {
        RANGE("step") {
            launch(SAXPY, NULL, 100 * US);
            RANGE("solve") {
                launch(INTEGRATE, NULL, 200 * US);
                launch(REDUCE, NULL, 50 * US);
            }
        }
    }
    CHECK(cudaDeviceSynchronize());
    RANGE("download")
        CHECK(cudaMemcpy(pageable, data, 4 * KIB, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(data));
}

void scenario_launches(const char *unused)
{
    struct fake_kernel_timing timing = {.duration_ns = 100 * US};
    void *arguments[] = {&timing};
    cudaLaunchConfig_t config = {
        .gridDim = LAUNCH_GRID, .blockDim = LAUNCH_BLOCK, .dynamicSmemBytes = LAUNCH_SHARED_BYTES};
    RANGE("chevrons")
        launch_timed(SAXPY, NULL, timing);
    RANGE("plain")
        CHECK(cudaLaunchKernel(kernel_stub(REDUCE), LAUNCH_GRID, LAUNCH_BLOCK, arguments, LAUNCH_SHARED_BYTES, NULL));
    RANGE("extended")
        CHECK(cudaLaunchKernelExC(&config, kernel_stub(INTEGRATE), arguments));
    CHECK(cudaStreamSynchronize(NULL));
}

void scenario_copies(const char *unused)
{
    CHECK(cudaSetDevice(1));
    void *peer = device_memory(MIB);
    CHECK(cudaSetDevice(0));
    void *first = device_memory(MIB), *second = device_memory(MIB), *pinned = pinned_memory(MIB);
    cudaStream_t stream = new_stream();
    RANGE("copies") {
        CHECK(cudaMemcpy(first, pageable, 1 * KIB, cudaMemcpyHostToDevice));
        CHECK(cudaMemcpy(pageable, first, 2 * KIB, cudaMemcpyDeviceToHost));
        CHECK(cudaMemcpyAsync(first, pinned, 4 * KIB, cudaMemcpyHostToDevice, stream));
        CHECK(cudaMemcpyAsync(pinned, first, 8 * KIB, cudaMemcpyDefault, stream));
        CHECK(cudaMemcpyAsync(second, first, 16 * KIB, cudaMemcpyDeviceToDevice, stream));
        CHECK(cudaMemcpyPeer(peer, 1, first, 0, 32 * KIB));
        CHECK(cudaMemcpyPeerAsync(first, 0, peer, 1, 64 * KIB, stream));
        CHECK(cudaMemset(first, 1, 128 * KIB));
        CHECK(cudaMemsetAsync(second, 2, 256 * KIB, stream));
    }
    CHECK(cudaDeviceSynchronize());
}

void scenario_events(const char *unused)
{
    cudaStream_t producer = new_stream(), consumer = new_stream();
    cudaEvent_t start, produced, consumed;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&produced));
    CHECK(cudaEventCreate(&consumed));
    RANGE("pipeline") {
        CHECK(cudaEventRecord(start, producer));
        launch(SAXPY, producer, 2 * MS);
        CHECK(cudaEventRecord(produced, producer));
        CHECK(cudaStreamWaitEvent(consumer, produced, 0));
        launch(REDUCE, consumer, 1 * MS);
        CHECK(cudaEventRecord(consumed, consumer));
        CHECK(cudaEventSynchronize(consumed));
    }
    float milliseconds;
    CHECK(cudaEventElapsedTime(&milliseconds, start, consumed));
    printf("%.3f ms\n", milliseconds);
}

struct worker {
    int index;
    cudaStream_t stream;
    pthread_t thread;
};

static void *run_worker(void *argument)
{
    const struct worker *worker = argument;
    char name[32];
    snprintf(name, sizeof name, "worker %d", worker->index);
    nvtxNameOsThreadA(gettid(), name);
    CHECK(cudaSetDevice(worker->index % 2));
    RANGE(name)
        for (int i = 0; i < 25; i++)
            launch(SAXPY, worker->stream, (worker->index + 1) * 10 * US);
    CHECK(cudaStreamSynchronize(worker->stream));
    return NULL;
}

void scenario_threads(const char *unused)
{
    struct worker workers[4];
    for (int i = 0; i < 4; i++) {
        char name[32];
        CHECK(cudaSetDevice(i % 2));
        workers[i] = (struct worker){.index = i, .stream = new_stream()};
        snprintf(name, sizeof name, "queue %d", i);
        nvtxNameCudaStreamA(workers[i].stream, name);
    }
    nvtxNameCudaDeviceA(0, "left");
    nvtxNameCudaDeviceA(1, "right");
    for (int i = 0; i < 4; i++)
        workers[i].thread = start_thread(run_worker, &workers[i]);
    for (int i = 0; i < 4; i++)
        CHECK(pthread_join(workers[i].thread, NULL));
}

static void *open_zones(void *unused)
{
    CHECK(cudaSetDevice(0));
    for (int i = 0; i < 10; i++)
        RANGE("bystander")
            continue;
    return NULL;
}

static void capture_and_replay(int replays, bool with_bystander)
{
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    RANGE("capture") {
        launch(SAXPY, stream, 10 * US);
        if (with_bystander)
            CHECK(pthread_join(start_thread(open_zones, NULL), NULL));
        launch(INTEGRATE, stream, 20 * US);
        launch(REDUCE, stream, 30 * US);
    }
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    for (int i = 0; i < replays; i++)
        RANGE("replay")
            CHECK(cudaGraphLaunch(executable, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaGraphExecDestroy(executable));
    CHECK(cudaGraphDestroy(graph));
}

void scenario_graph(const char *unused)
{
    capture_and_replay(100, false);
}

void scenario_capture(const char *unused)
{
    capture_and_replay(1, true);
}

static void *run_autograd(void *count)
{
    for (intptr_t i = 0; i < (intptr_t)count; i++)
        launch(REDUCE, NULL, 200 * US);
    return NULL;
}

void scenario_backward(const char *unused)
{
    RANGE("forward")
        for (int i = 0; i < 3; i++)
            launch(SAXPY, NULL, 100 * US);
    RANGE("backward")
        CHECK(pthread_join(start_thread(run_autograd, (void *)6), NULL));
    launch(INTEGRATE, NULL, 50 * US);
    CHECK(cudaDeviceSynchronize());
}

void scenario_memory(const char *unused)
{
    CHECK(cudaFree(NULL));
    RANGE("memory") {
        void *first = device_memory(1 * MIB), *second = device_memory(2 * MIB), *pinned = pinned_memory(8 * MIB);
        CHECK(cudaFree(first));
        void *third;
        CHECK(cudaMallocAsync(&third, 4 * MIB, NULL));
        CHECK(cudaFreeAsync(third, NULL));
        CHECK(cudaFree(second));
        CHECK(cudaFreeHost(pinned));
        CHECK(cudaSetDevice(1));
        device_memory(16 * MIB);
    }
}

/* The second kernel crosses the first one's end, and the third lies inside both. */
void scenario_overlap(const char *unused)
{
    RANGE("overlap") {
        launch(SAXPY, NULL, 200 * MS);
        launch_timed(INTEGRATE, NULL, (struct fake_kernel_timing){.duration_ns = 30 * MS, .overlap_ns = 20 * MS});
        launch_timed(REDUCE, NULL, (struct fake_kernel_timing){.duration_ns = 2 * MS, .overlap_ns = 25 * MS});
    }
    CHECK(cudaDeviceSynchronize());
}

void scenario_errors(const char *unused)
{
    void *address;
    RANGE("errors") {
        CHECK(cudaMalloc(&address, MIB * MIB) != cudaErrorMemoryAllocation);
        CHECK(cudaLaunchKernel(kernel_stub(SAXPY), LAUNCH_GRID, (dim3){2048, 1, 1}, NULL, 0, NULL) !=
              cudaErrorInvalidValue);
    }
    CHECK(cudaGetLastError() != cudaErrorInvalidValue);
    launch_batch("recovered", 1);
}

void scenario_many(const char *count)
{
    RANGE("many")
        for (long left = count ? strtol(count, NULL, 10) : 20000; left > 0; left--)
            launch(SAXPY, NULL, 1 * US);
    CHECK(cudaDeviceSynchronize());
}

void scenario_wasteful(const char *unused)
{
    char *data = device_memory(MIB);
    for (int frame = 0; frame < FRAMES; frame++) {
        RANGE("frame") {
            RANGE("upload")
                for (int i = 0; i < 50; i++)
                    CHECK(cudaMemcpy(data + i * 64, pageable + i * 64, 64, cudaMemcpyHostToDevice));
            RANGE("solve") {
                void *scratch = device_memory(MIB);
                launch(INTEGRATE, NULL, 500 * US);
                CHECK(cudaDeviceSynchronize());
                CHECK(cudaFree(scratch));
            }
            RANGE("game logic")
                usleep(3000);
        }
    }
    CHECK(cudaFree(data));
}

void scenario_clean(const char *unused)
{
    void *data = device_memory(4 * MIB), *pinned = pinned_memory(4 * MIB);
    cudaStream_t stream = new_stream();
    for (int frame = 0; frame < FRAMES; frame++) {
        RANGE("frame") {
            RANGE("upload")
                CHECK(cudaMemcpyAsync(data, pinned, 4 * MIB, cudaMemcpyHostToDevice, stream));
            RANGE("solve")
                for (int i = 0; i < 4; i++)
                    launch(INTEGRATE, stream, 2 * MS);
        }
    }
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaFreeHost(pinned));
    CHECK(cudaFree(data));
}
