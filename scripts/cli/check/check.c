/* zprof check: the gate for CI. */
#include "scripts/cli/check/check.h"

#include "scripts/cli/command.h"

#include <stdio.h>

static const char help[] =
    "usage: zprof check [--baseline INPUT...] [--budget FILE] --current INPUT... [flags]\n"
    "\n"
    "Compares the current runs with a baseline, a budget or both. Each INPUT is one run (a report, a recording, a\n"
    "Chrome trace, or a folder of ranks) or a report of repeated runs. Any increase in a count per frame fails; a "
    "time\n"
    "fails past the threshold and beyond the noise. On a shared machine, run the two builds in turn, 30 times each.\n"
    "\n"
    "      --threshold PERCENT  the slowdown that is tolerated; 5 unless the budget sets it\n"
    "      --markdown           print Markdown, for a CI summary\n"
    "      --allow-vanished     pass though a zone of the baseline is gone\n"
    "      --allow-dropped      compare though a run lost events\n"
    "      --root NAME          for recordings and traces: treat this zone as a frame\n"
    "      --frame NAME         likewise: start a frame at each zone, mark, kernel or CUDA call of this name\n"
    "      --warmup N           likewise: leave the first N frames out\n"
    "\n"
    "The exit status is 0 if it passed, 1 if it regressed, and 2 if the runs cannot be compared.\n";

struct request {
    ARRAY(char *) paths[SIDES];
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

/* For the functions that return whether all is well. */
#define refuse_usage(...) (usage_error(__VA_ARGS__), false)

static bool parse_flags(struct request *request, struct check *check, int count, char **arguments)
{
    enum { INPUT = 1, OLD = 256, NEW, BUDGET, THRESHOLD, MARKDOWN, VANISH, DROP, ROOT, FRAME_NAME, WARMUP };
    static const struct option flags[] = {{"baseline", required_argument, NULL, OLD},
                                          {"current", required_argument, NULL, NEW},
                                          {"budget", required_argument, NULL, BUDGET},
                                          {"threshold", required_argument, NULL, THRESHOLD},
                                          {"markdown", no_argument, NULL, MARKDOWN},
                                          {"allow-vanished", no_argument, NULL, VANISH},
                                          {"allow-dropped", no_argument, NULL, DROP},
                                          {"root", required_argument, NULL, ROOT},
                                          {"frame", required_argument, NULL, FRAME_NAME},
                                          {"warmup", required_argument, NULL, WARMUP},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    enum side side = SIDES;
    int warmup = -1;
    bool is_good = true;
    for (int flag; is_good && (flag = flag_next(count, arguments, "-:h", flags)) != -1;) {
        side = flag == OLD ? BASELINE : flag == NEW ? CURRENT : flag == INPUT ? side : SIDES;
        switch (flag) {
        case OLD:
        case NEW:
        case INPUT:
            if (side == SIDES)
                return refuse_usage("%s must follow --baseline or --current", optarg);
            if (strncmp(optarg, "--", 2) == 0)
                return refuse_usage("%s needs an input", side == BASELINE ? "--baseline" : "--current");
            *array_push(&request->paths[side]) = optarg;
            break;
        case BUDGET:
            is_good = !request->budget || refuse_usage("give only one --budget");
            request->budget = optarg;
            break;
        case THRESHOLD:
            is_good = parse_threshold(optarg, &check->threshold);
            break;
        case MARKDOWN:
            request->markdown = true;
            break;
        case VANISH:
            check->allows_vanished = true;
            break;
        case DROP:
            check->allows_losses = true;
            break;
        case ROOT:
            request->report.root = optarg;
            break;
        case FRAME_NAME:
            request->report.frame = optarg;
            break;
        case WARMUP:
            is_good = flag_parse_count("--warmup", optarg, 0, &warmup);
            break;
        case 'h':
            request->wants_help = true;
            return true;
        default:
            is_good = false;
        }
    }
    request->report.warmup = warmup;
    if (is_good && optind < count)
        return refuse_usage("%s must follow --baseline or --current", arguments[optind]);
    if (is_good && !request->paths[CURRENT].count)
        return refuse_usage("name the runs to check with --current");
    if (is_good && !request->paths[BASELINE].count && !request->budget)
        return refuse_usage("give a --baseline, a --budget or both");
    return is_good;
}

/* What the budget sets for a zone holds for the zones inside it. */
static void hand_down_terms(struct check *check)
{
    if (isnan(check->threshold))
        check->threshold = DEFAULT_THRESHOLD;
    array_each (each, &check->subjects) {
        struct subject *subject = *each;
        if (isnan(subject->threshold))
            subject->threshold = subject->parent ? subject->parent->threshold : check->threshold;
        if (subject->parent)
            subject->exempt |= subject->parent->exempt;
    }
}

static int compare(struct check *check, const struct request *request)
{
    for (enum side side = 0; side < SIDES; side++) {
        array_each (path, &request->paths[side]) {
            if (!runs_load(&check->runs[side], *path, &request->report))
                return EXIT_BAD_INPUT;
        }
        runs_sort(&check->runs[side]);
    }
    subjects_gather(check);
    bool is_comparable = conditions_examine(check);
    if (is_comparable && request->budget && !budget_apply(check, request->budget))
        return EXIT_BAD_INPUT;
    hand_down_terms(check);
    if (!is_comparable)
        return verdict_print(check, request->markdown);
    if (check->runs[BASELINE].count)
        counts_compare(check);
    else if (!check->limits.count)
        check_obstruct(check, "%s sets no limit, and there is no baseline: nothing is checked.", request->budget);
    if (check->compares_times)
        times_compare(check);
    limits_enforce(check);
    return verdict_print(check, request->markdown);
}

static void check_free(struct check *check)
{
    for (enum side side = 0; side < SIDES; side++) {
        array_each (run, &check->runs[side]) {
            json_decref(run->report);
            free(run->place);
        }
        array_free(&check->runs[side]);
    }
    array_each (subject, &check->subjects) {
        free((*subject)->rows[BASELINE]);
        free((*subject)->rows[CURRENT]);
        free(*subject);
    }
    array_each (limit, &check->limits)
        free(limit->place);
    array_each (warning, &check->warnings)
        free(*warning);
    array_each (obstacle, &check->obstacles)
        free(*obstacle);
    array_free(&check->subjects);
    array_free(&check->limits);
    array_free(&check->findings);
    array_free(&check->warnings);
    array_free(&check->obstacles);
}

int check_main(int count, char **arguments)
{
    struct request request = {0};
    struct check check = {.threshold = NAN};
    int status = 0;
    if (!parse_flags(&request, &check, count, arguments))
        status = EXIT_BAD_INPUT;
    else if (request.wants_help)
        fputs(help, stdout);
    else
        status = compare(&check, &request);
    check_free(&check);
    array_free(&request.paths[BASELINE]);
    array_free(&request.paths[CURRENT]);
    return status;
}
