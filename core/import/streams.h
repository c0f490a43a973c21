/* Writes a process's sorted events as the records that it would have made. */
#pragma once

#include "core/format/store.h"
#include "core/import/model.h"

/* The recording that is being written. */
struct destination {
    struct import *import;
    struct imported_process *process;
    struct store *store;
    uint32_t number; /* among the import's, from 1 */
};

/* The id that a name of the import has in the recording. */
name_id import_store_name(const struct destination *destination, name_id id);
/* Fills a store that is still empty with what the process's companion held. */
void import_write_companion(struct store *store, struct observed *observed);
/* Frees each thread's items once they are written. */
void import_write_streams(const struct destination *destination);
