#include "core/import/model.h"

#include "core/read/recording.h"

#include <math.h>

#define STRINGIFY(number) #number
#define SPELLED(number) STRINGIFY(number)

void *long_array_grow(void *items, size_t *capacity, size_t item_size)
{
    *capacity = MAX(*capacity + *capacity / 2, 4);
    return memory_checked(reallocarray(items, *capacity, item_size));
}

uint64_t import_key_of(const struct value *id)
{
    if (value_is(id, VALUE_STRING)) {
        char *end;
        uint64_t number = strtoull(id->text, &end, 10);
        return end != id->text && !*end ? number : hash_bytes(id->text, id->size, 0);
    }
    struct payload number = value_is(id, VALUE_NUMBER) ? id->number : value_number(id);
    bool is_small_real = number.type == PAYLOAD_REAL && fabs(number.as_real) < 0x1p63;
    return is_small_real ? (uint64_t)(int64_t)number.as_real : number.as_unsigned;
}

static uint32_t usable_id(struct import *import, uint64_t key)
{
    return key && key < FIRST_MADE_UP_ID ? key : FIRST_MADE_UP_ID + import->made_up_ids++;
}

struct imported_process *import_process(struct import *import, const struct value *pid)
{
    uint64_t key = import_key_of(pid);
    struct imported_process **process = map_add(&import->processes_by_key, key, sizeof(void *));
    if (unlikely(!*process)) {
        *process = memory_new(sizeof **process);
        **process = (struct imported_process){usable_id(import, key), import_name_of(import, pid),
                                              .first_ns = INT64_MAX, .last_ns = INT64_MIN};
        *array_push(&import->processes) = *process;
    }
    return *process;
}

static struct imported_thread *add_thread(struct import *import, struct imported_process *process, uint32_t tid,
                                          name_id name)
{
    struct imported_thread *thread = memory_new(sizeof *thread);
    *thread = (struct imported_thread){.tid = tid, .name = name};
    *array_push(&process->threads) = thread;
    import->thread_count++;
    return thread;
}

struct imported_thread *import_new_thread(struct import *import, struct imported_process *process, name_id name)
{
    return add_thread(import, process, usable_id(import, 0), name);
}

struct imported_thread *import_thread(struct import *import, struct imported_process *process, const struct value *tid)
{
    uint64_t key = import_key_of(tid);
    struct imported_thread **thread = map_add(&process->threads_by_key, key, sizeof(void *));
    if (unlikely(!*thread)) {
        /* The main thread stays the main thread, whatever its id becomes. */
        struct imported_process **same_id = map_find(&import->processes_by_key, key);
        *thread = add_thread(import, process, same_id && *same_id == process ? process->pid : usable_id(import, key),
                             import_name_of(import, tid));
    }
    return *thread;
}

const char *import_count_fault(size_t processes, size_t threads)
{
    if (processes > IMPORT_MAX_PROCESSES)
        return "another tool's trace may have up to " SPELLED(IMPORT_MAX_PROCESSES) " processes, and this has more";
    if (threads > IMPORT_MAX_THREADS)
        return "another tool's trace may have up to " SPELLED(IMPORT_MAX_THREADS) " threads, and this has more";
    return NULL;
}

struct observed *import_observed(struct imported_process *process)
{
    if (!process->observed)
        process->observed = memory_new(sizeof *process->observed);
    return process->observed;
}

void import_run_fact(struct import *import, struct imported_process *process, enum run_fact key, const char *text)
{
    if (text && *text)
        *array_push(&import_observed(process)->own_facts) =
            (struct fact){key, FACT_RUN, name_table_text(&import->names, text)};
}

static void free_observed(struct observed *observed)
{
    name_table_free(&observed->names);
    array_free(&observed->samples);
    array_free(&observed->of_devices);
    array_free(&observed->of_hardware);
    array_free(&observed->own_facts);
    free(observed);
}

