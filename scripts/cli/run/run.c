/* zprof run: the program's processes only record, and this process makes one trace and one report of it all. */
#include "core/log.h"
#include "core/output_path.h"
#include "core/settings.h"
#include "scripts/cli/command.h"
#include "scripts/cli/run/flags.h"
#include "scripts/cli/run/folder.h"
#include "scripts/cli/run/program.h"
#include "scripts/cli/views.h"
#include "sinks/trace.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct job {
    struct run_flags flags;
    struct run run;
    bool writes_trace, writes_report, prints_table;
    char trace_path[PATH_MAX], report_path[PATH_MAX], folder[PATH_MAX];
    ARRAY(char *) recorded; /* the folder of each repetition that recorded something */
};

static void choose_outputs(struct job *job)
{
    if (!setting_is_set(SETTING_BACKEND)) {
        bool report_alone = setting_is_set(SETTING_REPORT) && !setting_is_set(SETTING_OUTPUT);
        setting_set(SETTING_BACKEND, report_alone ? "report" : "trace,report");
    }
    setenv(setting_definitions[SETTING_BACKEND].variable, setting_text(SETTING_BACKEND), true);
    /* These two are done from here, so the program need not know. */
    if (!setting_is_set(SETTING_SAMPLE))
        setting_set(SETTING_SAMPLE, "on");
    if (!setting_is_set(SETTING_COUNTERS))
        setting_set(SETTING_COUNTERS, "device");
    job->writes_trace = setting_number(SETTING_BACKEND) & BACKEND_TRACE;
    job->prints_table = setting_number(SETTING_BACKEND) & BACKEND_REPORT;
    job->writes_report = settings_want_report_file();
}

/* The output that the folder lies beside. */
static const char *anchor_path(const struct job *job)
{
    return job->writes_report && !job->writes_trace ? job->report_path : job->trace_path;
}

static bool resolve(const struct job *job, enum setting setting, const char *infix, char path[PATH_MAX])
{
    return run_expand_path(&job->run, setting_text(setting), run_find_rank(), false, path) &&
           path_add_infix(path, infix);
}

static int try_names(struct job *job, const char *infix)
{
    if (!resolve(job, SETTING_OUTPUT, infix, job->trace_path) ||
        !resolve(job, SETTING_REPORT, infix, job->report_path) ||
        snprintf(job->folder, PATH_MAX, "%s" RECORDING_ENDING, anchor_path(job)) >= PATH_MAX)
        return -ENAMETOOLONG;
    int error = output_check_target(anchor_path(job));
    return error ? error : folder_claim(job->folder);
}

/* The program's processes get the path as it is here, whatever their own pid, host and rank. */
static void pass_path_on(enum setting setting, const char *path)
{
    char pattern[2 * PATH_MAX], *next = pattern;
    for (; *path; path++) {
        if (*path == '%')
            *next++ = '%';
        *next++ = *path;
    }
    *next = '\0';
    setenv(setting_definitions[setting].variable, pattern, true);
}

/* Before the program starts, so that a mistyped path does not cost a run. */
static bool claim_names(struct job *job)
{
    char mark[RUN_MARK_MAX];
    unsetenv(RUN_VARIABLE);
    run_join(&job->run);
    run_format_mark(&job->run, mark); /* for the time in the default name */

    int error = try_names(job, "");
    for (int attempt = 1; error == -EEXIST && attempt < MOST_NAMES_TRIED; attempt++) {
        char *infix = attempt == 1 ? text_format(".%d", getpid()) : text_format(".%d-%d", getpid(), attempt);
        error = try_names(job, infix);
        free(infix);
    }
    if (output_warn_if_unwritten(anchor_path(job), error))
        return false;
    if (job->writes_report && output_warn_if_unwritten(job->report_path, output_check_writable(job->report_path))) {
        folder_remove(job->folder);
        return false;
    }
    if (job->writes_trace)
        pass_path_on(SETTING_OUTPUT, job->trace_path);
    if (job->writes_report)
        pass_path_on(SETTING_REPORT, job->report_path);
    return true;
}

static void say_how_to_recover(const struct job *job, enum log_level level, const char *occasion)
{
    char folder[PATH_MAX], trace[PATH_MAX];
    shell_quote(folder, sizeof folder, job->folder);
    if (job->writes_trace)
        log_line(level, "%s with: zprof export %s -o %s", occasion, folder,
                 shell_quote(trace, sizeof trace, job->trace_path));
    else
        log_line(level, "%s with: zprof report %s", occasion, folder);
}

