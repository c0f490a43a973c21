#include "sinks/findings/finding_context.h"

#include "core/zone_names.h"
#include "sinks/text/fitted_names.h"

#define EVIDENCE_ITEMS 3
#define EVIDENCE_SHARE 0.05 /* of the largest item's time, below which an item is only noise */
#define GATHERED_SHARE 0.25 /* of what is left, that a zone must hold to be named in place of the one around it */
#define PLACE_WIDTH 44
#define LEAST_STEADY_NS 5e5
#define LEAST_STARTUP_NS 2.5e8

json_t *json_whole(double value)
{
    return isnan(value) ? json_null() : json_integer(llround(fmax(fmin(value, (double)TIME_LIMIT_NS), 0)));
}

json_t *evidence_item(json_t *zone, const char *name, const char *site, double calls, double ns)
{
    return json_pack("{so? ss? ss? so so}", "zone", zone, "name", name, "site", site, "calls", json_whole(calls),
                     "time_ns", json_whole(ns));
}

struct weighed {
    uint64_t key;
    int64_t ns;
    uint64_t calls;
};

static int compare_weighed(const void *left, const void *right)
{
    const struct weighed *a = left, *b = right;
    return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->key, b->key);
}

/* What one of PyTorch's operators calls inside itself is nothing that the program can change. */
json_t *context_evidence(const struct finding_context *context, const struct place *place, double calls, double ns)
{
    json_t *path = results_zone_path(context->report, place);
    for (size_t level = 0; level < json_array_size(path); level++) {
        const char *name = json_string_value(json_array_get(path, level));
        bool is_operator = name && (pattern_matches("aten::*", 7, name) || pattern_matches("c10d::*", 7, name));
        while (is_operator && json_array_size(path) > level + 1)
            json_array_remove(path, json_array_size(path) - 1);
    }
    return evidence_item(path, place->name, place->caller, calls, ns);
}

json_t *context_places(const struct finding_context *context, enum phase phase, enum measure measure,
                       bool (*accepts)(const struct place *, unsigned fixes, unsigned wanted), unsigned wanted)
{
    ARRAY(struct weighed) found = {0};
    const struct place_sums *sums;
    map_each (sums, &context->totals->places) {
        int64_t ns = (int64_t[]){sums->path_ns, sums->idle_ns, sums->total_ns, sums->aside_ns, sums->self_ns}[measure];
        if (ns > 0 && totals_phase_of(sums) == phase &&
            accepts(graph_place(&context->group->graph, totals_place_of(sums)), totals_fixes_of(sums), wanted))
            *array_push(&found) = (struct weighed){map_key_of(sums), ns, sums->calls};
    }
    array_sort(&found, compare_weighed);
    json_t *places = json_array();
    array_each (item, &found) {
        const struct place *place = graph_place(&context->group->graph, item->key >> 32);
        json_array_append_new(places, context_evidence(context, place, measure == BY_CALLS ? (double)item->calls : NAN,
                                                       (double)item->ns));
    }
    array_free(&found);
    return places;
}

static bool is_fixed(const struct place *place, unsigned fixes, unsigned wanted)
{
    (void)place;
    return fixes & wanted;
}

json_t *context_places_to_fix(const struct finding_context *context, enum phase phase, enum measure measure,
                              enum fix fix)
{
    return context_places(context, phase, measure, is_fixed, 1U << fix);
}

double places_total(const json_t *places, const char *key)
{
    double total = 0;
    for (size_t index = 0; index < json_array_size(places); index++)
        total += field_amount(json_array_get(places, index), key);
    return total;
}

/* A place's name counts as one level below its zone, marked by a byte that no name has. On the heap. */
static char *level_of(const json_t *place, size_t depth)
{
    const char *zone = json_string_value(json_array_get(json_object_get(place, "zone"), depth));
    return zone ? text_copy(zone) : text_format("\xff%s", field_text(place, "name"));
}

