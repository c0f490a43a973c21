/* Scenarios on the CUDA test double that use zprof's C ABI, or that try a hazard of the CUPTI client's. */
#include "test/double/programs/kernels.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>
#include <zprof.h>

static cudaStream_t new_stream(unsigned flags)
{
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

static void *device_memory(size_t bytes)
{
    void *address;
    CHECK(cudaMalloc(&address, bytes));
    return address;
}

static void print_whether_idle(cudaStream_t stream)
{
    puts(cudaStreamQuery(stream) == cudaSuccess ? "idle" : "busy");
}

/* The kernels outlast the test unless they are waited for, which the argument says they will be. */
static uint64_t kernel_time(const char *is_waited_for)
{
    return is_waited_for ? 20 * MS : 3600000 * MS;
}

static void scene_zone(const char *is_waited_for)
{
    {
        ZPROF_ZONE("work");
        launch(SAXPY, NULL, kernel_time(is_waited_for));
    }
    print_whether_idle(NULL);
}

static void scene_pretty(const char *is_waited_for)
{
    cudaStream_t stream = new_stream(cudaStreamNonBlocking);
    launch(SAXPY, stream, kernel_time(is_waited_for));
    zprof_stream_sync_pretty(stream);
    print_whether_idle(stream);
}

static void scene_other_device(const char *unused)
{
    int device;
    CHECK(cudaSetDevice(1));
    launch(SAXPY, NULL, 20 * MS);
    CHECK(cudaSetDevice(0));
    zprof_device_sync(1);
    zprof_device_sync(99);
    CHECK(cudaGetDevice(&device));
    CHECK(device);
    CHECK(cudaSetDevice(1));
    print_whether_idle(NULL);
}

static void print_devices(void)
{
    char *text = zprof_devices_json();
    puts(text);
    zprof_free(text);
}

static void scene_devices(const char *unused)
{
    print_devices();
    device_memory(MIB);
    print_devices();
}

/* The driver is loaded, but nothing here may start it. */
static void scene_unstarted(const char *unused)
{
    int version;
    CHECK(cudaDriverGetVersion(&version));
    ZPROF_ZONE("zone");
    zprof_device_sync(0);
    zprof_stream_sync_pretty(NULL);
    zprof_start();
    print_devices();
}

static void scene_start_stop(const char *unused)
{
    launch(SAXPY, NULL, US);
    zprof_start();
    zprof_stop();
}

static atomic_bool captures_are_done;

static void *sync_constantly(void *unused)
{
    CHECK(cudaSetDevice(0));
    while (!captures_are_done) {
        ZPROF_ZONE("bystander");
        zprof_device_sync(0);
    }
    return NULL;
}

static void scene_capture_race(const char *unused)
{
    pthread_t thread;
    cudaStream_t stream = new_stream(cudaStreamDefault);
    CHECK(pthread_create(&thread, NULL, sync_constantly, NULL));
    for (int round = 0; round < 500; round++) {
        cudaGraph_t graph;
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        launch(SAXPY, stream, US);
        CHECK(cudaStreamEndCapture(stream, &graph));
        usleep(20);
    }
    captures_are_done = true;
    CHECK(pthread_join(thread, NULL));
}

/* A second stream joins the capture through an event, while a third really runs. All is inside zones. */
static void scene_forked_capture(const char *unused)
{
    cudaStream_t origin = new_stream(cudaStreamDefault), joined = new_stream(cudaStreamDefault);
    cudaStream_t apart = new_stream(cudaStreamNonBlocking);
    cudaEvent_t event;
    cudaGraph_t graph;
    CHECK(cudaEventCreate(&event));
    CHECK(cudaStreamBeginCapture(NULL, cudaStreamCaptureModeGlobal) == cudaSuccess);
    cudaGetLastError();
    CHECK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
    RANGE("capture") {
        launch(SAXPY, origin, US);
        CHECK(cudaEventRecord(event, origin));
        CHECK(cudaStreamWaitEvent(joined, event, 0));
        launch(INTEGRATE, joined, US);
        launch(REDUCE, apart, US);
        zprof_stream_sync_pretty(origin);
    }
    CHECK(cudaStreamEndCapture(origin, &graph));
    RANGE("after")
        launch(REDUCE, joined, US);
    CHECK(cudaDeviceSynchronize());
}

static void scene_captured_zones(const char *steps)
{
    cudaStream_t stream = new_stream(cudaStreamDefault);
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    ZPROF_ZONE("main");
    RANGE("set up") {
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        RANGE("model") {
            RANGE("collide")
                launch(SAXPY, stream, 4 * US);
            RANGE("solve")
                launch(SAXPY, stream, 2 * US);
            launch(REDUCE, stream, US);
        }
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiate(&executable, graph, 0));
    }
    for (long step = strtol(steps, NULL, 10); step--;) {
        RANGE("step")
            CHECK(cudaGraphLaunch(executable, stream));
    }
    CHECK(cudaDeviceSynchronize());
}

