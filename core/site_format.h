/* What the writer and the reader of call sites agree on, beside core/records.h. */
#pragma once

#include "core/records.h"

#include <string.h>
#include <sys/stat.h>

/* Python frames may follow a site's native ones. The `module` of such a frame is the ENTRY_TEXT of its file, and its
 * `offset` holds the name_id of its function above its line. */
#define SITE_MAX_PYTHON_FRAMES 4

/* For a module with no build id: puts the size and the time of its file in the unused bytes, where they tell a
 * rebuilt file from the one that ran. */
static inline bool module_stamp(const char *path, struct module_entry *entry)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    int64_t stamp[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    memcpy(entry->build_id, stamp, sizeof stamp);
    return true;
}
