/* What the report opens with: what bounds the run, and the findings that would save most. */
#include "sinks/text/cause_words.h"
#include "sinks/views/view.h"

#include <ctype.h>

#define ANSWER_LINES 10
#define COMMAND_WIDTH 80
#define PLACE_WIDTH 44
#define LEAST_CAUSE_RATIO 0.15 /* to the first one's saving */

static const char *word_title(struct arena *arena, const struct report_run *run)
{
    if (*run->description)
        return arena_format(arena, "zprof report: %s", run->description);
    const char *command = arena_take(arena, name_for_terminal(run->command));
    int shown = (int)text_fitting(command, COMMAND_WIDTH);
    return arena_format(arena, "zprof report%s%.*s%s", shown ? ": " : "", shown, command, command[shown] ? "..." : "");
}

static bool is_in_startup(const struct report_finding *finding)
{
    return strcmp(finding->phase, "startup") == 0;
}

/* A finding that no replay supports has only the time that it concerns. */
static const char *word_saving(struct arena *arena, const struct report_finding *finding)
{
    if (isnan(finding->saving_ns))
        return isnan(finding->time_ns) ? "" : arena_format(arena, "%s at stake", scaled_time(finding->time_ns).text);
    if (is_in_startup(finding))
        return arena_format(arena, "saves %s of start-up", scaled_time(finding->saving_ns).text);
    bool is_per_frame = !isnan(finding->frame_saving_ns);
    return arena_format(arena, "saves %s%s%s (%s)", finding->is_estimate ? "an estimated " : "",
                        scaled_time(is_per_frame ? finding->frame_saving_ns : finding->saving_ns).text,
                        is_per_frame ? " a frame" : "", scaled_share(finding->saving_share).text);
}

static const char *word_place(struct arena *arena, const struct report_finding *finding)
{
    const struct report_evidence *first = list_first(&finding->evidence);
    return *finding->place || !first || !first->zone.count ? finding->place : short_path_words(arena, &first->zone);
}

/* The saving is that of all places, and must not read as the largest one's. */
static const char *word_other_places(const struct report_finding *finding)
{
    /* Only the largest places are listed, and the finding's time covers the rest. */
    double most_ns = fmax(list_total(&finding->evidence, time_ns) * 3 / 4, finding->time_ns / 2);
    bool is_spread = finding->evidence.count > 1 && finding->evidence.items[0]->time_ns < most_ns;
    return is_spread ? " and elsewhere" : "";
}

/* "gpu_idle" gives "GPU idle". */
static const char *word_kind(const struct view *view, const struct report_finding *finding)
{
    if (*finding->title)
        return finding->title;
    bool has_frames = strcmp(view->report->frames.source, "run") != 0;
    const char *every = has_frames ? NULL : strstr(finding->kind, "_every_frame");
    char *words =
        every ? text_format("frequent %.*ss", (int)(every - finding->kind), finding->kind) : text_copy(finding->kind);
    for (char *at = words; *at; at++) {
        *at = *at == '_' ? ' ' : *at;
        if (strncmp(at, "gpu", 3) == 0 || strncmp(at, "cpu", 3) == 0)
            memcpy(at, *at == 'g' ? "GPU" : "CPU", 3); // NOLINT(bugprone-not-null-terminated-result): words follow
    }
    *words = (char)toupper((unsigned char)*words);
    return arena_take(view->arena, words);
}

/* With a GPU, the findings know what to change. Without, the code that takes the time comes first. */
static bool opens_with_causes(const struct report_data *report)
{
    const struct report_cause *cause = list_first(&report->causes);
    return cause && !report->devices.count &&
           (strcmp(cause->kind, "function") == 0 || strcmp(cause->kind, "command") == 0);
}

/* Time that is only at stake must outweigh a cause's predicted saving, since it may hold nothing up. */
static bool may_come_first(const struct report_data *report, const struct report_finding *finding)
{
    const struct report_cause *cause = list_first(&report->causes);
    return !*finding->part_of &&
           !(opens_with_causes(report) && isnan(finding->saving_ns) && finding->time_ns < cause->saving_ns);
}

enum group { LEADING, OF_STEADY_STATE, OF_STARTUP };

static enum group group_of(const struct report_finding *finding)
{
    return finding->leads ? LEADING : is_in_startup(finding) ? OF_STARTUP : OF_STEADY_STATE;
}

