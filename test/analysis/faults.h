/* Ten ways to waste a GPU, each with its fix. Whoever includes this defines run_kernel(), so that the same programs
 * run on the test double and on a real GPU.
 *
 *     faults NAME faulty|fixed [FRAMES]
 *
 * prints the mean frame as JSON, as the program itself timed it. */
#pragma once

#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TRY(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(1)) : (void)0)
#define ZONE(name) for (int is_open = (nvtxRangePushA(name), 1); is_open; nvtxRangePop(), is_open = 0)
#define WARMUP_FRAMES 2
#define BUFFER_BYTES ((size_t)64 << 20)
#define SMALL_KERNELS 300
#define SMALL_COPIES 2000

enum kernel_role { COMPUTE, ALL_REDUCE };

static void run_kernel(enum kernel_role role, cudaStream_t stream, uint64_t microseconds);

static struct {
    bool is_fixed;
    int frame, rank, peer;
    cudaStream_t stream, other;
    cudaEvent_t event;
    cudaGraphExec_t graph;
    char *device, *pinned, *pageable;
} job;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void work(const char *name, int microseconds)
{
    ZONE(name)
    for (int64_t end_ns = now_ns() + microseconds * INT64_C(1000); now_ns() < end_ns;)
        continue;
}

static void compute(uint64_t microseconds)
{
    ZONE("solve")
    run_kernel(COMPUTE, job.stream, microseconds);
}

static void clean(void)
{
    work("prepare", 1000);
    compute(5000);
}

static void slow_host(void)
{
    work("game logic", job.is_fixed ? 0 : 6000);
    compute(3000);
    TRY(cudaStreamSynchronize(job.stream));
}

static void starved_input(void)
{
    ZONE("DataLoader.next")
    usleep(job.is_fixed ? 0 : 8000);
    compute(3000);
}

static void needless_syncs(void)
{
    for (int layer = 0; layer < 4; layer++) {
        work("prepare", 1000);
        compute(1500);
        if (!job.is_fixed)
            TRY(cudaStreamSynchronize(job.stream));
    }
}

static void launch_small_kernels(void)
{
    for (int kernel = 0; kernel < SMALL_KERNELS; kernel++) {
        work("dispatch", 20);
        run_kernel(COMPUTE, job.stream, 5);
    }
}

static void many_launches(void)
{
    cudaGraph_t graph;
    if (job.is_fixed && !job.graph) {
        TRY(cudaStreamBeginCapture(job.stream, cudaStreamCaptureModeGlobal));
        launch_small_kernels();
        TRY(cudaStreamEndCapture(job.stream, &graph));
        TRY(cudaGraphInstantiate(&job.graph, graph, 0));
    }
    if (job.is_fixed)
        TRY(cudaGraphLaunch(job.graph, job.stream));
    else
        launch_small_kernels();
}

static void tiny_copies(void)
{
    size_t bytes = job.is_fixed ? 64 * SMALL_COPIES : 64;
    ZONE("upload")
    for (size_t offset = 0; offset < 64 * SMALL_COPIES; offset += bytes)
        TRY(cudaMemcpyAsync(job.device + offset, job.pinned + offset, bytes, cudaMemcpyHostToDevice, job.stream));
    compute(2000);
}

static void pageable_copy(void)
{
    ZONE("upload")
    TRY(job.is_fixed ? cudaMemcpyAsync(job.device, job.pinned, BUFFER_BYTES, cudaMemcpyHostToDevice, NULL)
                     : cudaMemcpy(job.device, job.pageable, BUFFER_BYTES, cudaMemcpyHostToDevice));
    run_kernel(COMPUTE, NULL, 1000);
    work("prepare", 4000);
}

static void allocation(void)
{
    void *scratch = NULL;
    if (!job.is_fixed)
        TRY(cudaMalloc(&scratch, BUFFER_BYTES));
    compute(5000);
    if (!job.is_fixed)
        TRY(cudaFree(scratch));
    work("prepare", 3000);
}

