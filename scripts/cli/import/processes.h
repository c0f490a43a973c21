/* Finds a trace's processes and their GPUs, and writes a recording for each. */
#pragma once

#include "core/read/recording.h"

typedef ARRAY(struct recording *) recording_list;

/* Where imported processes go. */
struct imports {
    recording_list *recordings;
    struct map *by_events; /* tells a process that an earlier file had; empty at first */
};

struct import;

/* Returns false after a message. */
bool import_write_recordings(struct import *import, struct imports *imports);
