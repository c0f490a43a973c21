#include "scripts/cli/report_input.h"

#include "core/log.h"
#include "core/zone_names.h"
#include "sinks/report/fields.h"

static bool has_frames_of(const json_t *document, const char *source, const char *wanted)
{
    const json_t *frames = json_object_get(document, "frames");
    if (strcmp(field_text(frames, "source"), source) != 0)
        return !*wanted;
    return *wanted && (strcasecmp(wanted, field_text(frames, "name")) == 0 ||
                       zone_name_is_chosen(wanted, field_text(frames, "name")));
}

static bool has_warmup_of(const json_t *document, int64_t warmup)
{
    field_each (process, document, "processes") {
        if (field_amount(process, "warmup_frames") != fmin((double)warmup, field_amount(process, "frames_total")) &&
            field_amount(process, "frames_total") > 1)
            return false;
    }
    return true;
}

static bool has_zones_by(const json_t *document, const char *owners)
{
    const json_t *first = json_array_get(json_object_get(document, owners), 0);
    return !first || json_object_get(first, "zones");
}

/* A saved report has no events, so it honours only what it was made with. Returns the first flag that it cannot. */
static const char *flag_beyond(const json_t *document, const struct report_options *options)
{
    if (options->root && !options->frame && !has_frames_of(document, "root", options->root))
        return "--root";
    if (options->frame && !has_frames_of(document, "frame", options->frame))
        return "--frame";
    if (options->warmup >= 0 && !has_warmup_of(document, options->warmup))
        return "--warmup";
    if ((options->by_thread && !has_zones_by(document, "threads")) ||
        (options->by_process && !has_zones_by(document, "processes")))
        return "--by";
    return options->from_ns ? "--from" : options->until_ns ? "--to" : options->what_if_count ? "--what-if" : NULL;
}

static struct report_data *load_report(char *const *paths, size_t count, const struct report_options *options,
                                       struct run_taker *runs, json_t **saved)
{
    struct inputs inputs;
    if (!inputs_open_with_runs(&inputs, paths, count, runs))
        return NULL;
    const char *flag = inputs.report && options ? flag_beyond(inputs.report, options) : NULL;
    struct report_data *document = flag || !inputs.report || saved ? NULL : report_data_read(inputs.report);
    if (saved && !flag)
        *saved = json_incref(inputs.report);
    if (flag)
        log_warn("%s is a finished report, which %s cannot change; name the run's trace or recording", paths[0], flag);
    if (!inputs.report) {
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
    return load_report(paths, count, options, NULL, NULL);
}

json_t *inputs_load_runs(char *path, const struct report_options *options, struct run_taker *runs)
{
    json_t *document = NULL;
    struct report_data *report = load_report(&path, 1, options, runs, &document);
    document = report ? report_data_to_json(report) : document;
    report_data_free(report);
    return document;
}
