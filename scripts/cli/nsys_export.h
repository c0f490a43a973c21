/* Nsight Systems' own reports are in a closed format, so the user's nsys exports them to SQLite. */
#pragma once

#include "core/import/import.h"

/* As import_file(), for a file of which that has said READ_NEEDS_NSYS. */
enum reading nsys_import_report(const char *path, struct imports imports);
