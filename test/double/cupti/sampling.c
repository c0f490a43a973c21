/* PM sampling, and the host functions that go with it. A kernel's name decides what its counters show. */
#include "preload/cuda/pm_host.h"
#include "test/double/cupti/profiler.h"

#include <cupti_pmsampling.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define SAMPLES_A_DECODE 500
#define OTHER_CLOCK_NS 75000000000000

enum character { BOUND_BY_MEMORY, BOUND_BY_COMPUTE, BOUND_BY_LATENCY, CHARACTERS };

/* A sum's figures are for each nanosecond. */
static const struct metric {
    const char *start;
    double values[CHARACTERS];
} metrics[] = {
    {"gr__cycles_active.", {100, 100, 100}},       {"sm__cycles_active.", {98, 98, 10}},
    {"sm__inst_executed_realtime.", {8, 85, 2}},   {"sm__warps_active_realtime.", {80, 50, 1}},
    {"sm__pipe_tensor_cycles_active", {0, 20, 0}}, {"dram__read_throughput.", {60, 3, 1}},
    {"dram__write_throughput.", {30, 1, 0}},       {"lts__t_sectors.sum", {50, 2, 1}},
    {"pcie__read_bytes.sum", {0, 0, 0}},           {"pcie__write_bytes.sum", {0, 0, 0}},
};

struct interval {
    uint64_t start, end;
    enum character character;
};

struct CUpti_PmSampling_Object {
    bool is_enabled, is_running, has_overflowed;
    uint64_t interval_ns, next, stopped_at; /* `next` is 0 before the start */
    uint64_t taken;                         /* since the start */
    struct interval *kernels;
    size_t count;
};

