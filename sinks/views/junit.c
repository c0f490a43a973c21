#include "sinks/views/junit.h"

#include "core/meanings.h"
#include "sinks/compare/diff.h"
#include "sinks/output.h"
#include "sinks/text/fitted_names.h"
#include "sinks/text/wording.h"
#include "sinks/views/diff.h"
#include "sinks/views/verdict.h"

#include <stdio.h>

struct suite {
    const struct check *check;
    FILE *cases;
    size_t tests, failures, errors;
    char *explanation; /* of any failure */
};

/* XML cannot hold control characters even as references, nor U+FFFE and U+FFFF. */
static void put_escaped(FILE *file, const char *text)
{
    for (const char *at = text; *at; at++) {
        bool is_no_character = strncmp(at, "\xef\xbf\xbe", 3) == 0 || strncmp(at, "\xef\xbf\xbf", 3) == 0;
        if (strchr("&<>\"", *at) || is_no_character)
            fprintf(file, "&#%d;", is_no_character ? '?' : *at);
        else
            fputc(*at, file);
        at += is_no_character ? 2 : 0;
    }
}

static void put_attribute(FILE *file, const char *opening, const char *value)
{
    char *shown = name_for_terminal(value);
    fprintf(file, "%s=\"", opening);
    put_escaped(file, shown);
    fputc('"', file);
    free(shown);
}

/* `message` is empty for one that passed. */
static void add_case(struct suite *suite, const char *name, const char *message, bool is_error)
{
    const char *element = is_error ? "error" : "failure";
    suite->tests++;
    put_attribute(suite->cases, "    <testcase classname=\"zprof\" name", name);
    if (!*message) {
        fputs("/>\n", suite->cases);
        return;
    }
    ++*(is_error ? &suite->errors : &suite->failures);
    fprintf(suite->cases, "><%s", element);
    put_attribute(suite->cases, " message", message);
    fputc('>', suite->cases);
    put_escaped(suite->cases, is_error ? "" : suite->explanation);
    fprintf(suite->cases, "</%s></testcase>\n", element);
}

static bool is_whole(const struct subject *subject)
{
    return subject->kind == FRAME || subject->kind == PROGRAM;
}

/* The whole and the outermost zones, such as pytest's tests, are cases even when they pass. */
static void add_subject(struct suite *suite, const struct subject *subject)
{
    const struct check *check = suite->check;
    const char *message = "";
    bool is_undecided = false;
    array_each (finding, &check->findings) {
        if (finding->verdict <= UNDECIDED &&
            (finding->subject == subject || (is_whole(subject) && is_whole(finding->subject)))) {
            message = check_format(check, "%s%s%s", message, *message ? " " : "", verdict_sentence(check, finding));
            is_undecided = finding->verdict == UNDECIDED;
        }
    }
    if (*message || is_whole(subject) ||
        (subject->kind == ZONE && !subject->parent && !name_means(subject->name, MEANS_COLLECTION)))
        add_case(suite, verdict_subject(check, subject), message, is_undecided);
}

static char *explain(const struct check *check)
{
    struct page page = {.width = 100};
    if (check->compared.runs[BASELINE].count)
        diff_show_opening(&page, diff_describe(&check->compared), CHANGES_SHOWN);
    return page_finish(&page);
}

int junit_write(const char *path, const struct check *check)
{
    char *cases;
    size_t size;
    struct suite suite = {check, .cases = memory_checked(open_memstream(&cases, &size))};
    list_each (obstacle, &check->obstacles)
        add_case(&suite, "comparing the runs", obstacle, true);
    if (!check->obstacles.count) {
        suite.explanation = explain(check);
        list_each (subject, &check->compared.subjects) {
            if (subject->kind != FRAME)
                add_subject(&suite, subject);
        }
    }
    fclose(suite.cases);
    const char *text =
        check_format(check,
                     "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"zprof check\" "
                     "tests=\"%zu\" failures=\"%zu\" errors=\"%zu\">\n%s  </testsuite>\n</testsuites>\n",
                     suite.tests, suite.failures, suite.errors, cases);
    free(cases);
    free(suite.explanation);
    struct output output;
    int error = output_open(&output, path);
    if (error)
        return error;
    output_write(&output, text, strlen(text));
    return output_close(&output);
}
