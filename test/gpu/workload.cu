// Real CUDA workloads, picked by argument. Each prints its findings as one line of JSON.
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include <nvtx3/nvToolsExt.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/double/timing.h"

#define CHECK(call) check((call), #call)

constexpr uint64_t US = 1000, MS = 1000 * US;
constexpr size_t MIB = 1 << 20;

static void check(int result, const char *call)
{
    if (result == 0)
        return;
    fprintf(stderr, "%s gave %d\n", call, result);
    exit(1);
}

struct Range {
    explicit Range(const char *name)
    {
        nvtxRangePushA(name);
    }
    ~Range()
    {
        nvtxRangePop();
    }
};

__device__ static uint64_t device_time()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// The argument is the one that the test double reads, so that the suite can be rehearsed there.
template <int Tag> __global__ void spin(fake_kernel_timing timing)
{
    if (timing.duration_ns == 0)
        return;
    uint64_t end = device_time() + timing.duration_ns;
    while (device_time() < end)
        continue;
}

template <int Tag = 0> static void launch(uint64_t duration_ns, cudaStream_t stream = nullptr)
{
    spin<Tag><<<dim3(2, 3), 32, 256, stream>>>(fake_kernel_timing{duration_ns, 0});
    CHECK(cudaGetLastError());
}

static void launch_batch(const char *name, int count)
{
    {
        Range range(name);
        for (int i = 0; i < count; i++)
            launch(20 * US);
    }
    CHECK(cudaDeviceSynchronize());
}

static cudaStream_t new_stream()
{
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void launches()
{
    launch_batch("batch", 1000);
}

static void mapped_cupti()
{
    launch_batch("batch", 1);
    std::set<std::string> paths;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);)
        if (line.find("/libcupti.so") != std::string::npos)
            paths.insert(line.substr(line.find('/')));
    printf("{\"copies\": %zu, \"path\": \"%s\"}\n", paths.size(), paths.empty() ? "" : paths.begin()->c_str());
}

static void copies()
{
    std::vector<char> pageable(MIB);
    void *device, *pinned;
    CHECK(cudaMalloc(&device, 4 * MIB));
    CHECK(cudaMallocHost(&pinned, 2 * MIB));
    CHECK(cudaMemset(device, 0, 4 * MIB));
    CHECK(cudaMemcpy(device, pageable.data(), MIB, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpyAsync(pinned, device, 2 * MIB, cudaMemcpyDeviceToHost));
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaFreeHost(pinned));
    CHECK(cudaFree(device));
}

static void streams()
{
    CHECK(cudaFree(nullptr));
    std::vector<std::thread> workers;
    for (int index = 0; index < 4; index++) {
        workers.emplace_back([index] {
            cudaStream_t stream = new_stream();
            Range range(("worker " + std::to_string(index)).c_str());
            for (int i = 0; i < 50; i++)
                launch(100 * US, stream);
            CHECK(cudaStreamSynchronize(stream));
        });
    }
    for (std::thread &worker : workers)
        worker.join();
}

// Another thread opens and closes zones in the middle of the capture.
static void graph()
{
    cudaStream_t stream = new_stream();
    cudaGraph_t captured;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    {
        Range range("capture");
        launch<1>(10 * US, stream);
        std::thread([] {
            CHECK(cudaSetDevice(0));
            Range bystander("bystander");
        }).join();
        launch<2>(20 * US, stream);
        launch<3>(30 * US, stream);
    }
    CHECK(cudaStreamEndCapture(stream, &captured));
    CHECK(cudaGraphInstantiate(&executable, captured, 0));
    for (int i = 0; i < 100; i++) {
        Range range("replay");
        CHECK(cudaGraphLaunch(executable, stream));
    }
    CHECK(cudaStreamSynchronize(stream));
}

static void events()
{
    cudaEvent_t start, end;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&end));
    launch(100 * MS); // keeps the GPU busy until all the rest is queued
    CHECK(cudaEventRecord(start));
    for (int i = 0; i < 20; i++)
        launch(5 * MS);
    CHECK(cudaEventRecord(end));
    CHECK(cudaEventSynchronize(end));
    float milliseconds;
    CHECK(cudaEventElapsedTime(&milliseconds, start, end));
    printf("{\"elapsed_us\": %f}\n", milliseconds * 1000.0);
}

static void pending()
{
    launch_batch("finished", 10);
    launch(3000 * MS);
}

static void reset()
{
    launch_batch("before", 10);
    CHECK(cudaDeviceReset());
    launch_batch("after", 10);
    CHECK(cudaDeviceReset());
}

static void forks()
{
    launch_batch("before", 10);
    pid_t child = fork();
    if (child == 0)
        exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) != child);
    CHECK(status);
    launch_batch("after", 10);
}

// Leaves zprof's timer, which asks for records every 200 ms, the time to do so.
static void launch_and_rest()
{
    launch_batch("finished", 10);
    sleep(1);
}

static void quick_exit_after_rest()
{
    launch_and_rest();
    _exit(0);
}

template <int Signal> static void signal_after_rest()
{
    launch_and_rest();
    kill(getpid(), Signal);
    pause();
}

// Batches are shorter than the launch queue, so the time is the host's and not the GPU's.
static void launch_cost()
{
    const int batches = getenv("FEW_LAUNCHES") ? 10 : 2000, batch_size = 500;
    std::chrono::duration<double, std::nano> total{};
    launch_batch("warm-up", 1);
    for (int batch = 0; batch < batches; batch++) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < batch_size; i++)
            launch<1>(0);
        total += std::chrono::steady_clock::now() - start;
        CHECK(cudaDeviceSynchronize());
    }
    rusage usage;
    size_t free_bytes, total_bytes;
    getrusage(RUSAGE_SELF, &usage);
    CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
    printf("{\"launches\": %d, \"launch_ns\": %f, \"host_mib\": %ld, \"device_mib\": %zu}\n", batches * batch_size,
           total.count() / (batches * batch_size), usage.ru_maxrss / 1024, (total_bytes - free_bytes) / MIB);
}

int main(int argc, char **argv)
{
    const std::map<std::string, void (*)()> workloads = {
        {"launches", launches},
        {"mapped-cupti", mapped_cupti},
        {"copies", copies},
        {"streams", streams},
        {"graph", graph},
        {"events", events},
        {"pending", pending},
        {"reset", reset},
        {"fork", forks},
        {"quick-exit", quick_exit_after_rest},
        {"sigterm", signal_after_rest<SIGTERM>},
        {"sigkill", signal_after_rest<SIGKILL>},
        {"launch-cost", launch_cost},
    };
    auto chosen = workloads.find(argc == 2 ? argv[1] : "");
    if (chosen == workloads.end()) {
        fprintf(stderr, "usage: %s WORKLOAD\n", argv[0]);
        return 2;
    }
    chosen->second();
}
