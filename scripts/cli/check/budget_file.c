#include "scripts/cli/check/budget_file.h"

#include "core/home.h"
#include "core/import/json_file.h"
#include "core/log.h"
#include "core/settings.h"
#include "core/text.h"
#include "core/zone_names.h"

#include <stdarg.h>
#include <stdio.h>

#define BUDGET_FORMAT "zprof-budget"
#define BUDGET_VERSION 1
#define P95_ENDING "_p95"

/* The frame's rule, or one of the zones' or kernels'. */
struct rule {
    json_t *object;
    enum subject_kind kind;
    char *place; /* the file and the way to the rule */
    unsigned exempt;
    double threshold;
    ARRAY(struct limit) limits;
};

static bool refuse(const char *place, const char *format, ...) PRINTF_LIKE(2);

static bool refuse(const char *place, const char *format, ...)
{
    char cause[KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    log_warn("%s: %s", place, cause);
    return false;
}

/* --- Words --- */

/* Whether `word` is in a list such as "one, two". */
static bool is_listed(const char *word, const char *list)
{
    for (const char *item = list; *item; item += strspn(item, ", ")) {
        size_t length = strcspn(item, ",");
        if (length == strlen(word) && strncmp(item, word, length) == 0)
            return true;
        item += length;
    }
    return false;
}

static bool has_only_keys(json_t *object, const char *place, const char *keys)
{
    if (!json_is_object(object))
        return refuse(place, "expected an object with some of %s", keys);
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        if (!is_listed(key, keys))
            return refuse(place, "unknown key \"%s\"; expected %s", key, keys);
    }
    return true;
}

/* As a list, on the heap. */
static char *list_figures(enum subject_kind kind, bool with_percentiles)
{
    char *list;
    size_t size;
    FILE *stream = memory_checked(open_memstream(&list, &size));
    for (enum figure figure = 0; figure < FIGURES; figure++) {
        if (!(figures_of_kind[kind] & BIT(figure)))
            continue;
        fprintf(stream, "%s%s", figure == TIME ? "" : ", ", figure_names[figure].in_budget);
        if (with_percentiles && figure < FIRST_COUNT)
            fprintf(stream, ", %s" P95_ENDING, figure_names[figure].in_budget);
    }
    fclose(stream);
    return list;
}

/* --- The parts of a rule --- */

static bool read_threshold(const json_t *object, const char *place, double *threshold)
{
    const json_t *value = json_object_get(object, "threshold_percent");
    if (value && (!json_is_number(value) || json_number_value(value) < 0))
        return refuse(place, "threshold_percent must be a number, such as 10");
    *threshold = value ? json_number_value(value) / 100 : NAN;
    return true;
}

static unsigned figures_named(const char *word, enum subject_kind kind)
{
    if (strcmp(word, "all") == 0)
        return ALL_TIMES | ALL_COUNTS | VANISHING;
    if (strcmp(word, "counts") == 0)
        return ALL_COUNTS;
    if (strcmp(word, "vanished") == 0)
        return VANISHING;
    for (enum figure figure = 0; figure < FIGURES; figure++) {
        if (figures_of_kind[kind] & BIT(figure) && strcmp(word, figure_names[figure].in_budget) == 0)
            return figure == TIME ? BIT(TIME) | BIT(SELF_TIME) : BIT(figure);
    }
    return 0;
}

static bool read_exemptions(struct rule *rule)
{
    const json_t *list = json_object_get(rule->object, "exempt");
    if (list && !json_array_size(list))
        return refuse(rule->place, "exempt must be a list, such as [\"time\"]");
    field_each (item, rule->object, "exempt") {
        const char *word = json_is_string(item) ? json_string_value(item) : "";
        unsigned figures = figures_named(word, rule->kind);
        if (!figures) {
            char *valid = list_figures(rule->kind, false);
            refuse(rule->place, "exempt: unknown word \"%s\"; expected all, counts, vanished, %s", word, valid);
            free(valid);
            return false;
        }
        rule->exempt |= figures;
    }
    return true;
}

