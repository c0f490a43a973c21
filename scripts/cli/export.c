/* zprof export: recovers, snapshots, converts and merges. */
#include "scripts/cli/export.h"

#include "core/files.h"
#include "core/log.h"
#include "core/settings.h"
#include "scripts/cli/command.h"
#include "scripts/cli/interrupt.h"
#include "sinks/output.h"

#include <signal.h>
#include <stdio.h>

static const char help[] =
    "usage: zprof export INPUT... -o OUT [--from TIME] [--to TIME]\n"
    "\n"
    "Writes one trace. An INPUT is a recording (*.zprof), even of a program that was killed or still runs;\n"
    "a Chrome trace, plain or gzip; or a folder of either. Several inputs share one time axis.\n"
    "\n"
    "  -o, --output OUT   the trace; its ending picks the format: .json, .json.gz or .pftrace\n"
    "      --from TIME    leave out what comes before this time, such as 2s or 500ms from the start\n"
    "      --to TIME      leave out what comes after this time\n";

bool export_trace(struct inputs *inputs, struct trace_options options, struct sink *also, const char *source)
{
    int error;
    struct trace_summary summary;
    options.base_ns = inputs->begin_ns;
    interrupt_catch(SIGINT);
    interrupt_catch(SIGTERM);
    interrupt_catch(SIGHUP);
    interrupt_set_leftover(output_partial_path(options.path));
    struct trace *trace = trace_open(&options, &error);
    if (trace) {
        inputs_play(inputs, trace_sink(trace), also);
        error = trace_close(trace, &summary);
    }
    interrupt_set_leftover(NULL);
    if (!trace || error) {
        log_warn("cannot write %s: %s", options.path, output_error_text(error));
        return false;
    }
    if (options.from_ns > summary.length_ns)
        log_warn("--from lies past the end of the run, which took %.3f s", (double)summary.length_ns / NS_PER_SECOND);
    trace_announce(options.path, &summary, source);
    return true;
}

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

int export_main(int count, char **arguments)
{
    enum { FROM = 256, TO };
    static const struct option flags[] = {{"output", required_argument, NULL, 'o'},
                                          {"from", required_argument, NULL, FROM},
                                          {"to", required_argument, NULL, TO},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    struct trace_options options = {.until_ns = INT64_MAX};
    for (int flag; (flag = flag_next(count, arguments, ":o:h", flags)) != -1;) {
        switch (flag) {
        case 'o':
            options.path = optarg;
            break;
        case FROM:
        case TO:
            if (!duration_parse(optarg, flag == FROM ? &options.from_ns : &options.until_ns))
                return usage_error("%s %s: expected a time such as 2s or 500ms", flag == FROM ? "--from" : "--to",
                                   optarg);
            break;
        case 'h':
            fputs(help, stdout);
            return 0;
        default:
            return EXIT_BAD_INPUT;
        }
    }
    if (optind == count)
        return usage_error("name a recording or a trace to export");
    if (!options.path || !*options.path)
        return usage_error("name the trace to write with -o");
    if (options.until_ns <= options.from_ns)
        return usage_error("--to must be later than --from");
    if (replaces_an_input(options.path, arguments + optind, count - optind))
        return usage_error("%s is an input too; give -o another name", options.path);

    struct inputs inputs;
    if (!inputs_open(&inputs, arguments + optind, count - optind))
        return EXIT_BAD_INPUT;
    bool is_written = false;
    if (inputs.report)
        log_warn("%s is a report, which holds no events to export", arguments[optind]);
    else
        is_written = export_trace(&inputs, options, NULL, count - optind == 1 ? arguments[optind] : "INPUT...");
    losses_announce(inputs.losses);
    inputs_close(&inputs);
    return is_written ? 0 : EXIT_BAD_INPUT;
}
