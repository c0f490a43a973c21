#include "sinks/views/view.h"

#define LEAST_SHARE 0.005 /* of the sampled time, for a row of its own */
#define LEAST_SAMPLES 2.5 /* likewise */
#define LEAST_CALLER_SHARE 0.2
#define STANDING_THREADS_SHOWN 8
#define STANDING_CALLS_SHOWN 8

static const char *kind_in_words(const char *kind)
{
    static const char words[][2][16] = {{"io", "I/O"},       {"gil", "the GIL"},     {"gpu", "the GPU"},
                                        {"lock", "a lock"},  {"runnable", "a core"}, {"child", "a child"},
                                        {"other", "unknown"}};
    for (size_t index = 0; index < COUNT_OF(words); index++) {
        if (strcmp(kind, words[index][0]) == 0)
            return words[index][1];
    }
    return kind;
}

static char *place_text(const json_t *item, long long line)
{
    const char *file = field_text(item, "file");
    if (!*file)
        return text_copy(field_text(item, "module"));
    return line ? text_format("%s:%lld", basename(file), line) : text_copy(basename(file));
}

/* The heaviest caller that the user would know. */
static const char *known_caller(const json_t *item)
{
    const char *own = NULL, *python = NULL;
    field_each (caller, item, "callers") {
        const char *name = field_text(caller, "name");
        if (field_amount(caller, "total_ns") < LEAST_CALLER_SHARE * field_amount(item, "total_ns"))
            break;
        if (!own && !json_is_true(json_object_get(caller, "is_system")) && !strstr(name, "+0x") && name[0] != '(')
            own = name;
        if (!python && strcmp(field_text(caller, "language"), "python") == 0)
            python = name;
    }
    /* A native wait's direct caller is usually more of the same plumbing. */
    bool is_native_wait = json_object_get(item, "kind") && strcmp(field_text(item, "language"), "python") != 0;
    return python && (!own || is_native_wait) ? python : own ? own : "";
}

/* Its place is its hottest line. */
static void add_function(struct grid *grid, const json_t *item)
{
    long long line = field_id(json_array_get(json_object_get(item, "lines"), 0), "line");
    rows_add_name(grid, item);
    grid_take(grid, place_text(item, line ? line : field_id(item, "line")));
    grid_add(grid, known_caller(item));
}

static void add_wait(struct grid *grid, const json_t *item)
{
    add_function(grid, item);
    grid_add(grid, kind_in_words(field_text(item, "kind")));
}

/* Those with self time, each with its share of `whole_ns`. `worthy` counts those that deserve a row. */
static json_t *with_shares(const json_t *list, const char *language, double whole_ns, double least_ns, size_t *worthy)
{
    json_t *kept = json_array(), *item;
    size_t index;
    *worthy = 0;
    json_array_foreach (list, index, item) {
        double share = field_amount(item, "self_ns") / whole_ns;
        if (!(share > 0 && isfinite(share)) || (language && strcmp(field_text(item, "language"), language) != 0))
            continue;
        json_t *copy = json_copy(item);
        json_object_set_new(copy, "share", json_real(share));
        json_array_append_new(kept, copy);
        *worthy += share >= LEAST_SHARE && field_amount(item, "self_ns") >= least_ns;
    }
    return kept;
}

static void show_list(struct view *view, const char *key, const char *language, double whole_ns, const char *names,
                      const struct column *columns)
{
    size_t top = view->top, worthy;
    double least_ns = LEAST_SAMPLES * NS_PER_SECOND / MAX(field_amount(view_part(view, "sampling"), "rate_hz"), 1);
    json_t *list = with_shares(view_part(view, key), language, whole_ns, least_ns, &worthy);
    if (!view->top_is_chosen && !*view->filter)
        view->top = MIN(language ? top : view_few(view), worthy);
    if (view->top)
        rows_show_list(view, list, names, columns, language ? add_function : add_wait);
    view->top = top;
    json_decref(list);
}

