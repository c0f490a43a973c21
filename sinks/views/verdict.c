#include "sinks/views/verdict.h"

#include "core/log.h"
#include "sinks/compare/causes.h"
#include "sinks/compare/diff.h"
#include "sinks/text/fitted_names.h"
#include "sinks/text/wording.h"
#include "sinks/views/diff.h"

#include <stdio.h>
#include <unistd.h>

#define FAILURES_SHOWN 15
#define NAME_WIDTH 80
#define ROWS_SHOWN 10 /* of each other verdict */

static bool is_failure(const struct finding *finding)
{
    return finding->verdict <= VANISHED;
}

static bool has_limit(const struct finding *finding)
{
    return finding->verdict == OVER_BUDGET || finding->verdict == IN_BUDGET;
}

static double size_of(const struct finding *finding)
{
    return fabs(fmax(finding->current, 0) - fmax(finding->baseline, 0));
}

/* Within a verdict: counts before times, kernels and zones before those that wait for them, and then the largest first.
 */
static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    const int orders[] = {COMPARE(a->verdict, b->verdict),
                          COMPARE(a->figure < FIRST_COUNT, b->figure < FIRST_COUNT),
                          COMPARE(b->subject->kind, a->subject->kind),
                          COMPARE(a->figure == GPU_TIME, b->figure == GPU_TIME),
                          COMPARE(b->subject->is_per_frame, a->subject->is_per_frame),
                          COMPARE(a->waits, b->waits),
                          COMPARE(size_of(b), size_of(a)),
                          COMPARE(a->subject->index, b->subject->index),
                          COMPARE(a->figure, b->figure)};
    for (size_t index = 0; index < COUNT_OF(orders); index++) {
        if (orders[index])
            return orders[index];
    }
    return COMPARE(a->statistic, b->statistic);
}

/* --- Words --- */

static const char *fitted(const struct check *check, const struct subject *subject)
{
    return arena_take(check->compared.arena, name_fitted(subject->name, NAME_WIDTH, CUT_END));
}

const char *verdict_subject(const struct check *check, const struct subject *subject)
{
    if (subject->kind == FRAME || subject->kind == PROGRAM)
        return subject->kind == FRAME && comparison_has_frames(&check->compared) ? "the whole frame" : "the whole run";
    if (subject->kind != ZONE)
        return check_format(check, "%s%s", subject->kind == KERNEL ? "kernel " : "", fitted(check, subject));
    text_list path = subject_path(check->compared.arena, subject);
    return path_words(check->compared.arena, &path);
}

/* `per_frame` is how to say that, where a heading does not. */
static const char *figure_text(const struct check *check, const struct finding *finding, const char *per_frame)
{
    bool is_busy_time = finding->subject->kind == PROGRAM && finding->figure == TIME;
    const char *figure = is_busy_time ? "busy time" : figure_names[finding->figure].shown;
    if (BIT(finding->figure) & ALL_SIZES)
        return figure;
    if (!comparison_has_frames(&check->compared) || !finding->subject->is_per_frame)
        return check_format(check, "%s%s", figure, comparison_has_frames(&check->compared) ? " per run" : "");
    const char *statistic = finding->statistic == UNQUEUED ? "unqueued "
                            : finding->statistic == MEAN   ? "mean "
                            : finding->statistic == P95    ? "p95 "
                                                           : "";
    return check_format(check, "%s%s%s", statistic, figure, per_frame);
}

static struct scaled amount_text(const struct finding *finding, double amount)
{
    return finding->figure < FIRST_COUNT                                       ? scaled_time(amount)
           : finding->figure == COPY_BYTES || BIT(finding->figure) & ALL_SIZES ? scaled_bytes(amount)
                                                                               : scaled_count(amount);
}

/* Of a count, as a difference: one more in millions does not show in the rounded amounts. */
static struct scaled change_text(const struct finding *finding)
{
    struct scaled change = {""};
    double difference = finding->current - finding->baseline;
    if (isnan(difference))
        return change;
    if (!(BIT(finding->figure) & ALL_COUNTS) && finding->baseline > 0)
        snprintf(change.text, sizeof change.text, "%+.1f%%", 100 * difference / finding->baseline);
    else
        snprintf(change.text, sizeof change.text, "%c%.30s", difference < 0 ? '-' : '+',
                 amount_text(finding, fabs(difference)).text);
    return change;
}

/* --- Failures --- */

