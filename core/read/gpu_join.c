#include "core/read/gpu_join.h"

#define REORDER_RECORDS 32768
#define OVERDUE_MAX 20000
#define ALLOCATIONS_MAX 180000
/* A record stamped before its own launch, by skew between the clocks, waits up to this long for it. */
#define SKEW_NS (20 * NS_PER_MS)
#define FIRST_PAUSE_NS 4000

enum launch_status {
    LAUNCH_AWAITS_RECORD = 1, /* and is counted as missing if none comes */
    LAUNCH_IS_ALIAS = 2,
    LAUNCH_EXPECTS_RECORD = 4, /* a copy or a memset, for which CUDA may find no GPU work necessary */
    LAUNCH_UNANSWERED = LAUNCH_AWAITS_RECORD | LAUNCH_EXPECTS_RECORD,
};

struct allocation {
    uint64_t bytes;
    uint32_t device;
    uint32_t kind;
    uint64_t context;
    struct notes notes;
};

struct stream_end {
    uint64_t own_ns; /* on CUPTI's clock */
    uint64_t shown_ns;
};

static void evict(struct player *player, struct launch *launch)
{
    player->process.losses[LOSS_GPU_MISSING] += launch->status & LAUNCH_AWAITS_RECORD;
    lineage_release(launch->zone);
    *launch = (struct launch){0};
}

static void evict_overdue(struct player *player)
{
    struct launch *launch;
    map_each (launch, &player->gpu.overdue)
        evict(player, launch);
    map_free(&player->gpu.overdue);
}

/* CUPTI withholds a thread's records for as long as it has work running, while other threads may launch any number. */
static void set_aside(struct player *player, struct launch *launch)
{
    if (player->gpu.overdue.count == OVERDUE_MAX)
        evict_overdue(player);
    struct launch *kept = map_add(&player->gpu.overdue, launch->correlation, sizeof *kept);
    evict(player, kept);
    *kept = *launch;
    *launch = (struct launch){0};
}

/* The launch that has this correlation's slot, whichever that is; NULL if none has had it. */
static struct launch *in_slot(const struct gpu_join *gpu, uint32_t correlation)
{
    struct launch *launch = gpu->slots ? &gpu->launches.items[gpu->slots[correlation & gpu->slot_mask]] : NULL;
    return launch && (launch->correlation ^ correlation) % LAUNCH_TABLE_SIZE == 0 ? launch : NULL;
}

static struct launch *add_slot(struct gpu_join *gpu, uint32_t correlation)
{
    uint32_t differing =
        gpu->slots ? gpu->launches.items[gpu->slots[correlation & gpu->slot_mask]].correlation ^ correlation : 1;
    if (!(differing & gpu->slot_mask)) {
        gpu->slot_mask = differing ^ (differing - 1); /* up to the first bit that tells them apart */
        free(gpu->slots);
        gpu->slots = memory_new((gpu->slot_mask + 1) * sizeof *gpu->slots);
        for (size_t index = 0; index < gpu->launches.count; index++)
            gpu->slots[gpu->launches.items[index].correlation & gpu->slot_mask] = index;
    }
    gpu->slots[correlation & gpu->slot_mask] = gpu->launches.count;
    return array_push(&gpu->launches);
}

static struct launch *claim_slot(struct player *player, uint32_t correlation)
{
    struct gpu_join *gpu = &player->gpu;
    struct launch *launch = in_slot(gpu, correlation);
    if (unlikely(!launch))
        launch = add_slot(gpu, correlation);
    if (launch->status & LAUNCH_UNANSWERED && launch->correlation != correlation)
        set_aside(player, launch);
    evict(player, launch);
    launch->correlation = correlation;
    return launch;
}

static struct launch *find_exactly(struct player *player, uint32_t correlation)
{
    struct launch *launch = in_slot(&player->gpu, correlation);
    return correlation && launch && launch->correlation == correlation ? launch : NULL;
}

static struct launch *find_launch(struct player *player, uint32_t correlation)
{
    struct launch *launch = find_exactly(player, correlation);
    if (launch && launch->status & LAUNCH_IS_ALIAS) {
        correlation = launch->alias;
        launch = find_exactly(player, correlation);
    }
    return launch ? launch : map_find(&player->gpu.overdue, correlation);
}

