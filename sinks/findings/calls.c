/* Findings on how a program uses CUDA. */
#include "sinks/findings/findings.h"

#define TINY_BYTES 4096
#define TINY_COPIES 100
#define TINY_COPIES_PER_FRAME 10
#define PAGEABLE_NS 5e5
#define FEWEST_FRAMES 3
#define COPIES_SHARE 0.02
#define PLACES_NAMED 3
#define USUAL_SETUP_NS 1e9 /* starting CUDA is never free */

/* The steady state if the fix is worth making there, else the start-up if it is there, else neither. */
static bool choose_phase(const struct finding_context *context, enum fix fix, struct finding *finding)
{
    for (int phase = PHASE_STEADY; phase >= PHASE_STARTUP; phase--) {
        finding->phase = phase;
        finding->saving_ns = context_saving(context, phase, fix);
        if (isnan(finding->saving_ns) || context_is_worth(context, phase, finding->saving_ns, COPIES_SHARE))
            return true;
    }
    return false;
}

static void add_site(json_t *evidence, const json_t *site, double calls, double ns)
{
    json_array_append_new(
        evidence, evidence_item(json_incref(json_object_get(site, "zone")), NULL,
                                json_string_value(json_object_get(json_object_get(site, "site"), "text")), calls, ns));
}

static void find_tiny_copies(const struct finding_context *context)
{
    struct finding finding = {"tiny_copies", "Gather them into a few large ones.", .evidence = json_array()};
    double bytes = 0, exposed_ns = 0;
    field_each (site, context->document, "memcpy_sites") {
        double own_calls = field_amount(site, "calls"), own_bytes = field_amount(site, "bytes");
        if (own_bytes == 0 || own_bytes >= TINY_BYTES * own_calls)
            continue;
        bytes += own_bytes;
        exposed_ns += field_amount(site, "gpu_ns");
        add_site(finding.evidence, site, own_calls, fmax(field_amount(site, "total_ns"), field_amount(site, "gpu_ns")));
    }
    double calls = places_total(finding.evidence, "calls");
    double frames = field_amount(json_object_get(context->document, "frames"), "count");
    if (calls < TINY_COPIES || calls < TINY_COPIES_PER_FRAME * frames ||
        !choose_phase(context, FIX_TINY_COPIES, &finding)) {
        json_decref(finding.evidence);
        return;
    }
    /* Time in the calls costs nothing while the GPU has other work. */
    exposed_ns += places_total(json_object_get(context->document, "devices"), "idle_ns");
    finding.time_ns = fmin(places_total(finding.evidence, "time_ns"), isnan(finding.saving_ns) ? NAN : exposed_ns);
    finding.message = text_format("%s tiny copies move %s each on average.", scaled_count(calls).text,
                                  scaled_bytes(bytes / calls).text);
    context_add(context, finding);
}

static void find_pageable_copies(const struct finding_context *context)
{
    struct finding finding = {"pageable_copies",
                              "Copy asynchronously from pinned memory (cudaMallocHost, pin_memory=True).",
                              .evidence = json_array()};
    double bytes = 0;
    field_each (site, context->document, "memcpy_sites") {
        bytes += field_amount(site, "pageable_bytes");
        if (field_amount(site, "pageable_calls") > 0)
            add_site(finding.evidence, site, field_amount(site, "pageable_calls"), field_amount(site, "pageable_ns"));
    }
    double calls = places_total(finding.evidence, "calls");
    finding.time_ns = places_total(finding.evidence, "time_ns");
    if (finding.time_ns < PAGEABLE_NS || !choose_phase(context, FIX_PAGEABLE, &finding)) {
        json_decref(finding.evidence);
        return;
    }
    finding.message = text_format("%s %s %s through pageable host memory.", scaled_count(calls).text,
                                  calls == 1 ? "copy moves" : "copies move", scaled_bytes(bytes).text);
    context_add(context, finding);
}

/* "cudaFree takes 6.55 s, cudaMalloc 1.96 s". On the heap. */
static char *word_calls(const json_t *places)
{
    json_t *named = places_by_name(places);
    char *text = text_copy("");
    for (size_t index = 0; index < MIN(json_array_size(named), PLACES_NAMED); index++) {
        const json_t *call = json_array_get(named, index);
        if (field_amount(call, "time_ns") < LEAST_SHARE * field_amount(json_array_get(named, 0), "time_ns"))
            break;
        char *longer = text_format("%s%s%s%s %s", text, index ? ", " : "", field_text(call, "name"),
                                   index ? "" : " takes", scaled_time(field_amount(call, "time_ns")).text);
        free(text);
        text = longer;
    }
    json_decref(named);
    return text;
}

/* One item for each zone, named after its costliest call. Frees add to its time, but not to its count. Takes the list.
 */
static json_t *calls_by_zone(json_t *places)
{
    json_t *zones = json_object(), *merged = json_array(), *place;
    size_t index;
    json_array_foreach (places, index, place) {
        char *path = path_text(json_object_get(place, "zone"));
        json_t *known = json_object_get(zones, path);
        double calls = field_amount(known, "calls") +
                       (strstr(field_text(place, "name"), "Free") ? 0 : field_amount(place, "calls"));
        double ns = field_amount(known, "time_ns") + field_amount(place, "time_ns");
        if (!known) {
            json_object_set(zones, path, known = place);
            json_array_append(merged, place);
        }
        json_object_update_new(known, json_pack("{so so}", "calls", json_whole(calls), "time_ns", json_whole(ns)));
        free(path);
    }
    json_decref(zones);
    json_decref(places);
    return merged;
}

