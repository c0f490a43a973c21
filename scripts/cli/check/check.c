/* zprof check: the gate for CI. */
#include "sinks/compare/check.h"

#include "scripts/cli/check/budget_file.h"
#include "scripts/cli/check/in_turn.h"
#include "scripts/cli/command.h"
#include "scripts/cli/report_flags.h"
#include "scripts/cli/side_input.h"
#include "sinks/views/verdict.h"

#include <stdio.h>

#define EXIT_REGRESSED 1
#define DEFAULT_RUNS 30

static const char help[] =
    "usage: zprof check [--baseline INPUT...] [--budget FILE] --current INPUT... [flags]\n"
    "       zprof check --run-baseline COMMAND --run-current COMMAND [--budget FILE] [flags]\n"
    "\n"
    "Compares the current runs with a baseline, a budget or both. Each INPUT is one run (a report, a recording, a\n"
    "trace, or a folder of ranks) or a report of repeated runs. Any increase in a count per frame fails; a time fails\n"
    "past the threshold and beyond the noise. The second form runs two shell commands in turn, which is the only way\n"
    "to measure the noise of a shared machine.\n"
    "\n"
    "      --runs N             how often each command is run; 30 by default\n"
    "      --threshold PERCENT  the slowdown that is tolerated; 5 unless the budget sets it\n"
    "      --markdown           print Markdown, for a CI summary\n"
    "      --allow-vanished     pass though a zone of the baseline is gone\n"
    "      --allow-dropped      compare though a run lost events\n"
    "      --allow-failed       compare though CUDA calls failed\n" REPORT_FLAGS_HELP "\n"
    "The exit status is 0 if it passed, 1 if it regressed, and 2 if the runs cannot be compared.\n";

struct request {
    ARRAY(char *) paths[SIDES];
    char *commands[SIDES];
    int runs; /* 0 unless it was given */
    const char *budget;
    struct report_options report;
    bool markdown, wants_help;
};

static bool parse_threshold(const char *text, double *threshold)
{
    char *end;
    *threshold = strtod(text, &end) / 100;
    if (end != text && (!*end || strcmp(end, "%") == 0) && *threshold >= 0 && isfinite(*threshold))
        return true;
    usage_error("--threshold %s: expected a percentage, such as 10", text);
    return false;
}

enum { INPUT = 1, OLD = FIRST_OWN_FLAG, NEW, RUN_OLD, RUN_NEW, RUNS, BUDGET, THRESHOLD, MARKDOWN, VANISH, DROP, FAIL };

/* `side` is that of the latest --baseline or --current, or SIDES if another flag has come since. */
static bool apply_flag(struct request *request, struct check *check, int flag, enum side side)
{
    switch (flag) {
    case OLD:
    case NEW:
    case INPUT:
        if (side == SIDES)
            return refuse_usage("%s must follow --baseline or --current", optarg);
        if (strncmp(optarg, "--", 2) == 0)
            return refuse_usage("%s needs an input", side == BASELINE ? "--baseline" : "--current");
        *array_push(&request->paths[side]) = optarg;
        return true;
    case RUN_OLD:
    case RUN_NEW:
        request->commands[flag == RUN_OLD ? BASELINE : CURRENT] = optarg;
        return true;
    case RUNS:
        return flag_parse_count("--runs", optarg, FEWEST_PAIRS, &request->runs);
    case BUDGET:
        if (request->budget)
            return refuse_usage("give only one --budget");
        request->budget = optarg;
        return true;
    case THRESHOLD:
        return parse_threshold(optarg, &check->threshold);
    case MARKDOWN:
        return request->markdown = true;
    case VANISH:
        return check->allows_vanished = true;
    case DROP:
        return check->allows_losses = true;
    case FAIL:
        return check->allows_failures = true;
    case 'h':
        return request->wants_help = true;
    default:
        return report_flag_apply(&request->report, flag);
    }
}

