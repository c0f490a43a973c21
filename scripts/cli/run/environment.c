/* The variables that bring the library into the program and its children. */
#include "core/clock.h"
#include "core/containers.h"
#include "core/job.h"
#include "core/log.h"
#include "core/program_file.h"
#include "core/settings.h"
#include "scripts/cli/command.h"
#include "scripts/cli/library.h"
#include "scripts/cli/run/program.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void append_to_list(const char *variable, const char *item)
{
    const char *list = getenv(variable);
    char *longer = list && *list ? text_format("%s:%s", list, item) : text_copy(item);
    variable_set(variable, longer);
    free(longer);
}

/* Last in the list, since sanitizers and allocators must come first. */
static bool add_preload(const char *library)
{
    const char *list = getenv("LD_PRELOAD");
    if (list && strstr(list, "libzprof.so"))
        return true;
    if (strchr(library, ':')) {
        log_warn("cannot preload %s: the dynamic loader takes no colon in a path; move the library", library);
        return false;
    }
    if (!strchr(library, ' ')) {
        append_to_list("LD_PRELOAD", library);
        return true;
    }
    /* LD_PRELOAD splits at spaces too, and LD_LIBRARY_PATH does not. */
    const char *name = strrchr(library, '/') + 1;
    char *folder = text_format("%.*s", (int)(name - library), library);
    append_to_list("LD_LIBRARY_PATH", folder);
    append_to_list("LD_PRELOAD", name);
    free(folder);
    return true;
}

/* Libraries' constructors read these before the library's own has run, and static programs never run it. */
static void request_injection(const char *library)
{
    struct injection injection = injection_choose(library, true);
    if (injection.nvtx)
        variable_set(NVTX_INJECTION_VARIABLE, library);
    if (injection.cuda)
        variable_set(CUDA_INJECTION_VARIABLE, library);
}

/* Runs the library as a program, with the loader's complaints and the job's reply thrown away. */
static bool loader_accepts(char *loader, char *library)
{
    struct job_words job;
    job_to_words(&(struct job){"", "", "", {.kind = JOB_NOTHING}}, &job);
    char *arguments[2 + JOB_WORDS + 1] = {loader, library};
    memcpy(arguments + 2, job.words, sizeof job.words);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t trial;
    int status = -1;
    sighandler_t inherited = signal(SIGCHLD, SIG_DFL); /* if it is ignored, there is no status */
    if (posix_spawn(&trial, loader, &actions, NULL, arguments, (char *[]){NULL}) == 0)
        waitpid(trial, &status, 0);
    signal(SIGCHLD, inherited);
    posix_spawn_file_actions_destroy(&actions);
    return status == 0;
}

static bool can_load(const char *program, char *library)
{
    char loader[LOADER_PATH_MAX];
    program_file_init();
    int fd = program_file_open(program, true);
    bool can = !program_file_has_other_loader(fd, loader) || loader_accepts(loader, library);
    if (fd >= 0)
        close(fd);
    if (!can)
        log_warn("%s runs without the library, since its loader, %s, cannot load that", program, loader);
    return can;
}

bool program_prepare_environment(const char *program)
{
    char *fault = NULL;
    char *library = library_find(&fault);
    bool is_ready = library && (!can_load(program, library) || add_preload(library));
    if (!library)
        log_warn("%s", fault);
    /* AddressSanitizer refuses to start behind any preloaded library, lest it replace malloc. Ours does not. */
    const char *sanitizer_options = getenv("ASAN_OPTIONS");
    if (!sanitizer_options || !strstr(sanitizer_options, "verify_asan_link_order"))
        append_to_list("ASAN_OPTIONS", "verify_asan_link_order=0");
    if (is_ready && settings_want_recording())
        request_injection(library);
    /* ovphysx then sends its zones through NVTX, where zprof gets them, and writes no trace of its own. */
    bool is_off = !settings_want_recording() && !setting_number(SETTING_BACKEND);
    variable_set(setting_definitions[SETTING_BACKEND].ovphysx_variable, is_off ? "none" : "nvtx");
    free(fault);
    free(library);
    return is_ready;
}

void program_mark_parent(struct run *run)
{
    char mark[RUN_MARK_MAX];
    run->first_pid = getpid();
    run_format_mark(run, mark);
    variable_set(RUN_VARIABLE, mark);
}

void program_mark_run(struct run *run, const char *folder)
{
    run->start_ns = clock_ns(CLOCK_REALTIME);
    char *text = text_format("%" PRId64 ":%s", run->start_ns, folder);
    variable_set(RUN_FOLDER_VARIABLE, text);
    free(text);
}
