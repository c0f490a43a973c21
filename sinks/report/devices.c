/* Each device's busy time, zones and memory. */
#include "sinks/report/process_stats.h"

#include "core/read/describe.h"

#define KIND_BITS 8

/* NULL past the limit. */
static struct device *find_device(struct process_stats *stats, uint32_t id)
{
    if (stats->devices.count >= DEVICES_MAX)
        return map_find(&stats->devices, id);
    return map_add(&stats->devices, id, sizeof(struct device));
}

static void add_to_zone(struct process_stats *stats, const struct gpu_event *event, uint32_t zone)
{
    struct device_zone *sums = map_add(&stats->device_zones, key_of_pair(event->work.device, zone), sizeof *sums);
    sums->gpu_ns += event->end_ns - event->begin_ns;
    sums->operations++;
}

void devices_note_work(struct process_stats *stats, const struct gpu_event *event, const struct span_notes *notes)
{
    struct device *device = find_device(stats, event->work.device);
    if (!device)
        return;
    struct device_work *work = &device->work;
    uint64_t ns = event->end_ns - event->begin_ns;
    work->first_ns = work->last_ns ? MIN(work->first_ns, event->begin_ns) : event->begin_ns;
    work->busy_ns += MAX(event->end_ns - MAX(event->begin_ns, work->last_ns), 0);
    work->last_ns = MAX(work->last_ns, event->end_ns);
    work->operations[event->work.kind]++;
    work->ns[event->work.kind] += ns;
    work->unattributed_ns += event->launch ? 0 : ns;

    add_to_zone(stats, event, zone_of(stats, notes));
    extra_zones_each(extra, stats, notes) add_to_zone(stats, event, extra->zone);
}

static void change_use(struct memory_use *use, const struct gpu_memory *memory)
{
    if (memory->is_release) {
        use->in_use -= MIN(use->in_use, memory->bytes);
        return;
    }
    use->allocations++;
    use->allocated += memory->bytes;
    use->in_use += memory->bytes;
    use->peak = MAX(use->peak, use->in_use);
}

/* Memory outlasts the warm-up that allocated it, so none is left out. */
void devices_note_memory(struct sink *sink, const struct memory_event *event)
{
    struct process_stats *stats = stats_of(sink);
    const struct gpu_memory *memory = &event->memory;
    struct device *device = find_device(stats, memory->device);
    if (!device)
        return;
    uint32_t zone = zone_of(stats, (const struct span_notes *)&event->notes);
    uint64_t key = key_of_pair(memory->device, zone << KIND_BITS | memory->kind);
    change_use(&device->memory[memory->kind], memory);
    change_use(map_add(&stats->memory_zones, key, sizeof(struct memory_use)), memory);
}

static void reset_use(struct memory_use *use)
{
    *use = (struct memory_use){.in_use = use->in_use, .peak = use->in_use};
}

void devices_reset(struct process_stats *stats)
{
    struct device *device;
    map_each (device, &stats->devices) {
        device->work = (struct device_work){0};
        for (int kind = 0; kind < MEMORY_KINDS; kind++)
            reset_use(&device->memory[kind]);
    }
    struct memory_use *use;
    map_each (use, &stats->memory_zones)
        reset_use(use);
    map_free(&stats->device_zones);
}

void devices_archive(void *state, struct archive *archive)
{
    struct process_stats *stats = state;
    archive_map(archive, &stats->devices, sizeof(struct device));
    archive_map(archive, &stats->device_zones, sizeof(struct device_zone));
    archive_map(archive, &stats->memory_zones, sizeof(struct memory_use));
    size_t zone_count = stats->tables.zones.rows.count;
    const void *value;
    map_each (value, &stats->device_zones)
        archive->failed |= (uint32_t)map_key_of(value) >= zone_count;
    map_each (value, &stats->memory_zones) {
        uint32_t key = map_key_of(value);
        archive->failed |= key >> KIND_BITS >= zone_count || (uint8_t)key >= MEMORY_KINDS;
    }
}

