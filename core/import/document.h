/* Reads a JSON file's outer object or array, and hands a trace's events on one at a time. */
#pragma once

#include "core/import/model.h"
#include "core/import/processes.h"

/* Of an object that is no trace, all goes into the import's header. Returns false after a one-line message. */
bool import_read_json(struct import *import, struct run_taker *runs, bool *is_trace);
