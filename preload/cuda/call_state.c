#include "preload/cuda/call_state.h"

#include "core/files.h"
#include "core/write/window.h"

#define RECENT_CALLS 4096

THREAD_LOCAL struct call_state call_state;
uint8_t *call_notes;
uint32_t newest_launch;
bool calls_have_callbacks;

bool calls_prepare_notes(void)
{
    call_notes = pages_allocate(REMEMBERED_CALLS);
    return call_notes;
}

static unsigned notes_of_call(uint32_t correlation)
{
    return __atomic_load_n(&call_notes[correlation % REMEMBERED_CALLS], __ATOMIC_RELAXED);
}

bool call_was_in_window(uint32_t correlation)
{
    unsigned notes = correlation ? notes_of_call(correlation) : 0;
    return notes ? notes & CALL_WAS_INSIDE : window_is_open();
}

unsigned calls_count_launches_after(uint32_t correlation)
{
    uint32_t newest = __atomic_load_n(&newest_launch, __ATOMIC_RELAXED);
    int32_t span = correlation ? (int32_t)(newest - correlation) : INT32_MAX;
    unsigned count = 0;
    for (int32_t age = 0; newest && age < MIN(span, RECENT_CALLS); age++)
        count += !!(notes_of_call(newest - age) & CALL_OWES_KERNEL);
    return count;
}

bool calls_begin_own(void)
{
    struct call_state *state = &call_state;
    if (state->is_own || state->is_in_hook || state->callback_depth)
        return false;
    state->is_own = true;
    return true;
}

void calls_end_own(void)
{
    call_state.is_own = false;
}
