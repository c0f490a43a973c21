/* Turns a Chrome trace, zprof's own or another tool's, into recordings, so that one reader serves every input. */
#pragma once

#include "core/read/recording.h"

#include <jansson.h>

/* Of the JSON, after decompression. Events are sorted in memory, which takes about half as much as their text. */
#define IMPORT_MAX_BYTES (UINT64_C(8) << 30)

typedef ARRAY(struct recording *) recording_list;

/* If the file is a trace, adds a recording for each of its processes. If it is any other JSON object, sets `other` to
 * it. Returns false after a one-line message. */
bool import_file(const char *path, recording_list *recordings, json_t **other);
