/* zprof check: the gate for CI. */
#include "sinks/compare/check.h"

#include "core/clock.h"
#include "core/output_path.h"
#include "scripts/cli/check/budget_file.h"
#include "scripts/cli/check/in_turn.h"
#include "scripts/cli/command.h"
#include "scripts/cli/report_flags.h"
#include "scripts/cli/side_input.h"
#include "sinks/views/junit.h"
#include "sinks/views/verdict.h"

#include <stdio.h>

#define EXIT_REGRESSED 1
/* Without --runs, pairs go on to this many, and further while they fit in that time. */
#define USUAL_PAIRS 30
#define USUAL_NS (55 * NS_PER_SECOND)

static const char help[] =
    "usage: zprof check [--baseline INPUT...] [--budget FILE] --current INPUT... [flags]\n"
    "       zprof check --run-baseline COMMAND --run-current COMMAND [--budget FILE] [flags]\n"
    "\n"
    "Compares the current runs with a baseline, a budget or both. The program needs no annotations. Each INPUT is one\n"
    "run (a report, a recording, a trace, or a folder of ranks) or a report of repeated runs. Any increase in a count\n"
    "per frame fails; a time or the peak memory fails past the threshold and beyond the noise. The second form runs "
    "two\n"
    "shell commands in pairs until the answer is clear, which is the only way to measure the noise of a shared "
    "machine.\n"
    "\n"
    "      --runs N             the most pairs, from 10; by default 30, or as many as fit in 55 s\n"
    "      --share-core         run each pair at once on one core, for programs that only compute\n"
    "      --threshold PERCENT  the slowdown that is tolerated; 5 unless the budget sets it\n"
    "      --markdown           print Markdown, for a CI summary\n"
    "      --junit FILE         also write the result as JUnit XML\n"
    "      --allow-vanished     pass though a zone of the baseline is gone\n"
    "      --allow-dropped      compare though a run lost events\n"
    "      --allow-failed       compare though CUDA calls failed\n" REPORT_FLAGS_HELP "\n"
    "The exit status is 0 if it passed, 1 if it regressed, and 2 if the runs cannot be compared or noise hides the "
    "answer.\n";

struct request {
    ARRAY(char *) paths[SIDES];
    char *commands[SIDES];
    int runs; /* 0 unless it was given */
    const char *budget, *junit;
    double threshold; /* NaN unless it was given */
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

enum {
    INPUT = 1,
    OLD = FIRST_OWN_FLAG,
    NEW,
    RUN_OLD,
    RUN_NEW,
    RUNS,
    BUDGET,
    THRESHOLD,
    MARKDOWN,
    VANISH,
    DROP,
    FAIL,
    SHARE,
    JUNIT
};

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
        return parse_threshold(optarg, &request->threshold);
    case SHARE:
        return check->compared.shared_a_core = true;
    case JUNIT:
        request->junit = optarg;
        return true;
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

static bool names_its_runs(const struct request *request, const struct check *check)
{
    if (request->commands[BASELINE] || request->commands[CURRENT] || request->runs || check->compared.shared_a_core) {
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
                                          {"share-core", no_argument, NULL, SHARE},
                                          {"junit", required_argument, NULL, JUNIT},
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
                          : names_its_runs(request, check);
}

/* Of the runs so far. Returns false after a message, if the budget is at fault. */
static bool judge(struct check *check, const struct request *request)
{
    check->findings.count = check->limits.count = check->warnings.count = check->obstacles.count = 0;
    check->threshold = request->threshold;
    check->wants_more = check->wants_culprit = false;
    check->accounted_ns = 0;
    comparison_settle(&check->compared);
    bool is_comparable = conditions_examine(check);
    if (is_comparable && request->budget && !budget_file_apply(check, request->budget))
        return false;
    budget_hand_down(check);
    if (!is_comparable)
        return true;
    if (check->compared.runs[BASELINE].count)
        counts_compare(check);
    else if (!check->limits.count)
        check_obstruct(check, "%s sets no limit, and there is no baseline: nothing is checked.", request->budget);
    if (check->compares_times && !check->compared.shared_a_core)
        times_compare(check);
    if (check->compares_times)
        program_compare(check);
    budget_enforce(check);
    return true;
}

static bool judge_saved_runs(struct check *check, const struct request *request)
{
    for (enum side side = 0; side < SIDES; side++) {
        array_each (path, &request->paths[side]) {
            if (!inputs_load_side(&check->compared, side, *path, &request->report))
                return false;
        }
    }
    return judge(check, request);
}

/* Once something has surely failed, more pairs cannot change the answer, only say better where the cause lies. */
static bool is_clear(const struct check *check)
{
    array_each (finding, &check->findings) {
        double least = finding->current / (1 + finding->doubt);
        if (finding->verdict == REGRESSED && least > finding->baseline * (1 + finding->subject->threshold))
            return !check->wants_culprit;
    }
    return !check->wants_more;
}

/* The first pair shows whether they can be compared at all. Later looks come ever more seldom, as each is a chance for
 * a false alarm. */
static bool judge_commands(struct check *check, const struct request *request)
{
    struct turns turns = {request->commands, .options = &request->report};
    if (!in_turn_begin(&turns))
        return false;
    bool is_sound = true, is_done = false;
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    for (int pairs = 1, next_look = 1; is_sound && !is_done; pairs++) {
        is_sound = in_turn_run_pair(&turns, &check->compared);
        bool has_time = (clock_ns(CLOCK_MONOTONIC) - began_ns) / pairs * (pairs + 1) < USUAL_NS;
        check->may_run_more = request->runs ? pairs < request->runs : pairs < USUAL_PAIRS || has_time;
        if (!is_sound || (check->may_run_more && pairs < next_look))
            continue;
        is_sound = judge(check, request);
        is_done = !check->may_run_more || check->obstacles.count || (pairs >= FEWEST_PAIRS && is_clear(check));
        next_look = MAX(FEWEST_PAIRS, pairs + pairs / 3);
    }
    in_turn_end(&turns);
    return is_sound;
}

/* Before the runs, which a mistyped path should not cost. */
static int try_output(const char *path)
{
    char *with_folder = text_format("%s%s", *path == '/' ? "" : "./", path);
    int error = output_check_writable(with_folder);
    free(with_folder);
    return error;
}

static int compare(struct check *check, const struct request *request)
{
    if (request->junit && output_warn_if_unwritten(request->junit, try_output(request->junit)))
        return EXIT_BAD_INPUT;
    bool has_result = (request->commands[CURRENT] ? judge_commands : judge_saved_runs)(check, request);
    enum outcome outcome = has_result ? verdict_print(check, request->markdown) : NOT_COMPARED;
    if (!has_result)
        check_obstruct(check, "The runs could not be made or read; zprof's message gives the cause.");
    if (request->junit && output_warn_if_unwritten(request->junit, junit_write(request->junit, check)))
        return EXIT_BAD_INPUT;
    return outcome == PASSED ? 0 : outcome == FAILED ? EXIT_REGRESSED : EXIT_BAD_INPUT;
}

int check_main(int count, char **arguments)
{
    struct request request = {.report = NO_REPORT_FLAGS, .threshold = NAN};
    struct check check = {.compared.arena = arena_new()};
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
