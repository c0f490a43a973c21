/* The folder that a run's processes record into: <output>.zprof, where a lone process would have its recording. */
#pragma once

#include "core/base.h"

/* Creates the folder and holds it until this process ends. An earlier run's is moved aside. Returns 0 or a negative
 * errno: -EEXIST if a live run has the name. */
int folder_claim(const char *path);

enum folder_content {
    FOLDER_IS_EMPTY,
    FOLDER_HAS_SAMPLES, /* and no process has recorded anything itself */
    FOLDER_HAS_EVENTS,
};

enum folder_content folder_look(const char *path);
/* Those that processes made themselves. SIZE_MAX if the folder is there and cannot be listed. */
size_t folder_count_recordings(const char *path);
/* Asks the process that holds the folder, a sampler, to finish, and waits for it. */
void folder_end(const char *path);
/* Whether that was asked, or the folder has gone. */
bool folder_is_ending(const char *path);
void folder_remove(const char *path);
/* For any folder that nobody will read or add to. */
void folder_remove_in_place(const char *path);
