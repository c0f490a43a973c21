#include "scripts/cli/views.h"

#include "core/files.h"
#include "core/log.h"
#include "scripts/cli/interrupt.h"
#include "sinks/export/export.h"
#include "sinks/labels/site_places.h"
#include "sinks/output.h"
#include "sinks/trace.h"
#include "sinks/trace/folded.h"
#include "sinks/views/html.h"
#include "sinks/views/page.h"
#include "sinks/views/text_report.h"

#include <errno.h>
#include <unistd.h>

static bool is_page(const char *path)
{
    return path && text_ends_with(path, HTML_ENDING);
}

static bool is_database(const char *path)
{
    return path && text_ends_with(path, DATABASE_ENDING);
}

/* A name without an ending promises nothing. */
static void warn_of_false_ending(const char *path, const char *content, const char *other_endings)
{
    const char *name = basename(path);
    if (*name && strchr(name + 1, '.') && !text_ends_with(name, ".json") && !text_ends_with(name, ".json.gz"))
        log_warn("%s holds %s in JSON, whatever its ending; the other formats are %s", path, content, other_endings);
}

static int write_folded(const struct views *views, const struct trace_options *options, struct inputs *inputs,
                        struct sink *also)
{
    int error;
    struct folded *folded = folded_open(options, &error);
    if (folded || also)
        inputs_play(inputs, folded ? folded_sink(folded) : also, folded ? also : NULL);
    return folded ? folded_close(folded, views->is_quiet) : error;
}

static struct trace_options options_for(const struct views *views, const struct inputs *inputs)
{
    return (struct trace_options){views->trace, inputs->begin_ns, views->from_ns, views->until_ns};
}

static void play(void *inputs, struct sink *sink)
{
    inputs_play(inputs, sink, NULL);
}

/* The first reading gave the warnings. */
static void play_again(void *inputs, struct sink *sink)
{
    enum log_level level = log_get_level();
    log_set_level(LOG_OFF);
    play(inputs, sink);
    log_set_level(level);
}

/* The library's jobs lack these formats. */
static int refuse_format(const char *path)
{
    log_warn("only the command writes such a file as %s: use zprof run, or zprof export on the recording", path);
    return -ENOTSUP;
}

int views_write_database(const struct views *views, struct inputs *inputs, const struct report_data *report)
{
    struct trace_options options = options_for(views, inputs);
    interrupt_set_leftover(output_partial_path(views->trace));
    int error = sqlite_file_write ? sqlite_file_write(&options, (struct export_source){play_again, inputs}, report)
                                  : refuse_format(views->trace);
    if (!output_warn_if_unwritten(views->trace, error) && !views->is_quiet)
        log_info("wrote the tables to %s; open it with sqlite3 or pandas", views->trace);
    return error;
}

static int write_pprof(const struct views *views, const struct trace_options *options, struct inputs *inputs,
                       struct sink *also)
{
    if (also)
        play(inputs, also);
    int error = pprof_write ? pprof_write(options, (struct export_source){also ? play_again : play, inputs})
                            : refuse_format(views->trace);
    if (!error && !views->is_quiet)
        log_info("wrote the profile to %s; open it with go tool pprof", views->trace);
    return error;
}

static int write_trace(const struct views *views, struct inputs *inputs, struct sink *also)
{
    int error;
    struct trace_options options = options_for(views, inputs);
    if (text_ends_with(views->trace, PPROF_ENDING))
        return write_pprof(views, &options, inputs, also);
    if (text_ends_with(views->trace, FOLDED_ENDING))
        return write_folded(views, &options, inputs, also);
    struct trace *trace = trace_open(&options, &error);
    if (!trace) {
        if (also)
            inputs_play(inputs, also, NULL);
        return error;
    }
    struct trace_summary summary;
    inputs_play(inputs, trace_sink(trace), also);
    error = trace_close(trace, &summary);
    if (error || views->is_quiet)
        return error;
    if (views->from_ns > summary.length_ns)
        log_warn("--from lies past the end of the run, which took %.3f s", (double)summary.length_ns / NS_PER_SECOND);
    if (!text_ends_with(views->trace, ".pftrace"))
        warn_of_false_ending(views->trace, "a Chrome trace", ".pftrace, .html, .folded, .pprof and .sqlite");
    trace_announce(views->trace, &summary, views->source);
    return 0;
}

