#include "preload/cuda/pm_metrics.h"

#include "preload/cuda/pm_host.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>

#define SHARE ".avg.pct_of_peak_sustained_elapsed"
#define SECTOR_BYTES 32
#define METRIC(key, ...) [COUNTER_##key - COUNTER_GPU_ACTIVE] = {__VA_ARGS__}

static const struct metric {
    char name[80];
    uint8_t bytes; /* for a sum: what one stands for */
} metrics[] = {
    METRIC(GPU_ACTIVE, "gr__cycles_active" SHARE, 0),
    METRIC(SM_ACTIVE, "sm__cycles_active" SHARE, 0),
    METRIC(SM_ISSUE, "sm__inst_executed_realtime" SHARE, 0),
    METRIC(OCCUPANCY, "sm__warps_active_realtime" SHARE, 0),
    METRIC(TENSOR_ACTIVE, "sm__pipe_tensor_cycles_active_realtime" SHARE, 0),
    METRIC(DRAM_READ, "dram__read_throughput" SHARE, 0),
    METRIC(DRAM_WRITE, "dram__write_throughput" SHARE, 0),
    METRIC(L2_THROUGHPUT, "lts__t_sectors.sum", SECTOR_BYTES),
    METRIC(PCIE_READ, "pcie__read_bytes.sum", 1),
    METRIC(PCIE_WRITE, "pcie__write_bytes.sum", 1),
    METRIC(NVLINK_READ, "nvlrx__bytes.sum", 1),
    METRIC(NVLINK_WRITE, "nvltx__bytes.sum", 1),
};

static const struct metric *metric_of(enum counter_key key)
{
    return &metrics[key - COUNTER_GPU_ACTIVE];
}

uint64_t pm_calls_made;

CUptiResult pm_call(void *library, const char *function, void *parameters)
{
    __atomic_fetch_add(&pm_calls_made, 1, __ATOMIC_RELAXED);
    CUptiResult (*call)(void *) = dlsym(library, function);
    if (!call)
        dlerror();
    return call ? call(parameters) : CUPTI_ERROR_API_NOT_IMPLEMENTED;
}

#define HOST(function, parameters) \
    ((parameters)->size = sizeof *(parameters), pm_call(plan->library, "cuptiProfilerHost" #function, parameters))

/* All in one call, since each call makes a pass of its own. One metric that the chip lacks would spoil it. */
static CUptiResult add_metrics(struct pm_plan *plan, counter_set wanted)
{
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        struct pm_host_properties properties __attribute__((aligned(8))) = {
            .host = plan->host, .metric = wanted & COUNTER_BIT(key) ? metric_of(key)->name : NULL};
        if (properties.metric && HOST(GetMetricProperties, &properties) == CUPTI_SUCCESS) {
            plan->keys |= COUNTER_BIT(key);
            plan->metrics[plan->count++] = metric_of(key)->name;
        }
    }
    struct pm_host_add_metrics add = {.host = plan->host, .metrics = plan->metrics, .count = plan->count};
    return plan->count ? HOST(ConfigAddMetrics, &add) : CUPTI_ERROR_NOT_SUPPORTED;
}

static CUptiResult make_image(struct pm_plan *plan, size_t *passes)
{
    struct pm_host_image_size size = {.host = plan->host};
    CUptiResult result = HOST(GetConfigImageSize, &size);
    if (result != CUPTI_SUCCESS)
        return result;
    plan->image_size = size.image_size;
    plan->image = calloc(1, plan->image_size);
    struct pm_host_image image = {.host = plan->host, .image_size = plan->image_size, .image = plan->image};
    struct pm_host_passes count = {.image_size = plan->image_size, .image = plan->image};
    result = plan->image ? HOST(GetConfigImage, &image) ?: HOST(GetNumOfPasses, &count) : CUPTI_ERROR_OUT_OF_MEMORY;
    *passes = count.passes;
    return result;
}

static void discard(struct pm_plan *plan)
{
    struct pm_host_deinitialize end = {.host = plan->host};
    if (plan->host)
        HOST(Deinitialize, &end);
    free(plan->image);
    *plan = (struct pm_plan){.library = plan->library};
}

static CUptiResult try_keys(struct pm_plan *plan, const char *chip, const uint8_t *availability, counter_set wanted)
{
    struct pm_host_initialize start = {.type = PM_HOST_TYPE_SAMPLING, .chip = chip, .availability = availability};
    CUptiResult result = HOST(Initialize, &start);
    size_t passes = 0;
    plan->host = start.host;
    result = result ?: add_metrics(plan, wanted) ?: make_image(plan, &passes);
    if (passes != 1)
        discard(plan);
    return result ?: passes == 1 ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_COMPATIBLE;
}

/* A second pass would mean running kernels again. If all do not fit in one, each key is taken that fits with those
 * before it. */
CUptiResult pm_plan_make(void *library, const char *chip, const uint8_t *availability, counter_set wanted,
                         struct pm_plan *plan)
{
    *plan = (struct pm_plan){.library = library};
    wanted &= COUNTERS_OF_HARDWARE;
    CUptiResult result = try_keys(plan, chip, availability, wanted);
    if (result != CUPTI_ERROR_NOT_COMPATIBLE)
        return result;
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        struct pm_plan larger = {.library = library};
        if (wanted & COUNTER_BIT(key) &&
            try_keys(&larger, chip, availability, plan->keys | COUNTER_BIT(key)) == CUPTI_SUCCESS) {
            discard(plan);
            *plan = larger;
        }
    }
    return plan->keys ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_SUPPORTED;
}

CUptiResult pm_plan_evaluate(struct pm_plan *plan, const uint8_t *data, size_t data_size, size_t sample,
                             struct counter_reading *reading)
{
    double values[COUNTER_KEYS] = {0}, *value = values;
    struct pm_host_evaluate evaluate = {.host = plan->host,
                                        .data = data,
                                        .data_size = data_size,
                                        .sample = sample,
                                        .metrics = plan->metrics,
                                        .count = plan->count,
                                        .values = values};
    CUptiResult result = HOST(EvaluateToGpuValues, &evaluate);
    for (enum counter_key key = 0; result == CUPTI_SUCCESS && key < COUNTER_KEYS; key++) {
        if (!(plan->keys & COUNTER_BIT(key)))
            continue;
        double bytes = metric_of(key)->bytes;
        reading->values[key] = (float)(*value++ * (bytes ? bytes * NS_PER_SECOND / (double)reading->duration_ns : 1));
        reading->present |= isfinite(reading->values[key]) ? COUNTER_BIT(key) : 0;
    }
    return result;
}
