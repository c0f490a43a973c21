/* Turns a trace, zprof's own or another tool's, into recordings, so that one reader serves every input. */
#pragma once

#include "core/import/processes.h"

#include <jansson.h>

enum trace_format { FORMAT_UNKNOWN, FORMAT_JSON, FORMAT_PERFETTO, FORMAT_XPLANE };

/* By the name's ending. import_file() takes an unknown one for JSON. */
enum trace_format import_format_of(const char *path);
/* If the file is a trace, adds a recording for each of its processes. If it is any other JSON object, sets `other` to
 * it, and to JSON's null if it is a .pftrace that zprof did not write. Returns false after a one-line message. */
bool import_file(const char *path, struct imports *imports, json_t **other);
