#include "preload/cuda/memory_changes.h"

#include "core/containers.h"
#include "core/write/gpu_stream.h"
#include "core/write/storage.h"
#include "core/write/window.h"

static struct map withheld; /* the last change at each address before each opening of the window */

static int withhold(void *argument)
{
    struct gpu_memory change = *(const struct gpu_memory *)argument;
    change.window_tick = window_opening_after(change.tick);
    /* No allocation lies at an address as low as a context's id. */
    uint64_t place = change.ends_context ? change.context : change.address;
    struct gpu_memory *last =
        map_add(&withheld, place ^ change.window_tick * UINT64_C(0x9e3779b97f4a7c15), sizeof *last);
    if (change.tick >= last->tick)
        *last = change;
    return 0;
}

void memory_changes_add(const struct gpu_memory *change, bool is_in_window)
{
    if (is_in_window)
        gpu_stream_write_memory(change);
    else if (memory_guarded(withhold, (void *)change) != 0)
        loss_count(LOSS_GPU_DROPPED, 1);
}

void memory_changes_end_context(uint32_t context)
{
    struct gpu_memory change = {.tick = clock_ticks(), .context = context, .is_release = true, .ends_context = true};
    memory_changes_add(&change, window_is_open());
}

/* Goes over them again, since the window may have opened after some were withheld. */
static void sort_again(void (*take)(const struct gpu_memory *))
{
    struct map earlier = withheld;
    withheld = (struct map){0};
    const struct gpu_memory *change;
    map_each (change, &earlier)
        take(change);
    map_free(&earlier);
}

static void withhold_again(const struct gpu_memory *change)
{
    memory_changes_add(change, false);
}

static void write_if_due(const struct gpu_memory *change)
{
    memory_changes_add(change, change->window_tick != 0);
}

void memory_changes_catch_up(void)
{
    bool is_any_due = false;
    const struct gpu_memory *change;
    map_each (change, &withheld)
        is_any_due |= change->tick <= window_opened_tick();
    if (is_any_due) {
        sort_again(withhold_again);
        sort_again(write_if_due);
    }
}