void gpu_note_call_begin(struct player *player, uint32_t tid, const struct span *call, struct lineage *zone)
{
    player->gpu.first_correlation = player->gpu.first_correlation ?: call->call.correlation;
    struct launch *known = find_exactly(player, call->call.correlation);
    if (known && known->begin_ns == call->begin_ns)
        known->status = 0; /* the same call, better described */
    /* A thread that polls while the GPU works would otherwise push out the launches that it waits for. */
    bool is_query = !call_kind_has(call->call.kind, CALL_QUEUES_WORK | CALL_CHANGES_MEMORY);
    const struct launch *holder = in_slot(&player->gpu, call->call.correlation);
    if (is_query && !known && holder && holder->starts_work)
        return;
    struct launch *launch = claim_slot(player, call->call.correlation);
    launch->tid = tid;
    launch->begin_ns = call->begin_ns;
    launch->notes = call->notes;
    launch->zone = lineage_retain(zone);
    launch->kind = call->call.kind;
    launch->span_flags = call->flags;
    launch->starts_work = call_starts_gpu_work(&call->call);
    if (launch->starts_work)
        launch->status = call_kind_has(launch->kind, CALL_MUST_WORK) ? LAUNCH_AWAITS_RECORD : LAUNCH_EXPECTS_RECORD;
}

void gpu_note_call_end(struct player *player, const struct span *call)
{
    struct launch *launch = call->result ? find_exactly(player, call->call.correlation) : NULL;
    if (launch)
        launch->status &= ~LAUNCH_UNANSWERED;
}

void gpu_note_alias(struct player *player, const struct span *call, uint32_t correlation)
{
    if (!correlation || correlation == call->call.correlation)
        return;
    struct launch *alias = claim_slot(player, correlation);
    alias->status = LAUNCH_IS_ALIAS;
    alias->alias = call->call.correlation;
}

static struct waiting_record *waiting_record_new(uint32_t type, size_t size)
{
    struct waiting_record *record = memory_new(MAX(sizeof *record, offsetof(struct waiting_record, body) + size));
    record->type = type;
    record->size = size;
    return record;
}

static bool is_event(uint32_t type)
{
    return type == RECORD_GPU_WORK || type == RECORD_GPU_MEMORY;
}

static void read_ahead(struct player *player)
{
    struct stream_reader *stream = player->gpu.stream;
    size_t most = player->recording->is_in_memory ? 1 : REORDER_RECORDS; /* the importer has sorted them */
    while (player->gpu.waiting.count < most && (stream->cursor.size || cursor_next(&stream->cursor))) {
        struct cursor *cursor = &stream->cursor;
        if (cursor->follows_gap)
            player_count_gap(player, stream);
        if (cursor->type != RECORD_SHORT) {
            size_t size;
            const uint8_t *body = cursor_bytes(cursor, &size);
            struct waiting_record *record = waiting_record_new(cursor->type, size);
            memcpy(&record->body, body, size);
            heap_push(&player->gpu.waiting, record->body.late_tick, record);
            stream->view.events += is_event(cursor->type);
        }
        cursor_next(cursor);
    }
}

bool gpu_next_tick(struct player *player, uint64_t *tick)
{
    if (player->gpu.stream)
        read_ahead(player);
    if (player->gpu.waiting.count)
        *tick = MAX(player->gpu.waiting.items[0].key, player->gpu.paused_until);
    return player->gpu.waiting.count;
}

static uint8_t valid_memory_kind(uint32_t kind)
{
    return kind < MEMORY_KINDS ? kind : MEMORY_UNKNOWN;
}

/* Work that followed other work on its stream still does, after its time is converted or moved past its launch. */
static void place_on_stream(struct player *player, struct gpu_event *event)
{
    const struct gpu_work *work = &event->work;
    struct stream_end *latest =
        map_add(&player->gpu.stream_ends, key_of_pair(work->context, work->stream), sizeof *latest);
    if (work->own_begin_ns && work->own_begin_ns >= latest->own_ns)
        event->begin_ns = MAX(event->begin_ns, (int64_t)MIN(latest->shown_ns, (uint64_t)TIME_LIMIT_NS));
    event->end_ns = event->begin_ns + (int64_t)MIN(work->duration_ns, (uint64_t)TIME_LIMIT_NS / 4);
    if ((uint64_t)event->end_ns > latest->shown_ns)
        *latest = (struct stream_end){work->own_begin_ns + work->duration_ns, event->end_ns};
}

