/* zprof report: the statistics of recordings, traces or a saved report. */
#include "scripts/cli/command.h"
#include "scripts/cli/report_flags.h"
#include "scripts/cli/report_input.h"
#include "sinks/views/html.h"
#include "sinks/views/page.h"
#include "sinks/views/text_report.h"

#include <math.h>
#include <string.h>

#define LARGEST_FACTOR 1000

static const char help[] =
    "usage: zprof report INPUT... [flags]\n"
    "\n"
    "Says what bounds a run and what to fix, and then where the time went. An INPUT is a recording (*.zprof); a trace\n"
    "from zprof, PyTorch or another tool, plain or gzip; a folder of either; or one saved report.\n"
    "\n"
    "      --json          print the report as JSON, which zprof diff and zprof check read\n"
    "      --markdown      print the tables as Markdown, for a CI summary\n"
    "  -o, --output FILE   write the report as a web page; FILE ends in .html\n"
    "      --sort FIELD    order the zones by total (the default), self, calls, mean, max, p95, gpu, launches...\n"
    "      --filter TEXT   keep the rows whose name contains TEXT, and their ancestors\n"
    "      --depth N       show N levels of zones\n"
    "      --top N         show N rows at each level, and fold the rest into one\n"
    "      --flat          add up the zones by name, wherever they ran\n" REPORT_FLAGS_HELP
    "      --by rank       show the zones of each rank or process; --by thread, of each thread\n"
    "      --what-if NAME=FACTOR\n"
    "                      predict the frame with that zone, kernel or call at FACTOR times its time; may be "
    "repeated\n";

static const char sort_fields[][12] = {"total_ns", "self_ns",    "calls",       "mean_ns", "min_ns", "max_ns",
                                       "std_ns",   "p50_ns",     "p95_ns",      "p99_ns",  "gpu_ns", "launches",
                                       "syncs",    "copy_bytes", "allocations", "cpu_ns",  "wait_ns"};

struct request {
    struct report_options report;
    struct view_options table;
    ARRAY(struct what_if) what_if;
    const char *page_path;
    bool as_json, wants_help;
};

static void table_print(FILE *stream, const struct report_data *document, struct view_options options)
{
    struct page page = page_for(fileno(stream), options.markdown);
    options.color = page.color;
    options.width = page.width;
    char *table = report_format(document, &options);
    fputs(table, stream);
    free(table);
}

/* The "_ns" of a field may be left out. */
static bool choose_sort_field(const char *word, const char **chosen)
{
    char valid[256] = "";
    for (size_t index = 0; index < COUNT_OF(sort_fields); index++) {
        const char *field = sort_fields[index], *unit = strstr(field, "_ns");
        size_t length = unit ? (size_t)(unit - field) : strlen(field), used = strlen(valid);
        if (strcasecmp(word, field) == 0 || (strlen(word) == length && strncasecmp(word, field, length) == 0)) {
            *chosen = field;
            return true;
        }
        snprintf(valid + used, sizeof valid - used, "%s%.*s", index ? ", " : "", (int)length, field);
    }
    usage_error("--sort %s: expected one of %s", word, valid);
    return false;
}

static bool parse_grouping(const char *word, struct request *request)
{
    struct report_options *options = &request->report;
    request->table.by_thread = options->by_thread = strcasecmp(word, "thread") == 0;
    request->table.by_process = options->by_process = strcasecmp(word, "rank") == 0 || strcasecmp(word, "process") == 0;
    return options->by_thread || options->by_process || refuse_usage("--by %s: expected rank or thread", word);
}

/* A name may hold '=' itself, so the factor follows the last. */
static bool parse_what_if(char *text, struct request *request)
{
    char *sign = strrchr(text, '='), *end = NULL;
    double factor = sign ? strtod(sign + 1, &end) : NAN;
    if (!(factor >= 0 && factor <= LARGEST_FACTOR) || sign == text || end == sign + 1 || *end)
        return refuse_usage("--what-if %s: expected NAME=FACTOR, such as solve=0.5 for half the time; the factor runs "
                            "from 0 to %d",
                            text, LARGEST_FACTOR);
    *sign = '\0';
    *array_push(&request->what_if) = (struct what_if){text, factor};
    request->report.what_if = request->what_if.items;
    request->report.what_if_count = request->what_if.count;
    return true;
}