struct data {
    size_t capacity, count;
    struct sample {
        uint64_t start, end, number;
        double busy_ns[CHARACTERS];
    } samples[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUpti_PmSampling_Object samplers[FAKE_MAX_DEVICES];
static bool is_initialized;

#define ENTER(type)                                                          \
    CUPTI_ENTER();                                                           \
    if (p->structSize != CUpti_##type##_Params_STRUCT_SIZE || p->pPriv)      \
        fake_abort("%s was given a wrong header", __func__);                 \
    if (!is_initialized && strcmp(__func__, "cuptiProfilerInitialize") != 0) \
    return CUPTI_ERROR_NOT_INITIALIZED

void sampling_note_work(const struct fake_work *work, size_t count)
{
    pthread_mutex_lock(&lock);
    for (const struct fake_work *item = work; item < work + count; item++) {
        struct CUpti_PmSampling_Object *sampler = &samplers[item->place.device];
        if (item->kind != WORK_KERNEL || !sampler->is_enabled)
            continue;
        sampler->kernels = reallocarray(sampler->kernels, sampler->count + 1, sizeof *sampler->kernels);
        if (!sampler->kernels)
            fake_abort("out of memory");
        enum character character = strstr(item->name, "saxpy")       ? BOUND_BY_MEMORY
                                   : strstr(item->name, "integrate") ? BOUND_BY_COMPUTE
                                                                     : BOUND_BY_LATENCY;
        sampler->kernels[sampler->count++] = (struct interval){item->start, item->end, character};
    }
    pthread_mutex_unlock(&lock);
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *p)
{
    ENTER(Profiler_Initialize);
    is_initialized = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *p)
{
    ENTER(Device_GetChipName);
    p->pChipName = fake_settings()->chip;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterAvailability(CUpti_PmSampling_GetCounterAvailability_Params *p)
{
    ENTER(PmSampling_GetCounterAvailability);
    if (p->pCounterAvailabilityImage)
        *p->pCounterAvailabilityImage = 1;
    p->counterAvailabilityImageSize = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params *p)
{
    ENTER(PmSampling_Enable);
    if (p->deviceIndex >= (size_t)fake_settings()->devices || samplers[p->deviceIndex].is_enabled)
        return CUPTI_ERROR_INVALID_OPERATION;
    pthread_mutex_lock(&lock);
    samplers[p->deviceIndex] = (struct CUpti_PmSampling_Object){.is_enabled = true};
    pthread_mutex_unlock(&lock);
    p->pPmSamplingObject = &samplers[p->deviceIndex];
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params *p)
{
    ENTER(PmSampling_Disable);
    fake_abort("cuptiPmSamplingDisable finalises all of CUPTI in some releases");
}

/* A configuration's image is one byte: the number of passes. A cycle takes a nanosecond. */
CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *p)
{
    ENTER(PmSampling_SetConfig);
    if (*p->pConfig != 1)
        fake_abort("sampling takes one pass");
    if (p->pPmSamplingObject->next)
        fake_abort("configuring a session that has run crashes the next decode");
    bool counts_time = strcmp(fake_settings()->chip, "DOUBLE") == 0;
    bool keeps_latest = counts_time || strcmp(fake_settings()->chip, "GA100") == 0;
    if ((!counts_time && p->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL) ||
        (!keeps_latest && p->hwBufferAppendMode == CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_LATEST))
        return CUPTI_ERROR_NOT_SUPPORTED;
    p->pPmSamplingObject->interval_ns = p->samplingInterval;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params *p)
{
    ENTER(PmSampling_GetCounterDataSize);
    p->counterDataSize = sizeof(struct data) + p->maxSamples * sizeof(struct sample);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataImageInitialize(CUpti_PmSampling_CounterDataImage_Initialize_Params *p)
{
    ENTER(PmSampling_CounterDataImage_Initialize);
    *(struct data *)p->pCounterData =
        (struct data){(p->counterDataSize - sizeof(struct data)) / sizeof(struct sample), 0};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params *p)
{
    ENTER(PmSampling_Start);
    struct CUpti_PmSampling_Object *sampler = p->pPmSamplingObject;
    if (!sampler->interval_ns || sampler->is_running)
        return CUPTI_ERROR_INVALID_OPERATION;
    sampler->is_running = true;
    sampler->has_overflowed = false;
    sampler->next = fake_now();
    sampler->taken = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params *p)
{
    ENTER(PmSampling_Stop);
    if (!p->pPmSamplingObject->is_running)
        return CUPTI_ERROR_INVALID_OPERATION;
    p->pPmSamplingObject->is_running = false;
    p->pPmSamplingObject->stopped_at = fake_now();
    return CUPTI_SUCCESS;
}

static struct sample take_sample(struct CUpti_PmSampling_Object *sampler)
{
    struct sample sample = {
        .start = sampler->next, .end = sampler->next + sampler->interval_ns, .number = sampler->taken++};
    size_t kept = 0;
    for (const struct interval *kernel = sampler->kernels; kernel < sampler->kernels + sampler->count; kernel++) {
        uint64_t from = kernel->start > sample.start ? kernel->start : sample.start;
        uint64_t to = kernel->end < sample.end ? kernel->end : sample.end;
        sample.busy_ns[kernel->character] += to > from ? (double)(to - from) : 0;
        if (kernel->end > sample.end)
            sampler->kernels[kept++] = *kernel;
    }
    sampler->count = kept;
    sampler->next = sample.end;
    return sample;
}

CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *p)
{
    ENTER(PmSampling_DecodeData);
    struct CUpti_PmSampling_Object *sampler = p->pPmSamplingObject;
    struct data *data = (struct data *)p->pCounterDataImage;
    if (!sampler->next || library_is_torn_down())
        fake_abort("samples were decoded before their start or after CUPTI's teardown");
    uint64_t until = sampler->is_running ? fake_now() : sampler->stopped_at;
    uint64_t waiting = (until - sampler->next) / sampler->interval_ns;
    p->overflow = sampler->has_overflowed |= waiting > (uint64_t)fake_settings()->sample_buffer;
    if (p->overflow)
        return CUPTI_ERROR_OUT_OF_MEMORY;
    pthread_mutex_lock(&lock);
    for (int count = 0; waiting && count < SAMPLES_A_DECODE && data->count < data->capacity; count++, waiting--)
        data->samples[data->count++] = take_sample(sampler);
    pthread_mutex_unlock(&lock);
    p->decodeStopReason = !waiting                        ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS
                          : data->count == data->capacity ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                                                          : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_OTHER;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params *p)
{
    ENTER(PmSampling_GetCounterDataInfo);
    const struct data *data = (const struct data *)p->pCounterDataImage;
    p->numTotalSamples = data->capacity;
    p->numPopulatedSamples = p->numCompletedSamples = data->count;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataGetSampleInfo(CUpti_PmSampling_CounterData_GetSampleInfo_Params *p)
{
    ENTER(PmSampling_CounterData_GetSampleInfo);
    const struct sample *sample = &((const struct data *)p->pCounterDataImage)->samples[p->sampleIndex];
    p->startTimestamp = activity_timestamp(sample->start) + fake_settings()->sample_skew_ns;
    uint64_t length = activity_length(sample->end - sample->start), period = fake_settings()->bad_samples;
    p->endTimestamp = p->startTimestamp + length;
    if (!sample->number || (period && sample->number % period == 0)) {
        const uint64_t wrong_starts[] = {0, OTHER_CLOCK_NS, UINT64_MAX - 2 * length,
                                         p->startTimestamp + OTHER_CLOCK_NS};
        p->startTimestamp = wrong_starts[period ? sample->number / period % 4 : 0];
        p->endTimestamp = p->startTimestamp ? p->startTimestamp + length : p->endTimestamp;
    }
    return CUPTI_SUCCESS;
}

static const struct metric *find_metric(const char *name)
{
    for (const struct metric *metric = metrics; metric < metrics + sizeof metrics / sizeof *metrics; metric++) {
        if (strncmp(name, metric->start, strlen(metric->start)) == 0)
            return metric;
    }
    return NULL;
}

struct host {
    int64_t metrics, additions; /* each addition takes a pass */
};

/* CUPTI opens this by its bare name. A real toolkit's is of another release than the double. */
CUptiResult cuptiProfilerHostInitialize(struct pm_host_initialize *p)
{
    void *nvperf = dlopen("libnvperf_host.so", RTLD_LAZY);
    if (!nvperf || dlsym(nvperf, "NVPW_InitializeHost"))
        return CUPTI_ERROR_NOT_INITIALIZED;
    p->host = fake_allocate(sizeof(struct host));
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetMetricProperties(struct pm_host_properties *p)
{
    return find_metric(p->metric) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_METRIC_NAME;
}

CUptiResult cuptiProfilerHostDeinitialize(struct pm_host_deinitialize *p)
{
    free(p->host);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostConfigAddMetrics(struct pm_host_add_metrics *p)
{
    for (size_t index = 0; index < p->count; index++) {
        if (!find_metric(p->metrics[index]))
            return CUPTI_ERROR_INVALID_PARAMETER;
    }
    struct host *host = p->host;
    *host = (struct host){host->metrics + (int64_t)p->count, host->additions + 1};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImageSize(struct pm_host_image_size *p)
{
    p->image_size = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImage(struct pm_host_image *p)
{
    int64_t limit = fake_settings()->sampled_metrics;
    const struct host *host = p->host;
    *p->image = host->additions + (limit && host->metrics > limit);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetNumOfPasses(struct pm_host_passes *p)
{
    p->passes = *p->image;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(struct pm_host_evaluate *p)
{
    const struct sample *sample = &((const struct data *)p->data)->samples[p->sample];
    for (size_t index = 0; index < p->count; index++) {
        double sum = 0;
        for (int character = 0; character < CHARACTERS; character++)
            sum += find_metric(p->metrics[index])->values[character] * sample->busy_ns[character];
        p->values[index] = strstr(p->metrics[index], ".sum") ? sum : sum / (double)(sample->end - sample->start);
    }
    return CUPTI_SUCCESS;
}
