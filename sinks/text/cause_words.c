#include "sinks/text/cause_words.h"

#include "core/meanings.h"
#include "sinks/text/fitted_names.h"
#include "sinks/text/wording.h"

#define NAME_WIDTH 48

struct cause_words cause_words(struct arena *arena, const struct report_cause *cause)
{
    struct cause_words words = {arena_take(arena, name_fitted(cause->name, NAME_WIDTH, CUT_END)), .place = ""};
    if (*cause->file && cause->line > 0)
        words.place = arena_format(arena, "%s:%.0f", basename(cause->file), cause->line);
    if (name_means(cause->name, MEANS_NAMELESS) && *cause->name == '<' &&
        *words.place) /* only its line says what it is */
        words.name = "the code";
    else if (strcmp(cause->kind, "function") != 0)
        words.name =
            arena_format(arena, "the %s %s", strcmp(cause->kind, "kernel") == 0 ? "GPU's" : cause->kind, words.name);
    bool is_per_frame = !isnan(cause->frame_saving_ns);
    const char *when =
        strcmp(cause->phase, "startup") == 0 ? " of start-up"
        : strcmp(cause->phase, "end") == 0
            ? " at the run's end"
            : arena_format(arena, "%s (%s)", is_per_frame ? " a frame" : "", scaled_share(cause->saving_share).text);
    words.saving = arena_format(arena, "making it twice as fast saves %s%s",
                                scaled_time(is_per_frame ? cause->frame_saving_ns : cause->saving_ns).text, when);
    return words;
}