enum { JSON = FIRST_OWN_FLAG, MARKDOWN, SORT, FILTER, DEPTH, TOP, FLAT, BY, WHAT_IF };

static bool apply_flag(struct request *request, int flag)
{
    switch (flag) {
    case JSON:
        request->as_json = true;
        return true;
    case MARKDOWN:
        request->table.markdown = true;
        return true;
    case 'o':
        request->page_path = optarg;
        return page_path_is_sound(optarg);
    case SORT:
        return choose_sort_field(optarg, &request->table.sort);
    case FILTER:
        request->table.filter = optarg;
        return true;
    case DEPTH:
        return flag_parse_count("--depth", optarg, 1, &request->table.depth);
    case TOP:
        return flag_parse_count("--top", optarg, 1, &request->table.top);
    case FLAT:
        request->table.flat = true;
        return true;
    case BY:
        return parse_grouping(optarg, request);
    case WHAT_IF:
        return parse_what_if(optarg, request);
    case 'h':
        request->wants_help = true;
        return true;
    default:
        return report_flag_apply(&request->report, flag);
    }
}

static bool parse_flags(struct request *request, int count, char **arguments)
{
    static const struct option flags[] = {{"json", no_argument, NULL, JSON},
                                          {"markdown", no_argument, NULL, MARKDOWN},
                                          {"output", required_argument, NULL, 'o'},
                                          {"sort", required_argument, NULL, SORT},
                                          {"filter", required_argument, NULL, FILTER},
                                          {"depth", required_argument, NULL, DEPTH},
                                          {"top", required_argument, NULL, TOP},
                                          {"flat", no_argument, NULL, FLAT},
                                          {"by", required_argument, NULL, BY},
                                          {"what-if", required_argument, NULL, WHAT_IF},
                                          {"help", no_argument, NULL, 'h'},
                                          REPORT_FLAGS,
                                          {0}};
    for (int flag; (flag = flag_next(count, arguments, ":ho:", flags)) != -1;) {
        if (!apply_flag(request, flag))
            return false;
    }
    const struct view_options *table = &request->table;
    bool shapes_table = table->markdown || table->sort || table->filter || table->depth || table->top || table->flat;
    if (request->wants_help)
        return true;
    if (request->as_json && request->page_path)
        return refuse_usage("give --json or -o, not both");
    if ((request->as_json || request->page_path) && shapes_table)
        return refuse_usage("%s the whole report; --markdown, --sort, --filter, --depth, --top and --flat shape the "
                            "table",
                            request->as_json ? "--json prints" : "-o writes");
    return optind < count || refuse_usage("name a recording, a trace or a report");
}

static int make_report(const struct request *request, char **paths, size_t count)
{
    /* Left to the exit, and within a leak checker's reach: freeing a large one adds a fifth to the command's time. */
    static json_t *volatile printed;
    struct report_data *document = inputs_load_report(paths, count, &request->report);
    int status = 0;
    if (!document)
        return EXIT_BAD_INPUT;
    if (request->page_path)
        status = page_announce(request->page_path, html_write_report(request->page_path, document));
    else if (request->as_json)
        json_print(printed = report_data_to_json(document));
    else
        table_print(stdout, document, request->table);
    report_data_free(document);
    return status;
}

int report_main(int count, char **arguments)
{
    struct request request = {.report = NO_REPORT_FLAGS};
    int status = 0;
    if (!parse_flags(&request, count, arguments))
        status = EXIT_BAD_INPUT;
    else if (request.wants_help)
        fputs(help, stdout);
    else
        status = make_report(&request, arguments + optind, count - optind);
    array_free(&request.what_if);
    return status;
}
