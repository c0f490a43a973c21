/* zprof attach: samples a process that was started without zprof. */
#include "core/clock.h"
#include "core/log.h"
#include "core/output_path.h"
#include "core/settings.h"
#include "scripts/cli/command.h"
#include "scripts/cli/sampler_process.h"
#include "scripts/cli/temporary_folder.h"
#include "scripts/cli/views.h"
#include "sinks/trace.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define DEFAULT_DURATION_NS (10 * NS_PER_SECOND)
#define CHECK_INTERVAL_NS (20 * NS_PER_MS)

static const char help[] =
    "usage: zprof attach PID [--duration TIME] [-o OUT] [--report FILE] [--sample RATE]\n"
    "\n"
    "Samples a running process and its descendants, without stopping or signalling them, and prints\n"
    "their hottest functions, their waits, and where their threads stand. Ctrl-C ends it early.\n"
    "\n"
    "      --duration TIME  for how long, such as 500ms or 30s; the default is 10s\n"
    "  -o, --output OUT     also write the samples: .json, .json.gz or .pftrace for a trace,\n"
    "                       .html for the report as a page, .folded for flame graph tools\n"
    "      --report FILE    also write the report, as JSON or .html\n"
    "      --sample RATE    such as 2000hz\n";

/* A thread's id stands for its process. Returns 0 after a message. */
static pid_t find_process(int id)
{
    char path[40], line[128];
    snprintf(path, sizeof path, "/proc/%d/status", id);
    FILE *status = fopen(path, "re");
    pid_t pid = 0;
    while (status && !pid && fgets(line, sizeof line, status))
        pid = strncmp(line, "Tgid:", strlen("Tgid:")) == 0 ? (pid_t)strtol(line + strlen("Tgid:"), NULL, 10) : 0;
    if (status)
        fclose(status);
    if (!pid)
        log_warn("there is no process %d", id);
    return pid;
}

static bool is_writable(const char *path)
{
    if (!path)
        return true;
    char directory[PATH_MAX];
    char *whole = path[0] == '/' || !getcwd(directory, sizeof directory) ? text_copy(path)
                                                                         : text_format("%s/%s", directory, path);
    int error = output_warn_if_unwritten(path, output_check_writable(whole));
    free(whole);
    return !error;
}

static void sample_for(pid_t pid, const char *folder, int64_t duration_ns, const sigset_t *interruptions)
{
    struct sampler_process sampler;
    sampler_process_new(&sampler, (struct sampler_options){folder, .shows_survivors = true}, NULL);
    sampler_process_start(&sampler, pid);
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    for (int64_t left_ns = duration_ns; left_ns > 0 && !sampler_process_has_ended(&sampler);
         left_ns = duration_ns - (clock_ns(CLOCK_MONOTONIC) - began_ns)) {
        if (sigtimedwait(interruptions, NULL, &(struct timespec){.tv_nsec = MIN(left_ns, CHECK_INTERVAL_NS)}) > 0)
            break;
    }
    sampler_process_stop(&sampler, false);
}

/* The signals stay blocked, so that a second Ctrl-C does not cost the report. */
static int attach(pid_t pid, int64_t duration_ns, struct views *views)
{
    sigset_t interruptions;
    sigemptyset(&interruptions);
    sigaddset(&interruptions, SIGINT);
    sigaddset(&interruptions, SIGTERM);
    sigaddset(&interruptions, SIGHUP);
    sigprocmask(SIG_BLOCK, &interruptions, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, the sampler's status would be lost */
    struct temporary_folder folder;
    if (!temporary_folder_make(&folder))
        return EXIT_BAD_INPUT;
    log_info("sampling process %d for %g s; Ctrl-C ends it early", pid, (double)duration_ns / NS_PER_SECOND);
    sample_for(pid, folder.path, duration_ns, &interruptions);

    struct inputs inputs;
    bool is_written = inputs_open(&inputs, &folder.path, 1);
    if (is_written) {
        is_written = views_write(views, &inputs) == 0;
        losses_announce(inputs.losses);
        inputs_close(&inputs);
    }
    temporary_folder_remove(&folder);
    return is_written ? 0 : EXIT_BAD_INPUT;
}

/* Through the environment, whose value would override any other. */
static bool choose_rate(const char *text)
{
    int64_t rate;
    if (!setting_parse(SETTING_SAMPLE, text, &rate) || rate == SAMPLE_OFF || rate == SAMPLE_SIGNAL)
        return false;
    variable_set(setting_definitions[SETTING_SAMPLE].variable, text);
    settings_load_environment(false);
    return true;
}

int attach_main(int count, char **arguments)
{
    enum { DURATION = 256, REPORT, SAMPLE };
    static const struct option flags[] = {{"duration", required_argument, NULL, DURATION},
                                          {"output", required_argument, NULL, 'o'},
                                          {"report", required_argument, NULL, REPORT},
                                          {"sample", required_argument, NULL, SAMPLE},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    struct views views = {.prints_table = true};
    int64_t duration_ns = DEFAULT_DURATION_NS;
    choose_rate("on");
    for (int flag; (flag = flag_next(count, arguments, ":o:h", flags)) != -1;) {
        if (flag == 'h') {
            fputs(help, stdout);
            return 0;
        }
        if (flag == '?')
            return EXIT_BAD_INPUT;
        if (flag == DURATION && (!duration_parse(optarg, &duration_ns) || duration_ns <= 0))
            return usage_error("--duration %s: expected a time such as 500ms or 30s", optarg);
        if (flag == SAMPLE && !choose_rate(optarg))
            return usage_error("--sample %s: expected a rate such as 2000hz", optarg);
        if (flag == 'o' || flag == REPORT)
            *(flag == 'o' ? &views.trace : &views.report) = optarg;
    }
    int id;
    if (count - optind != 1)
        return usage_error("name one process, by its pid");
    if (!flag_parse_count("PID", arguments[optind], 1, &id))
        return EXIT_BAD_INPUT;
    if (views.trace && views.report && strcmp(views.trace, views.report) == 0)
        return usage_error("%s cannot be both the trace and the report", views.report);
    pid_t pid = find_process(id);
    return pid && is_writable(views.trace) && is_writable(views.report) ? attach(pid, duration_ns, &views)
                                                                        : EXIT_BAD_INPUT;
}
