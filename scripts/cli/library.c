#include "scripts/cli/library.h"

#include "core/containers.h"
#include "core/log.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

static char *resolve_file(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return NULL;
    errno = EISDIR;
    return S_ISDIR(status.st_mode) ? NULL : realpath(path, NULL);
}

char *library_find(char **fault)
{
    const char *named = getenv(LIBRARY_VARIABLE);
    if (named && *named) {
        char *path = resolve_file(named);
        if (!path)
            *fault = text_format(LIBRARY_VARIABLE "=%s: %s; set it to the path of libzprof.so, or unset it", named,
                                 error_text(errno));
        return path;
    }
    static const char *const places[] = {"libzprof.so", "../lib/libzprof.so", "../lib64/libzprof.so"};
    char *command = realpath("/proc/self/exe", NULL), *path = NULL;
    const char *folder = command ? dirname(command) : ".";
    for (size_t index = 0; index < COUNT_OF(places) && !path; index++) {
        char *candidate = text_format("%s/%s", folder, places[index]);
        path = resolve_file(candidate);
        free(candidate);
    }
    if (!path)
        *fault = text_format("libzprof.so is not in %s, nor in ../lib or ../lib64 from there; set " LIBRARY_VARIABLE
                             " to its path",
                             folder);
    free(command);
    return path;
}
