/* Reads the .pftrace files that zprof writes, as the events that their JSON would have had. */
#pragma once

#include "core/import/model.h"

/* `is_own` is false for another tool's. Returns false after a one-line message. */
bool import_read_pftrace(struct import *import, bool *is_own);
