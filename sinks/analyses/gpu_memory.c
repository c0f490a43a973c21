/* The zones and lines that hold each GPU's memory at its peak, and when an allocation fails. */
#include "core/auto.h"
#include "sinks/labels/site_names.h"
#include "sinks/report/analysis.h"
#include "sinks/tables/holdings.h"

#define HOLDERS_MAX 100000
#define HOLDERS_LISTED 50
#define TENSORS_MAX 4000000
#define GPUS_LISTED 64
#define CUDA_OUT_OF_MEMORY 2 /* in the runtime and the driver alike */

/* Where there are tensors, CUDA's allocations are only the blocks that they are cut from. */
enum source { BY_CALLS, BY_TENSORS };

struct use {
    struct peak peak;
    double allocated, reserved, most_reserved;
    struct {
        uint64_t place, frame;
        double wanted, allocated, reserved;
        uint8_t has_happened, was_survived;
    } failure;
};

/* One GPU's memory, by one source. */
struct pool {
    struct use use;
    struct sum_table holders; /* of struct holding, by zone, and site or line */
};

struct tensor {
    uint64_t place;
    double bytes;
};

struct gpu_follower {
    struct follower follower;
    struct map pools;   /* by source and device */
    struct map tensors; /* by address */
    uint32_t last_device;
};

static struct pool *pool_of(struct gpu_follower *own, enum source source, uint32_t device)
{
    struct pool *pool = map_add(&own->pools, key_of_pair(source, MIN(device, DEVICES_MAX)), sizeof *pool);
    pool->holders.type = holding_type();
    pool->holders.limit = HOLDERS_MAX;
    return pool;
}

static void hold(struct pool *pool, uint64_t place, double bytes)
{
    holding_add(sum_table_at(&pool->holders, place), &pool->use.peak, bytes);
    pool->use.failure.was_survived |= bytes >= pool->use.failure.wanted;
}

static void fail(struct gpu_follower *own, struct pool *pool, uint64_t place, double wanted)
{
    struct use *use = &pool->use;
    holdings_remember(&pool->holders);
    use->failure = (typeof(use->failure)){
        place, own->follower.stats->frames.current, wanted, use->allocated, use->reserved, .has_happened = true};
}

/* --- CUDA's own allocations --- */

static uint64_t place_of_call(const struct process_stats *stats, const struct span_notes *notes)
{
    return key_of_pair(zone_of(stats, notes), notes->site);
}

static void take_allocation(struct sink *sink, const struct memory_event *event)
{
    struct gpu_follower *own = (struct gpu_follower *)sink;
    if (event->memory.kind != MEMORY_DEVICE || event->ns >= own->follower.stats->until_ns)
        return;
    struct pool *pool = pool_of(own, BY_CALLS, own->last_device = event->memory.device);
    double bytes = (double)event->memory.bytes;
    hold(pool, place_of_call(own->follower.stats, (const struct span_notes *)&event->notes),
         event->memory.is_release ? -bytes : bytes);
    peak_note(&pool->use.peak, pool->use.allocated = (double)event->in_use);
}

static void call_failed(struct follower *follower, struct span *span)
{
    struct gpu_follower *own = (struct gpu_follower *)follower;
    if (span->kind == SPAN_CALL && span->call.kind == CALL_ALLOCATE && span->result == CUDA_OUT_OF_MEMORY &&
        !strstr(dictionary_text(follower->stats->process->dictionary, span->label.text), "Host") &&
        span->end_ns < follower->stats->until_ns)
        fail(own, pool_of(own, BY_CALLS, own->last_device), place_of_call(follower->stats, notes_of(span)),
             measured(span->call.flags & CALL_HAS_BYTES, (double)span->call.bytes));
}

/* --- PyTorch's tensors --- */

static double number_of(struct payload value)
{
    double number = value.type == PAYLOAD_SIGNED     ? (double)value.as_signed
                    : value.type == PAYLOAD_UNSIGNED ? (double)value.as_unsigned
                    : value.type == PAYLOAD_REAL     ? value.as_real
                                                     : 0;
    return fabs(number) < 0x1p62 ? round(number) : 0;
}

