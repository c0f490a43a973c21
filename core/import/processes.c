#include "core/import/processes.h"

#include "core/control.h"
#include "core/import/facts.h"
#include "core/import/gpu_owners.h"
#include "core/import/rocm_slices.h"
#include "core/import/samples.h"
#include "core/import/streams.h"
#include "core/import/untimed.h"
#include "core/import/xla.h"
#include "core/log.h"
#include "core/read/describe.h"

#include <inttypes.h>

/* The process that an item of "otherData" describes, or NULL. */
static struct imported_process *find_process(const struct import *import, const json_t *description)
{
    struct imported_process **process = map_find(&import->processes_by_key, field_count(description, "trace_pid"));
    return process && json_object_get(description, "trace_pid") ? *process : NULL;
}

static int64_t field_time(const json_t *object, const char *key)
{
    return (int64_t)MIN(field_count(object, key), (uint64_t)TIME_LIMIT_NS);
}

static void restore_identity(struct import *import, struct imported_process *process, const json_t *description)
{
    process->description = description;
    process->is_only_observed = json_is_true(json_object_get(description, "only_observed"));
    process->has_events = !process->is_only_observed || import_has_companion(process);
    if (json_object_get(description, "reset_ns")) {
        struct imported_thread *main_thread =
            import_thread(import, process, VALUE_OF_ID(field_count(description, "trace_pid")));
        *long_array_push(&main_thread->items) =
            (struct item){.begin_ns = field_time(description, "reset_ns"), .kind = ITEM_RESET};
    }
    uint32_t pid = field_count(description, "pid");
    array_each (thread, &process->threads) {
        if ((*thread)->tid == process->pid && pid)
            (*thread)->tid = pid;
        if (process->is_only_observed) /* all its events are marks from outside */
            (*thread)->tid = CONTROL_TID;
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
    else if (field_time(description, "retired_until_ns"))
        log_warn("%s holds only the end of its run: earlier samples were retired", import->path);
}

/* zprof's own traces say who each process was, and which GPU tracks are whose. */
static void read_descriptions(struct import *import)
{
    size_t index, gpu_index;
    const json_t *description, *gpu_track;
    json_array_foreach (json_object_get(json_object_get(import->header, "otherData"), "processes"), index,
                        description) {
        struct imported_process *process = find_process(import, description);
        if (!process)
            continue;
        restore_identity(import, process, description);
        json_array_foreach (json_object_get(description, "gpu_tracks"), gpu_index, gpu_track) {
            struct imported_process *gpu = find_process(import, gpu_track);
            if (gpu) {
                gpu->owner = process;
                gpu->device = field_count(gpu_track, "device");
            }
        }
    }
}

/* Sets first_ns to the process's begin, which is before any event, and last_ns to its end. */
static void settle_extent(struct imported_process *process)
{
    const json_t *description = process->description;
    process->first_ns = process->first_ns == INT64_MAX ? TIME_LIMIT_NS : process->first_ns - 1;
    if (description)
        process->first_ns = MIN(process->first_ns + 1,
                                MAX(field_time(description, "begin_ns"), field_time(description, "retired_until_ns")));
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
    import_open_store(import, process, epoch_ns);
    struct store *store = process->store, *companion = NULL;
    if (import_has_companion(process)) {
        companion = process->is_only_observed ? NULL : store_in_memory(process->pid, process->first_ns, epoch_ns);
        import_write_companion(companion ? companion : store, process->observed);
    }
    import_write_streams(import, process, INT64_MAX);
    import_write_facts(import, process);
    import_free_events(process);
    process->store = NULL;

    process->losses[LOSS_NAMES_CUT] += import->names.cut;
    process->losses[LOSS_NAMES_UNSTORED] += import->names.unstored;
    import->names.cut = import->names.unstored = 0;
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        store_count_loss(store, loss, process->losses[loss]);
    /* A range's end may have moved a nanosecond past the last event. */
    int64_t end_ns = process->last_ns + (!process->description && process->threads.count);
    struct recording *recording = recording_adopt(import->path, store_take_image(store, end_ns));
    restore_ending(recording, process->description);
    recording->closed_ticks = process->uncaptured_ns ?: field_time(process->description, "uncaptured_ns");
    if (companion)
        recording->companion = recording_adopt(import->path, store_take_image(companion, end_ns));
    /* A companion's own ending is the sampler's. The process's is among its facts. */
    struct recording *samples = process->is_only_observed ? recording : recording->companion;
    if (samples)
        samples->ending = json_is_true(json_object_get(process->description, "sampler_died")) ? ENDING_DIED
                          : samples->ending == ENDING_DIED                                    ? ENDING_EXITED
                                                                                              : samples->ending;
    return recording;
}

/* JAX saves its events in two files, and people keep a trace beside its gzip. zprof's own say who their processes
 * are, so those are compared later, with recordings too. */
static bool is_repeated(const struct import *import, const struct imported_process *process, struct imports *imports)
{
    const char *host = field_text(import->header, "host_name");
    const uint64_t traits[] = {process->fingerprint, process->pid, field_count(import->header, "baseTimeNanoseconds"),
                               field_count(json_object_get(import->header, "distributedInfo"), "rank")};
    uint64_t key = hash_bytes(traits, sizeof traits, hash_bytes(host, strlen(host), 0));
    size_t *earlier = map_add(imports->by_events, key, sizeof *earlier);
    if (*earlier)
        log_info("%s repeats the events of %s; counting them once", import->path,
                 imports->recordings->items[*earlier - 1]->path);
    else
        *earlier = imports->recordings->count + 1;
    return *earlier <= imports->recordings->count;
}

/* zprof's own processes count against none, since it must read whatever it writes. */
static bool is_within_limits(const struct import *import)
{
    size_t processes = 0, threads = 0;
    array_each (process, &import->processes) {
        bool is_foreign = !((*process)->owner ?: *process)->description;
        processes += is_foreign;
        threads += is_foreign ? (*process)->threads.count : 0;
    }
    const char *fault = import_count_fault(processes, threads);
    if (fault)
        log_warn("%s: %s", import->path, fault);
    return !fault;
}

bool import_write_recordings(struct import *import, struct imports *imports)
{
    read_descriptions(import);
    if (!is_within_limits(import))
        return false;
    import_convert_xla(import);
    import_give_gpus_to_owners(import);
    import_drop_untimed(import);
    int64_t first_ns = INT64_MAX, last_ns = INT64_MIN;
    array_each (process, &import->processes) {
        if ((*process)->joins_by_order)
            import_join_rocprof(import, *process);
        if (import_has_companion(*process) && !(*process)->description)
            import_finish_samples(import, *process);
        if (!(*process)->has_events)
            continue;
        settle_extent(*process);
        first_ns = MIN(first_ns, (*process)->first_ns);
        last_ns = MAX(last_ns, (*process)->last_ns);
    }
    if (first_ns == INT64_MAX) {
        bool is_own = json_object_get(json_object_get(import->header, "otherData"), "processes");
        log_warn("%s: this trace holds no zones, marks, counters or GPU work%s", import->path,
                 is_own ? "; an earlier zprof wrote it, and left its samples only as a drawing" : "");
        return is_own; /* a launcher's, which must not stop the reading of its ranks' */
    }
    int64_t epoch_ns = field_time(import->header, "baseTimeNanoseconds");
    if (!epoch_ns && first_ns < BASELESS_EPOCH_NS * 3650)
        epoch_ns = BASELESS_EPOCH_NS;
    if (epoch_ns + first_ns < 0 || last_ns >= TIME_LIMIT_NS - epoch_ns - 2) {
        log_warn("%s: its times are out of range; \"ts\" must be in microseconds", import->path);
        return false;
    }
    array_each (each, &import->processes) {
        struct imported_process *process = *each;
        if (!process->has_events || (!process->description && is_repeated(import, process, imports)))
            continue;
        struct recording *recording = write_recording(import, process, epoch_ns);
        *array_push(imports->recordings) = recording;
    }
    return true;
}
