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
    extra_zones_each (extra, stats, notes)
        add_to_zone(stats, event, extra->zone);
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

static void describe_zones(const struct process_stats *stats, uint32_t id, struct report_device *device)
{
    struct report *report = stats->report;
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
    for (uint32_t zone = 1; zone < count; zone++) {
        if (!nested[zone].operations)
            continue;
        struct report_device_zone *row = list_add_new(report->arena, &device->zones, report_device_zone);
        row->path = report_zone_path(report, zone);
        row->gpu_ns = (double)nested[zone].gpu_ns;
        row->operations = (double)nested[zone].operations;
    }
    free(nested);
    list_sort(&device->zones, gpu_ns);
}

static struct report_memory_use *describe_use(struct arena *arena, const struct memory_use *use, enum memory_kind kind)
{
    struct report_memory_use *row = row_new(arena, report_memory_use);
    row->kind = memory_kind_names[kind];
    row->allocations = (double)use->allocations;
    row->allocated_bytes = (double)use->allocated;
    row->peak_bytes = (double)use->peak;
    row->in_use_bytes = (double)use->in_use;
    return row;
}

static void describe_memory(const struct process_stats *stats, uint32_t id, const struct device *device,
                            struct report_device *row)
{
    struct arena *arena = stats->report->arena;
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        if (device->memory[kind].peak)
            list_add(arena, &row->memory, describe_use(arena, &device->memory[kind], kind));
    }
    const struct memory_use *use;
    map_each (use, &stats->memory_zones) {
        uint64_t key = map_key_of(use);
        if (key >> 32 == id && use->peak)
            list_add(arena, &row->memory_by_zone, describe_use(arena, use, (uint8_t)key))->path =
                report_zone_path(stats->report, stats->report_zones[(uint32_t)key >> KIND_BITS]);
    }
    list_sort(&row->memory, peak_bytes);
    list_sort(&row->memory_by_zone, peak_bytes);
}

/* The run lists each model once, in order. */
static void note_model(struct report *report, const char *model)
{
    text_list *models = &report->data->run.hardware.gpus;
    size_t place = 0;
    while (place < models->count && strcmp(model, models->items[place]) > 0)
        place++;
    if (place < models->count && strcmp(model, models->items[place]) == 0)
        return;
    list_add(report->arena, models, arena_text(report->arena, model));
    list_move(models, models->count - 1, place);
}

static void describe(const struct process_stats *stats, uint32_t id, const struct device *device)
{
    struct report *report = stats->report;
    const struct process *process = stats->process;
    struct report_device *row = list_add_new(report->arena, &report->data->devices, report_device);
    json_t *properties = describe_device(process, id);
    const char *model = json_string_value(json_object_get(properties, "name"));
    if (model)
        note_model(report, model);
    row->id = id;
    row->pid = process->pid;
    row->rank = measured(process->rank >= 0, process->rank);
    row->name = arena_text(report->arena, dictionary_fact(process->dictionary, FACT_DEVICE_NAME, id) ?: model);
    row->properties = arena_take(report->arena, memory_checked(json_dumps(properties, JSON_COMPACT)));
    json_decref(properties);
    describe_zones(stats, id, row);
    describe_memory(stats, id, device, row);

    const struct device_work *work = &device->work;
    if (!has_gpu_data(process) && !work->last_ns)
        return;
    uint64_t span_ns = (uint64_t)work->last_ns - work->first_ns;
    row->busy_ns = (double)work->busy_ns;
    row->idle_ns = (double)(span_ns - MIN(span_ns, work->busy_ns));
    row->kernels = (double)work->operations[GPU_KERNEL];
    row->kernel_ns = (double)work->ns[GPU_KERNEL];
    row->copies = (double)work->operations[GPU_COPY];
    row->copy_ns = (double)work->ns[GPU_COPY];
    row->memsets = (double)work->operations[GPU_MEMSET];
    row->memset_ns = (double)work->ns[GPU_MEMSET];
    row->unattributed_ns = (double)work->unattributed_ns;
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
            describe(stats, *id, device);
    }
    array_free(&ids);
}
