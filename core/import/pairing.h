/* Puts a process's events in order, and gives each begin its end. */
#pragma once

#include "core/import/model.h"

/* By their begins, with parents first. */
void import_sort_items(struct imported_thread *thread);
/* Sorts each thread's items, and pairs B with E and b with e. */
void import_pair_edges(const struct import *import, struct imported_process *process);