static struct program_end run_once(struct job *job, int number)
{
    char *folder =
        job->flags.repeat ? text_format("%s/run-%d" RECORDING_ENDING, job->folder, number) : text_copy(job->folder);
    if (job->flags.repeat) {
        log_info("run %d of %d", number, job->flags.repeat);
        mkdir(folder, 0700);
    }
    /* An earlier report goes now, or a gate would pass on it when this run records nothing. */
    if (job->writes_report)
        unlink(job->report_path);
    program_mark_run(&job->run, folder);
    struct program_end end = program_run(
        job->flags.program,
        &(struct sampler_options){
            .folder = folder, .run_start_ns = job->run.start_ns, .is_for_child = true, .follows_children = true});
    enum folder_content content = folder_look(folder);
    if (content == FOLDER_HAS_SAMPLES && end.was_brief)
        content = FOLDER_IS_EMPTY;
    if (end.has_started && content != FOLDER_HAS_EVENTS)
        program_explain_silence(job->flags.program[0], content == FOLDER_HAS_SAMPLES);
    if (content == FOLDER_IS_EMPTY)
        free(folder);
    else
        *array_push(&job->recorded) = folder;
    return end;
}

static struct program_end run_repeatedly(struct job *job)
{
    for (int number = 1;; number++) {
        struct program_end end = run_once(job, number);
        if (number >= job->flags.repeat)
            return end;
        if (end.wait_status || end.was_interrupted || job->recorded.count < (size_t)number) {
            log_warn("stopping after run %d of %d", number, job->flags.repeat);
            return end;
        }
    }
}

static json_t *report_each_run(const struct job *job)
{
    json_t *runs = json_array();
    array_each (folder, &job->recorded) {
        if (json_array_append_new(runs, inputs_load_report(folder, 1, NULL)) != 0) {
            json_decref(runs);
            return NULL;
        }
    }
    return runs;
}

static void mention_survivors(const struct inputs *inputs)
{
    array_each (recording, &inputs->recordings) {
        if ((*recording)->ending == ENDING_RUNNING)
            log_info("process %u is still running; the outputs hold what it has done so far",
                     (*recording)->identity.pid);
    }
}

static int write_outputs(void *context)
{
    const struct job *job = context;
    struct views views = {.trace = job->writes_trace ? job->trace_path : NULL,
                          .report = job->writes_report ? job->report_path : NULL,
                          .source = setting_number(SETTING_KEEP) ? job->folder : NULL,
                          .owns_recordings = true,
                          .keeps_recordings = setting_number(SETTING_KEEP),
                          .prints_table = job->prints_table};
    if (job->writes_report && job->flags.repeat && !(views.runs = report_each_run(job)))
        return -EIO;
    struct inputs inputs;
    int error = -EIO;
    if (inputs_open(&inputs, job->recorded.items, job->recorded.count)) {
        mention_survivors(&inputs);
        error = views_write(&views, &inputs);
        losses_announce(inputs.losses);
        inputs_close(&inputs);
    }
    json_decref(views.runs);
    return error ? -EIO : 0;
}

static bool conclude(struct job *job)
{
    int error = job->recorded.count ? memory_guarded(write_outputs, job) : 0;
    if (error == -ENOMEM)
        log_warn("out of memory while reading the recordings");
    bool is_written = !error;
    if (!is_written)
        say_how_to_recover(job, LOG_WARN, "the recording stays; try again");
    else if (job->recorded.count && setting_number(SETTING_KEEP))
        log_info("kept the recording %s", job->folder);
    else
        folder_remove(job->folder);
    array_each (folder, &job->recorded)
        free(*folder);
    array_free(&job->recorded);
    return is_written;
}

int run_main(int count, char **arguments)
{
    static struct job job;
    int status;
    if (!run_flags_parse(&job.flags, count, arguments, &status))
        return status;
    choose_outputs(&job);
    if (job.flags.repeat && !settings_want_recording())
        return usage_error("--repeat needs a backend that records: trace or report");
    if (job.writes_trace && job.writes_report &&
        strcmp(setting_text(SETTING_OUTPUT), setting_text(SETTING_REPORT)) == 0)
        return usage_error("%s cannot be both the trace and the report", setting_text(SETTING_REPORT));
    if (!program_prepare_environment(job.flags.program[0]))
        return EXIT_BAD_INPUT;
    if (!settings_want_recording())
        return program_pass_on_end(program_run(job.flags.program, NULL));
    if (!claim_names(&job))
        return EXIT_BAD_INPUT;

    say_how_to_recover(&job, LOG_INFO, "recording; if zprof run is killed, recover");
    struct program_end end = run_repeatedly(&job);
    signal(SIGPIPE, SIG_IGN); /* the files matter, though nobody may be reading the table */
    bool is_written = conclude(&job);
    status = program_pass_on_end(end);
    return status || is_written ? status : EXIT_BAD_INPUT;
}
