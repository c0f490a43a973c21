/* Reads rocprofv3's own JSON: for each process, lists of records that refer to tables of kernels and names. */
#pragma once

#include "core/import/json_file.h"
#include "core/import/model.h"

#define ROCPROF_JSON_KEY "rocprofiler-sdk-tool"

/* Takes the value of that key. Returns false after the message. */
bool rocprof_json_read(struct import *import, struct json_file *file);