static void print_table(struct views *views, const struct report_data *report)
{
    int64_t events = (int64_t)report->run.events.emitted;
    if (views->has_printed_table && events == views->events_in_table)
        return;
    struct page page = page_for(STDERR_FILENO, false);
    char *table = report_format(report, &(struct view_options){.color = page.color, .width = page.width});
    log_verbatim(table, strlen(table));
    free(table);
    views->has_printed_table = true;
    views->events_in_table = events;
}

int views_write_report(const struct views *views, const char *path, const struct report_data *report)
{
    interrupt_set_leftover(output_partial_path(path));
    json_t *document = is_page(path) ? NULL : report_data_to_json(report);
    int error = document ? output_json_file(path, document) : html_write_report(path, report);
    json_decref(document);
    if (output_warn_if_unwritten(path, error) || views->is_quiet)
        return error;
    if (!is_page(path))
        warn_of_false_ending(path, "the report", ".json.gz and .html");
    log_info("wrote the report to %s", path);
    return 0;
}

static int show_report(struct views *views, struct inputs *inputs, struct report *report)
{
    struct report_data *document = report_finish(report);
    list_each (run, &views->runs)
        list_add(document->arena, &document->runs, run);
    if (views->prints_table)
        print_table(views, document);
    int page_error = is_page(views->trace)       ? views_write_report(views, views->trace, document)
                     : is_database(views->trace) ? views_write_database(views, inputs, document)
                                                 : 0;
    int error = views->report ? views_write_report(views, views->report, document) : 0;
    report_data_free(document);
    return page_error ? page_error : error;
}

static int check_all_was_read(const struct inputs *inputs)
{
    array_each (recording, &inputs->recordings) {
        int error = recording_read_error(*recording);
        if (error) {
            log_warn("the outputs lack events, since part of %s could not be read: %s", (*recording)->path,
                     error_text(error));
            return error;
        }
    }
    return 0;
}

static void keep_places(struct inputs *inputs)
{
    array_each (recording, &inputs->recordings)
        site_places_keep(&(*recording)->dictionary);
}

struct writing {
    struct views *views;
    struct inputs *inputs;
};

static int write_all(void *context)
{
    struct views *views = ((struct writing *)context)->views;
    struct inputs *inputs = ((struct writing *)context)->inputs;
    struct report_options options = {.warmup = -1, .from_ns = views->from_ns, .until_ns = views->until_ns};
    bool shows_report = is_page(views->trace) || is_database(views->trace);
    struct report *report = views->report || views->prints_table || shows_report ? report_new(&options) : NULL;
    struct sink *totals = report ? report_sink(report) : NULL;
    if (views->keeps_recordings)
        keep_places(inputs);
    int error = 0;
    if (views->trace && !shows_report) {
        interrupt_set_leftover(output_partial_path(views->trace));
        error = output_warn_if_unwritten(views->trace, write_trace(views, inputs, totals));
    } else {
        inputs_play(inputs, totals, NULL);
    }
    if (report) {
        int report_error = report_has_refused(report) ? -EINVAL : show_report(views, inputs, report);
        error = error ? error : report_error;
        report_free(report);
    }
    if (error && views->owns_recordings)
        keep_places(inputs);
    int read_error = check_all_was_read(inputs);
    return error ? error : read_error;
}

int views_write(struct views *views, struct inputs *inputs)
{
    int error = memory_guarded(write_all, &(struct writing){views, inputs});
    if (error == -ENOMEM) {
        log_warn("out of memory while writing the outputs");
        interrupt_remove_leftover();
    }
    interrupt_set_leftover(NULL);
    return error;
}
