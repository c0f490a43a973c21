/* Reads CUDA calls and GPU work by the conventions of PyTorch's Kineto, which zprof's own traces follow. */
#include "core/call_kinds.h"
#include "scripts/cli/import/model.h"
#include "sinks/describe.h"

#include <stdio.h>
#include <string.h>

static bool is_either(const char *category, const char *current, const char *older)
{
    return strcmp(category, current) == 0 || strcmp(category, older) == 0;
}

/* Kineto leaves suffixes such as "_v2" on some names. */
static enum call_kind kind_of_call(const char *name)
{
    char plain[64];
    snprintf(plain, sizeof plain, "%.*s", (int)strcspn(name, "_"), name);
    return call_kind_of(plain);
}

/* The index of the word that `text` starts with. */
static uint8_t find_word(const char *text, const char *const *words, size_t count, uint8_t otherwise)
{
    for (size_t index = 0; text && index < count; index++) {
        if (strncmp(text, words[index], strlen(words[index])) == 0)
            return index;
    }
    return otherwise;
}

static uint8_t find_memory_kind(const char *text)
{
    return find_word(text, memory_kind_names, MEMORY_KINDS, MEMORY_UNKNOWN);
}

static const char *text_after(const char *text, const char *separator)
{
    const char *found = strstr(text, separator);
    return found ? found + strlen(separator) : NULL;
}

static uint32_t dimension(const json_t *arguments, const char *key, size_t axis)
{
    return whole_number(json_array_get(json_object_get(arguments, key), axis));
}

bool import_cuda_call(struct import *import, struct event *event)
{
    bool is_driver = strcmp(event->category, "cuda_driver") == 0;
    if (!is_driver && !is_either(event->category, "cuda_runtime", "Runtime"))
        return false;
    const json_t *arguments = event->arguments;
    struct cuda_call call = {
        .name = name_table_text(&import->names, event->name),
        .kind = kind_of_call(event->name),
        .flags = is_driver ? CALL_IS_DRIVER : 0,
        .direction = find_word(field_text(arguments, "direction"), copy_direction_names, COPY_DIRECTIONS, COPY_UNKNOWN),
        .correlation = field_count(arguments, "correlation"),
        .stream = strtoull(field_text(arguments, "stream handle"), NULL, 16),
    };
    const char *size_key = call.kind == CALL_LAUNCH ? "shared memory" : "bytes";
    call.bytes = field_count(arguments, size_key);
    call.flags |= (json_object_get(arguments, size_key) ? CALL_HAS_BYTES : 0) |
                  (json_object_get(arguments, "stream handle") ? CALL_HAS_STREAM : 0) |
                  (json_is_true(json_object_get(arguments, "captured")) ? CALL_IS_CAPTURED : 0);
    if (*field_text(arguments, "kernel"))
        call.kernel = name_table_symbol(&import->names, field_text(arguments, "kernel"));
    for (size_t axis = 0; axis < 3; axis++) {
        call.grid[axis] = dimension(arguments, "grid", axis);
        call.block[axis] = dimension(arguments, "block", axis);
    }
    int32_t result = (int32_t)whole_number(json_object_get(arguments, "result"));
    *array_push(&import->calls) = (struct imported_call){call, result};
    event->item.kind = ITEM_CALL;
    event->item.detail = import->calls.count;
    event->process->has_calls = true;
    return true;
}

static void read_kernel(struct import *import, const struct event *event, struct gpu_work *work)
{
    work->kernel = name_table_symbol(&import->names, event->name);
    work->registers = field_count(event->arguments, "registers per thread");
    work->bytes = field_count(event->arguments, "shared memory");
    for (size_t axis = 0; axis < 3; axis++) {
        work->grid[axis] = dimension(event->arguments, "grid", axis);
        work->block[axis] = dimension(event->arguments, "block", axis);
    }
}