static const char *explain_cause(const struct check *check, const struct finding *finding)
{
    if (finding->waits_for_gpu || finding->waits)
        return check_format(check, "; it waits longer%s", finding->waits_for_gpu ? " in synchronisations" : "");
    const struct subject *function =
        finding->figure <= SELF_TIME ? function_behind(&check->compared, finding->subject, finding->figure) : NULL;
    return function ? check_format(check, "; samples point to %s", fitted(check, function)) : "";
}

static const char *explain_regression(const struct check *check, const struct finding *finding, const char *figure)
{
    struct scaled before = amount_text(finding, finding->baseline), after = amount_text(finding, finding->current);
    const char *movement = isnan(finding->baseline) ? check_format(check, "%s is new, at %s", figure, after.text)
                                                    : check_format(check, "%s rose from %s to %s (%s)", figure,
                                                                   before.text, after.text, change_text(finding).text);
    const char *evidence =
        finding->slowed
            ? check_format(check, ", which is most of a slowdown of %s", verdict_subject(check, finding->slowed))
        : isnan(finding->noise) ? ""
                                : check_format(check, ", with noise of %.1f%%", 100 * finding->noise);
    return check_format(check, "%s%s%s.", movement, evidence, explain_cause(check, finding));
}

static const char *explain_doubt(const struct check *check, const struct finding *finding, const char *figure)
{
    const char *remedy = check->compared.is_interleaved
                             ? "Allow more pairs with --runs"
                             : "Run the builds in pairs, with --run-baseline and --run-current";
    return check_format(check,
                        "%s changed by %s, but noise hides the threshold: a slowdown under %.1f%% could not have been "
                        "seen. %s, or raise --threshold.",
                        figure, change_text(finding).text,
                        100 * fmax(finding->noise, finding->current / finding->baseline * (1 + finding->doubt) - 1),
                        remedy);
}

const char *verdict_sentence(const struct check *check, const struct finding *finding)
{
    const char *figure = figure_text(check, finding, " per frame");
    if (finding->verdict == VANISHED)
        return "the zone is in the baseline, and never finishes now. If that is meant, pass --allow-vanished.";
    if (finding->verdict == OVER_BUDGET)
        return check_format(check, "%s is %s, over the budget of %s (%s).", figure,
                            amount_text(finding, finding->current).text, amount_text(finding, finding->baseline).text,
                            change_text(finding).text);
    return (finding->verdict == UNDECIDED ? explain_doubt : explain_regression)(check, finding, figure);
}

static void show_problem(struct page *page, const struct check *check, const struct finding *finding)
{
    page_line(page, 1, "%s: %s", verdict_subject(check, finding->subject), verdict_sentence(check, finding));
}

static size_t group_of(const struct finding *finding)
{
    return finding->verdict * FIGURES + finding->figure;
}

/* Each figure's first failure is chosen before any one's second, so that many of one kind hide no other. */
static void share_out_lines(const struct check *check, size_t failures, size_t lines[VERDICTS * FIGURES])
{
    for (size_t turn = 0, left = FAILURES_SHOWN; turn < FAILURES_SHOWN; turn++) {
        size_t seen[VERDICTS * FIGURES] = {0};
        for (size_t index = 0; index < failures && left; index++) {
            size_t group = group_of(&check->findings.items[index]);
            bool is_next = seen[group]++ == turn;
            lines[group] += is_next;
            left -= is_next;
        }
    }
}

static void show_failures(struct page *page, const struct check *check, size_t failures)
{
    bool is_slower = false;
    size_t lines[VERDICTS * FIGURES] = {0};
    share_out_lines(check, failures, lines);
    page_gap(page);
    for (size_t index = 0; index < failures; index++) {
        const struct finding *finding = &check->findings.items[index];
        is_slower |= finding->verdict == REGRESSED && finding->figure < FIRST_COUNT;
        if (lines[group_of(finding)]) {
            lines[group_of(finding)]--;
            show_problem(page, check, finding);
        }
    }
    array_each (finding, &check->findings) {
        if (finding->verdict == UNDECIDED)
            show_problem(page, check, finding);
    }
    if (failures > FAILURES_SHOWN)
        page_line(page, 1, "And %zu more.", failures - FAILURES_SHOWN);
    page_gap(page);
    if (is_slower && !check->compared.is_interleaved)
        page_line(page, 0,
                  "The runs were not interleaved, so a busier machine would look slower too. To rule that out, run "
                  "the two builds in turn, with --run-baseline and --run-current.");
}

/* --- The rest --- */

