/* zprof export: recovers, snapshots, converts and merges. */
#include "sinks/export/export.h"
#include "core/files.h"
#include "core/log.h"
#include "core/settings.h"
#include "scripts/cli/command.h"
#include "scripts/cli/interrupt.h"
#include "scripts/cli/views.h"
#include "sinks/views/html.h"

#include <signal.h>
#include <stdio.h>

static const char help[] =
    "usage: zprof export INPUT... -o OUT [--from TIME] [--to TIME] [--last TIME]\n"
    "\n"
    "Writes one trace. An INPUT is a recording (*.zprof), even of a program that was killed or still runs;\n"
    "a Chrome trace, plain or gzip; or a folder of either. Several inputs share one time axis.\n"
    "\n"
    "  -o, --output OUT   its ending picks the format: .json, .json.gz or .pftrace for a trace,\n"
    "                     .html for the report as a page, .folded for the sampled stacks,\n"
    "                     .sqlite for the events and the report as tables, .pprof for go tool pprof\n"
    "      --from TIME    leave out what comes before this time, such as 2s or 500ms from the start\n"
    "      --to TIME      leave out what comes after this time\n"
    "      --last TIME    keep only this much of the end, as of a flight recording\n";

/* A cut or another tool's trace would lose events for good. */
static bool replaces_an_input(const char *output, char *const *paths, size_t count)
{
    struct stat target, input;
    for (size_t index = 0; index < count && stat(output, &target) == 0; index++) {
        if (stat(paths[index], &input) == 0 && file_is_same(&target, &input))
            return true;
    }
    return false;
}

struct end_finder {
    struct sink sink;
    int64_t end_ns;
};

static void note_end(struct sink *sink, const struct process *process)
{
    struct end_finder *finder = (struct end_finder *)sink;
    finder->end_ns = MAX(finder->end_ns, process->end_ns);
}

/* Only its last event tells when a killed process ended. The second reading gives the warnings. */
static int64_t length_of_run(struct inputs *inputs)
{
    struct end_finder finder = {{.process_end = note_end}, inputs->begin_ns};
    enum log_level level = log_get_level();
    log_set_level(LOG_OFF);
    inputs_play(inputs, &finder.sink, NULL);
    log_set_level(level);
    return finder.end_ns - inputs->begin_ns;
}

static bool parse_time(const char *flag, int64_t *ns)
{
    return duration_parse(optarg, ns) || !usage_error("%s %s: expected a time such as 2s or 500ms", flag, optarg);
}

static int export(struct views *views, int64_t last_ns, char *const *paths, size_t count)
{
    struct inputs inputs;
    if (!inputs_open(&inputs, paths, count))
        return EXIT_BAD_INPUT;
    interrupt_catch(SIGINT);
    interrupt_catch(SIGTERM);
    interrupt_catch(SIGHUP);
    views->source = count == 1 ? paths[0] : "INPUT...";
    if (last_ns > 0 && !inputs.report) {
        int64_t length_ns = length_of_run(&inputs);
        views->from_ns = MAX(length_ns - last_ns, 0);
    }
    bool is_written = false, is_whole = !views->from_ns && !views->until_ns && last_ns < 0;
    struct report_data *saved = inputs.report ? report_data_read(inputs.report) : NULL;
    if (!saved)
        is_written = views_write(views, &inputs) == 0;
    else if (is_whole && text_ends_with(views->trace, HTML_ENDING))
        is_written = views_write_report(views, views->trace, saved) == 0;
    else if (is_whole && text_ends_with(views->trace, DATABASE_ENDING))
        is_written = views_write_database(views, &inputs, saved) == 0;
    else
        log_warn("%s is a report, which holds no events to export", paths[0]);
    report_data_free(saved);
    losses_announce(inputs.losses);
    inputs_close(&inputs);
    return is_written ? 0 : EXIT_BAD_INPUT;
}

int export_main(int count, char **arguments)
{
    enum { FROM = 256, TO, LAST };
    static const struct option flags[] = {
        {"output", required_argument, NULL, 'o'}, {"from", required_argument, NULL, FROM},
        {"to", required_argument, NULL, TO},      {"last", required_argument, NULL, LAST},
        {"help", no_argument, NULL, 'h'},         {0}};
    const char *output = NULL;
    int64_t from_ns = 0, until_ns = INT64_MAX, last_ns = -1;
    for (int flag; (flag = flag_next(count, arguments, ":o:h", flags)) != -1;) {
        if (flag == 'h') {
            fputs(help, stdout);
            return 0;
        }
        if (flag == 'o')
            output = optarg;
        else if (!(flag == FROM && parse_time("--from", &from_ns)) && !(flag == TO && parse_time("--to", &until_ns)) &&
                 !(flag == LAST && parse_time("--last", &last_ns)))
            return EXIT_BAD_INPUT;
    }
    if (optind == count)
        return usage_error("name a recording or a trace to export");
    if (!output || !*output)
        return usage_error("name the trace to write with -o");
    if (until_ns <= from_ns)
        return usage_error("--to must be later than --from");
    if (last_ns == 0)
        return usage_error("--last must be longer than 0");
    if (last_ns > 0 && (from_ns || until_ns != INT64_MAX))
        return usage_error("--last counts from the end, and does not go with --from or --to");
    if (replaces_an_input(output, arguments + optind, count - optind))
        return usage_error("%s is an input too; give -o another name", output);
    struct views views = {.trace = output, .from_ns = from_ns, .until_ns = until_ns == INT64_MAX ? 0 : until_ns};
    return export(&views, last_ns, arguments + optind, count - optind);
}
