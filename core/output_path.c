#include "core/output_path.h"

#include "core/log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOT_A_FILE ESPIPE

int output_check_target(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT ? 0 : -errno;
    if (S_ISDIR(status.st_mode))
        return -EISDIR;
    /* /dev/stdout leads to an ordinary file when it is redirected, but the rename would replace the link. */
    bool is_system_link = strncmp(path, "/dev/std", strlen("/dev/std")) == 0;
    return S_ISREG(status.st_mode) && !is_system_link ? 0 : -NOT_A_FILE;
}

int output_check_writable(char *path)
{
    int error = output_check_target(path);
    char *name = strrchr(path, '/') + 1, first = *name;
    *name = '\0';
    if (!error && faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) != 0)
        error = -errno;
    *name = first;
    return error;
}

const char *output_error_text(int error)
{
    return error == -NOT_A_FILE ? "It is a device or a pipe, not a file" : error_text(error);
}

int output_warn_if_unwritten(const char *path, int error)
{
    if (error)
        log_warn("cannot write %s: %s", path, output_error_text(error));
    return error;
}
