/* A folder in $TMPDIR that goes when the command ends, even by SIGKILL. */
#pragma once

#include "core/base.h"

#include <sys/types.h>

struct temporary_folder {
    char *path;
    int lock;      /* held by the command and its forks */
    pid_t cleaner; /* waits for the lock, and then removes the folder */
};

/* Call it before any thread starts. Returns false after a message. */
bool temporary_folder_make(struct temporary_folder *folder);
void temporary_folder_remove(struct temporary_folder *folder);
