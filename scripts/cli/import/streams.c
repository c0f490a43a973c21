/* Writes a thread's sorted items as the begins and ends that the thread would have recorded. */
#include "scripts/cli/import/model.h"

#include <string.h>

/* Other tools round a slice's start and its length apart, so neighbours may seem to overlap by this much. */
#define ROUNDING_NS 1000

struct open_slice {
    const struct item *item;
    size_t first_to_end; /* the level, among this one and those outside it */
};

struct writer {
    struct import *import;
    struct imported_process *process;
    struct store *store;
    struct store_stream *stream;
    ARRAY(struct open_slice) open;
};

// NOLINTNEXTLINE(misc-no-recursion): labels refer only to texts
name_id import_store_name(const struct import *import, struct store *store, name_id id)
{
    const struct entry *entry = name_table_entry(&import->names, id);
    if (!entry)
        return id;
    if (entry->kind != ENTRY_LABEL)
        return name_table_add(store_names(store), entry->kind, entry->bytes, entry->size);
    struct label label;
    memcpy(&label, entry->bytes, sizeof label);
    label.text = import_store_name(import, store, label.text);
    label.domain = import_store_name(import, store, label.domain);
    return name_table_add(store_names(store), ENTRY_LABEL, &label, sizeof label);
}

static void put(struct writer *writer, enum record_type type, uint8_t flags, int64_t ns, const void *body, size_t size)
{
    store_record(writer->stream, type, flags, store_tick(writer->store, ns), body, size);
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

static void end_slice(struct writer *writer, size_t level, int64_t ns)
{
    const struct item *slice = slice_at(writer, level);
    struct zone_end end = {level, slice->kind == ITEM_CALL ? writer->import->calls.items[slice->detail - 1].result : 0};
    /* Only a thread's end makes a span unfinished. Elsewhere, a clipped one is as close: its length is not known. */
    uint8_t flags = slice->flags & (ITEM_CLIPPED | ITEM_UNFINISHED) ? FLAG_CLIPPED : 0;
    put(writer, RECORD_END, flags, ns, &end, sizeof end);
    struct open_slice *place = &writer->open.items[level];
    memmove(place, place + 1, (--writer->open.count - level) * sizeof *place);
    note_first_to_end(writer, level);
}

static bool ends_before(const struct item *slice, const struct item *next)
{
    bool is_inside_by_order = slice->flags & ITEM_HAS_EDGES && next->depth > slice->depth;
    return slice->end_ns < next->begin_ns ||
           (slice->end_ns == next->begin_ns && !is_inside_by_order && !(slice->flags & ITEM_UNFINISHED));
}

/* A slice that sticks out of the open one by a rounding error is either its child, or comes after it. */
static void undo_rounding(struct writer *writer, struct item *slice)
{
    while (writer->open.count) {
        size_t level = writer->open.count - 1;
        int64_t outer_end_ns = slice_at(writer, level)->end_ns;
        int64_t inside_ns = outer_end_ns - slice->begin_ns, outside_ns = slice->end_ns - outer_end_ns;
        if (outside_ns <= 0 || MIN(inside_ns, outside_ns) > ROUNDING_NS)
            return;
        if (outside_ns <= inside_ns) {
            slice->end_ns = outer_end_ns;
            return;
        }
        end_slice(writer, level, slice->begin_ns);
    }
}

static struct annotation annotation_of(const struct writer *writer, const struct item *item)
{
    struct annotation annotation = {.name = import_store_name(writer->import, writer->store, item->name)};
    if (item->kind == ITEM_COUNTER)
        annotation.payload = (struct payload){PAYLOAD_REAL, .as_real = item->value};
    else if (item->detail)
        annotation.payload = writer->import->payloads.items[item->detail - 1];
    return annotation;
}

/* A trace does not say which edge was clipped. Only a slice with no end must carry that on its begin. */
static uint8_t begin_flags(const struct item *item)
{
    return item->flags & (item->flags & ITEM_UNFINISHED ? ITEM_ROOT | ITEM_CLIPPED : ITEM_ROOT);
}

static void write_annotation(struct writer *writer, enum record_type type, const struct item *item)
{
    struct annotation annotation = annotation_of(writer, item);
    size_t size = annotation.payload.type ? sizeof annotation : sizeof annotation.name;
    put(writer, type, begin_flags(item), item->begin_ns, &annotation, size);
}

static void begin_slice(struct writer *writer, struct item *slice)
{
    if (!writer->process->description)
        undo_rounding(writer, slice);
    if (writer->open.count == ZONE_MAX_DEPTH) {
        writer->process->losses[LOSS_TOO_DEEP]++;
        writer->process->losses[LOSS_DROPPED]++;
        return;
    }
    array_push(&writer->open)->item = slice;
    note_first_to_end(writer, writer->open.count - 1);
    if (slice->kind == ITEM_ZONE) {
        write_annotation(writer, RECORD_ZONE_BEGIN, slice);
        return;
    }
    struct cuda_call *call = &writer->import->calls.items[slice->detail - 1].call;
    call->name = import_store_name(writer->import, writer->store, call->name);
    call->kernel = import_store_name(writer->import, writer->store, call->kernel);
    put(writer, RECORD_CALL_BEGIN, begin_flags(slice), slice->begin_ns, call, sizeof *call);
}

static void write_item(struct writer *writer, struct item *item)
{
    struct store *store = writer->store;
    if (item->kind == ITEM_ZONE || item->kind == ITEM_CALL) {
        begin_slice(writer, item);
    } else if (item->kind == ITEM_RANGE_BEGIN) {
        struct range_begin begin = {item->range_id, annotation_of(writer, item)};
        put(writer, RECORD_RANGE_BEGIN, 0, item->begin_ns, &begin, sizeof begin);
    } else if (item->kind == ITEM_RANGE_END) {
        struct range_end end = {item->range_id, item->flags & ITEM_CLIPPED ? store_tick(store, item->begin_ns) : 0};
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
        end_slice(writer, first_to_end(writer), slice->end_ns);
    }
}

void import_write_thread(struct import *import, struct imported_process *process, struct imported_thread *thread,
                         struct store *store)
{
    struct writer writer = {import, process, store, store_stream(store, thread->tid), {0}};
    array_each (item, &thread->items) {
        while (writer.open.count && ends_before(slice_at(&writer, first_to_end(&writer)), item))
            end_slice(&writer, first_to_end(&writer), slice_at(&writer, first_to_end(&writer))->end_ns);
        write_item(&writer, item);
    }
    end_remaining_slices(&writer);
    store_end_stream(store, thread->tid);
    array_free(&writer.open);
}
