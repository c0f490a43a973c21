#include "preload/cuda/pm_sampling.h"

#include "core/clock.h"
#include "core/log.h"
#include "core/write/gpu_stream.h"
#include "core/write/names.h"
#include "core/write/window.h"
#include "preload/cuda/activity.h"
#include "preload/cuda/pm_metrics.h"
#include "preload/cuda/used_gpus.h"

#include <cupti_pmsampling.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INTERVAL_NS 100000
#define INTERVAL_CYCLES 130000 /* about the same, for chips that count no time */
#define HARDWARE_BUFFER_BYTES (128 * MIB)
#define SAMPLES_AT_ONCE 1024
#define DECODES_AT_ONCE 64
#define ASLEEP_NS NS_PER_SECOND /* a longer pause between rounds means that CUDA was idle */
#define SKEW_NS (2 * NS_PER_MS)

struct sampler {
    struct pm_plan plan;
    CUpti_PmSampling_Object *object;
    uint8_t *data;
    size_t data_size;
    struct counter_reading idle; /* samples in which the GPU did nothing, added into one */
    uint64_t idle_tick;
    uint32_t device;
    bool counts_cycles;
};

static struct sampler *samplers[USED_GPUS_MAX];
static uint64_t tried;
static const char *failed_function;
static struct round {
    uint64_t from_tick; /* samples before this lie outside the capture window */
    uint64_t opened_tick;
    int64_t ns;
    bool was_open, was_asleep;
} last_round;

static void report_fault(const char *cause, const char *remedy)
{
    static bool has_reported;
    if (has_reported)
        return;
    has_reported = true;
    fact_set(FACT_RUN, RUN_COUNTERS, cause);
    log_warn("hardware counters are missing: %s; %s", cause, remedy);
}

static void report_error(uint32_t device, CUptiResult result)
{
    const char *meaning = "the GPU or the driver cannot sample them, or another tool has them",
               *remedy = "they need compute capability 7.5 or later, and DCGM's and Nsight's metrics paused; or set "
                         "ZPROF_COUNTERS=device";
    if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES) {
        meaning = "this user may not read them";
        remedy = COUNTERS_PERMISSION_REMEDY;
    } else if (result == CUPTI_ERROR_API_NOT_IMPLEMENTED) {
        meaning = "this CUPTI has no PM sampling";
        remedy = COUNTERS_CUPTI_REMEDY;
    }
    char cause[256];
    snprintf(cause, sizeof cause, "%s (%s gave %d for GPU %u)", meaning, failed_function, result, device);
    report_fault(cause, remedy);
}

/* All of `hardware` means whatever the chip has, so only a key that was named is missed. */
static void report_lacking(const struct sampler *sampler, const char *chip)
{
    counter_set wanted = wanted_counters & COUNTERS_OF_HARDWARE, lacking = wanted & ~sampler->plan.keys;
    if (!lacking || wanted == COUNTERS_OF_HARDWARE)
        return;
    char cause[128];
    snprintf(cause, sizeof cause, "GPU %u (%.16s) cannot sample %.20s", sampler->device, chip,
             counter_definitions[__builtin_ctz(lacking)].key);
    report_fault(cause, "leave it out of ZPROF_COUNTERS");
}

static CUptiResult call(const char *function, void *parameters)
{
    failed_function = function;
    return pm_call(cupti_library.handle, function, parameters);
}