static void show_totals(struct view *view, const json_t *sampling)
{
    static const char parts[][2][28] = {{"kernel_ns", "in the kernel"},
                                        {"spin_ns", "spinning"},
                                        {"wait_ns", "blocked"},
                                        {"runnable_ns", "waiting for a core"},
                                        {"idle_ns", "idle"}};
    double cpu_ns = field_amount(sampling, "cpu_ns");
    char *line = text_format("%s on the CPU", TIME_OF(sampling, "cpu_ns"));
    for (size_t index = 0; index < COUNT_OF(parts); index++) {
        double ns = field_amount(sampling, parts[index][0]);
        if (!(ns > LEAST_SHARE * cpu_ns))
            continue;
        char *longer = index < 2 ? text_format("%s, %s of it %s", line, scaled_share(ns / cpu_ns).text, parts[index][1])
                                 : text_format("%s; %s %s", line, scaled_time(ns).text, parts[index][1]);
        free(line);
        line = longer;
    }
    page_heading(&view->page, "Sampled (%s, %lld Hz)", field_text(sampling, "method"), field_id(sampling, "rate_hz"));
    page_line(&view->page, 1, "all threads: %s", line);
    free(line);
    field_each (spin, sampling, "spinning") {
        const char *name = field_text(spin, "name");
        char *fitted = name_fitted(name, PAGE_WIDTH / 2, CUT_END);
        if (field_amount(spin, "total_ns") > 2 * LEAST_SHARE * cpu_ns)
            page_line(&view->page, 1, "%s spinning in %s%s%s", TIME_OF(spin, "total_ns"), field_text(spin, "module"),
                      *name ? ", under " : "", fitted);
        free(fitted);
    }
    double faulty = field_amount(sampling, "cut") + field_amount(sampling, "torn");
    if (field_amount(sampling, "lost") || faulty > 2 * LEAST_SHARE * field_amount(sampling, "samples"))
        page_line(&view->page, 1, "of %s samples: %s cut short, %s changed while being read, %s lost",
                  COUNT_IN(sampling, "samples"), COUNT_IN(sampling, "cut"), COUNT_IN(sampling, "torn"),
                  COUNT_IN(sampling, "lost"));
}

static void add_standing_thread(struct grid *grid, const json_t *thread)
{
    const char *state = field_text(thread, "state");
    size_t shown = 0, own = 0;
    field_each (call, thread, "stack")
        own += !json_is_true(json_object_get(call, "is_system"));
    field_each (call, thread, "stack") {
        if ((own && call_index && json_is_true(json_object_get(call, "is_system"))) || shown == STANDING_CALLS_SHOWN)
            continue;
        bool is_first = !shown++;
        grid_take(grid, is_first ? text_format("%s (%lld)", field_text(thread, "thread"), field_id(thread, "tid"))
                                 : text_copy(""));
        rows_add_name(grid, call);
        grid_take(grid, place_text(call, field_id(call, "line")));
        grid_add(grid, is_first ? kind_in_words(state) : "");
        grid_add(grid, is_first ? TIME_OF(thread, "for_ns") : "");
    }
}

static void show_where_threads_last_seen(struct view *view, const json_t *sampling)
{
    struct grid grid = grid_new(&view->page, "<Last seen|<In|/At|<Waiting for|Since");
    size_t most = view->top_is_chosen ? view->top : STANDING_THREADS_SHOWN, shown = 0, others = 0;
    field_each (thread, sampling, "stood") {
        bool is_idle = json_is_true(json_object_get(thread, "is_idle"));
        if (shown < most && (!is_idle || shown < most / 2 || view->top_is_chosen)) {
            add_standing_thread(&grid, thread);
            shown++;
        } else {
            others++;
        }
    }
    if (others)
        grid_take(&grid, text_format("(%zu more)", others));
    grid_finish(&grid);
}

void table_show_samples(struct view *view)
{
    const json_t *sampling = view_part(view, "sampling");
    if (!field_amount(sampling, "samples"))
        return;
    double cpu_ns = field_amount(sampling, "cpu_ns");
    double whole_ns = cpu_ns + field_amount(sampling, "wait_ns") + field_amount(sampling, "runnable_ns");
    const struct column *columns = COLUMNS(
        TIME_SUM("Self", "self_ns"), {"Of CPU", "share", scaled_share, COLUMN_ADDS_UP}, TIME("Total", "total_ns"));
    show_totals(view, sampling);
    show_list(view, "functions", "python", cpu_ns, "<Python function|/At|<Called from", columns);
    show_list(view, "functions", "native", cpu_ns, "<Native function|<At|<Called from", columns);
    show_list(view, "waits", NULL, whole_ns, "<Waits in|/At|<Called from|<For", COLUMNS(TIME_SUM("Waited", "self_ns")));
    show_where_threads_last_seen(view, sampling);
}
