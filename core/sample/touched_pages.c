#include "core/sample/touched_pages.h"

#include "core/sample/capture.h"
#include "core/sample/memory_levels.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MOST_PAGES 1000000
/* A buffer that is made anew in each step may be there at any one look, so a young page gets many. */
#define YOUTH_NS (300 * NS_PER_MS)
#define SWEPT_PER_POLL 32
#define SWEEP_SHARE 32 /* one part in, of the resident pages, whose going sets one off */
#define REREAD_PER_POLL 4
#define DIGEST_WORDS 8
#define HUGE_PAGE_PAGES 512
#define HUGE_NEAR_NS (30 * NS_PER_MS)

enum page { PAGE_IS_GONE, PAGE_IS_PRIVATE, PAGE_IS_OF_FILE, PAGE_IS_HIDDEN };

static enum page look_at_page(struct watched_process *process, uint64_t address)
{
    enum { OF_FILE = 61, SWAPPED, PRESENT };
    struct process_memory *memory = &process->memory;
    int fd = memory->page_map - 1;
    if (fd < 0) {
        char path[40];
        snprintf(path, sizeof path, "/proc/%d/pagemap", process->pid);
        fd = open(path, O_RDONLY | O_CLOEXEC);
        memory->page_map = procfs_may_keep(fd) ? fd + 1 : 0;
    }
    uint64_t entry;
    bool is_read = fd >= 0 && pread(fd, &entry, sizeof entry, (off_t)(address / getpagesize() * sizeof entry)) > 0;
    if (fd >= 0 && !memory->page_map)
        close(fd);
    return !is_read               ? PAGE_IS_HIDDEN
           : !(entry >> SWAPPED)  ? PAGE_IS_GONE
           : entry >> OF_FILE & 1 ? PAGE_IS_OF_FILE
                                  : PAGE_IS_PRIVATE;
}

/* A byte for each of some words from the page's middle. */
static uint64_t digest_of(const struct watched_process *process, uint64_t address)
{
    uint64_t words[DIGEST_WORDS], digest = 0, middle = address - address % getpagesize() + getpagesize() / 2;
    if (remote_read_once(process->pid, middle, words, sizeof words))
        return 0;
    for (size_t index = 0; index < DIGEST_WORDS; index++)
        digest = digest << 8 | (words[index] ? words[index] * UINT64_C(0x9e3779b97f4a7c15) >> 56 | 1 : 0);
    return digest;
}

/* A fork's own memory lies mostly where its parent has none. */
static bool is_copy(struct watch *watch, const struct watched_process *process, uint64_t address)
{
    struct watched_process *parent = process->memory.inherited ? watch_find(watch, process->parent_pid) : NULL;
    return parent && look_at_page(parent, address) == PAGE_IS_PRIVATE;
}

void touched_pages_add(struct watch *watch, struct watched_process *process, const struct perf_record *fault,
                       unsigned faults)
{
    struct process_memory *memory = &process->memory;
    if (!watch_captures(watch, process, fault->ns) || memory->young.count + memory->old.count >= MOST_PAGES)
        return;
    enum page page = look_at_page(process, fault->address);
    if (page == PAGE_IS_GONE || page == PAGE_IS_OF_FILE)
        return;
    bool is_copied = is_copy(watch, process, fault->address);
    if (memory->heap_log && !is_copied)
        return;
    struct raw_sample *raw = capture_event(watch, process, watch_thread(watch, process, fault->tid),
                                           &(struct event_stacks){&fault->registers, &fault->stack, .ns = fault->ns});
    raw->address = fault->address;
    raw->sample = (struct sample){.memory = is_copied ? MEMORY_COPIED : MEMORY_TOUCHED,
                                  .bytes = (uint64_t)faults * getpagesize()};
    *array_push(&watch->batch.samples) = raw;
    if (is_copied)
        return;
    *array_push(&memory->young) =
        (struct touched_page){fault->address, fault->ns, .filling = digest_of(process, fault->address)};
    raw_sample_free(memory->last_touch);
    memory->last_touch = raw_sample_copy(raw);
}

/* A huge page takes one fault, and so is hardly ever sampled. But a block's two ends lie in small pages, so what has
 * come without a fault goes to the sample of that moment, and stays as long as that page does. */
