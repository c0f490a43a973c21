/* Finds a trace's processes and their GPUs, and writes a recording for each. */
#include "core/files.h"
#include "core/log.h"
#include "core/read/timebase.h"
#include "core/settings.h"
#include "scripts/cli/import/model.h"
#include "sinks/describe.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NO_GPU_ACTIVITY "the trace holds no GPU activity"
/* Where times start in a trace that has no base, so that negative ones fit. */
#define BASELESS_EPOCH_NS (86400 * NS_PER_SECOND)

static struct imported_process *find_process(const struct import *import, const json_t *pid)
{
    struct imported_process **process = map_find(&import->processes_by_key, whole_number(pid));
    return process && pid ? *process : NULL;
}

static int64_t field_time(const json_t *object, const char *key)
{
    return (int64_t)MIN(field_count(object, key), (uint64_t)TIME_LIMIT_NS);
}

static void restore_identity(struct import *import, struct imported_process *process, const json_t *description)
{
    process->description = description;
    process->has_events = true;
    if (json_object_get(description, "reset_ns")) {
        struct imported_thread *main_thread = import_thread(import, process, json_object_get(description, "trace_pid"));
        *array_push(&main_thread->items) =
            (struct item){.begin_ns = field_time(description, "reset_ns"), .kind = ITEM_RESET};
    }
    uint32_t pid = field_count(description, "pid");
    array_each (thread, &process->threads) {
        if ((*thread)->tid == process->pid && pid)
            (*thread)->tid = pid;
    }
    process->pid = pid;
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        process->losses[loss] = field_count(description, loss_keys[loss]);
    /* The reader adds these two to the total, and counts missing records afresh. */
    uint64_t gpu_losses = process->losses[LOSS_GPU_DROPPED] + process->losses[LOSS_GPU_BAD_TIMES];
    process->losses[LOSS_DROPPED] -= MIN(gpu_losses, process->losses[LOSS_DROPPED]);
    process->losses[LOSS_GPU_MISSING] = 0;
    if (field_count(description, "retired"))
        log_warn("%s holds only the end of its run: %" PRIu64 " earlier events were retired", import->path,
                 field_count(description, "retired"));
}

/* zprof's own traces say who each process was, and which GPU tracks are whose. */
static void read_descriptions(struct import *import)
{
    size_t index, gpu_index;
    const json_t *description, *gpu_track;
    json_array_foreach (json_object_get(json_object_get(import->header, "otherData"), "processes"), index,
                        description) {
        struct imported_process *process = find_process(import, json_object_get(description, "trace_pid"));
        if (!process)
            continue;
        restore_identity(import, process, description);
        json_array_foreach (json_object_get(description, "gpu_tracks"), gpu_index, gpu_track) {
            struct imported_process *gpu = find_process(import, json_object_get(gpu_track, "trace_pid"));
            if (gpu) {
                gpu->owner = process;
                gpu->device = field_count(gpu_track, "device");
            }
        }
    }
}

/* A profiler that writes Kineto's form sees the GPU work of one process: the one that makes CUDA calls. */
static struct imported_process *guess_gpu_owner(const struct import *import, struct imported_process *gpu)
{
    struct imported_process *owner = NULL;
    array_each (process, &import->processes) {
        if ((*process)->has_events && (!owner || ((*process)->has_calls && !owner->has_calls)))
            owner = *process;
    }
    return gpu->has_calls || gpu->description || !owner ? gpu : owner;
}

static void hand_over_gpu_records(struct imported_process *gpu, struct imported_process *owner)
{
    array_each (work, &gpu->gpu_work)
        *array_push(&owner->gpu_work) = *work;
    array_each (memory, &gpu->gpu_memory) {
        memory->device = gpu->device;
        *array_push(&owner->gpu_memory) = *memory;
    }
    array_free(&gpu->gpu_work);
    array_free(&gpu->gpu_memory);
    owner->first_ns = MIN(owner->first_ns, gpu->first_ns);
    owner->last_ns = MAX(owner->last_ns, gpu->last_ns);
}

static void give_gpus_to_owners(struct import *import)
{
    array_each (each, &import->processes) {
        struct imported_process *gpu = *each;
        if (!gpu->gpu_work.count && !gpu->gpu_memory.count)
            continue;
        if (!gpu->owner)
            gpu->owner = guess_gpu_owner(import, gpu);
        gpu->owner->has_events = true;
        if (gpu->owner != gpu)
            hand_over_gpu_records(gpu, gpu->owner);
    }
}

struct facts {
    struct import *import;
    struct store *store;
};

static void add_fact(const struct facts *facts, enum fact_subject subject, uint64_t key, const char *value)
{
    name_table_fact(store_names(facts->store), subject, key, value);
}