static void move_tensor(struct gpu_follower *own, struct pool *pool, uint64_t address, struct tensor tensor)
{
    const struct tensor *old = map_find(&own->tensors, address);
    if (old) {
        hold(pool, old->place, -old->bytes);
        map_remove(&own->tensors, address);
    }
    if (tensor.bytes > 0 && own->tensors.count < TENSORS_MAX) {
        hold(pool, tensor.place, tensor.bytes);
        *(struct tensor *)map_add(&own->tensors, address, sizeof tensor) = tensor;
    }
}

static void take_mark(struct sink *sink, const struct thread_view *thread, int64_t ns, struct label label,
                      struct payload payload, const struct arguments *arguments)
{
    (void)payload;
    static const char keys[TENSOR_KEYS][16] = TENSOR_KEY_NAMES;
    struct gpu_follower *own = (struct gpu_follower *)sink;
    const struct process_stats *stats = own->follower.stats;
    const char *name = arguments ? dictionary_text(stats->process->dictionary, label.text) : "";
    bool has_failed = strcmp(name, TENSOR_FAILURE_MARK) == 0;
    if ((!has_failed && strcmp(name, TENSOR_MARK) != 0) || ns >= stats->until_ns)
        return;
    struct payload values[TENSOR_KEYS];
    for (enum tensor_key key = 0; key < TENSOR_KEYS; key++)
        values[key] = *(arguments_find(arguments, stats->process->dictionary, keys[key]) ?: &(struct payload){0});
    if (number_of(values[TENSOR_DEVICE_TYPE]) == TENSOR_ON_CPU)
        return;
    struct pool *pool =
        pool_of(own, BY_TENSORS, (uint32_t)fmin(fmax(number_of(values[TENSOR_DEVICE]), 0), DEVICES_MAX));
    uint32_t zone =
        thread->stack.count ? zone_of(stats, notes_of(&thread->stack.items[thread->stack.count - 1])) : WHOLE_RUN;
    struct tensor tensor = {
        key_of_pair(zone, values[TENSOR_LINE].type == PAYLOAD_TEXT ? values[TENSOR_LINE].as_unsigned : 0),
        number_of(values[TENSOR_BYTES])};
    struct use *use = &pool->use;
    use->allocated = fmax(number_of(values[TENSOR_ALLOCATED]), 0);
    use->reserved = fmax(number_of(values[TENSOR_RESERVED]), 0);
    use->most_reserved = fmax(use->most_reserved, use->reserved);
    if (has_failed)
        fail(own, pool, tensor.place, fmax(tensor.bytes, 0));
    else if (values[TENSOR_ADDRESS].type)
        move_tensor(own, pool, values[TENSOR_ADDRESS].as_unsigned, tensor);
    peak_note(&use->peak, use->allocated);
}

/* --- The rows --- */

struct describing {
    struct process_stats *stats;
    struct site_resolver *resolver;
    enum source source;
};

static struct report_gpu_holder describe_place(const struct describing *how, uint64_t place, double bytes)
{
    struct process_stats *stats = how->stats;
    struct report *report = stats->report;
    uint32_t zone = place >> 32 < stats->tables.zones.rows.count ? place >> 32 : WHOLE_RUN;
    name_id id = (name_id)place;
    const struct report_site *site =
        how->source == BY_CALLS ? site_describe(how->resolver, id, report->arena, &report->described_sites) : NULL;
    const char *text = site ? site->text
                       : how->source == BY_TENSORS && id
                           ? arena_text(report->arena, dictionary_text(stats->process->dictionary, id))
                           : no_text;
    return (struct report_gpu_holder){true, report_zone_path(report, stats->report_zones[zone]), text, round(bytes)};
}

static uint64_t key_of_holder(const void *row)
{
    const struct report_gpu_holder *holder = row;
    return hash_texts(&holder->zone, hash_text(holder->site, 0));
}

/* Returns how much they hold in all. */
static double list_holders(const struct describing *how, const struct pool *pool, bool at_failure,
                           report_gpu_holder_list *list)
{
    struct arena *arena = how->stats->report->arena;
    const struct holding *row;
    sum_table_each (row, &pool->holders) {
        double bytes = at_failure ? row->newer : holding_at_peak(row, &pool->use.peak);
        if (bytes > 0)
            *list_add_new(arena, list, report_gpu_holder) = describe_place(how, map_key_of(row), bytes);
    }
    list_group(arena, list, report_gpu_holder, key_of_holder);
    list_sort(list, bytes);
    double total = list_total(list, bytes);
    list->count = MIN(list->count, HOLDERS_LISTED);
    return total;
}

