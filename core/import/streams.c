#include "core/import/streams.h"

#include "core/import/cuda_events.h"

enum { SAMPLE_STREAM = 1, COUNTER_STREAM }; /* of a companion, whose records name their threads */

struct open_slice {
    const struct item *item;
    size_t first_to_end; /* the level, among this one and those outside it */
    int32_t result;
};

struct writer {
    const struct destination *destination;
    struct store_stream *stream;
    ARRAY(struct open_slice) open;
};

// NOLINTNEXTLINE(misc-no-recursion): labels refer only to texts
name_id import_store_name(const struct destination *destination, name_id id)
{
    struct import *import = destination->import;
    if (!id || id >= import->names.offsets.count)
        return id;
    if (likely(array_at(&import->notes, id)->stored_for == destination->number))
        return import->notes.items[id].stored;
    const struct entry *entry = name_table_entry(&import->names, id);
    struct label label;
    if (entry->kind == ENTRY_LABEL) {
        memcpy(&label, entry->bytes, sizeof label);
        label.text = import_store_name(destination, label.text);
        label.domain = import_store_name(destination, label.domain);
    }
    const void *bytes = entry->kind == ENTRY_LABEL ? (const void *)&label : entry->bytes;
    import->notes.items[id].stored_for = destination->number;
    return import->notes.items[id].stored =
               name_table_add(store_names(destination->store), entry->kind, bytes, entry->size);
}

static uint64_t tick_of(const struct writer *writer, int64_t ns)
{
    return store_tick(writer->destination->store, ns);
}

static void put(struct writer *writer, enum record_type type, uint8_t flags, int64_t ns, const void *body, size_t size)
{
    store_record(writer->stream, type, flags, tick_of(writer, ns), body, size);
}

static const struct item *slice_at(const struct writer *writer, size_t level)
{
    return writer->open.items[level].item;
}

static void note_first_to_end(struct writer *writer, size_t from_level)
{
    for (size_t level = from_level; level < writer->open.count; level++) {
        size_t outside = level ? writer->open.items[level - 1].first_to_end : 0;
        bool is_first = slice_at(writer, level)->end_ns <= slice_at(writer, outside)->end_ns;
        writer->open.items[level].first_to_end = is_first ? level : outside;
    }
}

static size_t first_to_end(const struct writer *writer)
{
    return writer->open.items[writer->open.count - 1].first_to_end;
}

static void end_slice(struct writer *writer, size_t level)
{
    struct open_slice *place = &writer->open.items[level];
    const struct item *slice = place->item;
    /* Only a thread's end makes a span unfinished. Elsewhere, a clipped one is as close: its length is not known. */
    uint8_t flags = slice->flags & (ITEM_CLIPPED | ITEM_UNFINISHED) ? FLAG_CLIPPED : 0;
    size_t above = --writer->open.count - level;
    if (likely(!above && !flags && !place->result)) {
        store_end_zone(writer->stream, tick_of(writer, slice->end_ns));
        return;
    }
    put(writer, RECORD_END, flags, slice->end_ns, &(struct zone_end){level, place->result}, sizeof(struct zone_end));
    memmove(place, place + 1, above * sizeof *place);
    note_first_to_end(writer, level);
}

/* A trace does not say which edge was clipped. Only a slice with no end must carry that on its begin. */
static uint8_t begin_flags(const struct item *item)
{
    return item->flags & (item->flags & ITEM_UNFINISHED ? ITEM_ROOT | ITEM_CLIPPED : ITEM_ROOT);
}

static struct payload stored_payload(const struct writer *writer, struct payload payload)
{
    if (payload.type == PAYLOAD_TEXT)
        payload.as_unsigned = import_store_name(writer->destination, payload.as_unsigned);
    return payload;
}

/* A range's body, of which a zone's, a mark's and a counter's are the part from `name` on. */
struct annotation_body {
    uint64_t range_id;
    name_id name;
    struct annotation_detail detail;
} PACKED;

