/* Finds a trace's processes and their GPUs, and writes a recording for each. */
#pragma once

#include "scripts/cli/import/import.h"
#include "scripts/cli/import/model.h"

/* Returns false after a message. */
bool import_write_recordings(struct import *import, struct imports *imports);