static struct finding weigh_calls(const struct finding_context *context, enum phase phase, enum fix fix)
{
    json_t *places = context_places_to_fix(context, phase, BY_CALLS, fix);
    return (struct finding){.evidence = places,
                            .time_ns = places_total(places, "time_ns"),
                            .saving_ns = context_saving(context, phase, fix),
                            .phase = phase};
}

static void add_if(const struct finding_context *context, bool fires, struct finding finding, const char *kind,
                   const char *advice)
{
    finding.kind = kind;
    finding.advice = advice;
    if (fires && json_array_size(finding.evidence)) {
        context_add(context, finding);
    } else {
        json_decref(finding.evidence);
        free(finding.message);
    }
}

/* What most frames do counts as a habit even where there is no GPU data to say what it costs. */
static bool is_habit(const struct finding_context *context, const char *key)
{
    const json_t *per_frame = json_object_get(json_object_get(context->document, "frames"), "per_frame");
    return field_amount(per_frame, "frames") >= FEWEST_FRAMES && field_amount(per_frame, key) >= 1;
}

static char *word_habit(const struct finding_context *context, const char *verb, double calls)
{
    bool has_frames = context->totals->sums.phases[PHASE_STEADY].frames;
    double each = round(context_per_unit(context, calls));
    const char *who = has_frames && each >= 1 ? "Each frame" : "The program";
    each = each >= 1 ? each : calls;
    return each == 1 ? text_format("%s %s once.", who, verb)
                     : text_format("%s %s %s times.", who, verb, scaled_count(each).text);
}

static void find_syncs(const struct finding_context *context)
{
    struct finding finding = weigh_calls(context, PHASE_STEADY, FIX_SYNCS);
    finding.evidence = calls_by_zone(finding.evidence);
    double calls = places_total(finding.evidence, "calls");
    finding.message = word_habit(context, "synchronises", calls);
    bool fires = isnan(finding.saving_ns) ? is_habit(context, "syncs")
                                          : calls > 1 && context_per_unit(context, calls) >= 0.5 &&
                                                context_is_worth(context, PHASE_STEADY, finding.saving_ns, LEAST_SHARE);
    add_if(context, fires, finding, "sync_every_frame",
           "Let the CPU run ahead, and wait only where it needs a result.");
}

static void find_allocations(const struct finding_context *context)
{
    struct finding finding = weigh_calls(context, PHASE_STEADY, FIX_ALLOCATIONS);
    finding.evidence = calls_by_zone(finding.evidence);
    finding.message = word_habit(context, "allocates", places_total(finding.evidence, "calls"));
    /* A habit whose time is not hidden grows with the sizes, so it is worth knowing while it is still small. */
    bool fires = context_is_worth(context, PHASE_STEADY, finding.saving_ns, LEAST_SHARE) ||
                 (is_habit(context, "allocations") && !(finding.saving_ns < finding.time_ns / 2));
    add_if(context, fires, finding, "allocation_every_frame",
           "Allocate once and reuse the memory, or use a pool (cudaMallocAsync).");
}

static void find_slow_calls(const struct finding_context *context, enum phase phase, enum fix fix, const char *kind,
                            const char *advice)
{
    struct finding finding = weigh_calls(context, phase, fix);
    char *calls = word_calls(finding.evidence);
    finding.message = text_format("%s.", calls);
    free(calls);
    bool is_usual = phase == PHASE_STARTUP && fix == FIX_SLOW_CALLS && finding.saving_ns < USUAL_SETUP_NS;
    add_if(context, !is_usual && context_is_worth(context, phase, finding.saving_ns, LEAST_SHARE), finding, kind,
           advice);
}

static void find_throttling(const struct finding_context *context)
{
    field_each (device, context->document, "devices") {
        const json_t *counters = json_object_get(device, "counters");
        double share = field_amount(counters, "throttled") / 100;
        if (share < 2 * LEAST_SHARE)
            continue;
        double power = field_amount(counters, "throttled_by_power"), heat = field_amount(counters, "throttled_by_heat");
        double board = field_amount(counters, "throttled_by_board");
        const char *cause = power >= fmax(heat, board) ? "its power limit" : heat >= board ? "heat" : "its board";
        context_add(context,
                    (struct finding){"gpu_throttled",
                                     "Raise the limit or cool it; see nvidia-smi -q -d PERFORMANCE,POWER,TEMPERATURE.",
                                     text_format("It was slowed by %s for %s of its work, and averaged %s of %s MHz.",
                                                 cause, scaled_share(share).text,
                                                 scaled_count(field_number(counters, "sm_clock")).text,
                                                 scaled_count(field_number(counters, "sm_clock_max")).text),
                                     text_format("GPU %lld", field_id(device, "id")), NULL,
                                     share * field_amount(device, "busy_ns"), NAN, PHASE_STEADY});
        return;
    }
}

void calls_find(const struct finding_context *context)
{
    find_tiny_copies(context);
    find_pageable_copies(context);
    find_syncs(context);
    find_allocations(context);
    find_slow_calls(context, PHASE_STARTUP, FIX_ALLOCATIONS, "slow_allocation",
                    "The first of these start CUDA or a library: keep the process alive.");
    find_slow_calls(context, PHASE_STARTUP, FIX_SLOW_CALLS, "slow_setup",
                    "These start CUDA or load kernels: use persistence mode, and build for this GPU.");
    find_slow_calls(context, PHASE_STEADY, FIX_SLOW_CALLS, "slow_calls",
                    "Create streams, graphs and modules once, and load each kernel before it is timed.");
    find_throttling(context);
}