static void describe_pool(const struct describing *how, const struct pool *pool)
{
    const struct process *process = how->stats->process;
    struct report *report = how->stats->report;
    const struct use *use = &pool->use;
    bool has_tensors = how->source == BY_TENSORS;
    struct report_gpu_memory *row = list_add_new(report->arena, &report->data->memory.gpu, report_gpu_memory);
    report->data->memory.exists = true;
    row->device = (uint32_t)map_key_of(pool);
    row->pid = process->pid;
    row->rank = measured(process->rank >= 0, process->rank);
    row->source = has_tensors ? "tensors" : "allocations";
    row->peak_allocated_bytes = use->peak.bytes;
    row->peak_reserved_bytes = measured(has_tensors, use->most_reserved);
    row->unexplained_bytes = fmax(use->peak.bytes - list_holders(how, pool, false, &row->at_peak), 0);
    if (!use->failure.has_happened)
        return;
    struct report_gpu_holder place = describe_place(how, use->failure.place, 0);
    bool has_ended_badly = process->status > 0 || process->ending == ENDING_DIED;
    row->failure = (struct report_gpu_failure){true,
                                               use->failure.wanted,
                                               use->failure.allocated,
                                               measured(has_tensors, use->failure.reserved),
                                               measured(use->failure.frame, (double)use->failure.frame),
                                               place.zone,
                                               place.site,
                                               .was_fatal = has_ended_badly && !use->failure.was_survived};
    list_holders(how, pool, true, &row->failure.held);
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct gpu_follower *own = (struct gpu_follower *)sink;
    struct describing how = {own->follower.stats,
                             .resolver = own->pools.count ? site_resolver_new(process->dictionary) : NULL};
    for (uint32_t device = 0; own->pools.count && device <= DEVICES_MAX; device++) {
        const struct pool *pool = map_find(&own->pools, key_of_pair(BY_TENSORS, device));
        how.source = pool ? BY_TENSORS : BY_CALLS;
        if ((pool = map_find(&own->pools, key_of_pair(how.source, device))))
            describe_pool(&how, pool);
    }
    site_resolver_free(how.resolver);
}

static void archive(struct sink *sink, struct archive *archive)
{
    struct gpu_follower *own = (struct gpu_follower *)sink;
    const struct pool *saved = NULL;
    for (size_t count = archive_count(archive, own->pools.count); count && !archive->failed; count--) {
        uint64_t key = archive->loading ? 0 : map_key_of(saved = map_next(&own->pools, saved));
        archive_value(archive, key);
        struct pool *pool = archive->loading ? pool_of(own, key >> 32 ? BY_TENSORS : BY_CALLS, (uint32_t)key)
                                             : map_find(&own->pools, key);
        archive_struct(archive, pool->use);
        sums_archive(archive, &pool->holders.rows, pool->holders.type, NULL);
    }
    archive_map(archive, &own->tensors, sizeof(struct tensor));
    archive_value(archive, own->last_device);
}

static void close_follower(struct sink *sink)
{
    struct gpu_follower *own = (struct gpu_follower *)sink;
    struct pool *pool;
    map_each (pool, &own->pools)
        map_free(&pool->holders.rows);
    map_free(&own->pools);
    map_free(&own->tensors);
}

static struct follower *follow(const struct process_stats *stats)
{
    (void)stats;
    struct gpu_follower *own = memory_new(sizeof *own);
    own->follower.sink = (struct sink){.mark = take_mark,
                                       .gpu_memory = take_allocation,
                                       .archive = archive,
                                       .process_end = process_end,
                                       .close = close_follower};
    own->follower.call_failed = call_failed;
    return &own->follower;
}

static void describe(void *state, struct report *report)
{
    (void)state;
    report_gpu_memory_list *gpus = &report->data->memory.gpu;
    list_sort(gpus, peak_allocated_bytes);
    list_sort(gpus, failure.allocated_bytes);
    gpus->count = MIN(gpus->count, GPUS_LISTED);
}

REPORT_ANALYSIS(.stage = 28, .tag = "gmem", .version = 1, .follow = follow, .describe = describe);