static void add_huge_pages(struct watch *watch, struct watched_process *process, uint64_t resident_pages, int64_t ns)
{
    struct process_memory *memory = &process->memory;
    struct raw_sample *touch = memory->last_touch;
    uint64_t pages = memory->told[MEMORY_PRIVATE] / getpagesize();
    if (resident_pages != memory->read_pages || pages < memory->huge_pages + HUGE_PAGE_PAGES)
        return;
    uint64_t faults = procfs_count_faults(process->pid);
    int64_t unfaulted = (int64_t)(pages - memory->huge_pages) - (int64_t)(faults - memory->faults);
    if (memory->faults && touch && ns - touch->ns < HUGE_NEAR_NS && unfaulted >= HUGE_PAGE_PAGES / 2) {
        struct raw_sample *raw = raw_sample_copy(touch);
        raw->ns = ns;
        raw->address ^= 1 + raw->ns % (getpagesize() - 1); /* or it would take the other's place */
        raw->sample.bytes = unfaulted * getpagesize();
        *array_push(&watch->batch.samples) = raw;
        *array_push(&memory->young) = (struct touched_page){raw->address, .ns = ns};
    }
    memory->huge_pages = pages;
    memory->faults = faults;
}

static bool stays(struct watch *watch, struct watched_process *process, const struct touched_page *page, int64_t ns)
{
    if (look_at_page(process, page->address) != PAGE_IS_GONE)
        return true;
    memory_tell(watch, process, ns, MEMORY_RELEASED, 0, page->address);
    return false;
}

/* A page whose contents are replaced has probably been freed and handed out again. Counts and links change alone. */
static void reread(struct watch *watch, const struct watched_process *process, struct touched_page *page, int64_t ns)
{
    uint64_t digest = page->is_rewritten ? 0 : digest_of(process, page->address);
    page->filling = page->filling ?: digest;
    unsigned changed = 0;
    for (uint64_t first = page->filling, now = digest; digest && first; first >>= 8, now >>= 8)
        changed += (uint8_t)first && (uint8_t)first != (uint8_t)now;
    if (changed > DIGEST_WORDS / 2) {
        page->is_rewritten = true;
        memory_tell(watch, process, ns, MEMORY_REWRITTEN, 0, page->address);
    }
}

/* Only while the process takes new pages. */
static void reread_old(struct watch *watch, struct watched_process *process, int64_t ns)
{
    struct process_memory *memory = &process->memory;
    for (size_t left = MIN(memory->old.count, REREAD_PER_POLL); left && memory->young.count; left--) {
        struct touched_page *page = &memory->old.items[memory->reread++ % memory->old.count];
        if (!page->is_rewritten && look_at_page(process, page->address) == PAGE_IS_PRIVATE)
            reread(watch, process, page, ns);
    }
}

static void look_at_young(struct watch *watch, struct watched_process *process, int64_t ns)
{
    struct process_memory *memory = &process->memory;
    size_t kept = 0;
    array_each (page, &memory->young) {
        if (ns >= page->look_ns) {
            if (!stays(watch, process, page, ns))
                continue;
            page->filling = page->filling ?: digest_of(process, page->address);
            page->look_ns = ns + (ns - page->ns) / 4;
        }
        *(ns - page->ns < YOUTH_NS ? &memory->young.items[kept++] : array_push(&memory->old)) = *page;
    }
    memory->young.count = kept;
}

/* From the newest, which are the likeliest to have gone, and faster the more pages have. */
static void sweep(struct watch *watch, struct watched_process *process, uint64_t resident_pages, int64_t ns)
{
    struct process_memory *memory = &process->memory;
    uint64_t gone = memory->swept_pages - MIN(memory->swept_pages, resident_pages);
    memory->swept_pages = MAX(memory->swept_pages, resident_pages);
    if (!memory->unswept && gone > resident_pages / SWEEP_SHARE) {
        memory->unswept = memory->old.count;
        memory->swept_pages = resident_pages;
    }
    for (size_t left = SWEPT_PER_POLL + memory->unswept / 256; left && memory->unswept; left--) {
        struct touched_page *page = &memory->old.items[--memory->unswept];
        if (!stays(watch, process, page, ns))
            *page = memory->old.items[--memory->old.count];
    }
}

/* What was touched before the log of the heap was found would count twice. */
static void give_way_to_heap(struct watch *watch, struct watched_process *process, int64_t ns)
{
    struct process_memory *memory = &process->memory;
    array_each (page, &memory->young)
        *array_push(&memory->old) = *page;
    array_each (page, &memory->old)
        memory_tell(watch, process, ns, MEMORY_RELEASED, 0, page->address);
    memory->young.count = memory->old.count = 0;
}

void touched_pages_look(struct watch *watch, struct watched_process *process, uint64_t resident_pages, int64_t ns)
{
    if (!process->memory.last_touch)
        return;
    if (process->memory.heap_log) {
        give_way_to_heap(watch, process, ns);
        return;
    }
    add_huge_pages(watch, process, resident_pages, ns);
    look_at_young(watch, process, ns);
    reread_old(watch, process, ns);
    sweep(watch, process, resident_pages, ns);
}
