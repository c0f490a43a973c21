#include "scripts/cli/side_input.h"

#include "core/log.h"
#include "scripts/cli/report_input.h"

struct loader {
    struct run_taker taker;
    struct comparison *comparison;
    enum side side;
    const char *path;
    size_t repeats;
    bool is_sound;
};

static void take_repeat(struct run_taker *taker, const json_t *report)
{
    struct loader *loader = (struct loader *)taker;
    loader->is_sound =
        loader->is_sound && comparison_add_run(loader->comparison, loader->side, report,
                                               text_format("%s: runs[%zu]", loader->path, loader->repeats));
    loader->repeats++;
}

bool inputs_load_side(struct comparison *comparison, enum side side, char *path, const struct report_options *options)
{
    struct loader loader = {{take_repeat}, comparison, side, path, .is_sound = true};
    json_t *document = inputs_load_runs(path, options, &loader.taker);
    if (!document)
        return false;
    field_each (report, document, "runs") /* those that came too early in the file to be taken one by one */
        take_repeat(&loader.taker, report);
    if (!json_object_get(document, "runs"))
        loader.is_sound = comparison_add_run(comparison, side, document, text_copy(path));
    else if (!loader.repeats)
        log_warn("%s: runs must list one report or more", path);
    loader.is_sound &= loader.repeats || !json_object_get(document, "runs");
    json_decref(document);
    return loader.is_sound;
}
