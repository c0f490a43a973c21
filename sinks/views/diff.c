#include "sinks/views/diff.h"

#include "sinks/text/fitted_names.h"
#include "sinks/text/wording.h"
#include "sinks/views/html.h"

#define FUNCTION_WIDTH 60
#define CHART_NAME_WIDTH 64
#define OPPOSITE_ROWS 3
#define LEAST_BYTES (4.0 * MIB)
#define LEAST_MEMORY_SHARE 0.02
#define HTML_ROWS 200

static double change_in(const struct diff_change *change)
{
    return amount(change->after_ns) - amount(change->before_ns);
}

static const char *word_frame(const struct diff_data *diff)
{
    const struct diff_frame *frame = &diff->frame;
    double before = amount(frame->before_ns), after = amount(frame->after_ns);
    double share = fabs(after - before) / fmax(before, 1), factor = fmax(after, before) / fmax(1, fmin(after, before));
    const char *direction = after > before ? "slow" : "fast";
    const char *verdict = after == before ? "no change"
                          : factor >= 2
                              ? arena_format(diff->arena, "%s times as %s", scaled_number(factor).text, direction)
                              : arena_format(diff->arena, "%.1f%% %ser", 100 * share, direction);
    bool has_frames = frame->name != no_text;
    const char *subject = has_frames ? arena_format(diff->arena, "The %s frame", frame->statistic)
                          : strcmp(frame->clock, "cpu") == 0  ? "The run's CPU time"
                          : strcmp(frame->clock, "busy") == 0 ? "Leaving out waits for a core or for clients, the run"
                                                              : "The run";
    return arena_format(diff->arena, "%s went from %s to %s: %s%s.", subject, scaled_time(before).text,
                        scaled_time(after).text, verdict,
                        after != before && frame->beyond_noise == 0 ? ", which is within the noise" : "");
}

/* With the zones around it. */
static const char *word_name(struct arena *arena, const struct diff_change *change)
{
    return change->path.count ? path_words(arena, &change->path) : change->name;
}

static char *word_calls(double before, double after)
{
    if (!(fabs(after - before) > 0.05 * fmax(before, after)))
        return text_copy("");
    return text_format("%s to %s", (before == round(before) ? scaled_count : scaled_number)(before).text,
                       (after == round(after) ? scaled_count : scaled_number)(after).text);
}

static void add_subject(struct grid *grid, struct arena *arena, const struct diff_change *change)
{
    grid_take(grid, text_format("%s%s", change->rest ? "rest of " : "", change->waits ? "wait" : change->kind));
    grid_add(grid, word_name(arena, change))->keeps_end = change->path.count;
}

static void finish_list(struct grid *grid, size_t hidden)
{
    if (hidden) {
        grid_add(grid, "");
        grid_take(grid, text_format("(%zu more)", hidden))->style = STYLE_FAINT;
    }
    grid_finish(grid);
}

/* The first `rows` of the list, the largest wait, and the first few that went the other way. */
static void show_list(struct page *page, struct arena *arena, const diff_change_list *changes, const char *heading,
                      size_t rows)
{
    struct grid grid = grid_new(page, arena_format(arena, "<Kind|<%s|Change|Before|After|Calls", heading));
    diff_change_list shown = {0};
    size_t opposite = 0, waits = 0;
    list_each (change, changes) {
        double difference = change_in(change);
        bool is_opposite = difference * change_in(changes->items[0]) < 0 && opposite++ < MIN(rows / 2, OPPOSITE_ROWS);
        bool is_first_wait = change->waits && !waits++ && rows > 1;
        if (shown.count >= rows && !is_opposite && !is_first_wait)
            continue;
        add_subject(&grid, arena, list_add(arena, &shown, change));
        grid_take(&grid, text_format("%s%s", difference > 0 ? "+" : "", scaled_time(difference).text))->style =
            STYLE_BOLD;
        grid_add(&grid, scaled_time(change->before_ns).text);
        grid_add(&grid, scaled_time(change->after_ns).text);
        grid_take(&grid, word_calls(change->before_calls, change->after_calls));
    }
    finish_list(&grid, changes->count - shown.count);
    list_each (change, &shown) {
        if (*change->function)
            page_line(page, 0, "In %s, samples point to %s.",
                      arena_take(arena, name_fitted(change->name, FUNCTION_WIDTH, CUT_MIDDLE)),
                      arena_take(arena, name_fitted(change->function, FUNCTION_WIDTH, CUT_END)));
    }
}

static void show_changes(struct page *page, const struct diff_data *diff, size_t rows)
{
    show_list(page, diff->arena, &diff->changes,
              diff->frame.name != no_text ? "What changed, per frame" : "What changed", rows);
}