static bool names_its_runs(const struct request *request)
{
    if (request->commands[BASELINE] || request->commands[CURRENT] || request->runs) {
        if (!request->commands[BASELINE] || !request->commands[CURRENT])
            return refuse_usage("give both --run-baseline and --run-current");
        if (request->report.from_ns || request->report.until_ns)
            return refuse_usage("--from and --to are for saved runs; use --warmup");
        return !(request->paths[BASELINE].count + request->paths[CURRENT].count) ||
               refuse_usage("give commands to run or saved runs, not both");
    }
    if (!request->paths[CURRENT].count)
        return refuse_usage("name the runs to check with --current");
    return request->paths[BASELINE].count || request->budget || refuse_usage("give a --baseline, a --budget or both");
}

static bool parse_flags(struct request *request, struct check *check, int count, char **arguments)
{
    static const struct option flags[] = {{"baseline", required_argument, NULL, OLD},
                                          {"current", required_argument, NULL, NEW},
                                          {"run-baseline", required_argument, NULL, RUN_OLD},
                                          {"run-current", required_argument, NULL, RUN_NEW},
                                          {"runs", required_argument, NULL, RUNS},
                                          {"budget", required_argument, NULL, BUDGET},
                                          {"threshold", required_argument, NULL, THRESHOLD},
                                          {"markdown", no_argument, NULL, MARKDOWN},
                                          {"allow-vanished", no_argument, NULL, VANISH},
                                          {"allow-dropped", no_argument, NULL, DROP},
                                          {"allow-failed", no_argument, NULL, FAIL},
                                          {"help", no_argument, NULL, 'h'},
                                          REPORT_FLAGS,
                                          {0}};
    enum side side = SIDES;
    for (int flag; !request->wants_help && (flag = flag_next(count, arguments, "-:h", flags)) != -1;) {
        side = flag == OLD ? BASELINE : flag == NEW ? CURRENT : flag == INPUT ? side : SIDES;
        if (!apply_flag(request, check, flag, side))
            return false;
    }
    if (request->wants_help)
        return true;
    return optind < count ? refuse_usage("%s must follow --baseline or --current", arguments[optind])
                          : names_its_runs(request);
}

static int conclude(struct check *check, bool markdown)
{
    size_t failures = verdict_print(check, markdown);
    return check->obstacles.count ? EXIT_BAD_INPUT : failures ? EXIT_REGRESSED : 0;
}

static int compare(struct check *check, const struct request *request)
{
    for (enum side side = 0; side < SIDES; side++) {
        array_each (path, &request->paths[side]) {
            if (!inputs_load_side(&check->compared, side, *path, &request->report))
                return EXIT_BAD_INPUT;
        }
    }
    if (request->commands[CURRENT] && !in_turn_run(&check->compared, request->commands,
                                                   request->runs ? request->runs : DEFAULT_RUNS, &request->report))
        return EXIT_BAD_INPUT;
    comparison_settle(&check->compared);
    bool is_comparable = conditions_examine(check);
    if (is_comparable && request->budget && !budget_file_apply(check, request->budget))
        return EXIT_BAD_INPUT;
    budget_hand_down(check);
    if (!is_comparable)
        return conclude(check, request->markdown);
    if (check->compared.runs[BASELINE].count)
        counts_compare(check);
    else if (!check->limits.count)
        check_obstruct(check, "%s sets no limit, and there is no baseline: nothing is checked.", request->budget);
    if (check->compares_times)
        times_compare(check);
    budget_enforce(check);
    return conclude(check, request->markdown);
}

int check_main(int count, char **arguments)
{
    struct request request = {.report = NO_REPORT_FLAGS};
    struct check check = {.compared.arena = arena_new(), .threshold = NAN};
    int status = 0;
    if (!parse_flags(&request, &check, count, arguments))
        status = EXIT_BAD_INPUT;
    else if (request.wants_help)
        fputs(help, stdout);
    else
        status = compare(&check, &request);
    comparison_free(&check.compared);
    array_free(&check.limits);
    array_free(&check.findings);
    array_free(&request.paths[BASELINE]);
    array_free(&request.paths[CURRENT]);
    return status;
}