static void play_work(struct player *player, const struct gpu_work *work, struct launch *launch)
{
    struct timebase *timebase = &player->recording->timebase;
    struct gpu_event event = {.work = *work, .begin_ns = timebase_ns(timebase, work->begin_tick), .launch = launch};
    event.work.kind = MIN(work->kind, GPU_MEMSET);
    event.work.direction = work->direction < COPY_DIRECTIONS ? work->direction : COPY_UNKNOWN;
    event.work.source_kind = valid_memory_kind(work->source_kind);
    event.work.destination_kind = valid_memory_kind(work->destination_kind);
    event.work.kernel = MIN(work->kernel, NAME_TABLE_FULL);
    event.begin_ns = MAX(event.begin_ns, launch ? launch->begin_ns + 1 : player->process.begin_ns);
    place_on_stream(player, &event);
    if (launch)
        launch->status &= ~LAUNCH_UNANSWERED;
    player->latest_ns = MAX(player->latest_ns, event.end_ns);
    deliver(player, gpu_work, &event);
    for (struct lineage *zone = launch ? launch->zone : NULL; zone && !zone->has_had_work; zone = zone->parent)
        zone->has_had_work = true;
}

static uint64_t *bytes_in_use(struct player *player, const struct allocation *allocation)
{
    return map_add(&player->gpu.in_use, key_of_pair(allocation->device, allocation->kind), sizeof(uint64_t));
}

static void deliver_memory(struct player *player, const struct gpu_memory *memory, const struct allocation *allocation,
                           bool is_release)
{
    uint64_t *in_use = bytes_in_use(player, allocation);
    *in_use += is_release ? -allocation->bytes : allocation->bytes;
    uint64_t tick = MAX(memory->tick, memory->window_tick);
    struct memory_event event = {*memory, timebase_ns(&player->recording->timebase, tick), *in_use, allocation->notes};
    event.ns = MAX(event.ns, player->process.begin_ns);
    event.memory.bytes = allocation->bytes;
    event.memory.device = allocation->device;
    event.memory.kind = valid_memory_kind(allocation->kind);
    event.memory.is_release = is_release;
    deliver(player, gpu_memory, &event);
}

static void release_context(struct player *player, const struct gpu_memory *memory)
{
    ARRAY(uint64_t) addresses = {0};
    const struct allocation *allocation;
    map_each (allocation, &player->gpu.allocations) {
        if (allocation->context == memory->context)
            *array_push(&addresses) = map_key_of(allocation);
    }
    array_each (address, &addresses) {
        struct gpu_memory release = *memory;
        release.address = *address;
        deliver_memory(player, &release, map_find(&player->gpu.allocations, *address), true);
        map_remove(&player->gpu.allocations, *address);
    }
    array_free(&addresses);
}

/* The release of memory whose allocation was not seen changes nothing, so no total goes below zero. */
static void play_memory(struct player *player, const struct gpu_memory *memory, const struct launch *launch)
{
    struct map *allocations = &player->gpu.allocations;
    const struct allocation *earlier = map_find(allocations, memory->address);
    if (earlier) {
        deliver_memory(player, memory, earlier, true);
        map_remove(allocations, memory->address);
    }
    if (memory->is_release)
        return;
    if (allocations->count == ALLOCATIONS_MAX) {
        player->delivered--;
        player->process.losses[LOSS_DROPPED]++;
        return;
    }
    struct allocation *allocation = map_add(allocations, memory->address, sizeof *allocation);
    allocation->bytes = memory->bytes;
    allocation->context = memory->context;
    allocation->kind = valid_memory_kind(memory->kind);
    allocation->device = allocation->kind == MEMORY_PINNED ? 0 : memory->device;
    allocation->notes = launch ? launch->notes : (struct notes){0};
    deliver_memory(player, memory, allocation, false);
}

/* Holds all records back, to keep their order, for twice as long each time. Returns false once that is enough. */
static bool pause_for_launch(struct player *player, uint64_t tick)
{
    double waited = (double)(MAX(player->gpu.paused_until, tick) - tick);
    double limit = MIN(SKEW_NS / player->process.ns_per_tick, 1e12);
    uint64_t until = tick + (uint64_t)MIN(MAX(2 * waited, FIRST_PAUSE_NS / player->process.ns_per_tick), limit);
    if (until <= MAX(player->gpu.paused_until, tick))
        return false;
    player->gpu.paused_until = until;
    return true;
}