void diff_show_opening(struct page *page, const struct diff_data *diff, size_t rows)
{
    page_line(page, 0, "%s", word_frame(diff));
    if (*diff->other_hardware)
        page_line(page, 0, "%s So the times do not compare the code alone.", diff->other_hardware);
    show_changes(page, diff, rows);
}

static void add_count(struct grid *grid, const char *name, struct scaled (*scale)(double), double before, double after)
{
    if (fabs(after - before) > 0) {
        grid_add(grid, name);
        grid_add(grid, scale(before).text);
        grid_add(grid, scale(after).text);
    }
}

static void show_counts(struct page *page, const struct diff_side *before, const struct diff_side *after)
{
    struct grid grid = grid_new(page, "<In all|Before|After");
    add_count(&grid, "GPU time", scaled_time, before->gpu_ns, after->gpu_ns);
    add_count(&grid, "launches", scaled_count, before->launches, after->launches);
    add_count(&grid, "synchronisations", scaled_count, before->syncs, after->syncs);
    add_count(&grid, "copies", scaled_count, before->copies, after->copies);
    add_count(&grid, "bytes copied", scaled_bytes, before->copy_bytes, after->copy_bytes);
    add_count(&grid, "allocations", scaled_count, before->allocations, after->allocations);
    if (fabs(after->peak_bytes - before->peak_bytes) > fmax(LEAST_BYTES, LEAST_MEMORY_SHARE * before->peak_bytes))
        add_count(&grid, "peak memory", scaled_bytes, before->peak_bytes, after->peak_bytes);
    add_count(&grid, "memory growth a step", scaled_bytes, before->growth_per_frame_bytes,
              after->growth_per_frame_bytes);
    if (*before->bound_by && *after->bound_by && strcmp(before->bound_by, after->bound_by) != 0) {
        grid_add(&grid, "bound by");
        grid_add(&grid, before->bound_by);
        grid_add(&grid, after->bound_by);
    }
    grid_finish(&grid);
}

static void show_only_in(struct page *page, struct arena *arena, const diff_change_list *changes, const char *headings,
                         size_t rows)
{
    struct grid grid = grid_new(page, headings);
    size_t shown = MIN(rows, changes->count);
    for (size_t index = 0; index < shown; index++) {
        add_subject(&grid, arena, changes->items[index]);
        grid_add(&grid, scaled_time(fabs(change_in(changes->items[index]))).text);
    }
    finish_list(&grid, changes->count - shown);
}

void diff_show_unexplained(struct page *page, const struct diff_data *diff)
{
    double change = fabs(diff->frame.after_ns - diff->frame.before_ns), left = fabs(diff->unexplained_ns);
    if (!(change > 0) || diff->frame.beyond_noise == 0)
        return;
    if (left < 0.005 * change)
        page_line(page, 0, "None of the change is unexplained.");
    else
        page_line(page, 0, "%s of the change (%s) is unexplained.", scaled_time(left).text,
                  scaled_share(left / change).text);
}

void diff_show_rest(struct page *page, const struct diff_data *diff, size_t rows)
{
    show_counts(page, &diff->before, &diff->after);
    show_only_in(page, diff->arena, &diff->appeared, "<Kind|<Appeared|Time", rows);
    show_only_in(page, diff->arena, &diff->vanished, "<Kind|<Vanished|Time", rows);
    show_list(page, diff->arena, &diff->outside_frames, "Outside the frames, per run", rows);
    page_end_section(page);
    page_gap(page);
    list_each (note, &diff->notes) {
        if (note != diff->other_hardware || page->blocks)
            page_line(page, 0, "%s", note);
    }
    diff_show_unexplained(page, diff);
}

int diff_write_html(const char *path, const struct diff_data *diff, const char *title)
{
    struct page page = {.blocks = json_array()};
    show_changes(&page, diff, HTML_ROWS);
    diff_show_rest(&page, diff, HTML_ROWS);
    json_t *bars = json_array();
    list_each (change, &diff->changes) {
        char *name =
            name_fitted(word_name(diff->arena, change), CHART_NAME_WIDTH, change->path.count ? CUT_START : CUT_END);
        json_array_append_new(bars, json_pack("{so sf sf sb}", "name", words_taken(name), "before_ns",
                                              change->before_ns, "after_ns", change->after_ns, "waits", change->waits));
    }
    double before = amount(diff->frame.before_ns), after = amount(diff->frame.after_ns);
    const char *verdict = diff->frame.beyond_noise == 0 || after == before ? "" : after > before ? "slower" : "faster";
    json_t *content =
        json_pack("{so ss so s[[ss][ss]] so so}", "title", words_taken(text_copy(title)), "verdict", verdict, "summary",
                  words_taken(text_copy(word_frame(diff))), "tiles", "Before", scaled_time(before).text, "After",
                  scaled_time(after).text, "changes", bars, "blocks", page.blocks);
    int error = html_write(path, content);
    json_decref(content);
    return error;
}
