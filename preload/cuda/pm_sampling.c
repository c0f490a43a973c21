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
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INTERVAL_NS 100000
#define INTERVAL_CYCLES 130000 /* about the same, for chips that count no time */
#define HARDWARE_BUFFER_BYTES (128 * MIB)
#define SAMPLES_AT_ONCE 1024
#define ROUND_NS (500 * NS_PER_MS) /* of decoding for one GPU, since the kernels' records wait meanwhile */
#define LAST_ROUND_NS (2 * NS_PER_SECOND)
#define ASLEEP_NS NS_PER_SECOND /* a longer pause between rounds means that CUDA was idle */
#define SKEW_NS (2 * NS_PER_MS)
#define MOST_FUTILE_RESTARTS 4

/* The best first. GA100 counts no time, and Turing cannot keep the latest samples either. */
enum mode { BY_TIME, BY_CYCLES, BY_CYCLES_KEEPING_OLDEST };

struct sampler {
    struct pm_plan plan;
    CUpti_PmSampling_Object *object;
    uint8_t *data;
    size_t data_size;
    struct counter_reading idle; /* samples in which the GPU did nothing, added into one */
    uint64_t idle_tick;
    uint64_t read_tick; /* where the last sound sample ended, or sampling first started */
    uint64_t sound_samples, bad_samples;
    uint32_t device, futile_restarts;
    enum mode mode;
    bool is_started, is_at_first_sample;
};

static struct sampler *samplers[USED_GPUS_MAX];
static uint64_t tried;
static bool has_nvperf;
static const char *failed_function;
static struct round {
    uint64_t from_tick; /* samples before this lie outside the capture window */
    uint64_t opened_tick;
    struct clock_sample began;
    bool was_open, was_asleep;
} last_round;

static struct {
    bool has_started;
    int64_t samples, bad_samples, overflows, unsampled_ns, decoding_ns;
} totals;

static void state_totals(void)
{
    char text[200];
    snprintf(text, sizeof text,
             "{\"samples\":%" PRId64 ",\"bad_samples\":%" PRId64 ",\"overflows\":%" PRId64 ",\"unsampled_ns\":%" PRId64
             ",\"decoding_ns\":%" PRId64 "}",
             totals.samples, totals.bad_samples, totals.overflows, totals.unsampled_ns, totals.decoding_ns);
    if (totals.has_started)
        fact_set(FACT_RUN, RUN_PM_SAMPLING, text);
}