#define PARAMETERS(type, ...) ((CUpti_##type##_Params){.structSize = CUpti_##type##_Params_STRUCT_SIZE, __VA_ARGS__})
#define SAMPLING(function, ...)       \
    call("cuptiPmSampling" #function, \
         &PARAMETERS(PmSampling_##function, .pPmSamplingObject = sampler->object, __VA_ARGS__))

static CUptiResult make_plan(struct sampler *sampler)
{
    __auto_type chip = PARAMETERS(Device_GetChipName, .deviceIndex = sampler->device);
    __auto_type available = PARAMETERS(PmSampling_GetCounterAvailability, .deviceIndex = sampler->device);
    CUptiResult result = call("cuptiProfilerInitialize", &PARAMETERS(Profiler_Initialize))
                             ?: call("cuptiDeviceGetChipName", &chip)
                             ?: call("cuptiPmSamplingGetCounterAvailability", &available);
    if (result != CUPTI_SUCCESS)
        return result;
    available.pCounterAvailabilityImage = calloc(1, available.counterAvailabilityImageSize);
    result = available.pCounterAvailabilityImage ? call("cuptiPmSamplingGetCounterAvailability", &available)
                                                 : CUPTI_ERROR_OUT_OF_MEMORY;
    if (result != CUPTI_SUCCESS) {
        free(available.pCounterAvailabilityImage);
        return result;
    }
    sampler->counts_cycles = strcmp(chip.pChipName, "GA100") == 0 || strncmp(chip.pChipName, "TU", 2) == 0;
    failed_function = "the choice of metrics";
    /* The image is kept, since the plan may refer to it. */
    result = pm_plan_make(cupti_library.handle, chip.pChipName, available.pCounterAvailabilityImage, wanted_counters,
                          &sampler->plan);
    if (result == CUPTI_SUCCESS || result == CUPTI_ERROR_NOT_SUPPORTED)
        report_lacking(sampler, chip.pChipName);
    return result; // NOLINT(clang-analyzer-unix.Malloc)
}

static CUptiResult empty_data(struct sampler *sampler)
{
    return call("cuptiPmSamplingCounterDataImageInitialize",
                &PARAMETERS(PmSampling_CounterDataImage_Initialize, .pPmSamplingObject = sampler->object,
                            .counterDataSize = sampler->data_size, .pCounterData = sampler->data));
}

static CUptiResult start(struct sampler *sampler)
{
    __auto_type enable = PARAMETERS(PmSampling_Enable, .deviceIndex = sampler->device);
    CUptiResult result = make_plan(sampler) ?: call("cuptiPmSamplingEnable", &enable);
    if (result != CUPTI_SUCCESS)
        return result;
    sampler->object = enable.pPmSamplingObject;
    __auto_type size = PARAMETERS(PmSampling_GetCounterDataSize, .pPmSamplingObject = sampler->object,
                                  .pMetricNames = sampler->plan.metrics, .numMetrics = sampler->plan.count,
                                  .maxSamples = SAMPLES_AT_ONCE);
    result = SAMPLING(SetConfig, .configSize = sampler->plan.image_size, .pConfig = sampler->plan.image,
                      .hardwareBufferSize = HARDWARE_BUFFER_BYTES,
                      .samplingInterval = sampler->counts_cycles ? INTERVAL_CYCLES : INTERVAL_NS,
                      .triggerMode = sampler->counts_cycles ? CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL
                                                            : CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL,
                      .hwBufferAppendMode = CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_LATEST)
                 ?: call("cuptiPmSamplingGetCounterDataSize", &size);
    if (result != CUPTI_SUCCESS)
        return result;
    sampler->data_size = size.counterDataSize;
    sampler->data = calloc(1, sampler->data_size);
    return sampler->data ? empty_data(sampler) ?: SAMPLING(Start) : CUPTI_ERROR_OUT_OF_MEMORY;
}

static void drop(struct sampler *sampler, CUptiResult result)
{
    if (result != CUPTI_SUCCESS)
        report_error(sampler->device, result);
    if (sampler->object)
        SAMPLING(Disable);
    samplers[sampler->device] = NULL;
    free(sampler->data);
    free(sampler);
}

static void write_reading(const struct counter_reading *reading, uint64_t tick)
{
    uint8_t body[COUNTER_BODY_MAX];
    if (reading->present)
        gpu_stream_write(RECORD_HARDWARE_COUNTERS, body,
                         counter_reading_pack(RECORD_HARDWARE_COUNTERS, tick, reading, body));
}

static void write_idle(struct sampler *sampler)
{
    write_reading(&sampler->idle, sampler->idle_tick);
    sampler->idle = (struct counter_reading){.device = sampler->device};
}

static void add_reading(struct sampler *sampler, const struct counter_reading *reading, uint64_t tick)
{
    struct counter_reading *idle = &sampler->idle;
    if (!(reading->present & COUNTER_BIT(COUNTER_GPU_ACTIVE)) || reading->values[COUNTER_GPU_ACTIVE] > 0) {
        write_idle(sampler);
        write_reading(reading, tick);
        return;
    }
    idle->present = idle->duration_ns ? idle->present & reading->present : reading->present;
    idle->duration_ns += reading->duration_ns;
    float weight = (float)reading->duration_ns / (float)idle->duration_ns;
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++)
        idle->values[key] += (reading->values[key] - idle->values[key]) * weight;
    sampler->idle_tick = tick;
}

static CUptiResult take_sample(struct sampler *sampler, size_t index)
{
    __auto_type info = PARAMETERS(PmSampling_CounterData_GetSampleInfo, .pPmSamplingObject = sampler->object,
                                  .pCounterDataImage = sampler->data, .counterDataImageSize = sampler->data_size,
                                  .sampleIndex = index);
    CUptiResult result = call("cuptiPmSamplingCounterDataGetSampleInfo", &info);
    struct counter_reading reading = {.device = sampler->device};
    uint64_t tick =
        result == CUPTI_SUCCESS ? activity_place(info.startTimestamp, info.endTimestamp, &reading.duration_ns) : 0;
    /* The first sample has no true start. */
    if (result != CUPTI_SUCCESS || !reading.duration_ns || reading.duration_ns > NS_PER_SECOND)
        return result;
    struct clock_sample now = clock_take_sample();
    if (!tick || (double)(int64_t)(tick - now.tick) * clock_ns_per_tick(&now) > SKEW_NS) {
        report_fault("this CUPTI does not give their times on the host's clock", "set ZPROF_CUPTI to a newer one");
        return CUPTI_ERROR_NOT_SUPPORTED;
    }
    if (tick < last_round.from_tick)
        return CUPTI_SUCCESS;
    failed_function = "cuptiProfilerHostEvaluateToGpuValues";
    result = pm_plan_evaluate(&sampler->plan, sampler->data, sampler->data_size, index, &reading);
    add_reading(sampler, &reading, tick);
    return result;
}

static CUptiResult decode(struct sampler *sampler)
{
    CUptiResult result = CUPTI_SUCCESS;
    for (int count = 0; result == CUPTI_SUCCESS && count < DECODES_AT_ONCE; count++) {
        __auto_type decoded =
            PARAMETERS(PmSampling_DecodeData, .pPmSamplingObject = sampler->object, .pCounterDataImage = sampler->data,
                       .counterDataImageSize = sampler->data_size);
        __auto_type info = PARAMETERS(PmSampling_GetCounterDataInfo, .pCounterDataImage = sampler->data,
                                      .counterDataImageSize = sampler->data_size);
        result = call("cuptiPmSamplingDecodeData", &decoded) ?: call("cuptiPmSamplingGetCounterDataInfo", &info);
        if (decoded.overflow && !last_round.was_asleep)
            report_fault("the GPU's buffer of samples overflowed", "name fewer keys in ZPROF_COUNTERS");
        for (size_t index = 0;
             result == CUPTI_SUCCESS && last_round.from_tick != UINT64_MAX && index < info.numCompletedSamples; index++)
            result = take_sample(sampler, index);
        result = result ?: empty_data(sampler);
        if (decoded.decodeStopReason != CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL)
            break;
    }
    write_idle(sampler);
    return result;
}

/* Samples are kept up to a round after the window has closed, as work that was launched inside it may still run. */
static void begin_round(void)
{
    struct round now = {
        .opened_tick = window_opened_tick(), .ns = clock_ns(CLOCK_MONOTONIC), .was_open = window_is_open()};
    now.was_asleep = now.ns - last_round.ns > ASLEEP_NS;
    now.from_tick = last_round.was_open                                         ? 0
                    : now.was_open || now.opened_tick != last_round.opened_tick ? now.opened_tick
                                                                                : UINT64_MAX;
    last_round = now;
}

static void start_on(uint32_t device)
{
    struct sampler *sampler = samplers[device] = calloc(1, sizeof *sampler);
    tried |= UINT64_C(1) << device;
    if (!sampler)
        return;
    sampler->device = sampler->idle.device = device;
    CUptiResult result = start(sampler);
    if (result != CUPTI_SUCCESS)
        drop(sampler, result);
}

void pm_sampling_collect(void)
{
    if (!(wanted_counters & COUNTERS_OF_HARDWARE) || activity_is_closed())
        return;
    begin_round();
    for (uint32_t device = 0; device < USED_GPUS_MAX; device++) {
        CUptiResult result = samplers[device] ? decode(samplers[device]) : CUPTI_SUCCESS;
        if (result != CUPTI_SUCCESS)
            drop(samplers[device], result);
        else if ((__atomic_load_n(&used_gpus, __ATOMIC_RELAXED) & ~tried) >> device & 1)
            start_on(device);
    }
}

void pm_sampling_finish(void)
{
    begin_round();
    for (uint32_t device = 0; device < USED_GPUS_MAX && !activity_is_closed(); device++) {
        struct sampler *sampler = samplers[device];
        if (sampler)
            drop(sampler, SAMPLING(Stop) ?: decode(sampler));
    }
}
