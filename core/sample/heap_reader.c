#include "core/sample/heap_reader.h"

#include "core/heap_log.h"
#include "core/sample/capture.h"
#include "core/sample/memory_levels.h"

#define PATIENCE 1024 /* later events, before one that is still being written is given up */

static bool read_stack(const struct watched_process *process, uint64_t number, struct heap_stack *stack)
{
    uint64_t address =
        process->memory.heap_log + offsetof(struct heap_log, stacks) + number % HEAP_STACKS * sizeof *stack;
    uint64_t afterwards = 0;
    return !remote_read_once(process->pid, address, stack, sizeof *stack) &&
           !remote_read_once(process->pid, address, &afterwards, sizeof afterwards) && afterwards == number &&
           stack->native.header.number == number && stack->native.header.stack_size <= SAMPLE_STACK_BYTES &&
           stack->python_count <= HEAP_PYTHON_FRAMES;
}

static void tell_allocation(struct watch *watch, struct watched_process *process, const struct heap_event *event,
                            int64_t ns)
{
    static struct heap_stack stack;
    const struct sample_slot_header *header = &stack.native.header;
    if (!read_stack(process, event->stack, &stack)) {
        memory_tell(watch, process, ns, MEMORY_ALLOCATED, event->bytes, event->address);
        return;
    }
    struct registers registers = {0};
    for (int number = 0; header->stack_size && number < REGISTERS; number++)
        registers_set(&registers, number, header->registers[number]);
    struct stack_memory memory = {header->registers[REGISTER_SP], stack.native.stack, .size = header->stack_size};
    /* It may have ended since. */
    struct watched_thread **thread = map_find(&process->threads, watch_outer_tid(process, (pid_t)header->tid));
    struct raw_sample *raw =
        capture_event(watch, process, thread ? *thread : watch_thread(watch, process, process->pid),
                      &(struct event_stacks){&registers, &memory, ns, stack.python, stack.python_count});
    raw->address = event->address;
    raw->sample = (struct sample){.memory = MEMORY_ALLOCATED, .bytes = event->bytes};
    *array_push(&watch->batch.samples) = raw;
}

/* Most blocks are freed before they are read, and are spared the unwinding. */
static void cancel_pairs(struct heap_event *events, size_t count)
{
    struct map releases = {0};
    for (struct heap_event *event = events + count; event-- > events;) {
        struct heap_event **release = event->address ? map_add(&releases, event->address, sizeof *release) : NULL;
        if (release && event->bytes && *release)
            event->address = (*release)->address = 0;
        if (release)
            *release = event->bytes ? NULL : event;
    }
    map_free(&releases);
}

/* Returns how many are whole, and gives those that were written over no address. */
static size_t read_events(struct watched_process *process, uint64_t begun, struct heap_event *events)
{
    struct process_memory *memory = &process->memory;
    uint64_t first = MAX(memory->heap_events, MAX(begun, HEAP_EVENTS) - HEAP_EVENTS) + 1;
    size_t count = begun - first + 1, at = first % HEAP_EVENTS, ahead = MIN(count, HEAP_EVENTS - at), whole = 0;
    uint64_t base = memory->heap_log + offsetof(struct heap_log, events);
    struct iovec parts[] = {remote_part(base + at * sizeof *events, ahead * sizeof *events),
                            remote_part(base, (count - ahead) * sizeof *events)};
    if (remote_read_parts(process->pid, parts, 1 + (count > ahead), events) != count * sizeof *events)
        return 0;
    memory->heap_lost += first - 1 - memory->heap_events;
    for (; whole < count && (events[whole].number >= first + whole || count - whole > PATIENCE); whole++) {
        memory->heap_lost += events[whole].number != first + whole;
        events[whole].address = events[whole].number == first + whole ? events[whole].address : 0;
    }
    memory->heap_events = first + whole - 1;
    return whole;
}

void heap_reader_drain(struct watch *watch, struct watched_process *process, int64_t ns)
{
    static struct heap_event events[HEAP_EVENTS];
    struct process_memory *memory = &process->memory;
    if (!memory->heap_log && ns >= memory->next_search_ns) { /* it appears just after an exec or never */
        memory->heap_log = procfs_shown_address(process->pid, HEAP_LOG_NAME);
        memory->next_search_ns = 2 * ns - process->began_ns;
    }
    struct heap_counts counts;
    if (!memory->heap_log || remote_read_once(process->pid, memory->heap_log, &counts, sizeof counts) ||
        counts.events <= memory->heap_events || counts.events >= INT64_MAX)
        return;
    size_t count = read_events(process, counts.events, events);
    cancel_pairs(events, count);
    for (const struct heap_event *event = events; event < events + count; event++) {
        if (event->address && event->bytes)
            tell_allocation(watch, process, event, ns++);
        else if (event->address)
            memory_tell(watch, process, ns++, MEMORY_RELEASED, 0, event->address);
    }
    uint64_t lost = memory->heap_lost + counts.dropped;
    if (lost > memory->heap_lost_told + memory->heap_lost_told / 8) {
        memory->heap_lost_told = lost;
        watch_tell_fact(
            watch, process, FACT_SAMPLING, SAMPLING_NOTE_ON_HEAP,
            text_format("At least %llu samples of the heap were lost, so what is said to hold memory may be wrong.",
                        (unsigned long long)lost));
    }
}