static int64_t ns_between(uint64_t from_tick, uint64_t to_tick)
{
    return (int64_t)((double)(int64_t)(to_tick - from_tick) * clock_ns_per_tick(&last_round.began));
}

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
    } else if (result == CUPTI_ERROR_NOT_INITIALIZED && !has_nvperf) {
        meaning = NVPERF_LIBRARY " was not found";
        remedy = NVPERF_REMEDY;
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
    sampler->mode = strncmp(chip.pChipName, "TU", 2) == 0  ? BY_CYCLES_KEEPING_OLDEST
                    : strcmp(chip.pChipName, "GA100") == 0 ? BY_CYCLES
                                                           : BY_TIME;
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

static CUptiResult configure(struct sampler *sampler)
{
    for (;; sampler->mode++) {
        bool by_time = sampler->mode == BY_TIME, keeps_oldest = sampler->mode == BY_CYCLES_KEEPING_OLDEST;
        CUptiResult result = SAMPLING(
            SetConfig, .configSize = sampler->plan.image_size, .pConfig = sampler->plan.image,
            .hardwareBufferSize = HARDWARE_BUFFER_BYTES, .samplingInterval = by_time ? INTERVAL_NS : INTERVAL_CYCLES,
            .triggerMode = by_time ? CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL
                                   : CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL,
            .hwBufferAppendMode = keeps_oldest ? CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_OLDEST
                                               : CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_LATEST);
        if (keeps_oldest || (result != CUPTI_ERROR_NOT_SUPPORTED && result != CUPTI_ERROR_INVALID_PARAMETER))
            return result;
    }
}

static CUptiResult start(struct sampler *sampler)
{
    CUptiResult result = empty_data(sampler) ?: SAMPLING(Start);
    sampler->is_started = sampler->is_at_first_sample = result == CUPTI_SUCCESS;
    totals.has_started |= sampler->is_started;
    return result;
}

static CUptiResult stop(struct sampler *sampler)
{
    bool was_started = sampler->is_started;
    sampler->is_started = false;
    return was_started ? SAMPLING(Stop) : CUPTI_SUCCESS;
}

static CUptiResult set_up(struct sampler *sampler)
{
    __auto_type enable = PARAMETERS(PmSampling_Enable, .deviceIndex = sampler->device);
    has_nvperf = has_nvperf || cupti_library_open_nvperf(&cupti_library);
    CUptiResult result = make_plan(sampler) ?: call("cuptiPmSamplingEnable", &enable);
    if (result != CUPTI_SUCCESS)
        return result;
    sampler->object = enable.pPmSamplingObject;
    __auto_type size = PARAMETERS(PmSampling_GetCounterDataSize, .pPmSamplingObject = sampler->object,
                                  .pMetricNames = sampler->plan.metrics, .numMetrics = sampler->plan.count,
                                  .maxSamples = SAMPLES_AT_ONCE);
    result = configure(sampler) ?: call("cuptiPmSamplingGetCounterDataSize", &size);
    if (result != CUPTI_SUCCESS)
        return result;
    sampler->data_size = size.counterDataSize;
    sampler->data = calloc(1, sampler->data_size);
    sampler->read_tick = clock_take_sample().tick;
    return sampler->data ? start(sampler) : CUPTI_ERROR_OUT_OF_MEMORY;
}

/* Sampling is stopped but never disabled: in some releases that shuts down all of CUPTI, for the kernels' records and
 * the program's own profiler too. */
static void drop(struct sampler *sampler, CUptiResult result)
{
    if (result != CUPTI_SUCCESS)
        report_error(sampler->device, result);
    stop(sampler);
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

/* Neighbours' times are rounded, so a short gap is none. */
static void count_gap(struct sampler *sampler, int64_t gap_ns)
{
    if (gap_ns < INTERVAL_NS / 2)
        return;
    write_idle(sampler);
    totals.unsampled_ns += gap_ns;
}

/* Single samples start at 0, or have another clock's times, or garbage. */
static bool has_sound_times(const struct sampler *sampler, uint64_t tick, uint64_t duration_ns, uint64_t now_tick)
{
    return tick && duration_ns && duration_ns <= NS_PER_SECOND && ns_between(now_tick, tick) <= SKEW_NS &&
           ns_between(sampler->read_tick, tick) - (int64_t)duration_ns >= -SKEW_NS;
}

static CUptiResult take_sample(struct sampler *sampler, size_t index, uint64_t now_tick)
{
    __auto_type info = PARAMETERS(PmSampling_CounterData_GetSampleInfo, .pPmSamplingObject = sampler->object,
                                  .pCounterDataImage = sampler->data, .counterDataImageSize = sampler->data_size,
                                  .sampleIndex = index);
    CUptiResult result = call("cuptiPmSamplingCounterDataGetSampleInfo", &info);
    if (result != CUPTI_SUCCESS)
        return result;
    struct counter_reading reading = {.device = sampler->device};
    uint64_t tick = activity_place(info.startTimestamp, info.endTimestamp, &reading.duration_ns);
    bool is_first = sampler->is_at_first_sample; /* which has no true start */
    sampler->is_at_first_sample = false;
    if (!has_sound_times(sampler, tick, reading.duration_ns, now_tick)) {
        sampler->bad_samples += !is_first;
        totals.bad_samples += !is_first;
        return CUPTI_SUCCESS;
    }
    if (sampler->sound_samples++)
        count_gap(sampler, ns_between(sampler->read_tick, tick) - (int64_t)reading.duration_ns);
    sampler->read_tick = tick;
    sampler->futile_restarts = 0;
    if (tick < last_round.from_tick)
        return CUPTI_SUCCESS;
    totals.samples++;
    failed_function = "cuptiProfilerHostEvaluateToGpuValues";
    result = pm_plan_evaluate(&sampler->plan, sampler->data, sampler->data_size, index, &reading);
    add_reading(sampler, &reading, tick);
    return result;
}

/* Nobody decodes while CUDA is idle, and an overflow then loses nothing of interest. */
static void count_overflow(void)
{
    totals.overflows++;
    if (!last_round.was_asleep)
        report_fault("the GPU's buffer of samples overflowed", "name fewer keys in ZPROF_COUNTERS");
}

/* After an overflow, CUPTI may give nothing more. Configuring it anew would crash the next decode. */
static CUptiResult restart(struct sampler *sampler)
{
    if (!sampler->is_started)
        return CUPTI_SUCCESS;
    return sampler->futile_restarts++ < MOST_FUTILE_RESTARTS ? stop(sampler) ?: start(sampler)
                                                             : CUPTI_ERROR_OUT_OF_MEMORY;
}

/* Sets `has_more` if samples from before this round may be left. Only one reason for stopping rules that out. */
static CUptiResult decode_once(struct sampler *sampler, bool *has_more)
{
    __auto_type decoded = PARAMETERS(PmSampling_DecodeData, .pPmSamplingObject = sampler->object,
                                     .pCounterDataImage = sampler->data, .counterDataImageSize = sampler->data_size);
    __auto_type info = PARAMETERS(PmSampling_GetCounterDataInfo, .pCounterDataImage = sampler->data,
                                  .counterDataImageSize = sampler->data_size);
    CUptiResult result = call("cuptiPmSamplingDecodeData", &decoded);
    *has_more = false;
    if (decoded.overflow || result == CUPTI_ERROR_OUT_OF_MEMORY)
        count_overflow();
    if (result == CUPTI_ERROR_OUT_OF_MEMORY)
        return restart(sampler);
    result = result ?: call("cuptiPmSamplingGetCounterDataInfo", &info);
    uint64_t now_tick = clock_take_sample().tick;
    for (size_t index = 0; result == CUPTI_SUCCESS && index < info.numCompletedSamples; index++)
        result = take_sample(sampler, index, now_tick);
    *has_more = decoded.decodeStopReason != CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS &&
                info.numCompletedSamples && sampler->read_tick < last_round.began.tick;
    return result ?: empty_data(sampler);
}

static CUptiResult decode(struct sampler *sampler, int64_t most_ns)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + most_ns, cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    CUptiResult result;
    bool has_more;
    do
        result = decode_once(sampler, &has_more);
    while (result == CUPTI_SUCCESS && has_more && clock_ns(CLOCK_MONOTONIC) < deadline_ns);
    write_idle(sampler);
    totals.decoding_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    if (sampler->bad_samples <= MAX(sampler->sound_samples, sampler->is_started ? SAMPLES_AT_ONCE : 0))
        return result;
    report_fault("this CUPTI does not give their times on the host's clock", "set ZPROF_CUPTI to a newer one");
    return CUPTI_ERROR_NOT_SUPPORTED;
}

/* Samples are kept up to a round after the window has closed, as work that was launched inside it may still run. */
static void begin_round(void)
{
    struct round now = {
        .opened_tick = window_opened_tick(), .began = clock_take_sample(), .was_open = window_is_open()};
    now.was_asleep = now.began.monotonic_ns - last_round.began.monotonic_ns > ASLEEP_NS;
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
    CUptiResult result = set_up(sampler);
    if (result != CUPTI_SUCCESS)
        drop(sampler, result);
    state_totals();
}

void pm_sampling_collect(void)
{
    if (!(wanted_counters & COUNTERS_OF_HARDWARE) || activity_is_closed())
        return;
    begin_round();
    for (uint32_t device = 0; device < USED_GPUS_MAX; device++) {
        CUptiResult result = samplers[device] ? decode(samplers[device], ROUND_NS) : CUPTI_SUCCESS;
        if (result != CUPTI_SUCCESS)
            drop(samplers[device], result);
        else if ((__atomic_load_n(&used_gpus, __ATOMIC_RELAXED) & ~tried) >> device & 1)
            start_on(device);
    }
    /* For a run that is killed. Ever more rarely, since a fact takes room in the dictionary for good. */
    static uint64_t rounds, next_stated;
    if (++rounds > next_stated) {
        next_stated = rounds + rounds / 4;
        state_totals();
    }
}

bool pm_sampling_has_started(void)
{
    return totals.has_started;
}

void pm_sampling_finish(void)
{
    begin_round();
    for (uint32_t device = 0; device < USED_GPUS_MAX && !activity_is_closed(); device++) {
        struct sampler *sampler = samplers[device];
        if (!sampler)
            continue;
        CUptiResult result = stop(sampler) ?: decode(sampler, LAST_ROUND_NS);
        count_gap(sampler, ns_between(sampler->read_tick, last_round.began.tick) - SKEW_NS);
        drop(sampler, result);
    }
    state_totals();
}
