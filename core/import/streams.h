/* Writes a process's events as the records that it would have made. */
#pragma once

#include "core/format/store.h"
#include "core/import/model.h"

/* Gives the process its store, unless it has one. It begins at the process's first_ns. */
void import_open_store(struct import *import, struct imported_process *process, int64_t epoch_ns);
/* Pairs, nests and writes what begins before `until_ns`, and forgets all of that but the slices which are still open
 * then. INT64_MAX ends the streams. */
void import_write_streams(struct import *import, struct imported_process *process, int64_t until_ns);
