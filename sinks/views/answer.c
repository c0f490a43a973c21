/* What the report opens with: what bounds the run, and the findings that would save most. */
#include "sinks/views/view.h"

#include <ctype.h>

#define FINDINGS_FIRST 3
#define ANSWER_LINES 10
#define EVIDENCE_DEPTH 3
#define COMMAND_WIDTH 80
#define PLACE_WIDTH 44

static char *word_title(const json_t *run)
{
    if (*field_text(run, "description"))
        return text_format("zprof report: %s", field_text(run, "description"));
    char *command = name_for_terminal(field_text(run, "command"));
    int shown = (int)text_fitting(command, COMMAND_WIDTH);
    char *title = text_format("zprof report%s%.*s%s", shown ? ": " : "", shown, command, command[shown] ? "..." : "");
    free(command);
    return title;
}

static bool is_in_startup(const json_t *finding)
{
    return strcmp(field_text(finding, "phase"), "startup") == 0;
}

/* A report from before savings were replayed has only the time that the finding concerns. */
static char *word_saving(const json_t *finding)
{
    if (isnan(field_number(finding, "saving_ns")))
        return text_format("%s at stake", TIME_OF(finding, "time_ns"));
    if (is_in_startup(finding))
        return text_format("saves %s of start-up", TIME_OF(finding, "saving_ns"));
    bool is_per_frame = !isnan(field_number(finding, "frame_saving_ns"));
    return text_format("saves %s%s (%s)", TIME_OF(finding, is_per_frame ? "frame_saving_ns" : "saving_ns"),
                       is_per_frame ? " a frame" : "", scaled_share(field_number(finding, "saving_share")).text);
}

/* Its innermost few names say enough. */
static char *short_path_text(const json_t *path)
{
    size_t depth = json_array_size(path), skipped = depth > EVIDENCE_DEPTH ? depth - EVIDENCE_DEPTH : 0;
    json_t *inner = skipped ? json_pack("[s]", "...") : json_array();
    for (size_t level = skipped; level < depth; level++)
        json_array_append(inner, json_array_get(path, level));
    char *text = path_text(inner);
    json_decref(inner);
    return text;
}

static char *word_place(const json_t *finding)
{
    const json_t *zone = json_object_get(json_array_get(json_object_get(finding, "evidence"), 0), "zone");
    return *field_text(finding, "place") || !json_array_size(zone) ? text_copy(field_text(finding, "place"))
                                                                   : short_path_text(zone);
}

/* "gpu_idle" gives "GPU idle". */
static char *word_kind(const json_t *finding)
{
    char *words = text_copy(field_text(finding, "kind"));
    for (char *at = words; *at; at++) {
        *at = *at == '_' ? ' ' : *at;
        if (strncmp(at, "gpu", 3) == 0)
            memcpy(at, "GPU", 3); // NOLINT(bugprone-not-null-terminated-result): the rest of the words follow
    }
    *words = (char)toupper((unsigned char)*words);
    return words;
}

static json_t *word_finding(const json_t *finding, size_t index)
{
    return json_pack("{sI so so so so so}", "index", (json_int_t)index, "kind", words_taken(word_kind(finding)),
                     "saving", words_taken(word_saving(finding)), "place", words_taken(word_place(finding)), "message",
                     words_taken(text_copy(field_text(finding, "message"))), "advice",
                     words_taken(text_copy(field_text(finding, "advice"))));
}

/* Those of the steady state come first, since they recur, but the largest of the start-up keeps a place. */
static json_t *word_first_findings(const json_t *document)
{
    json_t *first = json_array(), *startup = json_array();
    field_each (finding, document, "findings") {
        json_t *list = is_in_startup(finding) ? startup : first;
        if (!*field_text(finding, "part_of") && json_array_size(list) < FINDINGS_FIRST)
            json_array_append_new(list, word_finding(finding, finding_index));
    }
    if (json_array_size(startup))
        json_array_remove(first, FINDINGS_FIRST - 1);
    for (size_t index = 0; index < json_array_size(startup) && json_array_size(first) < FINDINGS_FIRST; index++)
        json_array_append(first, json_array_get(startup, index));
    json_decref(startup);
    return first;
}