void gpu_play_next(struct player *player)
{
    struct heap_item next = player->gpu.waiting.items[0];
    struct waiting_record *record = next.value;
    if (!is_event(record->type)) {
        int64_t ns = MAX(timebase_ns(&player->recording->timebase, next.key), player->process.begin_ns);
        heap_pop(&player->gpu.waiting);
        deliver(player, observation,
                &(struct observation){record->type, ns, &record->body, record->size,
                                      .dictionary = player->process.dictionary});
        free(record);
        return;
    }
    bool is_work = record->type == RECORD_GPU_WORK;
    uint32_t correlation = is_work ? record->body.gpu_work.correlation : record->body.gpu_memory.correlation;
    struct launch *launch = find_launch(player, correlation);
    /* Memory records carry the host's own time, and work that was queued before the first call has no launch to come.
     */
    if (is_work && !launch && correlation > player->gpu.first_correlation && pause_for_launch(player, next.key))
        return;
    heap_pop(&player->gpu.waiting);
    player->delivered++;
    if (is_work)
        play_work(player, &record->body.gpu_work, launch);
    else if (record->body.gpu_memory.ends_context)
        release_context(player, &record->body.gpu_memory);
    else
        play_memory(player, &record->body.gpu_memory, launch);
    free(record);
}

void gpu_finish(struct player *player)
{
    evict_overdue(player);
    array_each (launch, &player->gpu.launches) {
        if (launch->correlation)
            evict(player, launch);
    }
}

static void archive_launch(struct archive *archive, struct launch *launch)
{
    archive_value(archive, launch->tid);
    archive_time(archive, &launch->begin_ns);
    archive_struct(archive, launch->notes);
    archive_value(archive, launch->kind);
    archive_value(archive, launch->span_flags);
    archive_flag(archive, &launch->starts_work);
    archive_value(archive, launch->status);
    archive_value(archive, launch->alias);
    archive->failed |= launch->kind >= CALL_KINDS;
}

/* Each launch follows its correlation, and a 0 ends the list. Overdue ones come first, and so are set aside again. */
static void archive_launches(struct player *player, struct archive *archive)
{
    uint32_t correlation = 0;
    if (archive->loading) {
        for (archive_value(archive, correlation); correlation; archive_value(archive, correlation))
            archive_launch(archive, claim_slot(player, correlation));
        return;
    }
    struct launch *launch;
    map_each (launch, &player->gpu.overdue) {
        archive_value(archive, launch->correlation);
        archive_launch(archive, launch);
    }
    for (size_t index = 0; index < player->gpu.launches.count; index++) {
        launch = &player->gpu.launches.items[index];
        if (launch->correlation) {
            archive_value(archive, launch->correlation);
            archive_launch(archive, launch);
        }
    }
    archive_value(archive, correlation);
}

static void archive_waiting_record(struct gpu_join *gpu, struct archive *archive, size_t index)
{
    struct heap_item item = archive->loading ? (struct heap_item){0} : gpu->waiting.items[index];
    struct waiting_record *record = item.value;
    uint32_t type = record ? record->type : 0;
    archive_value(archive, item.key);
    archive_value(archive, type);
    size_t size = archive_count(archive, record ? record->size : 0);
    if (!record) {
        record = waiting_record_new(type, size);
        heap_push(&gpu->waiting, item.key, record);
    }
    archive_bytes(archive, &record->body, size);
}

void gpu_archive(void *state, struct archive *archive)
{
    struct player *player = state;
    struct gpu_join *gpu = &player->gpu;
    size_t count = archive_count(archive, gpu->waiting.count);
    for (size_t index = 0; index < count && !archive->failed; index++)
        archive_waiting_record(gpu, archive, index);
    archive_launches(player, archive);
    archive_map(archive, &gpu->allocations, sizeof(struct allocation));
    archive_map(archive, &gpu->stream_ends, sizeof(struct stream_end));
    archive_map(archive, &gpu->in_use, sizeof(uint64_t));
}

void gpu_free(struct player *player)
{
    gpu_finish(player);
    array_each (item, &player->gpu.waiting)
        free(item->value);
    array_free(&player->gpu.waiting);
    array_free(&player->gpu.launches);
    free(player->gpu.slots);
    map_free(&player->gpu.allocations);
    map_free(&player->gpu.stream_ends);
    map_free(&player->gpu.in_use);
    player->gpu = (struct gpu_join){0};
}