static json_t *describe_zones(const struct process_stats *stats, uint32_t id)
{
    const struct report *report = stats->report;
    const struct row *rows = report->tables.zones.rows.items;
    size_t count = report->tables.zones.rows.count;
    struct device_zone *nested = memory_new(count * sizeof *nested);
    const struct device_zone *own;
    map_each (own, &stats->device_zones) {
        uint64_t key = map_key_of(own);
        for (uint32_t zone = stats->report_zones[(uint32_t)key]; key >> 32 == id && zone != WHOLE_RUN;
             zone = rows[zone].parent) {
            nested[zone].gpu_ns += own->gpu_ns;
            nested[zone].operations += own->operations;
        }
    }
    json_t *list = json_array();
    for (uint32_t zone = 1; zone < count; zone++) {
        if (nested[zone].operations)
            json_array_append_new(list, json_pack("{so so so}", "path", json_zone_path(report, zone), "gpu_ns",
                                                  json_count(nested[zone].gpu_ns), "operations",
                                                  json_count(nested[zone].operations)));
    }
    free(nested);
    json_sort_by(list, "gpu_ns");
    return list;
}

static json_t *describe_use(const struct memory_use *use, enum memory_kind kind)
{
    return json_pack("{ss so so so so}", "kind", memory_kind_names[kind], "allocations", json_count(use->allocations),
                     "allocated_bytes", json_count(use->allocated), "peak_bytes", json_count(use->peak), "in_use_bytes",
                     json_count(use->in_use));
}

static json_t *describe_memory(const struct device *device)
{
    json_t *list = json_array();
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        if (device->memory[kind].peak)
            json_array_append_new(list, describe_use(&device->memory[kind], kind));
    }
    json_sort_by(list, "peak_bytes");
    return list;
}

static json_t *describe_memory_by_zone(const struct process_stats *stats, uint32_t id)
{
    json_t *list = json_array();
    const struct memory_use *use;
    map_each (use, &stats->memory_zones) {
        uint64_t key = map_key_of(use);
        if (key >> 32 != id || !use->peak)
            continue;
        json_t *item = describe_use(use, (uint8_t)key);
        json_object_set_new(item, "path",
                            json_zone_path(stats->report, stats->report_zones[(uint32_t)key >> KIND_BITS]));
        json_array_append_new(list, item);
    }
    json_sort_by(list, "peak_bytes");
    return list;
}

static json_t *describe(const struct process_stats *stats, uint32_t id, const struct device *device)
{
    static const char *const keys[][2] = {[GPU_KERNEL] = {"kernels", "kernel_ns"},
                                          [GPU_COPY] = {"copies", "copy_ns"},
                                          [GPU_MEMSET] = {"memsets", "memset_ns"}};
    const struct process *process = stats->process;
    const struct device_work *work = &device->work;
    bool measured = has_gpu_data(process) || work->last_ns;
    uint64_t span_ns = (uint64_t)work->last_ns - work->first_ns;
    json_t *properties = describe_device(process, id);
    const char *given_name = dictionary_fact(process->dictionary, FACT_DEVICE_NAME, id);
    json_t *item = json_pack("{sI sI ss? so so so}", "id", (json_int_t)id, "pid", (json_int_t)process->pid, "name",
                             given_name ? given_name : json_string_value(json_object_get(properties, "name")),
                             "properties", properties, "busy_ns", json_measured(measured, work->busy_ns), "idle_ns",
                             json_measured(measured, span_ns - MIN(span_ns, work->busy_ns)));
    for (size_t kind = 0; kind < COUNT_OF(keys); kind++) {
        json_object_set_new(item, keys[kind][0], json_measured(measured, work->operations[kind]));
        json_object_set_new(item, keys[kind][1], json_measured(measured, work->ns[kind]));
    }
    json_object_set_new(item, "unattributed_ns", json_measured(measured, work->unattributed_ns));
    json_object_set_new(item, "zones", describe_zones(stats, id));
    json_object_set_new(item, "memory", describe_memory(device));
    json_object_set_new(item, "memory_by_zone", describe_memory_by_zone(stats, id));
    return item;
}

static int compare_ids(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

void devices_describe(struct process_stats *stats)
{
    array_each (fact, &stats->process->dictionary->facts) {
        if (fact->subject == FACT_DEVICE)
            find_device(stats, fact->key);
    }
    ARRAY(uint32_t) ids = {0};
    const struct device *device;
    map_each (device, &stats->devices)
        *array_push(&ids) = map_key_of(device);
    array_sort(&ids, compare_ids);
    array_each (id, &ids) {
        device = map_find(&stats->devices, *id);
        if (device)
            json_array_append_new(stats->report->devices, describe(stats, *id, device));
    }
    array_free(&ids);
}
