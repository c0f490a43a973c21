/* Which activities are on, their settings, and their clock. */
#include "test/double/cupti/profiler.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ATTRIBUTE_COUNT (CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE_DEVICE_GRAPHS + 1)
#define CLOCK_SAMPLE_NS 1000
#define CLOCK_STEP_NS 200000
#define RATE_BASELINE_NS 5000000

static atomic_bool enabled_kinds[CUPTI_ACTIVITY_KIND_COUNT], has_begun;
static atomic_bool traced_calls[CUPTI_CB_DOMAIN_SIZE][CBID_LIMIT + 1];
static CUpti_ActivityThreadIdType thread_id_type;
static size_t attributes[ATTRIBUTE_COUNT] = {
    [CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE] = 3200000,
    [CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT] = 250,
    [CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER] = FAKE_MAJOR >= 13,
};

bool activity_is_enabled(CUpti_ActivityKind kind)
{
    return enabled_kinds[kind];
}

bool activity_traces_call(const struct fake_call *call)
{
    return traced_calls[call->domain][call->cbid < CBID_LIMIT ? call->cbid : CBID_LIMIT];
}

bool activity_has_begun(void)
{
    return has_begun;
}

uint8_t activity_flag(CUpti_ActivityAttribute attribute)
{
    return attributes[attribute];
}

uint32_t activity_thread_id(void)
{
    return thread_id_type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM ? (uint32_t)gettid() : (uint32_t)pthread_self();
}

/* A guest's clock, whose rate is measured once. */
static _Atomic(CUpti_TimestampCallbackFunc) guest_clock;
static double guest_units_per_ns;

struct clock_pair {
    uint64_t model_time, units;
};

static struct clock_pair read_both(CUpti_TimestampCallbackFunc clock)
{
    for (uint64_t tolerance = CLOCK_SAMPLE_NS / 4;; tolerance += CLOCK_SAMPLE_NS / 100) {
        uint64_t before = fake_now(), units = clock(), spread = fake_now() - before;
        if (spread <= tolerance)
            return (struct clock_pair){before + spread / 2, units};
    }
}

uint64_t activity_length(uint64_t ns)
{
    return guest_clock ? (uint64_t)((double)ns * guest_units_per_ns) : ns;
}

uint64_t activity_timestamp(uint64_t model_time)
{
    if (!guest_clock)
        return activity_own_timestamp(model_time);
    struct clock_pair now = read_both(guest_clock);
    return now.units + (int64_t)((double)(int64_t)(model_time - now.model_time) * guest_units_per_ns);
}

/* The offset between the clocks changes only at a step, so that work placed end to end stays so to the nanosecond. */
uint64_t activity_own_timestamp(uint64_t model_time)
{
    static atomic_int_least64_t kept_offset;
    for (uint64_t tolerance = CLOCK_SAMPLE_NS;; tolerance += CLOCK_SAMPLE_NS / 10) {
        struct timespec real;
        uint64_t before = fake_now();
        clock_gettime(CLOCK_REALTIME, &real);
        uint64_t spread = fake_now() - before;
        if (spread > tolerance)
            continue;
        int64_t offset = real.tv_sec * 1000000000 + real.tv_nsec - (int64_t)(before + spread / 2);
        int64_t kept = kept_offset;
        if (llabs(offset - kept) > CLOCK_STEP_NS)
            atomic_compare_exchange_strong(&kept_offset, &kept, offset);
        return model_time + kept_offset;
    }
}

/* Graphs that ran before an API activity went off and on again have no records afterwards. */
static atomic_uint newest_graph, newest_graph_at_disabling, newest_silent_graph;

bool activity_traces_graph(uint32_t graph)
{
    if (graph > newest_graph)
        newest_graph = graph;
    return graph > newest_silent_graph;
}

