#include "scripts/cli/nsys_export.h"

#include "core/log.h"
#include "scripts/cli/temporary_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns its status as wait() gives it, or a negative errno. */
static int run_nsys(char *report, char *export)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    char *arguments[] = {"nsys", "export", "--type", "sqlite", "--quiet", "true", "--output", export, report, NULL};
    pid_t pid;
    int status = -posix_spawnp(&pid, *arguments, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return !status && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 ? -errno : status;
}

static void explain_failure(const char *path, int status)
{
    char word[2 * PATH_MAX];
    if (status == -ENOENT)
        log_warn("%s: only nsys can read this, and it is not on the PATH. Where it is, run `nsys export --type sqlite "
                 "%s`, and give zprof the .sqlite file",
                 path, shell_quote(word, sizeof word, path));
    else if (status < 0)
        log_warn("%s: cannot run nsys to export it: %s", path, error_text(status));
    else
        log_warn("%s: `nsys export` failed; the report is damaged, or comes from a newer nsys than the one on the PATH",
                 path);
}

enum reading nsys_import_report(const char *path, struct imports imports)
{
    struct temporary_folder folder;
    if (!temporary_folder_make(&folder))
        return READ_FAILED;
    char *export = text_format("%s/export.sqlite", folder.path);
    char *report = text_format("%s%s", *path == '-' ? "./" : "", path);
    int status = run_nsys(report, export);
    if (status)
        explain_failure(path, status);
    json_t *other = NULL;
    imports.label = path;
    enum reading reading = !status && import_file(export, &imports, &other) == READ_TRACE ? READ_TRACE : READ_FAILED;
    json_decref(other);
    free(report);
    free(export);
    temporary_folder_remove(&folder);
    return reading;
}
