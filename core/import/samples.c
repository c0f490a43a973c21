#include "core/import/samples.h"

#include "core/read/timebase.h"

#include <stdio.h>

enum { SAMPLE_STREAM = 1, COUNTER_STREAM }; /* of a companion, whose records name their threads */

void import_begin_samples(struct imported_process *process, const char *tool, unsigned hz)
{
    struct observed *observed = import_observed(process);
    char rate[16];
    snprintf(rate, sizeof rate, "%u", hz);
    name_table_fact(&observed->names, FACT_RUN, RUN_OBSERVER, tool);
    name_table_fact(&observed->names, FACT_SAMPLING, SAMPLING_RATE, hz ? rate : NULL);
    observed->has_companion = true;
}

name_id import_stack(struct imported_process *process, name_id caller, const struct stack_frame *frame)
{
    struct name_table *names = &process->observed->names;
    struct function_entry function = {.name = name_table_symbol(names, frame->function), .flags = frame->flags};
    function.module = frame->module ? name_table_text(names, frame->module) : 0;
    function.file = frame->file ? name_table_text(names, frame->file) : 0;
    struct frame_entry entry = {caller, name_table_add(names, ENTRY_FUNCTION, &function, sizeof function), frame->line};
    name_id stack = name_table_add(names, ENTRY_FRAME, &entry, sizeof entry);
    return stack == NAME_TABLE_FULL ? caller : stack;
}

void import_sample(struct imported_process *process, int64_t ns, struct sample sample)
{
    uint32_t order = (uint32_t)process->observed->samples.count;
    *long_array_push(&process->observed->samples) = (struct imported_sample){ns, order, sample};
}

static int compare_samples(const void *left, const void *right)
{
    const struct imported_sample *a = left, *b = right;
    return COMPARE(a->ns, b->ns) ?: COMPARE(a->order, b->order);
}

void import_finish_samples(const struct import *import, struct imported_process *process)
{
    struct observed *observed = process->observed;
    array_sort(&observed->samples, compare_samples);
    array_each (each, &observed->samples) {
        int64_t ns = MAX(MIN(each->ns, TIME_LIMIT_NS), -TIME_LIMIT_NS);
        process->first_ns = MIN(process->first_ns, ns - (int64_t)MIN(each->sample.ns, (uint64_t)TIME_LIMIT_NS / 4));
        process->last_ns = MAX(process->last_ns, ns);
        process->fingerprint += hash_bytes(&each->sample, sizeof each->sample, each->ns);
    }
    array_each (thread, &process->threads)
        name_table_fact(&observed->names, FACT_THREAD_NAME, (*thread)->tid, import_text_of(import, (*thread)->name));
    process->is_only_observed = !process->has_events;
    process->has_events |= observed->samples.count > 0;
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
