#include "core/import/xla.h"

#include "core/call_kinds.h"
#include "core/format/trace_words.h"
#include "core/import/annotations.h"
#include "core/import/cuda_events.h"

#define GPU_PROCESS "/device:GPU:"
#define HOST_PROCESS "/host:CPU"
#define STREAM_THREAD "Stream #"

/* What follows the first `marker` in the text; NULL if there is none. */
static const char *after(const char *text, const char *marker)
{
    const char *found = text ? strstr(text, marker) : NULL;
    return found ? found + strlen(marker) : NULL;
}

static uint64_t number_after(const char *text, const char *marker)
{
    const char *digits = after(text, marker);
    return digits ? strtoull(digits, NULL, 10) : 0;
}

static void read_triple(const char *text, uint32_t triple[3])
{
    for (size_t axis = 0; text && axis < 3; axis++) {
        char *end;
        triple[axis] = strtoul(text, &end, 10);
        text = *end == ',' ? end + 1 : NULL;
    }
}

static const char *text_argument(const struct import *import, const struct annotation_detail *detail, const char *key)
{
    struct payload value = import_kept_argument(import, detail, key);
    return value.type == PAYLOAD_TEXT ? import_text_of(import, value.as_unsigned) : NULL;
}

static bool has_details(const struct import *import, const struct item *item)
{
    struct annotation_detail detail = {0};
    if (item->kind == ITEM_ZONE)
        import_load_detail(import, item->detail, &detail);
    return text_argument(import, &detail, "kernel_details") || text_argument(import, &detail, "memcpy_details") ||
           text_argument(import, &detail, "memset_details");
}

/* Details read "regs:16 static_shared:0 grid:64,1,1 block:128,1,1" or "kind_src:pinned kind_dst:device size:4". */
static struct gpu_work work_of(struct import *import, const struct item *item)
{
    struct annotation_detail detail = {0};
    import_load_detail(import, item->detail, &detail);
    struct gpu_work work = {.begin_tick = item->begin_ns,
                            .duration_ns = item->end_ns - item->begin_ns,
                            .correlation = import_kept_argument(import, &detail, "correlation_id").as_unsigned};
    const char *name = import_text_of(import, item->name), *kernel = text_argument(import, &detail, "kernel_details");
    const char *copy = text_argument(import, &detail, "memcpy_details");
    const char *set = text_argument(import, &detail, "memset_details");
    if (!kernel && name && (copy || after(name, "Memcpy") == name + strlen("Memcpy"))) {
        work.kind = GPU_COPY;
        work.direction = copy_direction_in(name);
        work.source_kind = memory_kind_at(after(copy, "kind_src:"));
        work.destination_kind = memory_kind_at(after(copy, "kind_dst:"));
        work.bytes = number_after(copy, "size:");
    } else if (!kernel && name && (set || after(name, "Memset") == name + strlen("Memset"))) {
        work.kind = GPU_MEMSET;
        work.destination_kind = memory_kind_at(after(set, "kind:"));
        work.bytes = MAX(number_after(set, "size:"), number_after(set, "num_bytes:"));
    } else {
        work.registers = number_after(kernel, "regs:");
        work.bytes = number_after(kernel, "static_shared:") + number_after(kernel, "dynamic_shared:") +
                     number_after(kernel, "group_mem:");
        read_triple(after(kernel, "grid:"), work.grid);
        read_triple(after(kernel, "block:"), work.block);
        char *symbol = text_copy(name ? name : "");
        work.kernel = name ? name_table_symbol(&import->names, symbol) : NAME_TABLE_FULL;
        free(symbol);
    }
    return work;
}

/* Its other threads repeat the streams' time by module, operation, scope and step. `kinds` gets the kind of call that
 * each correlation's work needs. */
