#include "core/import/pftrace_clocks.h"

#include "core/format/perfetto_fields.h"

struct trace_clock {
    uint32_t id;
    bool is_incremental;
    uint64_t value, unit_ns, offset_ns;
};

static uint64_t key_of_clock(uint32_t sequence, uint32_t id)
{
    return key_of_pair(id >= FIRST_SEQUENCE_CLOCK && id <= LAST_SEQUENCE_CLOCK ? sequence : 0, id);
}

static struct trace_clock read_clock(struct wire message)
{
    return (struct trace_clock){wire_member(message, CLOCK_ID).value, wire_member(message, CLOCK_IS_INCREMENTAL).value,
                                wire_member(message, CLOCK_TIMESTAMP).value,
                                .unit_ns = wire_member(message, CLOCK_UNIT_NS).value ?: 1};
}

/* A snapshot has several clocks at one moment. They are set by the trace's, or else by another that all share. */
void pftrace_read_clocks(struct map *clocks, uint32_t sequence, struct wire snapshot)
{
    struct wire again = snapshot;
    uint64_t ns = 0;
    wire_each (field, &snapshot) {
        struct trace_clock clock = read_clock(field.bytes);
        const struct trace_clock *known = map_find(clocks, clock.id);
        if (field.number == SNAPSHOT_CLOCK && clock.id < FIRST_SEQUENCE_CLOCK && (!ns || clock.id == CLOCK_OF_TRACE))
            ns = clock.value * clock.unit_ns + (known ? known->offset_ns : 0);
    }
    wire_each (field, &again) {
        struct trace_clock clock = read_clock(field.bytes);
        clock.offset_ns = ns ? ns - clock.value * clock.unit_ns : 0;
        if (field.number == SNAPSHOT_CLOCK)
            *(struct trace_clock *)map_add(clocks, key_of_clock(sequence, clock.id), sizeof clock) = clock;
    }
}

uint64_t pftrace_time(struct map *clocks, uint32_t sequence, uint32_t id, uint64_t timestamp)
{
    struct trace_clock *clock = map_find(clocks, key_of_clock(sequence, id));
    if (!clock)
        return timestamp;
    clock->value = timestamp + (clock->is_incremental ? clock->value : 0);
    return clock->value * clock->unit_ns + clock->offset_ns;
}
