#include "scripts/cli/side_input.h"

#include "core/home.h"
#include "core/log.h"
#include "scripts/cli/report_input.h"

struct loader {
    struct run_taker taker;
    struct comparison *comparison;
    enum side side;
    const char *path;
    size_t repeats;
    bool has_failed;
};

/* A figure that is missing or misspelt must not count as unchanged. */
static void add_run(struct loader *loader, const struct report_data *report, const char *place)
{
    if (*report->fault && !loader->has_failed)
        log_warn("%s: %s", place, report->fault);
    if (!(loader->has_failed |= *report->fault != '\0'))
        comparison_add_run(loader->comparison, loader->side, report, place);
}

static void take_repeat(struct run_taker *taker, const json_t *document)
{
    struct loader *loader = (struct loader *)taker;
    struct report_data *report = report_data_read(document);
    add_run(loader, report, arena_format(loader->comparison->arena, "%s: runs[%zu]", loader->path, loader->repeats++));
    report_data_free(report);
}

bool inputs_load_side(struct comparison *comparison, enum side side, char *path, const struct report_options *options)
{
    struct loader loader = {
        {take_repeat}, comparison, side, .path = arena_take(comparison->arena, home_hidden(text_copy(path)))};
    struct report_data *report = inputs_load_report_with_runs(&path, 1, options, &loader.taker);
    if (!report)
        return false;
    if (report->runs.items)
        report->fault = "runs must list one report or more";
    if (!loader.repeats)
        add_run(&loader, report, loader.path);
    report_data_free(report);
    return !loader.has_failed;
}
