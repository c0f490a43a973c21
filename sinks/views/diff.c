#include "sinks/views/diff.h"

#include "sinks/text/fitted_names.h"
#include "sinks/text/wording.h"

#define FUNCTION_WIDTH 60
#define OPPOSITE_ROWS 3

static double change_in(const json_t *item)
{
    return field_amount(item, "after_ns") - field_amount(item, "before_ns");
}

char *diff_word_frame(const json_t *diff)
{
    const json_t *frame = json_object_get(diff, "frame");
    double before = field_amount(frame, "before_ns"), after = field_amount(frame, "after_ns");
    double share = fabs(after - before) / fmax(before, 1), factor = fmax(after, before) / fmax(1, fmin(after, before));
    bool has_frames = json_is_string(json_object_get(frame, "name"));
    const char *direction = after > before ? "slower" : "faster";
    char *verdict = after == before ? text_copy("no change")
                    : factor >= 2
                        ? text_format("%s times as %s", scaled_number(factor).text, after > before ? "slow" : "fast")
                        : text_format("%.1f%% %s", 100 * share, direction);
    char *sentence = text_format(
        "The %s%s went from %s to %s: %s%s.", has_frames ? field_text(frame, "statistic") : "run",
        has_frames ? " frame" : "", scaled_time(before).text, scaled_time(after).text, verdict,
        after != before && json_is_false(json_object_get(frame, "beyond_noise")) ? ", which is within the noise" : "");
    free(verdict);
    return sentence;
}

char *diff_word_name(const json_t *change)
{
    const json_t *path = json_object_get(change, "path");
    return json_array_size(path) ? path_text(path) : text_copy(field_text(change, "name"));
}

static void add_name(struct grid *grid, const json_t *change)
{
    if (json_array_size(json_object_get(change, "path")))
        grid_take(grid, diff_word_name(change))->keeps_end = true;
    else
        grid_add(grid, field_text(change, "name"));
}

static char *word_calls(const json_t *change)
{
    double before = field_number(change, "before_calls"), after = field_number(change, "after_calls");
    if (!(fabs(after - before) > 0.05 * fmax(before, after)))
        return text_copy("");
    return text_format("%s to %s", (before == round(before) ? scaled_count : scaled_number)(before).text,
                       (after == round(after) ? scaled_count : scaled_number)(after).text);
}

static void add_change(struct grid *grid, const json_t *change)
{
    double difference = change_in(change);
    grid_take(grid, text_format("%s%s", json_is_true(json_object_get(change, "rest")) ? "rest of " : "",
                                json_is_true(json_object_get(change, "waits")) ? "wait" : field_text(change, "kind")));
    add_name(grid, change);
    grid_take(grid, text_format("%s%s", difference > 0 ? "+" : "", scaled_time(difference).text))->style = STYLE_BOLD;
    grid_add(grid, scaled_time(field_number(change, "before_ns")).text);
    grid_add(grid, scaled_time(field_number(change, "after_ns")).text);
    grid_take(grid, word_calls(change));
}

static void show_function_behind(struct page *page, const json_t *change)
{
    char *zone = name_fitted(field_text(change, "name"), FUNCTION_WIDTH, CUT_MIDDLE);
    char *function = name_fitted(field_text(change, "function"), FUNCTION_WIDTH, CUT_END);
    page_line(page, 0, "In %s, samples point to %s.", zone, function);
    free(zone);
    free(function);
}

/* The first `rows` of the list, the largest wait, and the first few that went the other way. */
static void show_list(struct page *page, const json_t *diff, const char *key, const char *heading, size_t rows)
{
    char *headings = text_format("<Kind|<%s|Change|Before|After|Calls", heading);
    struct grid grid = grid_new(page, headings);
    free(headings);
    json_t *shown = json_array(), *first = json_array_get(json_object_get(diff, key), 0);
    size_t opposite = 0, waits = 0, hidden = 0;
    field_each (change, diff, key) {
        bool is_opposite = change_in(change) * change_in(first) < 0 && opposite++ < MIN(rows / 2, OPPOSITE_ROWS);
        bool is_first_wait = json_is_true(json_object_get(change, "waits")) && !waits++ && rows > 1;
        if (change_index < rows || is_opposite || is_first_wait) {
            add_change(&grid, change);
            if (*field_text(change, "function"))
                json_array_append(shown, change);
        } else {
            hidden++;
        }
    }
    if (hidden) {
        grid_add(&grid, "");
        grid_take(&grid, text_format("(%zu more)", hidden))->style = STYLE_FAINT;
    }
    grid_finish(&grid);
    for (size_t index = 0; index < json_array_size(shown); index++)
        show_function_behind(page, json_array_get(shown, index));
    json_decref(shown);
}

void diff_show_changes(struct page *page, const json_t *diff, size_t rows)
{
    bool has_frames = json_is_string(json_object_get(json_object_get(diff, "frame"), "name"));
    show_list(page, diff, "changes", has_frames ? "What changed, per frame" : "What changed", rows);
}

void diff_show_opening(struct page *page, const json_t *diff, size_t rows)
{
    char *sentence = diff_word_frame(diff);
    page_line(page, 0, "%s", sentence);
    free(sentence);
    diff_show_changes(page, diff, rows);
}

static void show_counts(struct page *page, const json_t *diff)
{
    const json_t *before = json_object_get(diff, "before"), *after = json_object_get(diff, "after");
    struct grid grid = grid_new(page, "<In all|Before|After");
    for (enum figure figure = GPU_TIME; figure < CALLS; figure++) {
        const char *key = figure_names[figure].in_report;
        struct scaled (*scale)(double) = figure == GPU_TIME     ? scaled_time
                                         : figure == COPY_BYTES ? scaled_bytes
                                                                : scaled_count;
        if (!(fabs(field_number(after, key) - field_number(before, key)) > 0))
            continue;
        grid_add(&grid, figure_names[figure].shown);
        grid_add(&grid, scale(field_number(before, key)).text);
        grid_add(&grid, scale(field_number(after, key)).text);
    }
    if (*field_text(before, "bound_by") && *field_text(after, "bound_by") &&
        strcmp(field_text(before, "bound_by"), field_text(after, "bound_by")) != 0) {
        grid_add(&grid, "bound by");
        grid_add(&grid, field_text(before, "bound_by"));
        grid_add(&grid, field_text(after, "bound_by"));
    }
    grid_finish(&grid);
}

static void show_only_in(struct page *page, const json_t *diff, const char *key, const char *headings, size_t rows)
{
    struct grid grid = grid_new(page, headings);
    size_t count = json_array_size(json_object_get(diff, key));
    field_each (change, diff, key) {
        if (change_index >= rows)
            break;
        grid_add(&grid, field_text(change, "kind"));
        add_name(&grid, change);
        grid_add(&grid, scaled_time(fabs(change_in(change))).text);
    }
    if (count > rows) {
        grid_add(&grid, "");
        grid_take(&grid, text_format("(%zu more)", count - rows))->style = STYLE_FAINT;
    }
    grid_finish(&grid);
}

void diff_show_rest(struct page *page, const json_t *diff, size_t rows)
{
    show_counts(page, diff);
    show_only_in(page, diff, "appeared", "<Kind|<Appeared|Time", rows);
    show_only_in(page, diff, "vanished", "<Kind|<Vanished|Time", rows);
    show_list(page, diff, "outside_frames", "Outside the frames, per run", rows);
    page_end_section(page);
    page_gap(page);
    field_each (note, diff, "notes")
        page_line(page, 0, "%s", json_string_value(note));
}