static const char *text_of(const struct import *import, name_id id)
{
    const struct entry *entry = name_table_entry(&import->names, id);
    return entry ? entry->bytes : NULL;
}

static void add_own_facts(const struct facts *facts, const json_t *description)
{
    add_fact(facts, FACT_RUN, RUN_PROGRAM, field_text(description, "program"));
    add_fact(facts, FACT_RUN, RUN_COMMAND, field_text(description, "command"));
    add_fact(facts, FACT_RUN, RUN_HOST, field_text(description, "host"));
    add_fact(facts, FACT_RUN, RUN_GPU, json_string_value(json_object_get(description, "gpu")));
    add_fact(facts, FACT_RUN, RUN_CPU, json_string_value(json_object_get(description, "cpu")));
    const char *key;
    const json_t *value;
    json_object_foreach (json_object_get(description, "metadata"), key, value) {
        name_id key_id = name_table_text(store_names(facts->store), key);
        add_fact(facts, FACT_METADATA, key_id, json_string_value(value));
    }
    size_t index;
    json_array_foreach (json_object_get(description, "gpu_tracks"), index, value)
        add_fact(facts, FACT_DEVICE_NAME, field_count(value, "device"),
                 json_string_value(json_object_get(value, "name")));
    json_object_foreach (json_object_get(description, "settings"), key, value)
        add_fact(facts, FACT_SETTING, setting_find(key), json_string_value(value));
}

static void add_run_facts(const struct facts *facts, const struct imported_process *process)
{
    const json_t *header = facts->import->header;
    const json_t *ranked = process->description ? process->description : json_object_get(header, "distributedInfo");
    if (json_is_number(json_object_get(ranked, "rank")) || *field_text(ranked, "rank")) {
        char *rank = text_format("%" PRIu64, MIN(field_count(ranked, "rank"), INT32_MAX));
        add_fact(facts, FACT_RUN, RUN_RANK, rank);
        free(rank);
    }
    if (process->description) {
        add_own_facts(facts, process->description);
        return;
    }
    add_fact(facts, FACT_RUN, RUN_PROGRAM, text_of(facts->import, process->name));
    add_fact(facts, FACT_RUN, RUN_HOST, json_string_value(json_object_get(header, "host_name")));
    if (process->gpu_work.count || process->has_calls)
        add_fact(facts, FACT_RUN, RUN_GPU, process->gpu_work.count ? GPU_OK : NO_GPU_ACTIVITY);
}

/* A stream that the program named has a track called "NAME (stream 7)". */
static void add_stream_names(const struct facts *facts, const struct imported_process *gpu)
{
    array_each (track, &gpu->threads) {
        const char *name = text_of(facts->import, (*track)->name);
        const char *number = name && (*track)->gpu_stream ? strstr(name, " (stream ") : NULL;
        char *label = number ? text_format("%.*s", (int)(number - name), name) : NULL;
        add_fact(facts, FACT_STREAM_NAME, (*track)->gpu_stream, label);
        free(label);
    }
}

static void add_gpu_facts(const struct facts *facts, const struct imported_process *process)
{
    /* Kineto lists all of the host's devices, used or not. */
    struct map used = {0};
    array_each (work, &process->gpu_work)
        (void)map_add(&used, work->device, 0);
    array_each (memory, &process->gpu_memory)
        (void)map_add(&used, memory->device, 0);
    size_t index;
    const json_t *properties;
    json_array_foreach (json_object_get(facts->import->header, "deviceProperties"), index, properties) {
        char *text = map_find(&used, field_count(properties, "id")) ? json_dumps(properties, JSON_COMPACT) : NULL;
        add_fact(facts, FACT_DEVICE, field_count(properties, "id"), text);
        free(text);
    }
    map_free(&used);
    array_each (gpu, &facts->import->processes) {
        if ((*gpu)->owner == process)
            add_stream_names(facts, *gpu);
    }
}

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

static void write_gpu_stream(struct import *import, struct imported_process *process, struct store *store)
{
    array_sort(&process->gpu_work, compare_work);
    array_sort(&process->gpu_memory, compare_memory);
    struct store_stream *stream = store_stream(store, GPU_STREAM_TID);
    for (size_t works = 0, changes = 0; works < process->gpu_work.count || changes < process->gpu_memory.count;) {
        int64_t work_ns =
            works < process->gpu_work.count ? (int64_t)process->gpu_work.items[works].begin_tick : INT64_MAX;
        int64_t change_ns =
            changes < process->gpu_memory.count ? (int64_t)process->gpu_memory.items[changes].tick : INT64_MAX;
        if (work_ns <= change_ns) {
            struct gpu_work work = process->gpu_work.items[works++];
            work.begin_tick = store_tick(store, work_ns);
            work.kernel = import_store_name(import, store, work.kernel);
            store_record(stream, RECORD_GPU_WORK, 0, work.begin_tick, &work, sizeof work);
        } else {
            struct gpu_memory memory = process->gpu_memory.items[changes++];
            memory.tick = store_tick(store, change_ns);
            store_record(stream, RECORD_GPU_MEMORY, 0, memory.tick, &memory, sizeof memory);
        }
    }
    array_free(&process->gpu_work);
    array_free(&process->gpu_memory);
}

