#include "scripts/cli/check/budget_file.h"

#include "core/home.h"
#include "core/import/json_file.h"
#include "core/log.h"
#include "core/settings.h"

#include <stdarg.h>
#include <stdio.h>

#define BUDGET_FORMAT "zprof-budget"
#define BUDGET_VERSION 1
#define P95_ENDING "_p95"

/* A rule as it is read. */
struct rule {
    struct budget_rule terms;
    json_t *object;
    const char *place; /* the file and the way to the rule */
    struct arena *arena;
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

static const char *list_figures(const struct rule *rule, bool with_percentiles)
{
    const char *list = "";
    for (enum figure figure = 0; figure < FIGURES; figure++) {
        if (!(figures_of_kind[rule->terms.kind] & BIT(figure)))
            continue;
        list = arena_format(rule->arena, "%s%s%s", list, *list ? ", " : "", figure_names[figure].in_budget);
        if (with_percentiles && figure < FIRST_COUNT && rule->terms.kind < PROGRAM)
            list = arena_format(rule->arena, "%s, %s" P95_ENDING, list, figure_names[figure].in_budget);
    }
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
        return (BIT(FIGURES) - 1) | VANISHING;
    if (strcmp(word, "counts") == 0)
        return ALL_COUNTS;
    if (strcmp(word, "vanished") == 0)
        return VANISHING;
    for (enum figure figure = 0; figure < FIGURES; figure++) {
        if (figures_of_kind[kind] & BIT(figure) && strcmp(word, figure_names[figure].in_budget) == 0)
            return figure == TIME ? BIT(TIME) | BIT(SELF_TIME) | BIT(CPU_TIME) : BIT(figure);
    }
    return 0;
}

static bool read_exemptions(struct rule *rule)
{
    const json_t *list = json_object_get(rule->object, "exempt");
    if (list && !json_array_size(list))
        return refuse(rule->place, "exempt must be a list, such as [\"time\"]");
    for (size_t index = 0; index < json_array_size(list); index++) {
        const char *word = json_string_value(json_array_get(list, index)) ?: "";
        unsigned figures = figures_named(word, rule->terms.kind);
        if (!figures)
            return refuse(rule->place, "exempt: unknown word \"%s\"; expected all, counts, vanished, %s", word,
                          list_figures(rule, false));
        rule->terms.exempt |= figures;
    }
    return true;
}

/* An amount needs its unit: a bare 5 could mean anything. */
static bool read_amount(const json_t *value, bool (*parse)(const char *, int64_t *), double *amount)
{
    const char *text = json_string_value(value);
    int64_t parsed;
    if (!text || !strpbrk(text, "sSmMhHbBkKgGtT") || !parse(text, &parsed))
        return false;
    *amount = (double)parsed;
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
    if (figure < FIRST_COUNT && !read_amount(value, duration_parse, &most))
        return refuse(rule->place, "max.%s must be a time with its unit, such as \"2.5ms\" (ns, us, ms, s)", key);
    if (BIT(figure) & ALL_SIZES && !read_amount(value, size_parse, &most))
        return refuse(rule->place, "max.%s must be a size with its unit, such as \"500MiB\"", key);
    if (BIT(figure) & ALL_COUNTS && (!json_is_number(value) || most < 0 || most != floor(most)))
        return refuse(rule->place, "max.%s must be a whole number, without quotes", key);
    *array_push(&rule->terms.limits) =
        (struct limit){NULL, figure, statistic, most, arena_format(rule->arena, "%s.max.%s", rule->place, key)};
    return true;
}

static bool read_limits(struct rule *rule)
{
    json_t *limits = json_object_get(rule->object, "max");
    if (!limits)
        return true;
    bool is_sound = has_only_keys(limits, arena_format(rule->arena, "%s.max", rule->place), list_figures(rule, true));
    for (enum figure figure = 0; is_sound && figure < FIGURES; figure++)
        is_sound = read_limit(rule, limits, figure, MEDIAN) && read_limit(rule, limits, figure, P95);
    return is_sound;
}

static bool read_selector(struct rule *rule)
{
    const json_t *name = json_object_get(rule->object, "name"), *path = json_object_get(rule->object, "path");
    if (!name == !path)
        return refuse(rule->place, rule->terms.kind == ZONE ? "give either a name or a path" : "give a name");
    bool is_sound = name ? json_string_length(name) : json_array_size(path);
    rule->terms.name = json_string_value(name);
    for (size_t index = 0; is_sound && index < json_array_size(path); index++)
        is_sound = list_add(rule->arena, &rule->terms.path, json_string_value(json_array_get(path, index)));
    return is_sound ||
           refuse(rule->place, name ? "name must be a string" : "path must be a list, such as [\"step\", \"solve\"]");
}

static bool read_rule(struct rule *rule)
{
    bool is_whole = rule->terms.kind == FRAME || rule->terms.kind == PROGRAM;
    const char *keys = arena_format(rule->arena, "%smax, exempt, threshold_percent, comment",
                                    is_whole                   ? ""
                                    : rule->terms.kind == ZONE ? "name, path, "
                                                               : "name, ");
    return has_only_keys(rule->object, rule->place, keys) && (is_whole || read_selector(rule)) &&
           read_exemptions(rule) && read_limits(rule) &&
           read_threshold(rule->object, rule->place, &rule->terms.threshold) &&
           (rule->terms.exempt || rule->terms.limits.count || !isnan(rule->terms.threshold) ||
            refuse(rule->place, "it sets nothing; give max, exempt or threshold_percent"));
}

/* --- The file --- */

static bool refuse_unmatched(const struct rule *rule)
{
    const json_t *selector = json_object_get(rule->object, rule->terms.name ? "name" : "path");
    return refuse(rule->place, "%s matches no %s in %s",
                  arena_take(rule->arena, memory_checked(json_dumps(selector, JSON_ENCODE_ANY))),
                  rule->terms.kind == ZONE     ? "zone"
                  : rule->terms.kind == KERNEL ? "kernel"
                                               : "sampled function",
                  rule->terms.limits.count && rule->terms.kind != FUNCTION ? "the current runs" : "any run");
}

static bool use_rule(struct check *check, json_t *object, enum subject_kind kind, const char *place)
{
    struct rule rule = {{.kind = kind}, object, place, check->compared.arena};
    bool may_turn_up = kind == FUNCTION && check->may_run_more; /* a small one has no sample in many runs */
    bool is_sound = read_rule(&rule) &&
                    (budget_apply_rule(check, &rule.terms) || kind == FRAME || may_turn_up || refuse_unmatched(&rule));
    check->wants_more |= may_turn_up && is_sound &&
                         !budget_apply_rule(check, &(struct budget_rule){FUNCTION, rule.terms.name, .threshold = NAN});
    array_free(&rule.terms.limits);
    return is_sound;
}

static bool use_list(struct check *check, json_t *budget, const char *path, const char *key, enum subject_kind kind)
{
    const json_t *list = json_object_get(budget, key);
    bool is_sound = !list || json_is_array(list) || refuse(path, "%s must be a list", key);
    for (size_t index = 0; is_sound && index < json_array_size(list); index++)
        is_sound =
            use_rule(check, json_array_get(list, index), kind, check_format(check, "%s: %s[%zu]", path, key, index));
    return is_sound;
}

static bool use_budget(struct check *check, json_t *budget, const char *path)
{
    bool is_budget = strcmp(json_string_value(json_object_get(budget, "format")) ?: "", BUDGET_FORMAT) == 0;
    double version = json_number_value(json_object_get(budget, "version"));
    if (is_budget && version > BUDGET_VERSION)
        return refuse(path, "it has budget version %g, and this zprof reads up to %d: use a newer zprof", version,
                      BUDGET_VERSION);
    if (!is_budget || version != BUDGET_VERSION)
        return refuse(path, "a budget must hold \"format\": \"" BUDGET_FORMAT "\", \"version\": %d", BUDGET_VERSION);
    double threshold = NAN;
    json_t *frame = json_object_get(budget, "frame"), *run = json_object_get(budget, "run");
    if (!has_only_keys(budget, path,
                       "format, version, threshold_percent, run, frame, zones, kernels, functions, comment") ||
        !read_threshold(budget, path, &threshold))
        return false;
    if (isnan(check->threshold))
        check->threshold = threshold;
    return (!frame || use_rule(check, frame, FRAME, check_format(check, "%s: frame", path))) &&
           (!run || use_rule(check, run, PROGRAM, check_format(check, "%s: run", path))) &&
           use_list(check, budget, path, "zones", ZONE) && use_list(check, budget, path, "kernels", KERNEL) &&
           use_list(check, budget, path, "functions", FUNCTION);
}

bool budget_file_apply(struct check *check, const char *path)
{
    json_t *budget = json_file_load(path);
    bool is_sound =
        budget && use_budget(check, budget, arena_take(check->compared.arena, home_hidden(text_copy(path))));
    json_decref(budget);
    return is_sound;
}