/* A time needs its unit: a bare 5 could mean anything. */
static bool read_time(const json_t *value, double *ns)
{
    const char *text = json_string_value(value);
    int64_t parsed;
    if (!text || !strpbrk(text, "sSmMhH") || !duration_parse(text, &parsed))
        return false;
    *ns = (double)parsed;
    return true;
}

static bool read_limit(struct rule *rule, const json_t *limits, enum figure figure, enum statistic statistic)
{
    char key[32];
    snprintf(key, sizeof key, "%s%s", figure_names[figure].in_budget, statistic == P95 ? P95_ENDING : "");
    const json_t *value = json_object_get(limits, key);
    if (!value)
        return true;
    double most = json_number_value(value);
    if (figure < FIRST_COUNT && !read_time(value, &most))
        return refuse(rule->place, "max.%s must be a time with its unit, such as \"2.5ms\" (ns, us, ms, s)", key);
    if (figure >= FIRST_COUNT && (!json_is_number(value) || most < 0 || most != floor(most)))
        return refuse(rule->place, "max.%s must be a whole number, without quotes", key);
    *array_push(&rule->limits) =
        (struct limit){NULL, figure, statistic, most, text_format("%s.max.%s", rule->place, key)};
    return true;
}

static bool read_limits(struct rule *rule)
{
    json_t *limits = json_object_get(rule->object, "max");
    if (!limits)
        return true;
    char *place = text_format("%s.max", rule->place), *keys = list_figures(rule->kind, true);
    bool is_sound = has_only_keys(limits, place, keys);
    free(place);
    free(keys);
    for (enum figure figure = 0; is_sound && figure < FIGURES; figure++)
        is_sound = read_limit(rule, limits, figure, MEDIAN) && read_limit(rule, limits, figure, P95);
    return is_sound;
}

static bool has_one_selector(const struct rule *rule)
{
    const json_t *name = json_object_get(rule->object, "name"), *path = json_object_get(rule->object, "path");
    if (!name == !path)
        return refuse(rule->place, rule->kind == ZONE ? "give either a name or a path" : "give a name");
    bool is_sound = name ? json_string_length(name) : json_array_size(path);
    field_each (part, rule->object, "path")
        is_sound &= json_is_string(part);
    return is_sound ||
           refuse(rule->place, name ? "name must be a string" : "path must be a list, such as [\"step\", \"solve\"]");
}

static bool read_rule(struct rule *rule)
{
    static const char *const keys[] = {[FRAME] = "max, exempt, threshold_percent, comment",
                                       [ZONE] = "name, path, max, exempt, threshold_percent, comment",
                                       [KERNEL] = "name, max, exempt, threshold_percent, comment"};
    return has_only_keys(rule->object, rule->place, keys[rule->kind]) &&
           (rule->kind == FRAME || has_one_selector(rule)) && read_exemptions(rule) && read_limits(rule) &&
           read_threshold(rule->object, rule->place, &rule->threshold) &&
           (rule->exempt || rule->limits.count || !isnan(rule->threshold) ||
            refuse(rule->place, "it sets nothing; give max, exempt or threshold_percent"));
}

/* --- Applying it --- */

/* Loosely, a zone's name also stands for the row that it is added up in, as "step 12" does for "step #". */
static bool is_named(const struct subject *subject, const char *name, bool loosely)
{
    return strcmp(name, subject->name) == 0 || (subject->kind == KERNEL && text_names_function(name, subject->name)) ||
           (subject->kind == ZONE && loosely && zone_name_is_in_row(subject->name, name));
}

