#include "scripts/cli/run/audit.h"

#include "core/files.h"
#include "core/log.h"
#include "core/settings.h"
#include "scripts/cli/command.h"
#include "scripts/cli/run/folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct audit audit_begin(const struct run *run, const char *folder)
{
    int id;
    char text[16];
    struct audit audit = {folder, open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC), roll_call_create(run, &id)};
    snprintf(text, sizeof text, "%d", id);
    variable_set(ROLL_CALL_VARIABLE, text);
    return audit;
}

static bool folder_has_stayed(const struct audit *audit)
{
    struct stat held, named;
    return fstat(audit->directory, &held) != 0 || (stat(audit->folder, &named) == 0 && file_is_same(&held, &named));
}

static bool tell_of_removal(const struct audit *audit, size_t made)
{
    size_t found = folder_count_recordings(audit->folder);
    bool has_stayed = folder_has_stayed(audit);
    bool may_have_held_more = !audit->roll || setting_number(SETTING_SAMPLE) != SAMPLE_OFF ||
                              setting_number(SETTING_COUNTERS) != COUNTERS_OFF;
    const char *what = has_stayed ? "part of " : "", *advice = "Put the outputs where the program leaves them alone";
    if (found < made)
        log_warn("%s%s was removed or replaced during the run, and %zu of %zu recordings with it. %s", what,
                 audit->folder, made - found, made, advice);
    else if (!has_stayed && may_have_held_more)
        log_warn("%s was removed or replaced during the run, and what had been sampled until then with it. %s",
                 audit->folder, advice);
    return found < made || (!has_stayed && may_have_held_more);
}

bool audit_end(struct audit *audit)
{
    /* Copied before the folder is listed, since processes that live on may add to both. */
    struct roll_call roll = {0};
    if (audit->roll) {
        __atomic_store_n(&audit->roll->is_open, false, __ATOMIC_SEQ_CST);
        roll = *audit->roll;
    }
    bool has_lost = tell_of_removal(audit, roll.recorded) || roll.unrecorded;
    if (roll.unrecorded == 1)
        log_warn("the events of a process are lost, since it could not record into %s: %s", audit->folder,
                 error_text(roll.error));
    else if (roll.unrecorded)
        log_warn("the events of %u processes are lost, since they could not record into %s: %s", roll.unrecorded,
                 audit->folder, error_text(roll.error));
    roll_call_leave(audit->roll);
    if (audit->directory >= 0)
        close(audit->directory);
    return has_lost;
}
