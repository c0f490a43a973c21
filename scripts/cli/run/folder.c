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

#define ENDING_FILE "ending"
#define ENDING_PATIENCE_NS (10 * NS_PER_SECOND)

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

/* A companion has no rings, so all its samples are in segments. */
static bool has_samples(int folder, const char *companion)
{
    struct dirent **entries = NULL;
    int count = scandirat(folder, companion, &entries, NULL, NULL);
    bool found = count < 0;
    for (int index = 0; index < count; index++) {
        found |= strncmp(entries[index]->d_name, SEGMENT_PREFIX, strlen(SEGMENT_PREFIX)) == 0;
        free(entries[index]);
    }
    free(entries);
    return found;
}

static bool is_companion(const char *name)
{
    return strncmp(name, COMPANION_NAME, strcspn(COMPANION_NAME, "%")) == 0;
}

size_t folder_count_recordings(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT || errno == ENOTDIR ? 0 : SIZE_MAX;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char state[NAME_MAX + sizeof "/" STATE_FILE];
        snprintf(state, sizeof state, "%s/" STATE_FILE, entry->d_name);
        count += text_ends_with(entry->d_name, RECORDING_ENDING) && !is_companion(entry->d_name) &&
                 (faccessat(dirfd(folder), state, F_OK, 0) == 0 || errno == EACCES);
    }
    closedir(folder);
    return count;
}

enum folder_content folder_look(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder) /* what cannot be listed must not pass for empty */
        return errno == ENOENT || errno == ENOTDIR ? FOLDER_IS_EMPTY : FOLDER_HAS_EVENTS;
    enum folder_content content = FOLDER_IS_EMPTY;
    for (const struct dirent *entry; content != FOLDER_HAS_EVENTS && (entry = readdir(folder));) {
        if (!text_ends_with(entry->d_name, RECORDING_ENDING))
            continue;
        if (!is_companion(entry->d_name))
            content = FOLDER_HAS_EVENTS;
        else if (content == FOLDER_IS_EMPTY && has_samples(dirfd(folder), entry->d_name))
            content = FOLDER_HAS_SAMPLES;
    }
    closedir(folder);
    return content;
}

bool folder_is_ending(const char *path)
{
    char *mark = text_format("%s/" ENDING_FILE, path);
    bool is_ending = access(mark, F_OK) == 0 || access(path, F_OK) != 0;
    free(mark);
    return is_ending;
}

void folder_end(const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    mknodat(folder, ENDING_FILE, S_IFREG | 0600, 0);
    int lock = openat(folder, RUN_LOCK_FILE, O_RDONLY | O_CLOEXEC);
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + ENDING_PATIENCE_NS;
    while (lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) != 0 && clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        clock_sleep(NS_PER_MS);
    if (lock >= 0)
        close(lock);
    close(folder);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    remove(path);
    return 0;
}

void folder_remove_in_place(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Renamed first, so that a kill cannot leave half a run under the name, and processes that live on add nothing. */
void folder_remove(const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode)) /* the program has put something of its own there */
        return;
    char *scratch = text_format("%.*s/.zprof-XXXXXX", (int)(strrchr(path, '/') - path), path);
    bool is_renamed = mkdtemp(scratch) && rename(path, scratch) == 0;
    if (!is_renamed)
        rmdir(scratch);
    folder_remove_in_place(is_renamed ? scratch : path);
    free(scratch);
}
