/* The folder that a run's processes record into: <output>.zprof, where a lone process would have its recording. */
#pragma once

#include "core/base.h"

/* Creates the folder and holds it until this process ends. An earlier run's is moved aside. Returns 0 or a negative
 * errno: -EEXIST if a live run has the name. */
int folder_claim(const char *path);
bool folder_has_recordings(const char *path);
void folder_remove(const char *path);