static void add_row(struct grid *grid, const struct check *check, const struct finding *finding)
{
    static const char *const words[VERDICTS] = {
        [RELATED] = "related",   [GONE] = "gone",           [EXEMPT] = "exempt",  [WITHIN_NOISE] = "in noise",
        [IMPROVED] = "improved", [IN_BUDGET] = "in budget", [STEADY] = "overall",
    };
    grid_add(grid, words[finding->verdict]);
    grid_add(grid, verdict_subject(check, finding->subject));
    grid_add(grid, figure_text(check, finding, ""));
    struct scaled reference = amount_text(finding, finding->baseline);
    grid_add(grid, has_limit(finding) ? "" : reference.text);
    grid_add(grid, has_limit(finding) ? reference.text : "");
    grid_add(grid, amount_text(finding, finding->current).text);
    grid_add(grid, has_limit(finding) ? "" : change_text(finding).text);
    grid_add(grid, isnan(finding->noise) ? "" : check_format(check, "%.1f%%", 100 * finding->noise));
}

static void show_table(struct page *page, const struct check *check)
{
    size_t seen[VERDICTS] = {0}, hidden = 0;
    page_gap(page);
    const char *headings = check_format(check, "<Verdict|/Where|<%s|Baseline|Budget|Current|Change|Noise",
                                        comparison_has_frames(&check->compared) ? "Per frame" : "Figure");
    struct grid grid = grid_new(page, headings);
    array_each (finding, &check->findings) {
        if (finding->verdict <= UNDECIDED)
            continue;
        if (++seen[finding->verdict] <= ROWS_SHOWN)
            add_row(&grid, check, finding);
        else
            hidden++;
    }
    grid_finish(&grid);
    page_gap(page);
    if (hidden)
        page_line(page, 0, "%zu smaller rows are left out.", hidden);
}

static void show_headline(struct page *page, const struct check *check, enum outcome outcome, size_t failures)
{
    size_t before = check->compared.runs[BASELINE].count, after = check->compared.runs[CURRENT].count;
    if (outcome == FAILED)
        page_heading(page, "zprof check: FAILED, %zu problem%s", failures, failures == 1 ? "" : "s");
    else if (outcome == PASSED)
        page_heading(page, "zprof check: passed%s", check->warnings.count ? ", with warnings" : "");
    else
        page_heading(page, "zprof check: %s", outcome == NOT_DECIDED ? "undecided" : "cannot compare");
    const char *manner = check->compared.shared_a_core    ? ", in pairs on one core"
                         : check->compared.is_interleaved ? ", interleaved"
                                                          : "";
    if (before)
        page_line(page, 0, "%zu baseline and %zu current run%s%s; the threshold is %g%%.", before, after,
                  after == 1 ? "" : "s", manner, 100 * check->threshold);
    else
        page_line(page, 0, "%zu current run%s, and no baseline.", after, after == 1 ? "" : "s");
}

enum outcome verdict_print(struct check *check, bool markdown)
{
    size_t failures = 0, doubts = 0;
    bool has_change_to_explain = false;
    array_each (finding, &check->findings)
        has_change_to_explain |=
            (finding->verdict == REGRESSED && !(BIT(finding->figure) & ALL_SIZES)) || finding->verdict == VANISHED;
    array_each (finding, &check->findings)
        failures += is_failure(finding);
    array_each (finding, &check->findings) {
        if (finding->verdict == UNDECIDED && (failures || check->obstacles.count)) /* the answer is known anyway */
            finding->verdict =
                finding->current > finding->baseline * (1 + finding->subject->threshold) ? WITHIN_NOISE : STEADY;
        doubts += finding->verdict == UNDECIDED;
    }
    array_sort(&check->findings, compare_findings);
    enum outcome outcome = check->obstacles.count ? NOT_COMPARED : failures ? FAILED : doubts ? NOT_DECIDED : PASSED;

    struct page page = page_for(STDOUT_FILENO, markdown);
    show_headline(&page, check, outcome, failures);
    list_each (obstacle, &check->obstacles) {
        log_warn("%s", obstacle);
        page_gap(&page);
        page_line(&page, 0, "%s", obstacle);
    }
    if (has_change_to_explain)
        diff_show_opening(&page, diff_describe(&check->compared), CHANGES_SHOWN);
    show_failures(&page, check, failures);
    show_table(&page, check);
    list_each (warning, &check->warnings) {
        page_gap(&page);
        page_line(&page, 0, "Warning: %s", warning);
    }
    char *text = page_finish(&page);
    /* With nothing else to say, the line on stderr is enough for a terminal. */
    if (markdown || !check->obstacles.count || check->findings.count)
        fputs(text, stdout);
    free(text);
    return outcome;
}