/* The places under each name at this depth. */
static json_t *group_at(const json_t *places, size_t depth)
{
    json_t *groups = json_object(), *place;
    size_t index;
    json_array_foreach (places, index, place) {
        char *level = level_of(place, depth);
        if (!json_object_get(groups, level))
            json_object_set_new_nocheck(groups, level, json_array());
        json_array_append(json_object_get(groups, level), place);
        free(level);
    }
    return groups;
}

/* Goes down from the top for as long as one zone holds enough, and empties the places beneath it. */
static json_t *take_heaviest(json_t *places)
{
    double least_ns = GATHERED_SHARE * places_total(places, "time_ns");
    json_t *path = json_array(), *inside = json_incref(places), *group, *place;
    char *name = NULL;
    for (bool goes_on = true; goes_on && !name;) {
        json_t *groups = group_at(inside, json_array_size(path));
        const char *level, *heaviest = NULL;
        double most_ns = 0;
        json_object_foreach (groups, level, group) {
            double ns = places_total(group, "time_ns");
            heaviest = ns > most_ns ? level : heaviest;
            most_ns = fmax(most_ns, ns);
        }
        /* To name no zone, or only the frame, says nothing. */
        goes_on = heaviest &&
                  (most_ns >= least_ns || (*heaviest != '\xff' && json_array_size(path) < 2) || !json_array_size(path));
        if (goes_on) {
            json_decref(inside);
            inside = json_incref(json_object_get(groups, heaviest));
            if (*heaviest == '\xff')
                name = text_copy(heaviest + 1);
            else
                json_array_append_new(path, json_string(heaviest));
        }
        json_decref(groups);
    }
    /* The zone is the place, whichever of its functions is named. */
    json_t *item = evidence_item(path, name && *name ? name : NULL, NULL, NAN, places_total(inside, "time_ns"));
    size_t index;
    json_array_foreach (inside, index, place)
        json_object_set_new(place, "time_ns", json_integer(0));
    json_decref(inside);
    free(name);
    return item;
}

json_t *places_gathered(json_t *places)
{
    json_t *gathered = json_array();
    while (json_array_size(gathered) < EVIDENCE_ITEMS && places_total(places, "time_ns") > 0)
        json_array_append_new(gathered, take_heaviest(places));
    json_decref(places);
    json_sort_by(gathered, "time_ns");
    return gathered;
}

json_t *places_by_name(const json_t *places)
{
    json_t *groups = group_at(places, SIZE_MAX), *named = json_array(), *group;
    const char *name;
    json_object_foreach (groups, name, group)
        json_array_append_new(named, evidence_item(json_array(), name + 1, NULL, places_total(group, "calls"),
                                                   places_total(group, "time_ns")));
    json_decref(groups);
    json_sort_by(named, "time_ns");
    return named;
}

static char *zone_name_at(const json_t *path, size_t from_inside, size_t width)
{
    const char *name = json_string_value(json_array_get(path, json_array_size(path) - 1 - from_inside));
    return name_fitted(name ? name : "", width, CUT_MIDDLE);
}

/* The name with its innermost zone, or else the two innermost zones, as far as there is room. */
char *place_text(const json_t *place)
{
    const json_t *path = json_object_get(place, "zone");
    bool has_name = *field_text(place, "name");
    char *first =
        has_name ? name_fitted(field_text(place, "name"), PLACE_WIDTH, CUT_END) : zone_name_at(path, 1, PLACE_WIDTH);
    char *second = json_array_size(path) ? zone_name_at(path, 0, PLACE_WIDTH)
                                         : name_fitted(field_text(place, "site"), PLACE_WIDTH, CUT_MIDDLE);
    bool has_both = *first && *second && text_width(first) + text_width(second) + 4 <= PLACE_WIDTH;
    char *text =
        has_both ? text_format("%s %s %s", first, has_name ? "in" : ">", second) : text_copy(has_name ? first : second);
    free(first);
    free(second);
    return text;
}