static void add_first_findings(const struct view *view, struct answer *answer, enum group group, size_t most)
{
    struct arena *arena = view->arena;
    list_each (finding, &view->report->findings) {
        /* A cause's saving is only that of halving it. */
        bool is_after_cause = opens_with_causes(view->report) && !isnan(finding->saving_ns);
        if (may_come_first(view->report, finding) && group_of(finding) == group && answer->count < most)
            answer->first[answer->count++] = (struct worded_finding){
                finding,
                word_kind(view, finding),
                arena_format(arena, "%s%s", is_after_cause ? "a full fix " : "", word_saving(arena, finding)),
                word_place(arena, finding),
                word_other_places(finding),
                finding->message,
                finding->advice};
    }
}

/* A short run on a GPU is a test of its steady state, however long it took to start. */
static report_cause_list causes_to_tell(const struct view *view)
{
    report_cause_list steady = {0};
    list_each (cause, &view->report->causes) {
        if (view->report->devices.count && strcmp(cause->phase, "steady") == 0)
            list_add(view->arena, &steady, cause);
    }
    return steady.count ? steady : view->report->causes;
}

static bool has_told_of(const struct answer *answer, const struct report_cause *cause)
{
    bool is_of_cuda = strcmp(cause->kind, "kernel") == 0 || strcmp(cause->kind, "call") == 0;
    for (size_t index = 0; is_of_cuda && index < answer->count; index++) {
        const struct report_finding *finding = answer->first[index].finding;
        if (finding && (strcmp(finding->kind, cause->part_of) == 0 ||
                        (finding->evidence.count && strcmp(finding->evidence.items[0]->name, cause->name) == 0)))
            return true;
    }
    return false;
}

static void add_first_causes(const struct view *view, struct answer *answer, size_t most)
{
    report_cause_list causes = causes_to_tell(view);
    const struct report_finding *first = answer->count && view->report->devices.count ? answer->first[0].finding : NULL;
    double least_ns = first && !is_in_startup(first) ? LEAST_CAUSE_RATIO * amount(first->saving_ns) / 2 : 0;
    bool has_tuned = strcmp(view->report->summary.bound_by, "gpu") != 0; /* one is told, and only if it is the limit */
    for (; answer->causes_told < causes.count && answer->count < most; answer->causes_told++) {
        const struct report_cause *cause = causes.items[answer->causes_told];
        if (cause->saving_ns < fmax(LEAST_CAUSE_RATIO * causes.items[0]->saving_ns, least_ns))
            return;
        struct cause_words words = cause_words(view->arena, cause);
        bool repeats =
            (cause->is_tuned && has_tuned) || /* kernels' long names may read the same once they are cut */
            (answer->count && !*words.place && strcmp(answer->first[answer->count - 1].kind, words.name) == 0);
        has_tuned |= cause->is_tuned;
        if (!repeats && !has_told_of(answer, cause))
            answer->first[answer->count++] =
                (struct worded_finding){NULL, words.name, words.saving, words.place, "", cause->message, ""};
    }
}

static const char *word_what_if(struct arena *arena, const struct report_what_if *what_if)
{
    list_each (change, &what_if->changes) {
        if (!change->matched)
            return arena_format(arena, "--what-if %s matches no zone, kernel or call.", change->name);
    }
    if (isnan(what_if->predicted_frame_ns))
        return "";
    return arena_format(arena, "With --what-if, %s of %s would take %s.", what_if->frames > 0 ? "a frame" : "the run",
                        scaled_time(what_if->frame_ns).text, scaled_time(what_if->predicted_frame_ns).text);
}

