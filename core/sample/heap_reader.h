/* Reads what a host has noted of its allocations, as core/heap_log.h says. */
#pragma once

#include "core/sample/watch.h"

void heap_reader_drain(struct watch *watch, struct watched_process *process, int64_t ns);
