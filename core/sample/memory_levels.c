#include "core/sample/memory_levels.h"

#include "core/files.h"

#include <stdio.h>
#include <string.h>

#define LEAST_CHANGE_PAGES 64
#define LEAST_CHANGE_SHARE 256         /* one part in */
#define CHURN_REST_NS (50 * NS_PER_MS) /* between readings that set no record */

void memory_tell(struct watch *watch, const struct watched_process *process, int64_t ns, enum memory_change change,
                 uint64_t bytes, uint64_t address)
{
    *array_push(&watch->batch.samples) = raw_sample_copy(
        &(struct raw_sample){process->subject, ns, {.memory = change, .bytes = bytes}, .address = address});
}

static bool is_due(const struct process_memory *memory, const struct task_status *status, int64_t ns)
{
    uint64_t pages = status->resident_pages, least = MAX(LEAST_CHANGE_PAGES, pages / LEAST_CHANGE_SHARE);
    int64_t rest_ns = ns - memory->read_ns;
    if (pages == memory->read_pages && status->memory_size == memory->told[MEMORY_ADDRESSES])
        return false;
    return pages >= memory->most_pages + least || rest_ns >= NS_PER_SECOND ||
           (rest_ns >= CHURN_REST_NS && ((uint64_t)llabs((int64_t)(pages - memory->read_pages)) >= least ||
                                         status->memory_size > memory->told[MEMORY_ADDRESSES]));
}

static uint64_t bytes_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, 10) * KIB : 0;
}

void memory_levels_look(struct watch *watch, struct watched_process *process, const struct task_status *status,
                        int64_t ns)
{
    struct process_memory *memory = &process->memory;
    if (!status->resident_pages || !is_due(memory, status, ns))
        return;
    char path[40], text[16 * KIB];
    snprintf(path, sizeof path, "/proc/%d/status", process->pid);
    file_read_text(path, text, sizeof text);
    uint64_t resident = bytes_after(text, "\nVmRSS:");
    if (!resident)
        return;
    uint64_t levels[COUNT_OF(memory->told)] = {[MEMORY_SHARED] = bytes_after(text, "\nRssShmem:"),
                                               [MEMORY_FILES] = bytes_after(text, "\nRssFile:"),
                                               [MEMORY_ADDRESSES] = status->memory_size};
    levels[MEMORY_PRIVATE] = resident - MIN(resident, levels[MEMORY_SHARED] + levels[MEMORY_FILES]);
    /* All that a fork has at first is its parent's, and what it lets go of is so no longer. */
    levels[MEMORY_INHERITED] = memory->inherited = MIN(memory->inherited, levels[MEMORY_PRIVATE]);
    for (enum memory_change level = MEMORY_ADDRESSES; level; level--) {
        if (levels[level] != memory->told[level] || level == MEMORY_PRIVATE)
            memory_tell(watch, process, ns + MEMORY_ADDRESSES + 1 - level, level, levels[level], 0);
        memory->told[level] = levels[level];
    }
    memory->read_pages = status->resident_pages;
    memory->most_pages = MAX(memory->most_pages, status->resident_pages);
    memory->read_ns = ns;
}