static bool matches(const struct rule *rule, const struct subject *subject, bool loosely)
{
    if (subject->kind != rule->kind || subject->kind == FRAME)
        return subject->kind == rule->kind;
    const char *name = json_string_value(json_object_get(rule->object, "name"));
    if (name)
        return is_named(subject, name, loosely);
    const json_t *path = json_object_get(rule->object, "path");
    size_t depth = json_array_size(path);
    for (; depth && subject; depth--, subject = subject->parent) {
        if (!is_named(subject, json_string_value(json_array_get(path, depth - 1)), loosely))
            return false;
    }
    return !depth && !subject;
}

/* Returns whether there were any. */
static bool apply_to_matches(struct check *check, const struct rule *rule, bool loosely)
{
    bool is_used = false;
    array_each (each, &check->compared.subjects) {
        struct subject *subject = *each;
        if (!matches(rule, subject, loosely) ||
            (rule->limits.count && !subject_presence(&check->compared, subject, CURRENT)))
            continue;
        is_used = true;
        subject->exempt |= rule->exempt;
        if (!isnan(rule->threshold))
            subject->threshold = rule->threshold;
        array_each (limit, &rule->limits)
            *array_push(&check->limits) =
                (struct limit){subject, limit->figure, limit->statistic, limit->most, text_copy(limit->place)};
    }
    return is_used;
}

static bool apply_rule(struct check *check, const struct rule *rule)
{
    if (apply_to_matches(check, rule, false) || apply_to_matches(check, rule, true) || rule->kind == FRAME)
        return true;
    const json_t *name = json_object_get(rule->object, "name");
    char *wanted = memory_checked(json_dumps(name ? name : json_object_get(rule->object, "path"), JSON_ENCODE_ANY));
    refuse(rule->place, "%s matches no %s in %s", wanted, rule->kind == ZONE ? "zone" : "kernel",
           rule->limits.count ? "the current runs" : "any run");
    free(wanted);
    return false;
}

/* Takes `place`. */
static bool use_rule(struct check *check, json_t *object, enum subject_kind kind, char *place)
{
    struct rule rule = {.object = object, .kind = kind, .place = place};
    bool is_sound = read_rule(&rule) && apply_rule(check, &rule);
    array_each (limit, &rule.limits)
        free(limit->place);
    array_free(&rule.limits);
    free(place);
    return is_sound;
}

static bool use_list(struct check *check, json_t *budget, const char *path, const char *key, enum subject_kind kind)
{
    if (json_object_get(budget, key) && !json_is_array(json_object_get(budget, key)))
        return refuse(path, "%s must be a list", key);
    field_each (object, budget, key) {
        if (!use_rule(check, object, kind, home_hidden(text_format("%s: %s[%zu]", path, key, object_index))))
            return false;
    }
    return true;
}

static bool use_budget(struct check *check, json_t *budget, const char *path)
{
    bool is_budget = strcmp(field_text(budget, "format"), BUDGET_FORMAT) == 0;
    if (is_budget && field_amount(budget, "version") > BUDGET_VERSION)
        return refuse(path, "it has budget version %g, and this zprof reads up to %d: use a newer zprof",
                      field_amount(budget, "version"), BUDGET_VERSION);
    if (!is_budget || field_amount(budget, "version") != BUDGET_VERSION)
        return refuse(path, "a budget must hold \"format\": \"" BUDGET_FORMAT "\", \"version\": %d", BUDGET_VERSION);
    double threshold = NAN;
    json_t *frame = json_object_get(budget, "frame");
    if (!has_only_keys(budget, path, "format, version, threshold_percent, frame, zones, kernels, comment") ||
        !read_threshold(budget, path, &threshold))
        return false;
    if (isnan(check->threshold))
        check->threshold = threshold;
    return (!frame || use_rule(check, frame, FRAME, home_hidden(text_format("%s: frame", path)))) &&
           use_list(check, budget, path, "zones", ZONE) && use_list(check, budget, path, "kernels", KERNEL);
}

bool budget_file_apply(struct check *check, const char *path)
{
    json_t *budget = json_file_load(path);
    bool is_sound = budget && use_budget(check, budget, path);
    json_decref(budget);
    return is_sound;
}