static void write_annotation(struct writer *writer, enum record_type type, const struct item *item)
{
    struct annotation_body body = {item->range_id, import_store_name(writer->destination, item->name), {{0}, {{0}}}};
    import_load_detail(writer->destination->import, item->detail, &body.detail);
    body.detail.payload = type == RECORD_COUNTER ? (struct payload){PAYLOAD_REAL, .as_real = item->value}
                                                 : stored_payload(writer, body.detail.payload);
    size_t count = 0;
    for (; count < ARGUMENTS_MAX && body.detail.arguments[count].key; count++) {
        struct argument *argument = &body.detail.arguments[count];
        *argument = (struct argument){import_store_name(writer->destination, argument->key),
                                      stored_payload(writer, argument->value)};
    }
    size_t start = type == RECORD_RANGE_BEGIN ? 0 : offsetof(struct annotation_body, name);
    size_t end = offsetof(struct annotation_body, detail.arguments) + count * sizeof(struct argument);
    put(writer, type, type == RECORD_RANGE_BEGIN ? 0 : begin_flags(item), item->begin_ns, (char *)&body + start,
        end - start);
}

/* A reader fills a short body with zeroes. */
static size_t size_less_zeroes(const void *body, size_t size)
{
    for (uint32_t last; size && (memcpy(&last, (const char *)body + size - sizeof last, sizeof last), !last);)
        size -= sizeof last;
    return size;
}

/* Returns its result. */
static int32_t write_call(struct writer *writer, const struct item *item)
{
    const struct destination *destination = writer->destination;
    struct call_detail detail = {0};
    import_load_detail(destination->import, item->detail, &detail);
    struct cuda_call call = detail.call;
    import_complete_call(destination->import, destination->process, &call);
    call.name = import_store_name(destination, call.name);
    call.kernel = import_store_name(destination, call.kernel);
    put(writer, RECORD_CALL_BEGIN, begin_flags(item), item->begin_ns, &call, size_less_zeroes(&call, sizeof call));
    return detail.result;
}

static void begin_slice(struct writer *writer, struct item *slice)
{
    /* Another tool's slices nest by now, but for a B that shares its start with a longer slice of another form. */
    if (!writer->destination->process->description && writer->open.count)
        slice->end_ns = MIN(slice->end_ns, slice_at(writer, writer->open.count - 1)->end_ns);
    if (writer->open.count == ZONE_MAX_DEPTH) {
        store_count_loss(writer->destination->store, LOSS_TOO_DEEP, 1);
        store_count_loss(writer->destination->store, LOSS_DROPPED, 1);
        return;
    }
    int32_t result = 0;
    if (slice->kind == ITEM_CALL)
        result = write_call(writer, slice);
    else if (slice->detail || begin_flags(slice))
        write_annotation(writer, RECORD_ZONE_BEGIN, slice);
    else
        store_begin_zone(writer->stream, tick_of(writer, slice->begin_ns),
                         import_store_name(writer->destination, slice->name));
    *array_push(&writer->open) = (struct open_slice){.item = slice, .result = result};
    note_first_to_end(writer, writer->open.count - 1);
}

static void write_item(struct writer *writer, struct item *item)
{
    if (item_is_slice(item)) {
        begin_slice(writer, item);
    } else if (item->kind == ITEM_RANGE_BEGIN) {
        write_annotation(writer, RECORD_RANGE_BEGIN, item);
    } else if (item->kind == ITEM_RANGE_END) {
        struct range_end end = {item->range_id, item->flags & ITEM_CLIPPED ? tick_of(writer, item->begin_ns) : 0};
        put(writer, RECORD_RANGE_END, 0, item->begin_ns, &end, sizeof end);
    } else if (item->kind == ITEM_RESET) {
        put(writer, RECORD_RESET, 0, item->begin_ns, NULL, 0);
    } else {
        write_annotation(writer, item->kind == ITEM_MARK ? RECORD_MARK : RECORD_COUNTER, item);
    }
}

