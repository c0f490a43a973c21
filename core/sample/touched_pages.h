/* Who touches new pages, from samples of page faults, and which of those pages stay. */
#pragma once

#include "core/sample/perf.h"
#include "core/sample/watch.h"

void touched_pages_add(struct watch *watch, struct watched_process *process, const struct perf_record *fault,
                       unsigned faults);
/* At each poll. Tells of those that are gone. */
void touched_pages_look(struct watch *watch, struct watched_process *process, uint64_t resident_pages, int64_t ns);
