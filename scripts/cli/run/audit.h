/* Finds out whether a run's folder still has all that its processes recorded, or tried to. */
#pragma once

#include "core/roll_call.h"

struct audit {
    const char *folder;
    int directory; /* held, so that no other can get its inode */
    struct roll_call *roll;
};

/* Before the program starts, and once the run is marked. */
struct audit audit_begin(const struct run *run, const char *folder);
/* Says what was lost, and returns whether anything was. */
bool audit_end(struct audit *audit);
