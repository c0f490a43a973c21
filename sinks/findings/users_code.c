#include "sinks/findings/users_code.h"

#include "core/meanings.h"

#define FEWEST_SAMPLES 20
#define MODULE_PREFIX "nn.Module: "

/* "nn.Module: Block_3" gives "Block". */
static const char *module_name(struct arena *arena, const char *zone)
{
    const char *name = zone + MIN(strlen(zone), strlen(MODULE_PREFIX)), *number = strrchr(name, '_');
    return number ? arena_format(arena, "%.*s", (int)(number - name), name) : name;
}

/* PyTorch's profiler names a Python call "folder/model.py(12): forward". Returns whether the zone is one. */
static bool name_after_call(struct arena *arena, struct report_evidence *place, size_t level)
{
    const char *zone = place->zone.items[level], *line = strstr(zone, ".py("), *function = strstr(line ?: "", "): ");
    if (!function)
        return false;
    const char *file = memrchr(zone, '/', line - zone) ?: zone - 1;
    line += strlen(".py(");
    place->site = arena_format(arena, "%.*s:%.*s", (int)(line - file - 2), file + 1, (int)(function - line), line);
    place->name = function + strlen("): ");
    while (level && name_means(place->zone.items[level - 1], MEANS_TORCH_CALL))
        level--;
    if (level && strcmp(place->name, "forward") == 0 && name_means(place->zone.items[level - 1], MEANS_MODULE))
        place->name = module_name(arena, place->zone.items[level - 1]);
    place->zone = (text_list){0};
    return true;
}

static bool is_pytorchs(const char *zone)
{
    return name_means(zone, MEANS_TORCH_CALL) || name_means(zone, MEANS_MODULE) ||
           name_means(zone, MEANS_LIKE_OPERATOR) || name_means(zone, MEANS_BACKWARD);
}

/* The same module comes in many zones, so only the innermost of the user's own is kept. Where that is the whole frame,
 * the operator or the kernel says more. */
static void keep_innermost(const struct finding_context *context, struct report_evidence *place)
{
    size_t count = place->zone.count;
    while (count && is_pytorchs(place->zone.items[count - 1]))
        count--;
    if (count && name_after_call(context->arena, place, count - 1))
        return;
    if (!count || strcmp(place->zone.items[count - 1], context->data->frames.name) == 0) {
        place->name = count < place->zone.count ? no_text : place->name;
        count = place->zone.count;
    } else {
        place->name = no_text;
    }
    if (count)
        place->zone = (text_list){place->zone.items + count - 1, 1, 1};
}

/* Samples meet few of the launches, so each stands for an equal part of the time. */
static evidence_list sampled_lines(const struct finding_context *context, enum fix fix, double total_ns)
{
    const struct graph *graph = &context->group->graph;
    evidence_list lines = {0};
    double samples = 0;
    const struct place_sums *sums;
    map_each (sums, &context->totals->places) {
        const struct place *place = graph_place(graph, totals_place_of(sums));
        if (!place->is_own_code || !place->key.cause || !sums->calls || totals_phase_of(sums) != PHASE_STEADY ||
            totals_fixes_of(sums) != (fix_set)1 << fix)
            continue;
        const struct cause *cause = &graph->causes.all.items[place->key.cause];
        const char *site =
            cause->file ? arena_format(context->arena, "%s:%u", basename(cause->file), cause->line) : NULL;
        evidence_add(context->arena, &lines, (text_list){0}, arena_text(context->arena, cause->name), site, NAN,
                     (double)sums->total_ns);
        samples += (double)sums->calls;
    }
    double scale = total_ns / list_total(&lines, time_ns);
    list_each (line, &lines)
        line->time_ns = round(line->time_ns * scale);
    return samples >= FEWEST_SAMPLES ? lines : (evidence_list){0};
}

static bool is_fixed_kernel(const struct place *place, fix_set fixes, unsigned fix)
{
    return place->key.kind == STEP_KERNEL && fixes >> fix & 1;
}

evidence_list evidence_in_users_code(const struct finding_context *context, enum fix fix)
{
    evidence_list places = evidence_where(context, PHASE_STEADY, BY_PATH, is_fixed_kernel, fix);
    evidence_list lines = sampled_lines(context, fix, list_total(&places, time_ns));
    list_each (place, &places)
        keep_innermost(context, place);
    return lines.count ? lines : places;
}

const char *users_code_around(const struct finding_context *context, const struct report_evidence *place)
{
    const char *inner = zone_name_at(&place->zone, 0);
    struct report_evidence outer = *place;
    keep_innermost(context, &outer);
    bool says_more = name_means(inner, MEANS_OPERATOR) && !is_pytorchs(zone_name_at(&outer.zone, 0));
    return says_more
               ? arena_format(context->arena, "%s in %s", inner, outer.zone.count ? outer.zone.items[0] : outer.site)
               : NULL;
}
