#include "core/import/gpu_owners.h"

#include "core/call_kinds.h"

#define MOST_VOTES 64

/* A process that makes CUDA calls. Most traces have one, and a merge of ranks has several. */
struct launcher {
    struct imported_process *process;
    size_t place;      /* among the import's processes */
    struct map begins; /* of its launches, by correlation */
};

struct launchers {
    ARRAY(struct launcher) all;
    struct map by_correlation; /* the process, or NULL if several use the id */
};

static void index_launches(const struct import *import, struct launchers *launchers, struct launcher *launcher)
{
    array_each (thread, &launcher->process->threads) {
        array_each (item, &(*thread)->items) {
            struct cuda_call call = import_call_of(import, item);
            if (!call.correlation || !call_kind_has(call.kind, CALL_QUEUES_WORK))
                continue;
            *(int64_t *)map_add(&launcher->begins, call.correlation, sizeof(int64_t)) = item->begin_ns;
            struct imported_process **user = map_find(&launchers->by_correlation, call.correlation);
            if (!user)
                *(void **)map_add(&launchers->by_correlation, call.correlation, sizeof(void *)) = launcher->process;
            else if (*user != launcher->process)
                *user = NULL;
        }
    }
}

static struct launchers find_launchers(const struct import *import)
{
    struct launchers launchers = {0};
    array_each (process, &import->processes) {
        if ((*process)->has_calls && !(*process)->description && !(*process)->owner)
            *array_push(&launchers.all) = (struct launcher){*process, process - import->processes.items, {0}};
    }
    for (size_t index = 0; launchers.all.count > 1 && index < launchers.all.count; index++)
        index_launches(import, &launchers, &launchers.all.items[index]);
    return launchers;
}

/* How much of the GPU's work the process could have launched. */
static size_t count_votes(const struct launcher *launcher, const struct imported_process *gpu)
{
    size_t votes = 0;
    for (size_t index = 0; index < gpu->gpu_work.count; index += gpu->gpu_work.count / MOST_VOTES + 1) {
        const struct gpu_work *work = &gpu->gpu_work.items[index];
        const int64_t *begin_ns = map_find(&launcher->begins, work->correlation);
        votes += begin_ns && *begin_ns <= (int64_t)work->begin_tick;
    }
    return votes;
}

/* Ranks often use the same ids at nearly the same times. A merge then still has each rank's GPU after its process. */
static struct imported_process *guess_owner(const struct import *import, const struct launchers *launchers,
                                            size_t place)
{
    struct imported_process *gpu = import->processes.items[place], *owner = NULL;
    size_t most = 0;
    if (gpu->has_calls || gpu->description)
        return gpu;
    array_each (launcher, &launchers->all) {
        size_t votes = count_votes(launcher, gpu);
        if (!owner || votes > most || (votes == most && launcher->place < place))
            owner = launcher->process;
        most = MAX(most, votes);
    }
    array_each (process, &import->processes)
        owner = !owner && (*process)->has_events ? *process : owner;
    return owner ?: gpu;
}

static void widen(struct imported_process *process, int64_t first_ns, int64_t last_ns)
{
    process->first_ns = MIN(process->first_ns, first_ns);
    process->last_ns = MAX(process->last_ns, last_ns);
}

/* Ranks that each see one GPU all call it 0, so a merge may draw their work together. Returns whether it has moved. */
static bool move_to_launcher(const struct launchers *launchers, const struct imported_process *gpu,
                             const struct gpu_work *work)
{
    struct imported_process **launcher = map_find(&launchers->by_correlation, work->correlation);
    if (!launcher || !*launcher || *launcher == gpu->owner)
        return false;
    *long_array_push(&(*launcher)->gpu_work) = *work;
    widen(*launcher, (int64_t)work->begin_tick, (int64_t)(work->begin_tick + work->duration_ns));
    return true;
}

static void hand_over(struct imported_process *gpu, struct imported_process *owner)
{
    if (owner->gpu_work.count < gpu->gpu_work.count) {
        __auto_type shorter = owner->gpu_work;
        owner->gpu_work = gpu->gpu_work;
        gpu->gpu_work = shorter;
    }
    array_each (work, &gpu->gpu_work)
        *long_array_push(&owner->gpu_work) = *work;
    array_each (memory, &gpu->gpu_memory) {
        memory->device = gpu->device;
        *long_array_push(&owner->gpu_memory) = *memory;
    }
    array_free(&gpu->gpu_work);
    array_free(&gpu->gpu_memory);
    owner->fingerprint += gpu->fingerprint;
    widen(owner, gpu->first_ns, gpu->last_ns);
}

void import_give_gpus_to_owners(struct import *import)
{
    struct launchers launchers = find_launchers(import);
    for (size_t place = 0; place < import->processes.count; place++) {
        struct imported_process *gpu = import->processes.items[place];
        if (!gpu->gpu_work.count && !gpu->gpu_memory.count)
            continue;
        gpu->owner = gpu->owner ?: guess_owner(import, &launchers, place);
        gpu->owner->has_events = true;
        if (gpu->owner == gpu)
            continue;
        if (launchers.by_correlation.count && !gpu->owner->description)
            array_keep_if(work, &gpu->gpu_work, !move_to_launcher(&launchers, gpu, work));
        hand_over(gpu, gpu->owner);
    }
    array_each (launcher, &launchers.all)
        map_free(&launcher->begins);
    array_free(&launchers.all);
    map_free(&launchers.by_correlation);
}
