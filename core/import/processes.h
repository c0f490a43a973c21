/* Finds a trace's processes and their GPUs, and writes a recording for each. */
#pragma once

#include "core/read/recording.h"

#include <jansson.h>

typedef ARRAY(struct recording *) recording_list;

/* Takes the items of a report's "runs" one at a time, so that they are never all in memory. */
struct run_taker {
    void (*take)(struct run_taker *, const json_t *run);
};

/* Where imported processes go. */
struct imports {
    recording_list *recordings;
    struct map *by_events;  /* tells a process that an earlier file had; empty at first */
    struct run_taker *runs; /* or NULL */
    const char *label;      /* stands for the file's path, or is NULL */
};

struct import;

/* Returns false after a message. */
bool import_write_recordings(struct import *import, struct imports *imports);
