/* The files and the clock of a recording that store.c writes on disk. Errors are negative errno values. */
#pragma once

#include "core/format/store_names.h"

struct store_folder {
    char *path;
    struct state *state; /* mapped; the mapping holds the lock that tells readers of a living writer */
    size_t names_size;
    uint32_t oldest, newest, most_segments;
    uint64_t newest_size, segment_size;
    unsigned sample_count;
    double ns_per_tick;
    int64_t next_sample_ns;
};

/* Completes `identity` with this machine's clock. */
int store_folder_create(struct store_folder *folder, const char *path, struct state_identity identity, int64_t begin_ns,
                        uint64_t max_bytes);
/* Adds a clock sample if one is due. */
void store_folder_sample_clock(struct store_folder *folder);
uint64_t store_folder_tick(struct store_folder *folder, int64_t monotonic_ns);
/* Appends the entries that the file lacks. */
int store_folder_write_names(struct store_folder *folder, const struct name_table *names);
int store_folder_append(struct store_folder *folder, struct block *block);
void store_folder_delete_before(struct store_folder *folder, uint32_t number);
void store_folder_close(struct store_folder *folder, int64_t end_ns);
