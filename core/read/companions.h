/* Pairs a process's recording with what was measured from outside it, which lies in the same folder. */
#pragma once

#include "core/read/recording.h"

/* Opens a recording, and its companion if it has one. Warns with the cause and returns NULL if `path` is no recording,
 * or a newer one. */
struct recording *recording_open(const char *path);
/* Opens the recording whose companion this is, if there is one. */
struct recording *companion_open_host(struct recording *companion);
/* Closes the companions in the list that belong to another of its recordings, and returns how many recordings remain.
 */
size_t companions_drop_paired(struct recording **recordings, size_t count);
/* False only if their processes are known to have been in different PID namespaces. */
bool recordings_share_pids(struct recording *one, struct recording *other);
