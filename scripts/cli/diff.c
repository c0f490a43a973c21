/* zprof diff: what explains the difference between two runs. */
#include "sinks/views/diff.h"
#include "core/home.h"

#include "core/log.h"
#include "scripts/cli/command.h"
#include "scripts/cli/report_flags.h"
#include "scripts/cli/side_input.h"
#include "sinks/text/fitted_names.h"
#include "sinks/text/wording.h"
#include "sinks/views/html.h"

#include <stdio.h>
#include <unistd.h>

#define DEFAULT_ROWS 8
#define CHART_NAME_WIDTH 64
#define PAGE_ROWS 200

static const char help[] =
    "usage: zprof diff BEFORE AFTER [flags]\n"
    "\n"
    "Prints the change in frame time, the zones, kernels, calls and functions that explain it, and what appeared or\n"
    "vanished. Each input is a report, a recording, a trace, a folder of ranks, or a report of repeated runs.\n"
    "\n"
    "      --json          print JSON\n"
    "      --markdown      print Markdown, for a pull request\n"
    "  -o, --output FILE   write a web page; FILE ends in .html\n"
    "      --top N         list N changes\n" REPORT_FLAGS_HELP "\n"
    "The exit status is 0, or 2 if the runs cannot be compared. For a verdict, use zprof check.\n";

struct request {
    struct report_options report;
    const char *page_path;
    int top;
    bool as_json, markdown, wants_help;
    char **inputs;
};

static bool parse_flags(struct request *request, int count, char **arguments)
{
    enum { JSON = FIRST_OWN_FLAG, MARKDOWN, TOP };
    static const struct option flags[] = {{"json", no_argument, NULL, JSON},
                                          {"markdown", no_argument, NULL, MARKDOWN},
                                          {"output", required_argument, NULL, 'o'},
                                          {"top", required_argument, NULL, TOP},
                                          {"help", no_argument, NULL, 'h'},
                                          REPORT_FLAGS,
                                          {0}};
    for (int flag; (flag = flag_next(count, arguments, ":ho:", flags)) != -1;) {
        if (flag == JSON || flag == MARKDOWN || flag == 'h')
            *(flag == JSON ? &request->as_json : flag == MARKDOWN ? &request->markdown : &request->wants_help) = true;
        else if (flag == 'o')
            request->page_path = optarg;
        else if (flag == TOP ? !flag_parse_count("--top", optarg, 1, &request->top)
                             : !report_flag_apply(&request->report, flag))
            return false;
    }
    request->inputs = arguments + optind;
    if (request->wants_help)
        return true;
    if (request->as_json + request->markdown + !!request->page_path > 1)
        return refuse_usage("give only one of --json, --markdown and -o");
    if (count - optind != SIDES)
        return refuse_usage("name two inputs, before and after; put the ranks of one run in a folder");
    return !request->page_path || page_path_is_sound(request->page_path);
}

static bool load(struct comparison *comparison, const struct request *request)
{
    for (enum side side = 0; side < SIDES; side++) {
        if (!inputs_load_side(comparison, side, request->inputs[side], &request->report))
            return false;
    }
    comparison_settle(comparison);
    each_run(run, comparison)
    {
        if (!run->has_events && field_amount(run->report, "rate_hz") == 0) {
            log_warn("%s has no zones, kernels, CUDA calls or samples", run->place);
            return false;
        }
    }
    char *fault = comparison_frames_fault(comparison);
    if (fault)
        log_warn("%s", fault);
    free(fault);
    return !fault;
}

static int write_page(const struct request *request, const json_t *diff, const char *title)
{
    struct page page = {.blocks = json_array()};
    diff_show_changes(&page, diff, PAGE_ROWS);
    diff_show_rest(&page, diff, PAGE_ROWS);
    json_t *bars = json_array(), *frame = json_object_get(diff, "frame");
    field_each (change, diff, "changes") {
        char *name = diff_word_name(change);
        bool is_zone = json_array_size(json_object_get(change, "path"));
        json_array_append_new(
            bars, json_pack("{so sO sO sO}", "name",
                            words_taken(name_fitted(name, CHART_NAME_WIDTH, is_zone ? CUT_START : CUT_END)),
                            "before_ns", json_object_get(change, "before_ns"), "after_ns",
                            json_object_get(change, "after_ns"), "waits", json_object_get(change, "waits")));
        free(name);
    }
    double before = field_amount(frame, "before_ns"), after = field_amount(frame, "after_ns");
    const char *verdict = json_is_false(json_object_get(frame, "beyond_noise")) ? ""
                          : after > before                                      ? "slower"
                          : after < before                                      ? "faster"
                                                                                : "";
    json_t *content =
        json_pack("{so ss so s[[ss][ss]] so so}", "title", words_taken(text_copy(title)), "verdict", verdict, "summary",
                  words_taken(diff_word_frame(diff)), "tiles", "Before", scaled_time(before).text, "After",
                  scaled_time(after).text, "changes", bars, "blocks", page.blocks);
    int error = html_write(request->page_path, content);
    json_decref(content);
    return page_announce(request->page_path, error);
}

static void print_table(const struct request *request, const json_t *diff, const char *title)
{
    struct page page = page_for(STDOUT_FILENO, request->markdown);
    size_t rows = request->top ? (size_t)request->top : DEFAULT_ROWS;
    page_heading(&page, "%s", title);
    diff_show_opening(&page, diff, rows);
    diff_show_rest(&page, diff, request->top ? rows : rows / 2);
    char *text = page_finish(&page);
    fputs(text, stdout);
    free(text);
}

static int present(const struct request *request, const struct comparison *comparison)
{
    json_t *diff = diff_describe(comparison);
    char *title = home_hidden(text_format("zprof diff: %s to %s", request->inputs[BASELINE], request->inputs[CURRENT]));
    int status = 0;
    if (request->page_path)
        status = write_page(request, diff, title);
    else if (request->as_json)
        json_print(diff);
    else
        print_table(request, diff, title);
    free(title);
    json_decref(diff);
    return status;
}

int diff_main(int count, char **arguments)
{
    struct request request = {.report = NO_REPORT_FLAGS};
    if (!parse_flags(&request, count, arguments))
        return EXIT_BAD_INPUT;
    if (request.wants_help) {
        fputs(help, stdout);
        return 0;
    }
    struct comparison comparison = {0};
    int status = load(&comparison, &request) ? present(&request, &comparison) : EXIT_BAD_INPUT;
    comparison_free(&comparison);
    return status;
}
