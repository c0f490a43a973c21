#include "preload/reporting.h"

#include "core/log.h"
#include "core/read/timeline.h"
#include "core/settings.h"
#include "core/shield.h"
#include "core/write/segments.h"
#include "core/write/storage.h"
#include "preload/abi.h"
#include "preload/cuda/flusher.h"
#include "preload/process/destination.h"
#include "preload/process/mode.h"
#include "sinks/output.h"
#include "sinks/report/fields.h"
#include "sinks/report/wording.h"

#include <errno.h>
#include <unistd.h>

static struct history {
    bool table_was_printed, file_was_announced;
    bool table_is_behind; /* an export since has seen more events */
    double events_in_table;
} history;

static int retire_segments(void *first_wanted)
{
    struct recording *recording = recording_open(storage_path());
    if (!recording)
        return -ENOENT;
    struct report *report = report_new(NULL);
    int64_t first_needed = timeline_retire(recording, report_sink(report), *(unsigned *)first_wanted);
    if (first_needed >= 0) /* before the lock goes, so that no reader sees half of them */
        segments_delete_before(first_needed);
    report_free(report);
    recording_close(recording);
    return (int)MIN(first_needed, 0);
}

bool reporting_retire(unsigned first_wanted)
{
    /* A failure that leaks, or that warns each time, is not worth repeating five times a second. */
    static bool has_given_up;
    if (has_given_up)
        return false;
    int error = memory_guarded(retire_segments, &first_wanted);
    has_given_up = error == -ENOMEM || error == -ENOENT;
    if (error && error != -EWOULDBLOCK)
        log_warn_once("cannot retire old events from %s: %s; it may grow past its limit", storage_path(),
                      error_text(error));
    return !error;
}

static bool may_print_table(enum occasion occasion)
{
    if (!(setting_number(SETTING_BACKEND) & BACKEND_REPORT) || occasion == OCCASION_FLUSH)
        return false;
    return occasion != OCCASION_LAST_INSTANCE || !history.table_was_printed;
}

bool reporting_owes_table(enum occasion occasion)
{
    return may_print_table(occasion) && (!history.table_was_printed || history.table_is_behind);
}

struct report *reporting_begin(enum occasion occasion)
{
    history.table_is_behind = true;
    return settings_want_report_file() || may_print_table(occasion) ? report_new(NULL) : NULL;
}

static void print_table(const json_t *document)
{
    double events = field_amount(json_object_get(document, "run"), "emitted");
    if (!history.table_was_printed || events != history.events_in_table) {
        char *table = report_format(document, &(struct table_options){.color = color_is_wanted(STDERR_FILENO)});
        log_verbatim(table, strlen(table));
        free(table);
    }
    history.table_was_printed = true;
    history.table_is_behind = false;
    history.events_in_table = events;
}

static int write_file(const json_t *document)
{
    const char *path = destination_report_path();
    int error = output_json_file(path, document);
    if (error)
        log_warn("cannot write %s: %s", path, output_error_text(error));
    else if (!history.file_was_announced)
        log_info("wrote the report to %s", path);
    history.file_was_announced |= !error;
    return error;
}

int reporting_finish(struct report *report, enum occasion occasion)
{
    json_t *document = report_to_json(report);
    report_free(report);
    if (may_print_table(occasion))
        print_table(document);
    int error = settings_want_report_file() ? write_file(document) : 0;
    json_decref(document);
    return error;
}

void reporting_after_fork(void)
{
    history = (struct history){0};
}

struct snapshot {
    bool as_table;
    char *text;
};

static int take_snapshot(void *context)
{
    struct snapshot *snapshot = context;
    bool has_recorded = destination_was_tried();
    struct recording *recording = has_recorded && *storage_path() ? recording_open(storage_path()) : NULL;
    if (has_recorded && !recording)
        return -ENOENT;
    struct report *report = report_new(NULL);
    if (recording) {
        timeline_play(recording, (struct sink *const[]){report_sink(report), NULL}, NULL);
        recording_close(recording);
    }
    json_t *document = report_to_json(report);
    report_free(report);
    snapshot->text = snapshot->as_table ? report_format(document, NULL)
                                        : json_dumps(document, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(document);
    return 0;
}

static char *report_so_far(bool as_table)
{
    session_init();
    if (!session_is_own_process() || inside_signal_handler())
        return NULL;
    flusher_flush(FLUSH_FINISHED);
    SHIELD_HOST_INTERRUPTIBLE();
    struct snapshot snapshot = {as_table, NULL};
    memory_guarded(take_snapshot, &snapshot);
    return snapshot.text;
}

char *zprof_report_json(void)
{
    return report_so_far(false);
}

char *zprof_report_table(void)
{
    return report_so_far(true);
}
