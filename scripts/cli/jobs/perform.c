/* The main of libzprof.so run as a program, and the choice of job. */
#include "core/files.h"
#include "core/job_guard.h"
#include "core/log.h"
#include "core/read/timeline.h"
#include "scripts/cli/jobs/export_job.h"
#include "scripts/cli/jobs/sample_job.h"
#include "scripts/cli/jobs/watch.h"
#include "sinks/labels/site_places.h"
#include "sinks/report/report.h"
#include "sinks/views/text_report.h"

#include <errno.h>
#include <jansson.h>
#include <sys/prctl.h>
#include <unistd.h>

struct performance {
    const struct job *job;
    struct job_reply reply;
    char *text;
};

static int retire(const struct job *job)
{
    struct recording *recording = recording_open(job->recording);
    if (!recording)
        return -ENOENT;
    site_places_keep(&recording->dictionary);
    int64_t first_needed = report_retire(recording, job->options.first_wanted);
    recording_close(recording);
    return (int)MIN(first_needed, 0);
}

static int report_so_far(const struct job *job, char **text)
{
    struct recording *recording = *job->recording ? recording_open(job->recording) : NULL;
    if (*job->recording && !recording)
        return -ENOENT;
    struct report *report = report_new(NULL);
    int error = 0;
    if (recording) {
        timeline_play(recording, (struct sink *const[]){report_sink(report), NULL}, NULL);
        error = recording_read_error(recording);
        recording_close(recording);
    }
    struct report_data *data = report_finish(report);
    report_free(report);
    json_t *document = job->options.kind == JOB_REPORT_TABLE ? NULL : report_data_to_json(data);
    if (!error)
        *text = memory_checked(job->options.kind == JOB_REPORT_TABLE
                                   ? report_format(data, NULL)
                                   : json_dumps(document, JSON_COMPACT | JSON_REAL_PRECISION(15)));
    json_decref(document);
    report_data_free(data);
    return error;
}

static int perform(void *context)
{
    struct performance *performance = context;
    const struct job *job = performance->job;
    switch (job->options.kind) {
    case JOB_EXPORT:
        performance->reply = export_job_perform(job, false);
        return 0;
    case JOB_RETIRE:
        return retire(job);
    case JOB_REPORT_JSON:
    case JOB_REPORT_TABLE:
        return report_so_far(job, &performance->text);
    default:
        return 0;
    }
}

struct job_reply job_perform(const struct job *job, char **text)
{
    struct performance performance = {job, {.events_in_table = job->options.events_in_table}, NULL};
    int error = job_guarded(perform, &performance);
    if (error == -ENOMEM)
        log_warn("out of memory while reading %s", job->recording);
    if (error)
        performance.reply.error = error;
    if (text)
        *text = performance.text;
    return performance.reply;
}

int job_main(int count, char **arguments);

int job_main(int count, char **arguments)
{
    struct job job;
    if (!job_from_words(&job, count - 1, arguments + 1))
        return JOB_NOT_STARTED;
    prctl(PR_SET_NAME, JOB_NAME);
    log_set_level(job.options.log_level);
    clock_init();
    if (job.options.kind == JOB_WATCH) {
        watch_host(&job);
        _exit(0);
    }
    char *text = NULL;
    struct job_reply reply = job.options.kind == JOB_SAMPLE ? sample_job_start(&job) : job_perform(&job, &text);
    bool is_sent = file_write(STDOUT_FILENO, &reply, sizeof reply) == 0 &&
                   (!text || file_write(STDOUT_FILENO, text, strlen(text)) == 0);
    _exit(!is_sent);
}
