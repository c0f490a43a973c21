/* Turns a trace, zprof's own or another tool's, into recordings, so that one reader serves every input. */
#pragma once

#include "core/import/processes.h"
#include "core/import/reader.h"

/* If the file is a trace, adds a recording for each of its processes. If it is any other JSON object, sets `other` to
 * it. That is NULL for a file that was found in a folder, which is then passed over unless it starts as a trace does.
 */
enum reading import_file(const char *path, struct imports *imports, json_t **other);
/* The same, once the file is open and its reader is chosen. */
enum reading import_with(const struct reader *reader, struct input_file *file, struct imports *imports, json_t **other);