/* What was unfinished stays open, for the reader to end with its thread or with the process. */
static void end_remaining_slices(struct writer *writer)
{
    while (writer->open.count) {
        const struct item *slice = slice_at(writer, first_to_end(writer));
        if (slice->flags & ITEM_UNFINISHED && slice_at(writer, 0)->flags & ITEM_UNFINISHED) {
            /* The record takes a nanosecond of its own. */
            if (slice->end_ns < writer->destination->process->last_ns)
                put(writer, RECORD_THREAD_END, 0, slice->end_ns - 1, NULL, 0);
            return;
        }
        end_slice(writer, first_to_end(writer));
    }
}

static void write_thread(const struct destination *destination, struct imported_thread *thread)
{
    struct writer writer = {destination, store_stream(destination->store, thread->tid), {0}};
    array_each (item, &thread->items) {
        if (item->kind == ITEM_GONE)
            continue;
        while (writer.open.count && item_ends_before(slice_at(&writer, first_to_end(&writer)), item))
            end_slice(&writer, first_to_end(&writer));
        write_item(&writer, item);
    }
    end_remaining_slices(&writer);
    store_end_stream(destination->store, thread->tid);
    array_free(&writer.open);
    array_free(&thread->items);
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

/* Writes the readings of hardware counters from `next` on that came by `ns`, and returns the first that is left. */
static size_t write_readings_until(const struct destination *destination, size_t next, int64_t ns)
{
    const struct observed *observed = destination->process->observed;
    for (; observed && next < observed->of_hardware.count && observed->of_hardware.items[next].ns <= ns; next++) {
        struct imported_reading *reading = &observed->of_hardware.items[next];
        uint64_t tick = store_tick(destination->store, reading->ns);
        memcpy(reading->body, &tick, sizeof tick);
        store_record(store_stream(destination->store, GPU_STREAM_TID), RECORD_HARDWARE_COUNTERS, 0, tick, reading->body,
                     reading->size);
    }
    return next;
}

static void write_gpu_stream(const struct destination *destination)
{
    const struct imported_process *process = destination->process;
    struct store *store = destination->store;
    struct store_stream *stream = store_stream(store, GPU_STREAM_TID);
    size_t readings = 0;
    for (size_t works = 0, changes = 0; works < process->gpu_work.count || changes < process->gpu_memory.count;) {
        int64_t work_ns =
            works < process->gpu_work.count ? (int64_t)process->gpu_work.items[works].begin_tick : INT64_MAX;
        int64_t change_ns =
            changes < process->gpu_memory.count ? (int64_t)process->gpu_memory.items[changes].tick : INT64_MAX;
        readings = write_readings_until(destination, readings, MIN(work_ns, change_ns));
        if (work_ns <= change_ns) {
            struct gpu_work work = process->gpu_work.items[works++];
            work.begin_tick = store_tick(store, work_ns);
            work.kernel = import_store_name(destination, work.kernel);
            store_record(stream, RECORD_GPU_WORK, 0, work.begin_tick, &work, size_less_zeroes(&work, sizeof work));
        } else {
            struct gpu_memory memory = process->gpu_memory.items[changes++];
            memory.tick = store_tick(store, change_ns);
            store_record(stream, RECORD_GPU_MEMORY, 0, memory.tick, &memory, sizeof memory);
        }
    }
    write_readings_until(destination, readings, INT64_MAX);
}

void import_write_companion(struct store *store, struct observed *observed)
{
    *store_names(store) = observed->names;
    observed->names = (struct name_table){0};
    array_each (each, &observed->samples)
        store_sample(store_stream(store, SAMPLE_STREAM), store_tick(store, each->ns), &each->sample);
    array_free(&observed->samples);
    array_each (reading, &observed->of_devices)
        store_record(store_stream(store, COUNTER_STREAM), RECORD_DEVICE_COUNTERS, 0, store_tick(store, reading->ns),
                     reading->body, reading->size);
}

void import_write_streams(const struct destination *destination)
{
    struct imported_process *process = destination->process;
    array_sort(&process->gpu_work, compare_work);
    array_sort(&process->gpu_memory, compare_memory);
    import_index_gpu_work(process);
    array_each (thread, &process->threads)
        write_thread(destination, *thread);
    map_free(&process->work_by_correlation);
    write_gpu_stream(destination);
    import_free_events(process);
}
