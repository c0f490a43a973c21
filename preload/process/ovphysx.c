#include "preload/process/ovphysx.h"

#include "core/log.h"
#include "core/settings.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Does not ask the loader: in a fork's child, its lock may be held by a thread that is no longer there. */
static bool is_loaded(void)
{
    static const char name[] = "/libovphysx";
    int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (maps < 0)
        return false;
    char piece[KIB];
    size_t matched = 0;
    bool is_last_part = false, found = false;
    for (ssize_t size; !found && (size = read(maps, piece, sizeof piece)) > 0;) {
        for (const char *next = piece; next < piece + size; next++) {
            found |= *next == '\n' && is_last_part;
            matched = *next == '/' ? 1 : matched && *next == name[matched] ? matched + 1 : 0;
            is_last_part = matched == strlen(name) || (is_last_part && *next != '/');
        }
    }
    close(maps);
    return found;
}

bool ovphysx_writes_its_own_trace(void)
{
    const char *text = secure_getenv(setting_definitions[SETTING_BACKEND].ovphysx_variable);
    int64_t backends;
    bool writes = text && setting_parse(SETTING_BACKEND, text, &backends) && backends == BACKEND_TRACE && is_loaded();
    if (writes)
        log_warn_once("ovphysx writes a trace of its own. For one file with its zones and zprof's, run with "
                      "OVPHYSX_PROFILER=nvtx ZPROF_BACKEND=trace");
    return writes;
}

bool ovphysx_has_our_path(void)
{
    const char *ours = secure_getenv(setting_definitions[SETTING_OUTPUT].variable);
    const char *theirs = secure_getenv(setting_definitions[SETTING_OUTPUT].ovphysx_variable);
    return !ours || !*ours || (theirs && strcmp(ours, theirs) == 0);
}
