#include "core/import/gpu_stream.h"

static int compare_work(const void *left, const void *right)
{
    return COMPARE((int64_t)((const struct gpu_work *)left)->begin_tick,
                   (int64_t)((const struct gpu_work *)right)->begin_tick);
}

static int compare_memory(const void *left, const void *right)
{
    const struct gpu_memory *a = left, *b = right;
    return a->tick != b->tick ? COMPARE((int64_t)a->tick, (int64_t)b->tick) : COMPARE(a->is_release, b->is_release);
}

void import_sort_gpu_records(struct imported_process *process)
{
    const struct gpu_work *work = process->gpu_work.items;
    size_t sorted = 1;
    while (sorted < process->gpu_work.count && compare_work(&work[sorted - 1], &work[sorted]) <= 0)
        sorted++;
    if (sorted < process->gpu_work.count)
        array_sort(&process->gpu_work, compare_work);
    array_sort(&process->gpu_memory, compare_memory);
}

static void use_device(struct imported_process *process, uint32_t device)
{
    (void)map_add(&process->devices, device, 0);
}

void import_write_gpu_stream(struct import *import, struct imported_process *process, int64_t until_ns)
{
    struct store *store = process->store;
    struct store_stream *stream = store_stream(store, GPU_STREAM_TID);
    imported_readings none = {0}, *hardware = process->observed ? &process->observed->of_hardware : &none;
    size_t works = 0, changes = 0, readings = 0;
    for (;;) {
        int64_t work_ns =
            works < process->gpu_work.count ? (int64_t)process->gpu_work.items[works].begin_tick : INT64_MAX;
        int64_t change_ns =
            changes < process->gpu_memory.count ? (int64_t)process->gpu_memory.items[changes].tick : INT64_MAX;
        int64_t reading_ns = readings < hardware->count ? hardware->items[readings].ns : INT64_MAX;
        int64_t ns = MIN(MIN(work_ns, change_ns), reading_ns);
        if (ns >= until_ns)
            break;
        uint64_t tick = store_tick(store, ns);
        if (ns == reading_ns) {
            struct imported_reading *reading = &hardware->items[readings++];
            memcpy(reading->body, &tick, sizeof tick);
            store_record(stream, RECORD_HARDWARE_COUNTERS, 0, tick, reading->body, reading->size);
        } else if (ns == work_ns) {
            struct gpu_work *work = &process->gpu_work.items[works++];
            work->begin_tick = tick;
            work->kernel = import_store_name(import, process, work->kernel);
            store_record(stream, RECORD_GPU_WORK, 0, tick, work, size_less_zeroes(work, sizeof *work));
            use_device(process, work->device);
        } else {
            struct gpu_memory *memory = &process->gpu_memory.items[changes++];
            memory->tick = tick;
            store_record(stream, RECORD_GPU_MEMORY, 0, tick, memory, sizeof *memory);
            use_device(process, memory->device);
        }
    }
    process->has_gpu_work |= works > 0;
    process->next_work -= MIN(process->next_work, works);
    array_drop_first(&process->gpu_work, works);
    array_drop_first(&process->gpu_memory, changes);
    array_drop_first(hardware, readings);
}
