/* zprof diff: what explains the difference between two runs. */
#include "sinks/compare/diff.h"

#include "core/home.h"
#include "core/log.h"
#include "scripts/cli/command.h"
#include "scripts/cli/report_flags.h"
#include "scripts/cli/side_input.h"
#include "sinks/tables/rows_json.h"
#include "sinks/views/diff.h"

#include <stdio.h>
#include <unistd.h>

#define DEFAULT_ROWS 8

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
        if (!run->has_events && run->rate_hz == 0) {
            log_warn("%s has no zones, kernels, CUDA calls or samples", run->place);
            return false;
        }
    }
    const char *fault = comparison_frames_fault(comparison);
    if (fault)
        log_warn("%s", fault);
    return !fault;
}

static void print_table(const struct request *request, const struct diff_data *diff, const char *title)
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
    const struct diff_data *diff = diff_describe(comparison);
    const char *title = arena_take(
        diff->arena,
        home_hidden(text_format("zprof diff: %s to %s", request->inputs[BASELINE], request->inputs[CURRENT])));
    if (request->page_path)
        return page_announce(request->page_path, diff_write_html(request->page_path, diff, title));
    if (request->as_json) {
        json_t *document = row_to_json(diff_data_type(), diff);
        json_print(document);
        json_decref(document);
    } else {
        print_table(request, diff, title);
    }
    return 0;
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
    struct comparison comparison = {.arena = arena_new()};
    int status = load(&comparison, &request) ? present(&request, &comparison) : EXIT_BAD_INPUT;
    comparison_free(&comparison);
    return status;
}