static void write_threads(const struct facts *facts, struct imported_process *process)
{
    array_each (each, &process->threads) {
        struct imported_thread *thread = *each;
        if (!thread->items.count)
            continue;
        char *unnamed = text_format("thread %u", thread->tid);
        const char *name = text_of(facts->import, thread->name);
        add_fact(facts, FACT_THREAD_NAME, thread->tid, name ? name : unnamed);
        free(unnamed);
        import_write_thread(facts->import, process, thread, facts->store);
        array_free(&thread->items);
    }
}

/* Sets first_ns to the process's begin, which is before any event, and last_ns to its end. */
static void settle_extent(struct imported_process *process)
{
    const json_t *description = process->description;
    process->first_ns = process->first_ns == INT64_MAX ? TIME_LIMIT_NS : process->first_ns - 1;
    if (description)
        process->first_ns = MIN(process->first_ns + 1, field_time(description, "begin_ns"));
    process->last_ns = MAX(process->last_ns, process->first_ns);
    /* Unfinished zones end a nanosecond apart, from the process's end on. */
    int64_t end_ns = field_time(description, "end_ns");
    if (description && end_ns + ZONE_MAX_DEPTH >= process->last_ns)
        process->last_ns = MAX(end_ns, process->first_ns);
}

static void restore_ending(struct recording *recording, const json_t *description)
{
    for (enum ending ending = ENDING_EXITED; ending <= ENDING_DIED; ending++) {
        if (strcmp(field_text(description, "ending"), ending_names[ending]) == 0)
            recording->ending = ending;
    }
    if (*field_text(description, "damage"))
        recording_note_damage(recording, "the recording that it came from was");
}

static struct recording *write_recording(struct import *import, struct imported_process *process, int64_t epoch_ns)
{
    import_complete_calls(import, process);
    import_pair_edges(process);
    struct store *store = store_in_memory(process->pid, process->first_ns, epoch_ns);
    const struct facts *facts = &(struct facts){import, store};
    add_run_facts(facts, process);
    add_gpu_facts(facts, process);
    const void *category;
    map_each (category, &import->categories) {
        uint32_t number = map_key_of(category);
        name_id domain = import_store_name(import, store, map_key_of(category) >> 32);
        add_fact(facts, FACT_CATEGORY_NAME, key_of_pair(domain, number), text_of(import, number & ~NAMED_CATEGORY));
    }
    write_threads(facts, process);
    write_gpu_stream(import, process, store);

    process->losses[LOSS_NAMES_CUT] += import->names.cut;
    process->losses[LOSS_NAMES_UNSTORED] += import->names.unstored;
    import->names.cut = import->names.unstored = 0;
    /* A range's end may have moved a nanosecond past the last event. */
    int64_t end_ns = process->last_ns + !process->description;
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        store_count_loss(store, loss, process->losses[loss]);
    struct recording *recording = recording_adopt(import->path, store_take_image(store, end_ns));
    restore_ending(recording, process->description);
    return recording;
}

bool import_write_recordings(struct import *import, recording_list *recordings)
{
    read_descriptions(import);
    give_gpus_to_owners(import);
    int64_t first_ns = INT64_MAX, last_ns = INT64_MIN;
    array_each (process, &import->processes) {
        if (!(*process)->has_events)
            continue;
        settle_extent(*process);
        first_ns = MIN(first_ns, (*process)->first_ns);
        last_ns = MAX(last_ns, (*process)->last_ns);
    }
    if (first_ns == INT64_MAX) {
        log_warn("%s: this trace holds no zones, marks, counters or GPU work", import->path);
        return false;
    }
    int64_t epoch_ns = field_time(import->header, "baseTimeNanoseconds");
    if (!epoch_ns && first_ns < BASELESS_EPOCH_NS * 3650)
        epoch_ns = BASELESS_EPOCH_NS;
    if (epoch_ns + first_ns < 0 || last_ns >= TIME_LIMIT_NS - epoch_ns - 2) {
        log_warn("%s: its times are out of range; \"ts\" must be in microseconds", import->path);
        return false;
    }
    array_each (process, &import->processes) {
        if (!(*process)->has_events)
            continue;
        struct recording *recording = write_recording(import, *process, epoch_ns);
        if (!recording)
            return false;
        *array_push(recordings) = recording;
    }
    return true;
}