void import_free_events(struct imported_process *process)
{
    array_each (thread, &process->threads)
        array_free(&(*thread)->items);
    array_free(&process->range_edges);
    array_free(&process->gpu_work);
    array_free(&process->gpu_memory);
    map_free(&process->waits);
    map_free(&process->devices);
    if (process->observed)
        free_observed(process->observed);
    process->observed = NULL;
}

void import_free(struct import *import)
{
    array_each (each, &import->processes) {
        struct imported_process *process = *each;
        import_free_events(process);
        if (process->store)
            recording_close(recording_adopt("", store_take_image(process->store, 0)));
        array_each (thread, &process->threads)
            free(*thread);
        array_free(&process->threads);
        map_free(&process->threads_by_key);
        map_free(&process->allocations);
        free(process);
    }
    array_free(&import->processes);
    map_free(&import->processes_by_key);
    array_free(&import->notes);
    array_free(&import->details);
    map_free(&import->categories);
    map_free(&import->waits);
    name_table_free(&import->names);
    json_decref(import->header);
}

name_id import_name_of(struct import *import, const struct value *text)
{
    return *value_text(text) ? name_table_text(&import->names, text->text) : 0;
}

const char *import_text_of(const struct import *import, name_id id)
{
    const struct entry *entry = name_table_entry(&import->names, id);
    if (entry && entry->kind == ENTRY_LABEL) {
        memcpy(&id, entry->bytes + offsetof(struct label, text), sizeof id);
        entry = name_table_entry(&import->names, id);
    }
    return entry ? entry->bytes : NULL;
}

name_id import_label(struct import *import, name_id text, uint32_t category)
{
    const struct entry *entry = name_table_entry(&import->names, text);
    if (!entry || entry->kind == ENTRY_LABEL)
        return text;
    struct name_note *note = array_at(&import->notes, text);
    if (unlikely(note->category != category)) {
        struct label label = {.text = text, .category = category};
        note->category = category;
        note->label = name_table_add(&import->names, ENTRY_LABEL, &label, sizeof label);
    }
    return note->label == NAME_TABLE_FULL ? text : note->label;
}

// NOLINTNEXTLINE(misc-no-recursion): labels refer only to texts
name_id import_store_name(struct import *import, const struct imported_process *process, name_id id)
{
    if (!id || id >= import->names.offsets.count)
        return id;
    if (likely(array_at(&import->notes, id)->stored_for == process->number))
        return import->notes.items[id].stored;
    const struct entry *entry = name_table_entry(&import->names, id);
    struct label label;
    if (entry->kind == ENTRY_LABEL) {
        memcpy(&label, entry->bytes, sizeof label);
        label.text = import_store_name(import, process, label.text);
        label.domain = import_store_name(import, process, label.domain);
    }
    const void *bytes = entry->kind == ENTRY_LABEL ? (const void *)&label : entry->bytes;
    import->notes.items[id].stored_for = process->number;
    return import->notes.items[id].stored =
               name_table_add(store_names(process->store), entry->kind, bytes, entry->size);
}

/* A detail is its size, and then its bytes in whole words. */
uint32_t import_keep_detail(struct import *import, const void *bytes, size_t size)
{
    const uint8_t *from = bytes;
    size = size_less_zeroes(bytes, size);
    while (size && !from[size - 1])
        size--;
    if (!size)
        return 0;
    *long_array_push(&import->details) = size;
    size_t start = import->details.count;
    for (size_t done = 0; done < size; done += sizeof(uint32_t))
        *long_array_push(&import->details) = 0;
    memcpy(&import->details.items[start], bytes, size);
    return start;
}

void import_load_detail(const struct import *import, uint32_t detail, void *into)
{
    if (detail)
        memcpy(into, &import->details.items[detail], import->details.items[detail - 1]);
}

struct cuda_call import_call_of(const struct import *import, const struct item *item)
{
    struct call_detail detail = {0};
    import_load_detail(import, item->kind == ITEM_CALL ? item->detail : 0, &detail);
    return detail.call;
}
