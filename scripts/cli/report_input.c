#include "scripts/cli/report_input.h"

#include "core/log.h"
#include "core/zone_names.h"

static bool has_frames_of(const struct report_frames *frames, const char *source, const char *wanted)
{
    if (strcmp(frames->source, source) != 0)
        return !*wanted;
    return *wanted && (strcasecmp(wanted, frames->name) == 0 || zone_name_is_chosen(wanted, frames->name));
}

static bool has_warmup_of(const struct report_data *report, int64_t warmup)
{
    list_each (process, &report->processes) {
        if (process->frames_total > 1 && amount(process->warmup_frames) != fmin((double)warmup, process->frames_total))
            return false;
    }
    return true;
}

/* A saved report has no events, so it honours only what it was made with. Returns the first flag that it cannot. */
static const char *flag_beyond(const struct report_data *report, const struct report_options *options)
{
    if (options->root && !options->frame && !has_frames_of(&report->frames, "root", options->root))
        return "--root";
    if (options->frame && !has_frames_of(&report->frames, "frame", options->frame))
        return "--frame";
    if (options->warmup >= 0 && !has_warmup_of(report, options->warmup))
        return "--warmup";
    if ((options->by_thread && report->threads.count && !report->threads.items[0]->zones.items) ||
        (options->by_process && report->processes.count && !report->processes.items[0]->zones.items))
        return "--by";
    return options->from_ns ? "--from" : options->until_ns ? "--to" : options->what_if_count ? "--what-if" : NULL;
}

static struct report_data *read_saved(json_t *document, const char *path, const struct report_options *options,
                                      struct run_taker *runs)
{
    const json_t *early = runs ? json_object_get(document, "runs") : NULL; /* too early in the file to be streamed */
    for (size_t index = 0; early && index < json_array_size(early); index++)
        runs->take(runs, json_array_get(early, index));
    if (early)
        json_object_set_new(document, "runs", json_array());
    struct report_data *report = report_data_read(document);
    const char *flag = options ? flag_beyond(report, options) : NULL;
    if (!flag)
        return report;
    log_warn("%s is a finished report, which %s cannot change; name the run's trace or recording", path, flag);
    report_data_free(report);
    return NULL;
}

struct report_data *inputs_load_report_with_runs(char *const *paths, size_t count, const struct report_options *options,
                                                 struct run_taker *runs)
{
    struct inputs inputs;
    if (!inputs_open_with_runs(&inputs, paths, count, runs))
        return NULL;
    struct report_data *document;
    if (inputs.report) {
        document = read_saved(inputs.report, paths[0], options, runs);
    } else {
        struct report *report = report_new(options);
        inputs_play(&inputs, report_sink(report), NULL);
        document = report_has_refused(report) ? NULL : report_finish(report);
        report_free(report);
    }
    inputs_close(&inputs);
    return document;
}

struct report_data *inputs_load_report(char *const *paths, size_t count, const struct report_options *options)
{
    return inputs_load_report_with_runs(paths, count, options, NULL);
}
