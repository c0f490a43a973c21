#include "core/sample/device_watch.h"

#include "core/clock.h"
#include "core/containers.h"
#include "core/files.h"
#include "core/host_guard.h"
#include "core/log.h"
#include "core/sample/nvml.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#define PERIOD_NS (50 * NS_PER_MS)
#define QUEUE_LENGTH 4096
#define GPUS_MAX 64

struct gpu {
    uint32_t number;
    struct nvml_gpu nvml; /* its device is NULL if it cannot be read */
};

/* The thread frees it, since that may be inside NVML when the owner has done. */
struct device_watch {
    char *list_path;
    counter_set wanted;
    struct gpu gpus[GPUS_MAX];
    size_t gpu_count;
    /* Shared: */
    bool is_dropped;
    const char *fault;
    struct device_reading *queue;
    uint64_t put, taken;
};

static void note_fault(struct device_watch *watch, const char *cause, const char *remedy)
{
    __atomic_store_n(&watch->fault, cause, __ATOMIC_RELEASE);
    log_warn_once("the GPU's device counters are missing: %s; %s, or set ZPROF_COUNTERS=off", cause, remedy);
}

/* NVML is left alone until the process says that it uses a GPU. */
static void find_new_gpus(struct device_watch *watch)
{
    int fd = open(watch->list_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    struct used_gpu used;
    while (watch->gpu_count < GPUS_MAX &&
           file_read_at(fd, &used, sizeof used, watch->gpu_count * sizeof used) == sizeof used) {
        const char *fault = nvml_start();
        void *handle = fault ? NULL : nvml_find_device(used.uuid);
        if (fault)
            note_fault(watch, fault, NVML_REMEDY);
        else if (!handle)
            note_fault(watch, "NVML does not know the GPU, as with a MIG instance", "use a whole GPU");
        watch->gpus[watch->gpu_count++] = (struct gpu){used.device, {handle, .read_ns = clock_ns(CLOCK_MONOTONIC)}};
    }
    close(fd);
}

static void read_gpu(struct device_watch *watch, struct gpu *gpu)
{
    struct counter_reading reading = {.device = gpu->number};
    /* With no room, the next reading covers this one's time too. */
    if (watch->put - __atomic_load_n(&watch->taken, __ATOMIC_ACQUIRE) == QUEUE_LENGTH ||
        !nvml_read(&gpu->nvml, watch->wanted, &reading))
        return;
    if (!reading.present) {
        note_fault(watch, "NVML has none of the chosen ones for this GPU", "choose others (zprof doctor lists them)");
        return;
    }
    if (!watch->queue)
        watch->queue = memory_new(QUEUE_LENGTH * sizeof *watch->queue);
    struct device_reading *slot = &watch->queue[watch->put % QUEUE_LENGTH];
    slot->monotonic_ns = gpu->nvml.read_ns;
    slot->size = counter_reading_pack(RECORD_DEVICE_COUNTERS, 0, &reading, slot->body);
    __atomic_store_n(&watch->put, watch->put + 1, __ATOMIC_RELEASE); /* device_watch_next() acquires */
}

static void release(struct device_watch *watch)
{
    free(watch->queue);
    free(watch->list_path);
    free(watch);
}

static void *run(void *argument)
{
    struct device_watch *watch = argument;
    while (!__atomic_load_n(&watch->is_dropped, __ATOMIC_ACQUIRE)) {
        for (struct gpu *gpu = watch->gpus; gpu < watch->gpus + watch->gpu_count; gpu++) {
            if (gpu->nvml.device)
                read_gpu(watch, gpu);
        }
        find_new_gpus(watch);
        clock_sleep(PERIOD_NS);
    }
    release(watch);
    return NULL;
}

struct device_watch *device_watch_new(const char *host_recording, const char *choice)
{
    char fault[COUNTERS_FAULT_MAX];
    counter_set wanted;
    if (!counters_parse(choice, &wanted, fault) || !(wanted & COUNTERS_OF_DEVICE))
        return NULL;
    struct device_watch *watch = memory_new(sizeof *watch);
    watch->list_path = text_format("%s/" USED_GPUS_FILE, host_recording);
    watch->wanted = wanted & COUNTERS_OF_DEVICE;
    GUARD_HOST(); /* so that the thread takes none of the command's signals */
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, watch) != 0) {
        release(watch);
        return NULL;
    }
    pthread_detach(thread);
    return watch;
}

bool device_watch_next(struct device_watch *watch, struct device_reading *reading)
{
    if (watch->taken == __atomic_load_n(&watch->put, __ATOMIC_ACQUIRE))
        return false;
    *reading = watch->queue[watch->taken % QUEUE_LENGTH];
    __atomic_store_n(&watch->taken, watch->taken + 1, __ATOMIC_RELEASE); /* read_gpu() acquires */
    return true;
}

const char *device_watch_fault(struct device_watch *watch)
{
    return __atomic_load_n(&watch->fault, __ATOMIC_ACQUIRE);
}

void device_watch_free(struct device_watch *watch)
{
    if (watch)
        __atomic_store_n(&watch->is_dropped, true, __ATOMIC_RELEASE);
}