double context_saving(const struct finding_context *context, enum phase phase, enum fix fix)
{
    const struct replay_totals *totals = context->totals;
    bool sees_waits =
        totals->sums.gpu_operations || !field_amount(json_object_get(context->document, "frames"), "launches");
    return sees_waits ? times_saving(&totals->sums.phases[phase].length, fix) : NAN;
}

bool context_is_worth(const struct finding_context *context, enum phase phase, double saving_ns, double share)
{
    double length_ns = totals_length(context->totals, PHASE_STEADY);
    /* Without frames, the steady state is a guess, and may be a small part of the run. */
    if (!context->totals->sums.has_frames)
        length_ns = fmax(length_ns, totals_length(context->totals, PHASE_STARTUP) / 10);
    if (phase == PHASE_STEADY)
        return saving_ns >= share * length_ns && saving_ns >= LEAST_STEADY_NS * share / LEAST_SHARE;
    return saving_ns >= LEAST_SHARE * (length_ns + totals_length(context->totals, phase)) &&
           saving_ns >= LEAST_STARTUP_NS;
}

const char *context_unit(const struct finding_context *context)
{
    return context->totals->sums.phases[PHASE_STEADY].frames ? "a frame" : "in all";
}

double context_per_unit(const struct finding_context *context, double amount)
{
    return amount / (double)MAX(context->totals->sums.phases[PHASE_STEADY].frames, 1);
}

/* Adds up the items that read the same. Takes the list, which may be NULL. */
static json_t *merged(json_t *evidence)
{
    json_t *items = json_object(), *list = json_array(), *item;
    size_t index;
    json_array_foreach (evidence, index, item) {
        char *zone = path_text(json_object_get(item, "zone"));
        char *key = text_format("%s\n%s\n%s", zone, field_text(item, "name"), field_text(item, "site"));
        json_t *known = json_object_get(items, key);
        if (known) {
            json_object_set_new(known, "calls", json_whole(field_number(known, "calls") + field_number(item, "calls")));
            json_object_set_new(known, "time_ns",
                                json_whole(field_amount(known, "time_ns") + field_amount(item, "time_ns")));
        } else {
            json_object_set(items, key, item);
            json_array_append(list, item);
        }
        free(zone);
        free(key);
    }
    json_decref(items);
    json_decref(evidence);
    return list;
}

json_t *context_add(const struct finding_context *context, struct finding finding)
{
    json_t *evidence = merged(finding.evidence);
    json_sort_by(evidence, "time_ns");
    double least_ns = EVIDENCE_SHARE * field_amount(json_array_get(evidence, 0), "time_ns");
    for (size_t count = json_array_size(evidence); count > 1; count--) {
        if (count > EVIDENCE_ITEMS || field_amount(json_array_get(evidence, count - 1), "time_ns") < least_ns)
            json_array_remove(evidence, count - 1);
    }
    char *place = finding.place ? finding.place : place_text(json_array_get(evidence, 0));
    double saving_ns = finding.saving_ns, share = saving_ns / totals_length(context->totals, finding.phase);
    bool is_per_frame = finding.phase == PHASE_STEADY && context->totals->sums.phases[PHASE_STEADY].frames;
    json_t *item =
        json_pack("{ss ss ss so so ss ss? so so so sn}", "kind", finding.kind, "message", finding.message, "advice",
                  finding.advice, "time_ns", json_whole(finding.time_ns), "evidence", evidence, "phase",
                  finding.phase == PHASE_STEADY ? "steady" : "startup", "place", *place ? place : NULL, "saving_ns",
                  json_whole(saving_ns), "saving_share", isfinite(share) ? json_real(fmin(share, 1)) : json_null(),
                  "frame_saving_ns", json_whole(is_per_frame ? context_per_unit(context, saving_ns) : NAN), "part_of");
    json_array_append_new(context->findings, item);
    free(finding.message);
    free(place);
    return item;
}
