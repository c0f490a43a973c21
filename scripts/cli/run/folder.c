#include "scripts/cli/run/folder.h"

#include "core/containers.h"
#include "core/files.h"
#include "core/write/storage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static int publish(const char *scratch, const char *path)
{
    if (rename(scratch, path) == 0)
        return 0;
    if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR)
        return -errno;
    return storage_move_earlier_run_aside(path, INT64_MAX) && rename(scratch, path) == 0 ? 0 : -EEXIST;
}

/* Built under another name and renamed, so that nobody sees the folder without its lock. */
int folder_claim(const char *path)
{
    char *scratch = text_format("%.*s/.zprof-XXXXXX", (int)(strrchr(path, '/') - path), path);
    int error = mkdtemp(scratch) ? 0 : -errno;
    if (!error) {
        char *lock_path = text_format("%s/" RUN_LOCK_FILE, scratch);
        int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        error = lock < 0 ? -errno : 0;
        if (!error) {
            flock(lock, LOCK_EX | LOCK_NB);
            error = publish(scratch, path);
        }
        if (error && lock >= 0)
            close(lock);
        if (error)
            directory_remove(scratch);
        free(lock_path);
    }
    free(scratch);
    return error;
}

bool folder_has_recordings(const char *path)
{
    DIR *folder = opendir(path);
    bool found = !folder && errno != ENOENT; /* what cannot be listed must not pass for empty */
    for (const struct dirent *entry; folder && !found && (entry = readdir(folder));)
        found = text_ends_with(entry->d_name, RECORDING_ENDING);
    if (folder)
        closedir(folder);
    return found;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    remove(path);
    return 0;
}

/* Renamed first, so that a kill cannot leave half a run under the name, and processes that live on add nothing. */
void folder_remove(const char *path)
{
    char *scratch = text_format("%.*s/.zprof-XXXXXX", (int)(strrchr(path, '/') - path), path);
    bool is_renamed = mkdtemp(scratch) && rename(path, scratch) == 0;
    if (!is_renamed)
        rmdir(scratch);
    nftw(is_renamed ? scratch : path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(scratch);
}
