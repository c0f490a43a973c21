#include "core/import/streams.h"

#include "core/import/cuda_events.h"
#include "core/import/gpu_stream.h"
#include "core/import/nesting.h"
#include "core/import/pairing.h"

struct open_slice {
    struct item *item;
    size_t first_to_end; /* the level, among this one and those outside it */
    int32_t result;
};

struct writer {
    struct import *import;
    struct imported_process *process;
    struct store_stream *stream;
    ARRAY(struct open_slice) open;
};

void import_open_store(struct import *import, struct imported_process *process, int64_t epoch_ns)
{
    if (process->store)
        return;
    process->store = store_in_memory(process->pid, process->first_ns, epoch_ns);
    process->number = ++import->store_count;
}

static name_id stored_name(const struct writer *writer, name_id id)
{
    return import_store_name(writer->import, writer->process, id);
}

static uint64_t tick_of(const struct writer *writer, int64_t ns)
{
    return store_tick(writer->process->store, ns);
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
        payload.as_unsigned = stored_name(writer, payload.as_unsigned);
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
    struct annotation_body body = {item->range_id, stored_name(writer, item->name), {{0}, {{0}}}};
    import_load_detail(writer->import, item->detail, &body.detail);
    body.detail.payload = type == RECORD_COUNTER ? (struct payload){PAYLOAD_REAL, .as_real = item->value}
                                                 : stored_payload(writer, body.detail.payload);
    size_t count = 0;
    for (; count < ARGUMENTS_MAX && body.detail.arguments[count].key; count++) {
        struct argument *argument = &body.detail.arguments[count];
        *argument = (struct argument){stored_name(writer, argument->key), stored_payload(writer, argument->value)};
    }
    size_t start = type == RECORD_RANGE_BEGIN ? 0 : offsetof(struct annotation_body, name);
    size_t end = offsetof(struct annotation_body, detail.arguments) + count * sizeof(struct argument);
    put(writer, type, type == RECORD_RANGE_BEGIN ? 0 : begin_flags(item), item->begin_ns, (char *)&body + start,
        end - start);
}

/* Returns its result. */
static int32_t write_call(struct writer *writer, const struct item *item)
{
    struct call_detail detail = {0};
    import_load_detail(writer->import, item->detail, &detail);
    if (item->flags & ITEM_IS_WRITTEN)
        return detail.result;
    struct cuda_call call = detail.call;
    import_complete_call(writer->import, writer->process, &call);
    call.name = stored_name(writer, call.name);
    call.kernel = stored_name(writer, call.kernel);
    put(writer, RECORD_CALL_BEGIN, begin_flags(item), item->begin_ns, &call, size_less_zeroes(&call, sizeof call));
    return detail.result;
}

static void begin_slice(struct writer *writer, struct item *slice)
{
    /* Another tool's slices nest by now, but for a B that shares its start with a longer slice of another form. */
    if (!writer->process->description && writer->open.count)
        slice->end_ns = MIN(slice->end_ns, slice_at(writer, writer->open.count - 1)->end_ns);
    if (writer->open.count == ZONE_MAX_DEPTH) {
        store_count_loss(writer->process->store, LOSS_TOO_DEEP, 1);
        store_count_loss(writer->process->store, LOSS_DROPPED, 1);
        return;
    }
    int32_t result = 0;
    if (slice->kind == ITEM_CALL)
        result = write_call(writer, slice);
    else if (slice->flags & ITEM_IS_WRITTEN)
        result = 0;
    else if (slice->detail || begin_flags(slice))
        write_annotation(writer, RECORD_ZONE_BEGIN, slice);
    else
        store_begin_zone(writer->stream, tick_of(writer, slice->begin_ns), stored_name(writer, slice->name));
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
            if (slice->end_ns < writer->process->last_ns)
                put(writer, RECORD_THREAD_END, 0, slice->end_ns - 1, NULL, 0);
            return;
        }
        end_slice(writer, first_to_end(writer));
    }
}

/* Keeps the slices that are open at `until_ns`, and the items from `next` on. */
static void pause_thread(struct writer *writer, struct imported_thread *thread, size_t next, int64_t until_ns)
{
    while (writer->open.count && slice_at(writer, first_to_end(writer))->end_ns < until_ns)
        end_slice(writer, first_to_end(writer));
    for (size_t level = writer->open.count; level--;) {
        writer->open.items[level].item->flags |= ITEM_IS_WRITTEN;
        thread->items.items[--next] = *slice_at(writer, level);
    }
    array_drop_first(&thread->items, next);
}

static void write_thread(struct import *import, struct imported_process *process, struct imported_thread *thread,
                         int64_t until_ns)
{
    struct writer writer = {import, process, store_stream(process->store, thread->tid), {0}};
    size_t next = 0;
    thread->is_written |= thread->items.count > 0;
    for (struct item *item; next < thread->items.count && (item = &thread->items.items[next])->begin_ns < until_ns;
         next++) {
        if (item->kind == ITEM_GONE)
            continue;
        while (writer.open.count && item_ends_before(slice_at(&writer, first_to_end(&writer)), item))
            end_slice(&writer, first_to_end(&writer));
        write_item(&writer, item);
    }
    if (until_ns < INT64_MAX) {
        pause_thread(&writer, thread, next, until_ns);
    } else {
        end_remaining_slices(&writer);
        store_end_stream(process->store, thread->tid);
        array_free(&thread->items);
    }
    array_free(&writer.open);
}

void import_write_streams(struct import *import, struct imported_process *process, int64_t until_ns)
{
    import_pair_edges(import, process);
    if (!process->description)
        import_nest_slices(import, process);
    import_sort_gpu_records(process);
    array_each (thread, &process->threads)
        write_thread(import, process, *thread, until_ns);
    map_free(&process->work_by_correlation);
    import_write_gpu_stream(import, process, until_ns);
}
