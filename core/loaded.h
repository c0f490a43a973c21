/* What the dynamic loader has loaded. Asking loads nothing and leaves dlerror() alone. */
#pragma once

#include "core/base.h"

/* Copies the path of the first object, after `skipped` others, whose whole path fits the shell pattern. */
bool loaded_object_find(const char *pattern, unsigned skipped, char path[PATH_MAX]);

/* The path of the loader itself, or NULL. It takes no lock. */
const char *loader_path(void);

struct loader_counts {
    uint64_t loads, unloads;
};

struct loader_counts loader_count(void);