static CUptiResult set_kind(CUpti_ActivityKind kind, bool enable)
{
    if (kind == CUPTI_ACTIVITY_KIND_INVALID || kind >= CUPTI_ACTIVITY_KIND_COUNT)
        return CUPTI_ERROR_INVALID_KIND;
    if (enable && kind == CUPTI_ACTIVITY_KIND_KERNEL)
        fake_abort("CUPTI_ACTIVITY_KIND_KERNEL serialises kernels; use CONCURRENT_KERNEL");
    has_begun = true;
    bool was_enabled = atomic_exchange(&enabled_kinds[kind], enable);
    if (kind == CUPTI_ACTIVITY_KIND_RUNTIME || kind == CUPTI_ACTIVITY_KIND_DRIVER) {
        if (was_enabled && !enable)
            newest_graph_at_disabling = newest_graph;
        else if (enable)
            newest_silent_graph = newest_graph_at_disabling;
        int domain = kind == CUPTI_ACTIVITY_KIND_RUNTIME ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API;
        for (uint32_t cbid = 0; cbid <= CBID_LIMIT; cbid++)
            traced_calls[domain][cbid] = enable;
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    CUPTI_CONFIGURE();
    return set_kind(kind, true);
}

/* Device records are made when CUDA starts, so this is a late client's only way to get them. */
CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind)
{
    CUPTI_CONFIGURE();
    CUPTI_RETURN_IF(set_kind(kind, true));
    if (kind == CUPTI_ACTIVITY_KIND_DEVICE && bridge->has_started())
        records_devices();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    CUPTI_CONFIGURE();
    return set_kind(kind, false);
}

static CUptiResult trace_call(CUpti_CallbackDomain domain, CUpti_CallbackId cbid, bool enable)
{
    if (cbid >= callback_count(domain))
        return CUPTI_ERROR_INVALID_PARAMETER;
    traced_calls[domain][cbid] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid, uint8_t enable)
{
    CUPTI_CONFIGURE();
    return trace_call(CUPTI_CB_DOMAIN_RUNTIME_API, cbid, enable);
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId cbid, uint8_t enable)
{
    CUPTI_CONFIGURE();
    return trace_call(CUPTI_CB_DOMAIN_DRIVER_API, cbid, enable);
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock)
{
    CUPTI_CONFIGURE();
    if (!clock)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (!library_is_guest((const void *)clock))
        fake_abort("a timestamp callback zeroes kernel times in some CUPTI versions");
    struct clock_pair first = read_both(clock);
    fake_wait_until(first.model_time + RATE_BASELINE_NS);
    struct clock_pair last = read_both(clock);
    guest_units_per_ns = (double)(last.units - first.units) / (double)(last.model_time - first.model_time);
    guest_clock = clock;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
    CUPTI_CONFIGURE();
    if (has_begun)
        fake_abort("%s was called after an activity was enabled", __func__);
    thread_id_type = type;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType *type)
{
    *type = thread_id_type;
    return CUPTI_SUCCESS;
}

static size_t attribute_size(CUpti_ActivityAttribute attribute)
{
    bool is_flag = attribute == CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER ||
                   attribute == CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED ||
                   attribute == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER;
    return is_flag ? sizeof(uint8_t) : sizeof(size_t);
}

static CUptiResult check_attribute(CUpti_ActivityAttribute attribute, const size_t *size, const void *value)
{
    if (!size || !value || attribute >= ATTRIBUTE_COUNT)
        return CUPTI_ERROR_INVALID_PARAMETER;
    return *size < attribute_size(attribute) ? CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT : CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *size, void *value)
{
    CUPTI_CONFIGURE();
    CUPTI_RETURN_IF(check_attribute(attribute, size, value));
    if (has_begun && !library_is_guest(__builtin_return_address(0)))
        fake_abort("%s was called after an activity was enabled", __func__);
    if (attribute == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER && buffers_have_callbacks() &&
        !library_is_guest(__builtin_return_address(0)))
        fake_abort("per-thread buffers were set after the buffer callbacks");
    if (attribute == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER && *(uint8_t *)value != attributes[attribute] &&
        enabled_kinds[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL])
        fake_abort("the buffers' mode was changed while kernels were traced");
    memcpy(&attributes[attribute], value, attribute_size(attribute));
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute attribute, size_t *size, void *value)
{
    CUPTI_ENTER();
    CUPTI_RETURN_IF(check_attribute(attribute, size, value));
    *size = attribute_size(attribute);
    memcpy(value, &attributes[attribute], *size);
    return CUPTI_SUCCESS;
}
