#include "preload/process/run_folder.h"

#include "core/files.h"
#include "core/format.h"
#include "core/host_guard.h"
#include "core/roll_call.h"
#include "core/write/hand_over.h"
#include "preload/process/mode.h"
#include "preload/process/sandbox.h"

#include <string.h>
#include <unistd.h>

static struct roll_call *roll;
static bool is_counted_unrecorded;

/* With --repeat, the run's folder lies in another. Returns whether it does. */
static bool find_outer(char outer[PATH_MAX])
{
    *strrchr(strcpy(outer, session_run.folder), '/') = '\0';
    return text_ends_with(outer, RECORDING_ENDING);
}

/* With the file by which the commands know a run's folder. */
static void make_folder(char path[PATH_MAX + sizeof RUN_LOCK_FILE])
{
    if (mkdir(path, 0700) == 0)
        mknod(strcat(path, "/" RUN_LOCK_FILE), S_IFREG | 0600, 0);
}

void run_folder_enter(void)
{
    if (!roll && session_run.roll_call_id >= 0 && sandbox_allows_shared_memory())
        roll = roll_call_join(&session_run);
    /* A process that outlives the run must not bring its folder back. */
    if (!roll || !__atomic_load_n(&roll->is_open, __ATOMIC_RELAXED) || access(session_run.folder, F_OK) == 0)
        return;
    char path[PATH_MAX + sizeof RUN_LOCK_FILE];
    if (find_outer(path))
        make_folder(path);
    make_folder(strcpy(path, session_run.folder));
}

void run_folder_tell(int error)
{
    if (!roll)
        return;
    if (error)
        __atomic_store_n(&roll->error, error, __ATOMIC_RELAXED);
    __atomic_add_fetch(&roll->recorded, !error, __ATOMIC_RELEASE);
    __atomic_add_fetch(&roll->unrecorded, (error != 0) - is_counted_unrecorded, __ATOMIC_RELEASE);
    is_counted_unrecorded = error;
}

void run_folder_admit(uid_t user)
{
    if (session_run.folder[0] != '/' || geteuid() || !user)
        return;
    GUARD_HOST();
    char outer[PATH_MAX];
    if (find_outer(outer))
        folder_admit_user(outer, user);
    folder_admit_user(session_run.folder, user);
    if (sandbox_allows_shared_memory())
        roll_call_admit(&session_run, user);
}

void run_folder_after_fork(void)
{
    is_counted_unrecorded = false;
}
