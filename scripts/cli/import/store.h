/* Writes one recording in a single pass, and opens it. Its files have no names by then, so that none is left behind
 * however the command ends. */
#pragma once

#include "core/read/recording.h"
#include "scripts/cli/import/names.h"

struct store;

/* `begin_ns` is before every record's time. Returns NULL after a message. */
struct store *store_open(const struct name_table *names, int64_t begin_ns);
/* Stores an entry of the table and those that it refers to, once. Returns `id`. */
name_id store_name(struct store *store, name_id id);
/* Records from now on are of a new stream. */
void store_begin_stream(struct store *store, uint32_t tid);
uint64_t store_tick(const struct store *store, int64_t ns);
void store_record(struct store *store, enum record_type type, uint8_t flags, int64_t ns, const void *body, size_t size);

struct store_summary {
    uint32_t pid;
    int64_t epoch_ns; /* the Unix time at which the records' times are 0 */
    int64_t end_ns;
    const uint64_t *losses; /* LOSS_SLOTS of them */
};

/* Frees the store. Returns NULL after a message. */
struct recording *store_finish(struct store *store, const struct store_summary *summary);
