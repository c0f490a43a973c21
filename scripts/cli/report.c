/* zprof report: the statistics of recordings, traces or a saved report. */
#include "core/log.h"
#include "scripts/cli/command.h"
#include "scripts/cli/inputs.h"
#include "scripts/cli/table.h"
#include "sinks/report/wording.h"

#include <unistd.h>

static const char help[] =
    "usage: zprof report INPUT... [flags]\n"
    "\n"
    "Prints where the time went. An INPUT is a recording (*.zprof); a Chrome trace from zprof, PyTorch or another\n"
    "tool, plain or gzip; a folder of either; or one saved report. Several ranks give a table by rank too.\n"
    "\n"
    "      --json          print the report as JSON, which zprof check reads\n"
    "      --markdown      print the tables as Markdown, for a CI summary\n"
    "      --sort FIELD    order the zones by total (the default), self, calls, mean, max, p95, gpu, launches...\n"
    "      --filter TEXT   keep the rows whose name contains TEXT, and their ancestors\n"
    "      --depth N       show N levels of zones\n"
    "      --top N         show N rows at each level, and fold the rest into one\n"
    "      --root NAME     treat this zone as a frame\n"
    "      --frame NAME    start a frame at each zone, mark, kernel or CUDA call of this name\n"
    "      --warmup N      leave the first N frames out\n";

static const char *const sort_fields[] = {"total_ns", "self_ns",  "calls",  "mean_ns",    "min_ns",
                                          "max_ns",   "std_ns",   "p50_ns", "p95_ns",     "p99_ns",
                                          "gpu_ns",   "launches", "syncs",  "copy_bytes", "allocations"};

struct request {
    struct report_options report;
    struct table_options table;
    bool as_json, wants_help;
};

void table_print(FILE *stream, const json_t *document, struct table_options options)
{
    options.color = color_is_wanted(fileno(stream));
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

static bool parse_flags(struct request *request, int count, char **arguments)
{
    enum { JSON = 256, MARKDOWN, SORT, FILTER, DEPTH, TOP, ROOT, FRAME, WARMUP };
    static const struct option flags[] = {{"json", no_argument, NULL, JSON},
                                          {"markdown", no_argument, NULL, MARKDOWN},
                                          {"sort", required_argument, NULL, SORT},
                                          {"filter", required_argument, NULL, FILTER},
                                          {"depth", required_argument, NULL, DEPTH},
                                          {"top", required_argument, NULL, TOP},
                                          {"root", required_argument, NULL, ROOT},
                                          {"frame", required_argument, NULL, FRAME},
                                          {"warmup", required_argument, NULL, WARMUP},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    int warmup = -1;
    bool is_good = true;
    for (int flag; is_good && (flag = flag_next(count, arguments, ":h", flags)) != -1;) {
        switch (flag) {
        case JSON:
            request->as_json = true;
            break;
        case MARKDOWN:
            request->table.markdown = true;
            break;
        case SORT:
            is_good = choose_sort_field(optarg, &request->table.sort);
            break;
        case FILTER:
            request->table.filter = optarg;
            break;
        case DEPTH:
            is_good = flag_parse_count("--depth", optarg, 1, &request->table.depth);
            break;
        case TOP:
            is_good = flag_parse_count("--top", optarg, 1, &request->table.top);
            break;
        case ROOT:
            request->report.root = optarg;
            break;
        case FRAME:
            request->report.frame = optarg;
            break;
        case WARMUP:
            is_good = flag_parse_count("--warmup", optarg, 0, &warmup);
            break;
        case 'h':
            request->wants_help = true;
            break;
        default:
            is_good = false;
        }
    }
    request->report.warmup = warmup;
    return is_good;
}

int report_main(int count, char **arguments)
{
    struct request request = {0};
    if (!parse_flags(&request, count, arguments))
        return EXIT_BAD_INPUT;
    if (request.wants_help) {
        fputs(help, stdout);
        return 0;
    }
    const struct table_options *table = &request.table;
    if (optind == count)
        return usage_error("name a recording, a trace or a report");
    if (request.as_json && (table->markdown || table->sort || table->filter || table->depth || table->top))
        return usage_error("--json prints the whole report; --markdown, --sort, --filter, --depth and --top shape "
                           "the table");

    json_t *document = inputs_load_report(arguments + optind, count - optind, &request.report);
    if (!document)
        return EXIT_BAD_INPUT;
    if (request.as_json) {
        json_dumpf(document, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
        putchar('\n');
    } else {
        table_print(stdout, document, *table);
    }
    json_decref(document);
    return 0;
}