static void convert_gpu(struct import *import, struct imported_process *gpu, struct map *kinds)
{
    gpu->device = number_after(import_text_of(import, gpu->name), GPU_PROCESS);
    gpu->has_events = false;
    array_each (each, &gpu->threads) {
        struct imported_thread *thread = *each;
        const char *name = import_text_of(import, thread->name);
        bool is_named_so = name && strncmp(name, STREAM_THREAD, strlen(STREAM_THREAD)) == 0;
        bool is_stream = is_named_so || (thread->items.count && has_details(import, thread->items.items));
        uint32_t stream = is_named_so ? number_after(name, STREAM_THREAD) : thread->tid;
        array_each (item, &thread->items) {
            if (!is_stream || item->kind != ITEM_ZONE)
                continue;
            struct gpu_work work = work_of(import, item);
            work.device = gpu->device;
            work.context = gpu->device + 1;
            work.stream = stream;
            *long_array_push(&gpu->gpu_work) = work;
            uint8_t *kind = map_add(kinds, work.correlation, sizeof(uint64_t));
            *kind = *kind                     ? CALL_GRAPH_LAUNCH
                    : work.kind == GPU_KERNEL ? CALL_LAUNCH
                    : work.kind == GPU_COPY   ? CALL_COPY
                                              : CALL_MEMSET;
        }
        array_free(&thread->items);
    }
}

/* With CUDA, the host's event is named after the kernel or the copy, and not after the function that was called. */
static void convert_call(struct import *import, struct item *item, uint32_t correlation, const struct map *kinds)
{
    static const char functions[][16] = {[CALL_LAUNCH] = "cuLaunchKernel",
                                         [CALL_GRAPH_LAUNCH] = "cuGraphLaunch",
                                         [CALL_COPY] = "cuMemcpyAsync",
                                         [CALL_MEMSET] = "cuMemsetAsync"};
    struct cuda_call call = import_call_named(import, item->name);
    call.correlation = correlation;
    const uint8_t *kind = map_find(kinds, correlation);
    if (kind && !call_is_of_gpu_api(import_text_of(import, call.name) ?: "")) {
        call.kind = *kind;
        call.name = name_table_text(&import->names, functions[*kind]);
    }
    const char *name = import_text_of(import, call.name);
    if (name && strncmp(name, "cu", 2) == 0 && strncmp(name, "cuda", 4) != 0)
        call.flags = CALL_IS_DRIVER;
    item->kind = ITEM_CALL;
    item->detail = import_keep_detail(import, &(struct call_detail){0, call}, sizeof(struct call_detail));
}

static void convert_host_thread(struct import *import, struct imported_process *host, struct imported_thread *thread,
                                const struct map *kinds)
{
    array_each (item, &thread->items) {
        const char *name = item->kind == ITEM_ZONE ? import_text_of(import, item->name) : NULL;
        if (name && *name == '$') {
            item->flags |= ITEM_IS_PYTHON;
            item->name = import_label(import, item->name, CATEGORY_PYTHON_CALL);
        } else if (name && item->detail) {
            struct annotation_detail detail = {0};
            import_load_detail(import, item->detail, &detail);
            struct payload correlation = import_kept_argument(import, &detail, "correlation_id");
            if (correlation.type)
                convert_call(import, item, correlation.as_unsigned, kinds);
            host->has_calls |= correlation.type;
        }
    }
}

static size_t count_flagged(const struct imported_thread *thread, uint8_t flags)
{
    size_t count = 0;
    array_each (item, &thread->items)
        count += (item->flags & flags) != 0;
    return count;
}

/* XLA's ids are its own, and it may put calls on a thread apart from the zones around them. The timeline lends the
 * main thread's zones to such calls, so the thread with the steps and the Python calls gets that one's id. */
static void convert_host(struct import *import, struct imported_process *host, const struct map *kinds)
{
    struct imported_thread *main_thread = NULL;
    size_t most = 0;
    bool is_id_taken = false;
    array_each (thread, &host->threads) {
        convert_host_thread(import, host, *thread, kinds);
        size_t count = count_flagged(*thread, ITEM_ROOT | ITEM_IS_PYTHON) +
                       (after(import_text_of(import, (*thread)->name), "python") != NULL);
        main_thread = count > most ? *thread : main_thread;
        most = MAX(most, count);
        is_id_taken |= (*thread)->tid == host->pid;
    }
    if (main_thread && !is_id_taken)
        main_thread->tid = host->pid;
}

void import_convert_xla(struct import *import)
{
    struct map kinds = {0};
    array_each (process, &import->processes) {
        if (!(*process)->description && after(import_text_of(import, (*process)->name), GPU_PROCESS))
            convert_gpu(import, *process, &kinds);
    }
    array_each (process, &import->processes) {
        if (!(*process)->description && after(import_text_of(import, (*process)->name), HOST_PROCESS))
            convert_host(import, *process, &kinds);
    }
    map_free(&kinds);
}