static void exposed_communication(void)
{
    compute(5000);
    if (job.is_fixed) {
        TRY(cudaEventRecord(job.event, job.stream));
        TRY(cudaStreamWaitEvent(job.other, job.event, 0));
    }
    ZONE("gradients")
    run_kernel(ALL_REDUCE, job.is_fixed ? job.other : job.stream, 3000);
}

static void late_rank(void)
{
    char byte = 0;
    compute(3000);
    TRY(cudaStreamSynchronize(job.stream));
    ZONE("augment")
    usleep(job.rank && !job.is_fixed ? 5000 : 0);
    ZONE("gloo:all_reduce")
    TRY(write(job.peer, &byte, 1) != 1 || read(job.peer, &byte, 1) != 1);
}

static void outlier_frames(void)
{
    work("save", job.frame % 8 == 5 && !job.is_fixed ? 30000 : 0);
    compute(4000);
    TRY(cudaStreamSynchronize(job.stream));
}

static void set_up(void)
{
    TRY(cudaStreamCreate(&job.stream));
    TRY(cudaStreamCreate(&job.other));
    TRY(cudaEventCreate(&job.event));
    TRY(cudaMalloc((void **)&job.device, BUFFER_BYTES));
    TRY(cudaMallocHost((void **)&job.pinned, BUFFER_BYTES));
    TRY(!(job.pageable = (char *)calloc(BUFFER_BYTES, 1)));
}

/* Starts the program again as two ranks, which share a socket. */
static int launch_ranks(char **argv)
{
    int sockets[2], status, failures = 0;
    TRY(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    for (int rank = 0; rank < 2; rank++) {
        char peer[16];
        snprintf(peer, sizeof peer, "%d", sockets[rank]);
        if (fork() == 0) {
            close(sockets[!rank]);
            TRY(setenv("RANK", rank ? "1" : "0", 1) || setenv("FAULTS_PEER", peer, 1) || execv("/proc/self/exe", argv));
        }
    }
    close(sockets[0]);
    close(sockets[1]);
    while (wait(&status) > 0)
        failures += status != 0;
    return failures;
}

static int run_frames(void (*frame)(void), int frames)
{
    set_up();
    for (int warmup = 0; warmup < WARMUP_FRAMES; warmup++)
        frame();
    TRY(cudaDeviceSynchronize());
    int64_t begin_ns = now_ns();
    for (; job.frame < frames; job.frame++) {
        ZONE("frame")
        frame();
    }
    TRY(cudaDeviceSynchronize());
    if (!job.rank)
        printf("{\"frame_ns\": %lld}\n", (long long)((now_ns() - begin_ns) / frames));
    return 0;
}

static int run_fault(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*frame)(void);
    } faults[] = {{"clean", clean},
                  {"gpu_idle", slow_host},
                  {"input_starved", starved_input},
                  {"sync_every_frame", needless_syncs},
                  {"launch_bound", many_launches},
                  {"tiny_copies", tiny_copies},
                  {"pageable_copies", pageable_copy},
                  {"allocation_every_frame", allocation},
                  {"exposed_communication", exposed_communication},
                  {"late_rank", late_rank},
                  {"outlier_frames", outlier_frames}};
    const char *peer = getenv("FAULTS_PEER"), *rank = getenv("RANK");
    for (size_t index = 0; argc > 2 && index < sizeof faults / sizeof *faults; index++) {
        if (strcmp(argv[1], faults[index].name) != 0)
            continue;
        if (faults[index].frame == late_rank && !peer)
            return launch_ranks(argv);
        job.is_fixed = strcmp(argv[2], "fixed") == 0;
        job.peer = peer ? atoi(peer) : -1;
        job.rank = peer && rank ? atoi(rank) : 0;
        return run_frames(faults[index].frame, argc > 3 ? atoi(argv[3]) : 40);
    }
    fprintf(stderr, "usage: %s NAME faulty|fixed [FRAMES]\n", argv[0]);
    return 2;
}
