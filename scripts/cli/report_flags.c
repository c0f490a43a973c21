#include "scripts/cli/report_flags.h"

#include "core/files.h"
#include "core/log.h"
#include "core/settings.h"
#include "scripts/cli/command.h"
#include "sinks/output.h"
#include "sinks/views/html.h"

#include <stdio.h>

static bool parse_moment(struct report_options *options, const char *flag, int64_t *ns)
{
    if (!duration_parse(optarg, ns))
        return refuse_usage("%s %s: expected a time, such as 1.5s or 200ms", flag, optarg);
    return (!options->until_ns && ns != &options->until_ns) || options->until_ns > options->from_ns ||
           refuse_usage("--to must be later than --from, which is 0 unless given");
}

bool report_flag_apply(struct report_options *options, int flag)
{
    int warmup;
    switch (flag) {
    case ROOT_FLAG:
        options->root = optarg;
        return true;
    case FRAME_FLAG:
        options->frame = optarg;
        return true;
    case WARMUP_FLAG:
        if (!flag_parse_count("--warmup", optarg, 0, &warmup))
            return false;
        options->warmup = warmup;
        return true;
    case FROM_FLAG:
        return parse_moment(options, "--from", &options->from_ns);
    case TO_FLAG:
        return parse_moment(options, "--to", &options->until_ns);
    default:
        return false;
    }
}

void json_print(const json_t *document)
{
    json_dumpf(document, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    putchar('\n');
}

bool page_path_is_sound(const char *path)
{
    return text_ends_with(path, HTML_ENDING) ||
           refuse_usage("-o %s: expected a name that ends in " HTML_ENDING "; redirect stdout for the others", path);
}

int page_announce(const char *path, int error)
{
    if (error)
        log_warn("cannot write %s: %s", path, output_error_text(error));
    else
        log_info("wrote %s", path);
    return error ? EXIT_BAD_INPUT : 0;
}
