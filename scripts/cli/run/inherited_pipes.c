#include "scripts/cli/run/inherited_pipes.h"

#include "core/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static bool leave_if_inherited(int directory, const char *name, void *null)
{
    (void)directory;
    int fd = *name == '.' ? -1 : (int)strtol(name, NULL, 10);
    struct stat status;
    /* zprof's own close on exec. */
    if (fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0 && fstat(fd, &status) == 0 &&
        (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        dup2(*(int *)null, fd);
    return true;
}

void inherited_pipes_leave(void)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int directory = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    directory_visit(directory, leave_if_inherited, &null);
    close(directory);
    close(null);
}
