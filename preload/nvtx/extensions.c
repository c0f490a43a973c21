#include "preload/nvtx/extensions.h"

#include "core/write/names.h"
#include "core/write/recorder.h"
#include "preload/cuda/gpu.h"
#include "preload/nvtx/payloads.h"
#include "preload/nvtx/registry.h"
#include "preload/nvtx/start.h"
#include "preload/nvtx/text.h"
#include "preload/process/mode.h"

#include <nvtx3/nvToolsExtCounters.h>

#define SLOT_DOES_NOTHING 1

/* Returns the size of the event's body. */
static size_t read_event(struct label label, const nvtxPayloadData_t *payloads, size_t count,
                         struct payload_event *event)
{
    event->label = label;
    event->name = NULL;
    event->count = 0;
    payloads_read(payloads, count, event);
    if (!event->label.text)
        event->label.text = name_of_text("(unnamed)");
    event->body.annotation = (struct annotation){.name = name_of_label(event->label)};
    return sizeof(struct annotation) + event->count * sizeof(struct argument);
}

void extension_mark(struct label label, const nvtxPayloadData_t *payloads, size_t count)
{
    struct payload_event event;
    size_t size = read_event(label, payloads, count, &event);
    recorder_event(RECORD_MARK, &event.body, size);
}

int extension_push(struct label label, const nvtxPayloadData_t *payloads, size_t count)
{
    struct payload_event event;
    size_t size = read_event(label, payloads, count, &event);
    struct open_zone zone = {
        .name = event.body.annotation.name, .domain = label.domain, .level = recorder_next_level(label.domain)};
    return recorder_begin_with(zone, RECORD_ZONE_BEGIN, &event.body, size);
}

nvtxRangeId_t extension_start(struct label label, const nvtxPayloadData_t *payloads, size_t count)
{
    struct payload_event event;
    read_event(label, payloads, count, &event);
    return recorder_range_begin_with(event.body.annotation, event.body.arguments, event.count);
}

/* The record of an end holds no arguments, so they go on a mark just before it. */
static void mark_end(name_id domain, const nvtxPayloadData_t *payloads, size_t count)
{
    struct payload_event event;
    size_t size =
        read_event((struct label){.text = name_of_text("range end"), .domain = domain}, payloads, count, &event);
    if (event.count)
        recorder_event(RECORD_MARK, &event.body, size);
}

static struct label in_domain(nvtxDomainHandle_t domain)
{
    return (struct label){.domain = id_of_handle(domain)};
}

static void sync_if_wanted(void)
{
    if (session_mode() & MODE_SYNCS)
        gpu_sync_at_zone_edge();
}

static void MarkPayload(nvtxDomainHandle_t domain, const nvtxPayloadData_t *payloads, size_t count)
{
    extension_mark(in_domain(domain), payloads, count);
}

static int RangePushPayload(nvtxDomainHandle_t domain, const nvtxPayloadData_t *payloads, size_t count)
{
    sync_if_wanted();
    return extension_push(in_domain(domain), payloads, count);
}

static int RangePopPayload(nvtxDomainHandle_t domain, const nvtxPayloadData_t *payloads, size_t count)
{
    sync_if_wanted();
    mark_end(id_of_handle(domain), payloads, count);
    return recorder_end(id_of_handle(domain), 0);
}

static nvtxRangeId_t RangeStartPayload(nvtxDomainHandle_t domain, const nvtxPayloadData_t *payloads, size_t count)
{
    return extension_start(in_domain(domain), payloads, count);
}

static void RangeEndPayload(nvtxDomainHandle_t domain, nvtxRangeId_t range, const nvtxPayloadData_t *payloads,
                            size_t count)
{
    mark_end(id_of_handle(domain), payloads, count);
    recorder_range_end(range);
}

static uint8_t DomainIsEnabled(nvtxDomainHandle_t domain)
{
    (void)domain;
    return true;
}

struct counter {
    const char *name;
    name_id label;
    uint64_t type;
};

static uint64_t CounterRegister(nvtxDomainHandle_t domain, const nvtxCounterAttr_t *attributes)
{
    struct counter *counter = attributes ? registry_new(sizeof *counter) : NULL;
    if (!counter)
        return NVTX_COUNTER_ID_NONE;
    const char *name = attributes->name ? attributes->name : "(unnamed)";
    struct label label = {.text = name_of_text(name), .domain = id_of_handle(domain)};
    *counter = (struct counter){registry_copy(name), name_of_label(label), attributes->schemaId};
    uint64_t id = registry_choose_id(attributes->counterId);
    registry_publish(counter, registry_key(REGISTERED_COUNTER, label.domain, id));
    return id;
}