/* Work crosses both edges of the first window, and memory is allocated before it. */
static void scene_windows(const char *unused)
{
    void *kept = device_memory(4 * MIB);
    CHECK(cudaFree(device_memory(64 * MIB)));
    launch(SAXPY, NULL, 5 * MS);
    zprof_start();
    device_memory(1 * MIB);
    launch(REDUCE, NULL, 5 * MS);
    zprof_stop();
    launch(SAXPY, NULL, US);
    zprof_start();
    launch(INTEGRATE, NULL, US);
    zprof_stop();
    CHECK(cudaFree(kept));
}

static void scene_flush(const char *unused)
{
    zprof_instance *instance = zprof_instance_create();
    launch(SAXPY, NULL, US);
    CHECK(cudaDeviceSynchronize());
    CHECK(zprof_flush());
    CHECK(rename("trace.json", "flushed.json"));
    launch(SAXPY, NULL, US);
    CHECK(cudaDeviceSynchronize());
    zprof_instance_destroy(instance);
    raise(SIGKILL);
}

/* More polls than the reader remembers calls, all before the kernel starts. */
static void scene_polling(const char *unused)
{
    launch(SAXPY, NULL, 300 * MS);
    RANGE("queued")
        launch(REDUCE, NULL, US);
    for (int poll = 0; poll < 70000; poll++)
        cudaStreamQuery(NULL);
    CHECK(cudaDeviceSynchronize());
}

/* The endless kernel keeps this thread's buffer inside CUPTI until the exit. */
static void *launch_into_withheld_buffer(void *unused)
{
    cudaStream_t stream = new_stream(cudaStreamNonBlocking);
    RANGE("withheld") {
        for (int count = 0; count < 4; count++) {
            launch(INTEGRATE, stream, 250 * US);
            cudaGetLastError(); /* a launch takes four ids, so this puts one in the way of the others' */
        }
    }
    launch(REDUCE, stream, 3600000 * MS);
    return NULL;
}

/* Some kernels' records come after more records and calls than the reader holds at once. */
static void scene_late_record(const char *unused)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, launch_into_withheld_buffer, NULL));
    CHECK(pthread_join(thread, NULL));
    RANGE("short")
        for (int count = 0; count < 55000; count++)
            launch(SAXPY, NULL, 100);
    CHECK(cudaStreamSynchronize(NULL));
    CHECK(zprof_flush());
}

static void scene_two_flushes(const char *unused)
{
    for (int round = 0; round < 2; round++) {
        launch(SAXPY, NULL, US);
        CHECK(cudaDeviceSynchronize());
        CHECK(zprof_flush());
    }
}

static void scene_thread_exit(const char *unused)
{
    launch(SAXPY, NULL, US);
    pthread_exit(NULL);
}

static void leave_at_once(int signal)
{
    _exit(0);
}

static void scene_handler_exit(const char *unused)
{
    launch(SAXPY, NULL, US);
    signal(SIGTERM, leave_at_once);
    raise(SIGTERM);
}

static void scene_exhaustion(const char *unused)
{
    void *address;
    {
        ZPROF_ZONE("load");
        device_memory(48 * MIB);
        CHECK(cudaFree(device_memory(100 * MIB)));
    }
    ZPROF_ZONE("solve");
    exit(cudaMalloc(&address, MIB * MIB) == cudaErrorMemoryAllocation ? 3 : 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenes[] = {
        {"zone", scene_zone},
        {"pretty", scene_pretty},
        {"other-device", scene_other_device},
        {"devices", scene_devices},
        {"unstarted", scene_unstarted},
        {"start-stop", scene_start_stop},
        {"capture-race", scene_capture_race},
        {"forked-capture", scene_forked_capture},
        {"captured-zones", scene_captured_zones},
        {"windows", scene_windows},
        {"flush", scene_flush},
        {"polling", scene_polling},
        {"late-record", scene_late_record},
        {"two-flushes", scene_two_flushes},
        {"thread-exit", scene_thread_exit},
        {"handler-exit", scene_handler_exit},
        {"exhaustion", scene_exhaustion},
        {0},
    };
    return run_named_scenario(scenes, argc, argv);
}
