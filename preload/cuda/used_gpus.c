#include "preload/cuda/used_gpus.h"

#include "core/files.h"
#include "core/log.h"
#include "core/settings.h"
#include "core/write/names.h"
#include "core/write/storage.h"
#include "preload/cuda/driver.h"
#include "preload/process/mode.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

counter_set wanted_counters;
uint64_t used_gpus;

void used_gpus_begin(void)
{
    char fault[COUNTERS_FAULT_MAX];
    bool is_watched = *session_run.folder;
    if (!setting_is_set(SETTING_COUNTERS))
        wanted_counters = is_watched ? COUNTERS_OF_DEVICE : 0;
    else if (!counters_parse(setting_text(SETTING_COUNTERS), &wanted_counters, fault))
        wanted_counters = 0;
    if (is_watched || !(wanted_counters & COUNTERS_OF_DEVICE))
        return;
    wanted_counters &= ~COUNTERS_OF_DEVICE;
    if (!wanted_counters) {
        fact_set(FACT_RUN, RUN_COUNTERS, "device counters are read only under zprof run");
        log_warn("device counters are read from outside the program: start it with zprof run");
    }
}

static bool announce(uint32_t device)
{
    struct used_gpu gpu = {.device = device};
    CUdevice handle;
    CUuuid uuid;
    if (!*storage_path() || !driver_find() || driver.cuDeviceGet(&handle, (int)device) != CUDA_SUCCESS ||
        driver.cuDeviceGetUuid_v2(&uuid, handle) != CUDA_SUCCESS)
        return false;
    memcpy(gpu.uuid, uuid.bytes, sizeof gpu.uuid);
    int fd = storage_open(USED_GPUS_FILE, O_WRONLY | O_CREAT | O_APPEND);
    if (fd < 0)
        return false;
    file_write(fd, &gpu, sizeof gpu);
    close(fd);
    return true;
}

void used_gpus_announce(void)
{
    static uint64_t announced;
    uint64_t due =
        wanted_counters & COUNTERS_OF_DEVICE ? __atomic_load_n(&used_gpus, __ATOMIC_RELAXED) & ~announced : 0;
    for (uint32_t device = 0; device < USED_GPUS_MAX; device++) {
        if (due >> device & 1 && announce(device))
            announced |= UINT64_C(1) << device;
    }
}