static const struct counter *counter_of(nvtxDomainHandle_t domain, uint64_t id)
{
    return registry_find(registry_key(REGISTERED_COUNTER, id_of_handle(domain), id));
}

static void record_value(name_id name, double value)
{
    struct annotation counter = {name, {PAYLOAD_REAL, .as_real = value}};
    recorder_event(RECORD_COUNTER, &counter, sizeof counter);
}

static void CounterSampleFloat64(nvtxDomainHandle_t domain, uint64_t id, double value)
{
    const struct counter *counter = counter_of(domain, id);
    if (counter)
        record_value(counter->label, value);
}

static void CounterSampleInt64(nvtxDomainHandle_t domain, uint64_t id, int64_t value)
{
    CounterSampleFloat64(domain, id, (double)value);
}

/* Each number of a group is a counter of its own, named "group.field". */
static void record_group(nvtxDomainHandle_t domain, const struct counter *counter, const void *data, size_t size)
{
    struct payload_event event = {.label = in_domain(domain), .name = counter->name};
    payloads_read(&(nvtxPayloadData_t){counter->type, size, data}, 1, &event);
    for (size_t index = 0; index < event.count; index++) {
        struct argument field = event.body.arguments[index];
        double value = field.value.type == PAYLOAD_REAL     ? field.value.as_real
                       : field.value.type == PAYLOAD_SIGNED ? (double)field.value.as_signed
                                                            : (double)field.value.as_unsigned;
        if (field.value.type != PAYLOAD_TEXT)
            record_value(name_of_label((struct label){.text = field.key, .domain = id_of_handle(domain)}), value);
    }
}

static void CounterSample(nvtxDomainHandle_t domain, uint64_t id, const void *value, size_t size)
{
    const struct counter *counter = counter_of(domain, id);
    if (counter)
        record_group(domain, counter, value, size);
}

static void CounterSampleNoValue(nvtxDomainHandle_t domain, uint64_t id, uint8_t reason)
{
    const uint64_t zeroes[ARGUMENTS_MAX] = {0};
    const struct counter *counter = reason == NVTX_COUNTER_SAMPLE_ZERO ? counter_of(domain, id) : NULL;
    if (counter && schema_of_type(id_of_handle(domain), counter->type).form == VALUE_STRUCT)
        record_group(domain, counter, zeroes, sizeof zeroes);
    else if (counter)
        record_value(counter->label, 0);
}

/* A thread's records are in time order, so the samples get the time of this call and not their own. */
static void CounterBatchSubmit(nvtxDomainHandle_t domain, const nvtxCounterBatch_t *batch)
{
    const struct counter *counter = batch && batch->counters ? counter_of(domain, batch->counterId) : NULL;
    size_t size = counter ? schema_of_type(id_of_handle(domain), counter->type).size : 0;
    for (size_t index = 0; size && index < batch->countersSize / size; index++)
        record_group(domain, counter, (const char *)batch->counters + index * size, size);
}

#define SLOT(name, function)       \
    case NVTX3EXT_CBID_nvtx##name: \
        return (intptr_t)(function)
#define SAME(name) SLOT(name, name)

static intptr_t payload_function(size_t id)
{
    switch (id) {
        SLOT(PayloadSchemaRegister, schema_register);
        SLOT(PayloadEnumRegister, schema_register_enum);
        SAME(MarkPayload);
        SAME(RangePushPayload);
        SAME(RangePopPayload);
        SAME(RangeStartPayload);
        SAME(RangeEndPayload);
        SAME(DomainIsEnabled);
    default:
        return SLOT_DOES_NOTHING;
    }
}

static intptr_t counter_function(size_t id)
{
    switch (id) {
        SAME(CounterRegister);
        SAME(CounterSampleInt64);
        SAME(CounterSampleFloat64);
        SAME(CounterSample);
        SAME(CounterSampleNoValue);
        SAME(CounterBatchSubmit);
    default:
        return SLOT_DOES_NOTHING;
    }
}

/* The high byte of compatId changes with the interface. NCCL's payloads are 0x103, and the toolkit's 0x104. The
 * counters' slots are known from 0x102 on. */
EXPORT int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module)
{
    bool is_wanted = session_mode() & MODE_RECORDS && module->compatId >> 8 == 1;
    bool is_payloads = is_wanted && module->moduleId == NVTX_EXT_PAYLOAD_MODULEID;
    bool is_counters = is_wanted && module->moduleId == NVTX_EXT_COUNTERS_MODULEID && module->compatId >= 0x102;
    for (size_t id = 0; module->segmentsCount && id < module->segments->slotCount; id++)
        module->segments->functionSlots[id] = is_payloads   ? payload_function(id)
                                              : is_counters ? counter_function(id)
                                                            : SLOT_DOES_NOTHING;
    nvtx_start_end();
    return 1;
}
