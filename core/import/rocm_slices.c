#include "core/import/rocm_slices.h"

#include "core/import/rocm.h"

#include <fnmatch.h>

/* A call or a piece of GPU work, in the order that joins them. */
struct queued {
    uint64_t group; /* the thread, and whether it is a transfer */
    int64_t ns;
    uint32_t id; /* the call's correlation, or the work's index */
};

typedef ARRAY(struct queued) queued_list;

/* It is a number, or a text such as "GPU-2". */
static uint32_t agent_in(const struct value *arguments, const char *key)
{
    const char *dash = strrchr(member_text(arguments, key), '-');
    return dash ? strtoul(dash + 1, NULL, 10) : member_count(arguments, key);
}

static bool read_rocprofv3(struct import *import, const struct event *event)
{
    const struct value *arguments = event->arguments;
    bool is_kernel = strcmp(event->category, "kernel_dispatch") == 0,
         is_copy = strcmp(event->category, "memory_copy") == 0;
    if ((!is_kernel && !is_copy && fnmatch("*_api", event->category, 0) != 0) || !value_member(arguments, "corr_id"))
        return false;
    struct occasion at = {import_process(import, event->pid), member_count(arguments, "tid"), event->item.begin_ns,
                          .end_ns = event->item.end_ns};
    struct rocm_place place = {agent_in(arguments, "agent"), member_count(arguments, "stream_ID"),
                               member_count(arguments, "queue") + 1, member_count(arguments, "corr_id")};
    if (is_kernel)
        rocm_add_kernel(import, &at, place,
                        &(struct rocm_kernel){event->name,
                                              {member_count(arguments, "grid_size")},
                                              {member_count(arguments, "workgroup_size")},
                                              member_count(arguments, "LDS_Block_Size"),
                                              member_count(arguments, "VGPR_Count")});
    else if (is_copy)
        rocm_add_copy(import, &at, place, event->name, member_count(arguments, "copy_bytes"),
                      agent_in(arguments, "src_agent"), agent_in(arguments, "dst_agent"));
    else if (strcmp(event->category, "marker_api") == 0)
        rocm_add_marker(import, &at, "", event->name);
    else
        rocm_add_call(import, &at, event->name, place.correlation, 0);
    return true;
}

/* The event's pid is a section of the drawing, such as "GPU0". Early versions repeat that in place of the true one. */
static struct imported_process *rocprof_process(struct import *import, const struct event *event)
{
    uint64_t pid = member_count(event->arguments, "pid");
    if (pid && pid != import_key_of(event->pid))
        import->rocprof_pid = pid;
    return import_process(import, VALUE_OF_ID(import->rocprof_pid ?: member_count(event->arguments, "tid")));
}

/* As in "( dst(0x7f00) src(0x7e00) sizeBytes(4096) kind(1))". */
static uint64_t size_in(const char *arguments)
{
    const char *size = strstr(arguments, " sizeBytes(") ?: strstr(arguments, " size(");
    return size ? strtoull(strchr(size, '(') + 1, NULL, 10) : 0;
}

static bool read_rocprof(struct import *import, const struct event *event)
{
    const struct value *arguments = event->arguments, *begin = value_member(arguments, "BeginNs");
    if (!begin || !value_member(arguments, "EndNs"))
        return false;
    struct occasion at = {rocprof_process(import, event), member_count(arguments, "tid"), value_whole(begin),
                          .end_ns = value_whole(value_member(arguments, "EndNs"))};
    if (!occasion_is_sound(&at))
        return false;
    const struct value *device = value_member(arguments, "dev-id") ?: value_member(arguments, "gpu-id");
    /* Until the two are joined, the work's correlation holds the thread that queued it. */
    struct rocm_place place = {value_count(device), member_count(arguments, "stream-id"),
                               member_count(arguments, "queue-id") + 1, at.tid};
    const char *name = event->name;
    bool is_copy = strcmp(name, "async-copy") == 0 ||
                   (device && (fnmatch("Copy*To*", name, 0) == 0 || strcmp(name, "FillBuffer") == 0));
    at.process->joins_by_order = true;
    if (is_copy)
        rocm_add_copy(import, &at, place, name, 0, place.device, place.device);
    else if (!device)
        rocm_add_call(import, &at, name, import->event_count + 1, size_in(member_text(arguments, "args")));
    else if (!strstr(name, "<barrier packet>") && strcmp(name, "Marker") != 0)
        rocm_add_kernel(import, &at, place, &(struct rocm_kernel){.name = name});
    return true;
}

static bool take_slice(struct import *import, const struct event *event)
{
    if (!*event->category)
        return read_rocprof(import, event);
    return strchr("hkmr", *event->category) && read_rocprofv3(import, event);
}

const char *import_event_or_rocm_slice(struct import *import, struct event *event)
{
    return event->phase == 'X' && take_slice(import, event)
               ? import_count_fault(import->processes.count, import->thread_count)
               : import_event(import, event);
}

static int compare_queued(const void *left, const void *right)
{
    const struct queued *a = left, *b = right;
    return COMPARE(a->group, b->group) ?: COMPARE(a->ns, b->ns);
}

static size_t group_size(const queued_list *list, size_t first, uint64_t group)
{
    size_t end = first;
    while (end < list->count && list->items[end].group == group)
        end++;
    return end - first;
}

/* rocprof writes no ids. A thread's launches and its kernels are paired in order, but only if they are as many; and so
 * are its transfers. */
void import_join_rocprof(const struct import *import, struct imported_process *process)
{
    queued_list calls = {0}, works = {0};
    array_each (thread, &process->threads) {
        array_each (item, &(*thread)->items) {
            struct cuda_call call = import_call_of(import, item);
            if (call.kind == CALL_LAUNCH || call.kind == CALL_COPY || call.kind == CALL_MEMSET)
                *array_push(&calls) = (struct queued){key_of_pair((*thread)->tid, call.kind != CALL_LAUNCH),
                                                      item->begin_ns, call.correlation};
        }
    }
    array_each (work, &process->gpu_work) {
        *array_push(&works) = (struct queued){key_of_pair(work->correlation, work->kind != GPU_KERNEL),
                                              (int64_t)work->begin_tick, work - process->gpu_work.items};
        work->correlation = 0;
    }
    array_sort(&calls, compare_queued);
    array_sort(&works, compare_queued);
    for (size_t call = 0, work = 0, size; calls.count && work < works.count; work += size) {
        uint64_t group = works.items[work].group;
        while (call < calls.count && calls.items[call].group < group)
            call++;
        size = group_size(&works, work, group);
        for (size_t left = group_size(&calls, call, group) == size ? size : 0; left--;)
            process->gpu_work.items[works.items[work + left].id].correlation = calls.items[call + left].id;
    }
    array_free(&calls);
    array_free(&works);
}
