#include "core/sample/signal_ring.h"

#include "core/clock.h"
#include "core/sample/capture.h"

#define LONGEST_SAMPLE_NS (60 * NS_PER_SECOND)
#define PATIENCE (SAMPLE_RING_SLOTS / 2) /* later slots, before one that is still being written is given up */

enum slot_state { SLOT_IS_READ, SLOT_IS_UNFINISHED, SLOT_IS_LOST };

static enum slot_state read_slot(const struct watched_process *process, uint64_t number, struct sample_slot *slot)
{
    struct sample_slot_header *header = &slot->header;
    uint64_t address = process->mappings.signal_ring + offsetof(struct sample_ring, slots) +
                       (number - 1) % SAMPLE_RING_SLOTS * sizeof *slot;
    /* The number is read before the rest and after it. The host's handler writes it in the opposite order. */
    uint64_t found = 0;
    if (remote_read_once(process->pid, address, &found, sizeof found) || found != number)
        return found < number ? SLOT_IS_UNFINISHED : SLOT_IS_LOST;
    bool is_read = !remote_read_once(process->pid, address, header, sizeof *header) &&
                   header->stack_size <= sizeof slot->stack &&
                   !remote_read_once(process->pid, address + sizeof *header, slot->stack, header->stack_size) &&
                   !remote_read_once(process->pid, address, &found, sizeof found);
    return is_read && found == number ? SLOT_IS_READ : SLOT_IS_LOST;
}

static int64_t plausible(int64_t ns)
{
    return ns > 0 && ns < LONGEST_SAMPLE_NS ? ns : 0;
}

static bool take_slot(struct watch *watch, struct watched_process *process, const struct sample_slot *slot)
{
    const struct sample_slot_header *header = &slot->header;
    struct registers registers = {0};
    for (int number = 0; number < REGISTERS; number++)
        registers_set(&registers, number, header->registers[number]);
    struct stack_memory stack = {header->registers[REGISTER_SP], slot->stack, .size = header->stack_size};
    pid_t tid = watch_outer_tid(process, (pid_t)header->tid);
    if (tid)
        capture_work(watch, process, tid, &registers, &stack, MIN(header->monotonic_ns, clock_ns(CLOCK_MONOTONIC)),
                     plausible(header->user_ns), plausible(header->kernel_ns));
    return tid;
}

void signal_ring_drain(struct watch *watch, struct watched_process *process)
{
    uint64_t begun, lost = 0, *read = &process->signal_slots_read;
    if (!process->mappings.signal_ring || !process->shown_pid ||
        remote_read_once(process->pid, process->mappings.signal_ring, &begun, sizeof begun) || begun <= *read)
        return;
    if (begun - *read > SAMPLE_RING_SLOTS) {
        lost = begun - *read - SAMPLE_RING_SLOTS;
        *read += lost;
    }
    for (struct sample_slot slot; *read < begun; ++*read) {
        enum slot_state state = read_slot(process, *read + 1, &slot);
        if (state == SLOT_IS_UNFINISHED && begun - *read < PATIENCE)
            break;
        lost += state != SLOT_IS_READ || !take_slot(watch, process, &slot);
    }
    if (lost)
        capture_note_loss(watch, process, process->pid, clock_ns(CLOCK_MONOTONIC), lost);
}