/* From a name such as "Memcpy HtoD (Pageable -> Device)" or "Memset (Device)". */
static void read_transfer(const struct event *event, struct gpu_work *work)
{
    work->bytes = field_count(event->arguments, "bytes");
    work->destination_kind = find_memory_kind(text_after(event->name, work->kind == GPU_COPY ? "-> " : "("));
    if (work->kind != GPU_COPY)
        return;
    work->source_kind = find_memory_kind(text_after(event->name, "("));
    work->direction = find_word(text_after(event->name, " "), copy_direction_names, COPY_DIRECTIONS, COPY_UNKNOWN);
    work->source_device = field_count(event->arguments, "fromDevice");
    work->destination_device = field_count(event->arguments, "toDevice");
}

bool import_gpu_work(struct import *import, struct event *event)
{
    const json_t *arguments = event->arguments;
    struct gpu_work work = {.begin_tick = event->item.begin_ns,
                            .duration_ns = event->item.end_ns - event->item.begin_ns};
    if (is_either(event->category, "gpu_memcpy", "Memcpy"))
        work.kind = GPU_COPY;
    else if (is_either(event->category, "gpu_memset", "Memset"))
        work.kind = GPU_MEMSET;
    else if (!is_either(event->category, "kernel", "Kernel"))
        return false;
    /* Other tools use these categories for work on the CPU. */
    if (!json_object_get(arguments, "stream") && !json_object_get(arguments, "correlation"))
        return false;

    work.correlation = field_count(arguments, "correlation");
    work.device = field_count(arguments, json_object_get(arguments, "device") ? "device" : "inDevice");
    work.context = field_count(arguments, "context");
    work.stream = field_count(arguments, "stream");
    work.graph = field_count(arguments, "graph id");
    if (work.kind == GPU_KERNEL)
        read_kernel(import, event, &work);
    else
        read_transfer(event, &work);
    *array_push(&event->process->gpu_work) = work;
    import_thread(import, event->process, json_object_get(event->fields, "tid"))->gpu_stream =
        key_of_pair(work.context, work.stream);
    return true;
}

/* zprof's counter of memory in use moves by one allocation at a time. Each gets an address that its release, which
 * has the same size, can find again. */
bool import_gpu_memory(struct event *event)
{
    if (strcmp(event->category, "gpu_memory") != 0)
        return false;
    if (!strstr(event->name, " in use"))
        return true;
    struct imported_process *process = event->process;
    struct gpu_memory memory = {.tick = event->item.begin_ns, .kind = find_memory_kind(event->name)};
    uint64_t before = process->memory_in_use[memory.kind], after = field_count(event->arguments, "value");
    process->memory_in_use[memory.kind] = after;
    memory.is_release = after < before;
    memory.bytes = memory.is_release ? before - after : after - before;
    uint64_t group = hash_bytes(&memory.bytes, sizeof memory.bytes, key_of_pair(process->pid, memory.kind));
    uint64_t *count = map_add(&process->allocations, group, sizeof *count);
    memory.address = group + (memory.is_release ? --*count : (*count)++);
    *array_push(&process->gpu_memory) = memory;
    return true;
}

static void complete_call(struct cuda_call *call, const struct gpu_work *work)
{
    if (call->kind == CALL_LAUNCH && work->kind == GPU_KERNEL && !call->kernel) {
        call->kernel = work->kernel;
    } else if ((call->kind == CALL_COPY || call->kind == CALL_MEMSET) && !(call->flags & CALL_HAS_BYTES)) {
        call->flags |= CALL_HAS_BYTES;
        call->bytes = work->bytes;
        call->direction = work->direction;
    }
}

void import_complete_calls(struct import *import, struct imported_process *process)
{
    struct map by_correlation = {0};
    array_each (work, &process->gpu_work)
        *(const struct gpu_work **)map_add(&by_correlation, work->correlation, sizeof(void *)) = work;
    array_each (thread, &process->threads) {
        array_each (item, &(*thread)->items) {
            struct cuda_call *call = item->kind == ITEM_CALL ? &import->calls.items[item->detail - 1].call : NULL;
            const struct gpu_work **work =
                call && call->correlation ? map_find(&by_correlation, call->correlation) : NULL;
            if (work)
                complete_call(call, *work);
        }
    }
    map_free(&by_correlation);
}
