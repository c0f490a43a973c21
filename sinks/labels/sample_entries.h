/* Reads samples and their stacks from a recording that may be damaged. */
#pragma once

#include "core/read/sink.h"
#include "core/samples.h"

/* With inlined calls and Python's, a stack has more frames than were unwound. */
#define STACK_MAX_CALLS (4 * STACK_MAX_FRAMES)
#define SAMPLE_MAX_NS (UINT64_C(1) << 50)
#define SAMPLE_MAX_BYTES (UINT64_C(1) << 50)
#define KERNEL_FUNCTION "(kernel)"

static inline bool sample_or_turn_read(const struct observation *observation, struct sample *sample)
{
    if (observation->type != RECORD_SAMPLE && observation->type != RECORD_TURN)
        return false;
    observation_read(observation, sample, sizeof *sample);
    sample->state = MIN(sample->state, STATE_OTHER);
    sample->ns = MIN(sample->ns, SAMPLE_MAX_NS);
    sample->turn = observation->type == RECORD_TURN ? MIN(sample->turn ?: TURN_LOST, TURN_LOST) : TURN_NONE;
    sample->memory = MEMORY_NONE;
    return true;
}

static inline bool sample_read(const struct observation *observation, struct sample *sample)
{
    return observation->type == RECORD_SAMPLE && sample_or_turn_read(observation, sample);
}

static inline bool memory_read(const struct observation *observation, struct sample *sample)
{
    if (observation->type != RECORD_MEMORY)
        return false;
    observation_read(observation, sample, sizeof *sample);
    sample->ns = sample->turn = 0;
    sample->bytes = MIN(sample->bytes, SAMPLE_MAX_BYTES);
    return sample->memory;
}

static inline bool entry_read(const struct dictionary *dictionary, name_id id, enum entry_kind kind, void *into,
                              size_t size)
{
    const struct entry *entry = dictionary_entry(dictionary, id, kind);
    memset(into, 0, size);
    if (entry)
        memcpy(into, entry->bytes, MIN(size, entry->size));
    return entry;
}

/* Reads the frame `*id` and moves that on to its caller, which is always an earlier one. False past the outermost. */
static inline bool frame_next(const struct dictionary *dictionary, name_id *id, struct frame_entry *frame)
{
    if (!entry_read(dictionary, *id, ENTRY_FRAME, frame, sizeof *frame))
        return false;
    *id = frame->caller < *id ? frame->caller : 0;
    return true;
}

static inline struct frame_entry frame_read(const struct dictionary *dictionary, name_id id)
{
    struct frame_entry frame;
    entry_read(dictionary, id, ENTRY_FRAME, &frame, sizeof frame);
    return frame;
}

static inline struct function_entry function_read(const struct dictionary *dictionary, name_id id)
{
    struct function_entry function;
    if (!entry_read(dictionary, id, ENTRY_FUNCTION, &function, sizeof function))
        function.name = NAME_TABLE_FULL;
    return function;
}

/* As reports and traces name it. */
static inline const char *state_name(enum thread_state state)
{
    static const char names[THREAD_STATES][9] = {"running", "kernel", "spin",  "gpu", "runnable", "lock",
                                                 "gil",     "io",     "sleep", "gpu", "child",    "other"};
    return names[state];
}
