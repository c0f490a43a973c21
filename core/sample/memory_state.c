#include "core/sample/memory_state.h"

#include "core/sample/batch.h"

#include <unistd.h>

void process_memory_free(struct process_memory *memory)
{
    if (memory->page_map)
        close(memory->page_map - 1);
    array_free(&memory->young);
    array_free(&memory->old);
    raw_sample_free(memory->last_touch);
}