static char *word_what_if(const json_t *what_if)
{
    field_each (change, what_if, "changes") {
        if (json_is_false(json_object_get(change, "matched")))
            return text_format("--what-if %s matches no zone, kernel or call.", field_text(change, "name"));
    }
    if (isnan(field_number(what_if, "predicted_frame_ns")))
        return text_copy("");
    return text_format("With --what-if, %s of %s would take %s.",
                       field_amount(what_if, "frames") ? "a frame" : "the run", TIME_OF(what_if, "frame_ns"),
                       TIME_OF(what_if, "predicted_frame_ns"));
}

json_t *table_word_answer(const json_t *document)
{
    return json_pack("{so so so so}", "title", words_taken(word_title(json_object_get(document, "run"))), "summary",
                     words_taken(text_copy(field_text(json_object_get(document, "summary"), "message"))), "what_if",
                     words_taken(word_what_if(json_object_get(document, "what_if"))), "findings",
                     word_first_findings(document));
}

/* The first `told` findings have their whole message, and the others only their kind. */
static void put_answer(struct page *page, const json_t *answer, size_t told)
{
    page_heading(page, "%s", field_text(answer, "title"));
    if (*field_text(answer, "summary"))
        page_line(page, 0, "%s", field_text(answer, "summary"));
    if (*field_text(answer, "what_if"))
        page_line(page, 0, "%s", field_text(answer, "what_if"));
    field_each (finding, answer, "findings") {
        char *place = name_fitted(field_text(finding, "place"), PLACE_WIDTH, CUT_START);
        const char *message = finding_index < told ? field_text(finding, "message") : "";
        page_line(page, 1, "%zu) %s%s%s: %s", finding_index + 1, field_text(finding, "kind"), *place ? " at " : "",
                  place, field_text(finding, "saving"));
        page_line(page, 2, "%s%s%s", message, *message ? " " : "", field_text(finding, "advice"));
        free(place);
    }
}

static size_t count_lines(const struct view *view, const json_t *answer, size_t told)
{
    struct page trial = {.width = view->page.width};
    put_answer(&trial, answer, told);
    size_t lines = 0;
    array_each (character, &trial.text)
        lines += *character == '\n';
    array_free(&trial.text);
    return lines;
}

void table_show_answer(struct view *view)
{
    json_t *answer = table_word_answer(view->document);
    size_t told = FINDINGS_FIRST;
    while (told && !view->page.markdown && count_lines(view, answer, told) > ANSWER_LINES)
        told--;
    put_answer(&view->page, answer, told);
    json_decref(answer);
}

static void show_evidence(struct view *view, const json_t *evidence)
{
    char *zone = short_path_text(json_object_get(evidence, "zone"));
    char *name = name_fitted(field_text(evidence, "name"), PLACE_WIDTH, CUT_END);
    const char *site = field_text(evidence, "site");
    double calls = field_number(evidence, "calls");
    char *count =
        calls > 0 ? text_format(", %s call%s", scaled_count(calls).text, plural_ending(calls)) : text_copy("");
    bool names_zone = !*name || json_array_size(json_object_get(evidence, "zone"));
    page_line(&view->page, 2, "%s in %s%s%s%s%s%s", TIME_OF(evidence, "time_ns"), name,
              *name && names_zone ? " in " : "", names_zone ? zone : "", *site ? " at " : "", site, count);
    free(count);
    free(name);
    free(zone);
}

static bool is_among_first(const json_t *first, size_t index)
{
    bool is_among = false;
    for (size_t place = 0; place < json_array_size(first); place++)
        is_among |= (size_t)field_id(json_array_get(first, place), "index") == index;
    return is_among;
}

void table_show_findings(struct view *view)
{
    json_t *first = word_first_findings(view->document);
    if (json_array_size(view_part(view, "findings")))
        page_heading(&view->page, "Findings");
    field_each (finding, view->document, "findings") {
        char *saving = word_saving(finding);
        *saving = (char)toupper((unsigned char)*saving);
        page_line(&view->page, 1, "%s %s.", field_text(finding, "message"), saving);
        free(saving);
        field_each (evidence, finding, "evidence")
            show_evidence(view, evidence);
        if (!is_among_first(first, finding_index))
            page_line(&view->page, 2, "%s", field_text(finding, "advice"));
    }
    json_decref(first);
}
