#include "preload/process/environment.h"

#include "core/program_file.h"
#include "preload/process/mode.h"
#include "preload/process/next.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *library_path = "";
static struct injection injection;

/* libc's own, since bash defines a setenv that does not work this early. */
void environment_set(const char *name, const char *value)
{
    const char *now = secure_getenv(name);
    if (!now || strcmp(now, value) != 0) /* most processes inherit it */
        NEXT(setenv)(name, value, true);
}

static void make_preload_absolute(const char *loaded_as)
{
    const char *list = secure_getenv("LD_PRELOAD");
    if (!list || strpbrk(library_path, ": "))
        return;
    for (size_t start = 0, size; list[start]; start += size + (list[start + size] != '\0')) {
        size = strcspn(list + start, ": ");
        char *changed;
        if (size == strlen(loaded_as) && strncmp(list + start, loaded_as, size) == 0 &&
            asprintf(&changed, "%.*s%s%s", (int)start, list, library_path, list + start + size) >= 0) {
            environment_set("LD_PRELOAD", changed);
            free(changed);
            return;
        }
    }
}

void environment_init(void)
{
    program_file_init();
    Dl_info library;
    if (!dladdr((void *)environment_init, &library))
        return;
    static char resolved[PATH_MAX];
    if (library.dli_fname[0] == '/') {
        library_path = library.dli_fname;
    } else if (realpath(library.dli_fname, resolved)) {
        library_path = resolved;
        make_preload_absolute(library.dli_fname);
    }
}

void environment_mark_run(void)
{
    char mark[RUN_MARK_MAX];
    if (session_run.settings_are_inherited)
        return;
    run_format_mark(&session_run, mark);
    environment_set(RUN_VARIABLE, mark);
}

const char *environment_library_path(void)
{
    return library_path;
}

const char *environment_other_tool(const char *variable)
{
    return injection_rival(variable, library_path);
}

void environment_request_injection(void)
{
    injection = injection_choose(library_path, !session_run.settings_are_inherited);
    if (injection.nvtx)
        environment_set(NVTX_INJECTION_VARIABLE, library_path);
    if (injection.cuda)
        environment_set(CUDA_INJECTION_VARIABLE, library_path);
}

struct injection environment_injection(void)
{
    return injection;
}