/* Findings of the steady state come first, since they recur, but the largest of the start-up keeps a place. */
struct answer view_word_answer(const struct view *view)
{
    const struct report_data *report = view->report;
    struct answer answer = {.title = word_title(view->arena, &report->run),
                            .summary = *report->summary.verdict ? report->summary.verdict : report->summary.message,
                            .what_if = word_what_if(view->arena, &report->what_if)};
    if (report->summary.alarm.count) {
        answer.alarm = report->summary.alarm;
        answer.summary = "";
        return answer;
    }
    bool has_startup = false;
    size_t findings = 0;
    double startup_saving_ns = 0;
    list_each (finding, &report->findings) {
        has_startup |= may_come_first(report, finding) && is_in_startup(finding);
        startup_saving_ns = fmax(startup_saving_ns, is_in_startup(finding) ? finding->saving_ns : 0);
        findings += may_come_first(report, finding) && !finding->leads;
    }
    add_first_findings(view, &answer, LEADING, FINDINGS_FIRST);
    if (opens_with_causes(report))
        add_first_causes(view, &answer, MAX(FINDINGS_FIRST - MIN(findings, FINDINGS_FIRST), answer.count + 1));
    add_first_findings(view, &answer, OF_STEADY_STATE, FINDINGS_FIRST - has_startup);
    if (!answer.count && report->causes.count && report->causes.items[0]->saving_ns > startup_saving_ns)
        add_first_causes(view, &answer, 1);
    add_first_findings(view, &answer, OF_STARTUP, FINDINGS_FIRST);
    if (!opens_with_causes(report))
        add_first_causes(view, &answer, FINDINGS_FIRST);
    return answer;
}

/* The first `told` findings have their whole message, and the others only their kind. */
static void put_answer(struct page *page, const struct answer *answer, size_t told)
{
    page_heading(page, "%s", answer->title);
    list_each (sentence, &answer->alarm)
        page_line(page, 0, "%s", sentence);
    if (*answer->summary)
        page_line(page, 0, "%s", answer->summary);
    if (*answer->what_if)
        page_line(page, 0, "%s", answer->what_if);
    for (size_t index = 0; index < answer->count; index++) {
        const struct worded_finding *words = &answer->first[index];
        char *place = name_fitted(words->place, PLACE_WIDTH, CUT_START);
        const char *message = index < told || !*words->saving ? words->message : "";
        page_line(page, 1, "%zu) %s%s%s%s%s%s", index + 1, words->kind, *place ? " at " : "", place,
                  *place ? words->other_places : "", *words->saving ? ": " : "", words->saving);
        if (*message || *words->advice)
            page_line(page, 2, "%s%s%s", message, *message && *words->advice ? " " : "", words->advice);
        free(place);
    }
}

static size_t count_lines(const struct view *view, const struct answer *answer, size_t told)
{
    struct page trial = {.width = view->page.width};
    put_answer(&trial, answer, told);
    size_t lines = 0;
    array_each (character, &trial.text)
        lines += *character == '\n';
    array_free(&trial.text);
    return lines;
}

void view_show_answer(struct view *view)
{
    struct answer answer = view_word_answer(view);
    size_t told = FINDINGS_FIRST;
    while (told && !view->page.markdown && count_lines(view, &answer, told) > ANSWER_LINES)
        told--;
    put_answer(&view->page, &answer, told);
}

static void show_evidence(struct view *view, const struct report_evidence *evidence)
{
    const char *name = arena_take(view->arena, name_fitted(evidence->name, PLACE_WIDTH, CUT_END));
    double calls = evidence->calls;
    bool names_zone = !*name || evidence->zone.count;
    page_line(&view->page, 2, "%s in %s%s%s%s%s%s", scaled_time(evidence->time_ns).text, name,
              *name && names_zone ? " in " : "", names_zone ? short_path_words(view->arena, &evidence->zone) : "",
              *evidence->site ? " at " : "", evidence->site,
              calls > 0 ? arena_format(view->arena, ", %s call%s", scaled_count(calls).text, plural_ending(calls))
                        : "");
}

void view_show_findings(struct view *view)
{
    struct answer answer = view_word_answer(view);
    bool has_heading = false;
    list_each (finding, &view->report->findings) {
        const char *saving = word_saving(view->arena, finding);
        if (strcmp(finding->message, view->report->summary.message) == 0) /* it is the alarm */
            continue;
        if (!has_heading)
            page_heading(&view->page, "Findings");
        has_heading = true;
        page_line(&view->page, 1, "%s. %s%s", word_kind(view, finding), finding->message,
                  *saving ? arena_format(view->arena, " %c%s.", toupper((unsigned char)*saving), saving + 1) : "");
        list_each (evidence, &finding->evidence)
            show_evidence(view, evidence);
        bool was_advised = false;
        for (size_t index = 0; index < answer.count; index++)
            was_advised |= answer.first[index].finding == finding;
        if (!was_advised)
            page_line(&view->page, 2, "%s", finding->advice);
    }
}
