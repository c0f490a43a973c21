/* CUDA calls that stall the host in every frame: waits for the GPU, and allocations. */
#include "core/call_kinds.h"
#include "sinks/findings/rule.h"
#include "sinks/findings/users_code.h"

#define FEWEST_FRAMES 3
#define MANY_CALLS 10
#define NEEDED_SHARE 0.12 /* so that gpu_idle is sure to be found */

static uint64_t zone_key(const void *place)
{
    return hash_texts(&((const struct report_evidence *)place)->zone, 0);
}

/* The evidence is one item for each zone, named after its costliest call. Returns the number of calls. */
static double word_habit(const struct finding_context *context, struct finding *finding, const char *verb,
                         const char *nouns)
{
    list_each (place, &finding->evidence) /* frees add to the time, but not to the count */
        place->calls = call_kind_of(place->name) == CALL_FREE ? 0 : place->calls;
    list_group(context->arena, &finding->evidence, report_evidence, zone_key);
    double calls = list_total(&finding->evidence, calls), each = round(context_per_frame(context, calls));
    const char *who = context_steady(context)->frames && each >= 1 ? "Each frame" : "The program";
    if (context_steady(context)->frames && each >= MANY_CALLS) /* a crowded opening has no message */
        finding->title = arena_format(context->arena, "%s %s a frame", scaled_count(each).text, nouns);
    each = each >= 1 ? each : calls;
    finding->message = each == 1 ? arena_format(context->arena, "%s %s once.", who, verb)
                                 : arena_format(context->arena, "%s %s %s times.", who, verb, scaled_count(each).text);
    return calls;
}

/* What most frames do counts as a habit even where there is no GPU data to say what it costs. */
static bool is_habit(const struct finding_context *context, double calls_per_frame)
{
    return context->data->frames.per_frame.frames >= FEWEST_FRAMES && calls_per_frame >= 1;
}

static bool begins_with(const text_list *path, const text_list *outer)
{
    return path->count >= outer->count &&
           hash_texts(&(text_list){path->items, outer->count, 0}, 0) == hash_texts(outer, 0);
}

/* Whether most of these waits come with a copy of more than a few numbers to the host. */
static bool fetches_data(const struct report_data *data, const struct report_evidence *syncs)
{
    double calls = 0;
    list_each (site, &data->memcpy_sites) {
        if (strcmp(site->direction, "DtoH") == 0 && begins_with(&site->at.zone, &syncs->zone))
            calls += site->at.calls - site->tiny_calls;
    }
    return calls > syncs->calls / 3; /* the copy may block, and be followed by a synchronisation */
}

/* The host cannot run ahead into work on data that it has yet to fetch. The time is that work's, and gpu_idle tells
 * of it. */
static bool is_needed(const struct finding_context *context, const struct finding *finding)
{
    const struct report_evidence *most = finding->evidence.items[0];
    return most->zone.count && most->time_ns > finding->time_ns / 2 && fetches_data(context->data, most) &&
           context_saving(context, PHASE_STEADY, FIX_HOST_WORK) > VERY_ALIKE * finding->saving_ns &&
           context_is_worth(context, PHASE_STEADY, finding->saving_ns, NEEDED_SHARE);
}

/* MPI knows nothing of streams, so the host must wait before it sends what a kernel made. */
static const char *advise_on_mpi(const struct report_data *data, const struct report_evidence *syncs)
{
    if (fetches_data(data, syncs))
        return "If these copies feed MPI, the host cannot run ahead of them: give the GPU's memory to a CUDA-aware "
               "MPI, or use NCCL.";
    return "Where MPI sends the result, the host has to wait. Compute that part first on a stream of its own, or use "
           "NCCL, which waits on the GPU.";
}

static bool find_syncs(const struct finding_context *context, struct finding *finding)
{
    if (!finding_weigh_calls(context, finding))
        return false;
    double calls = word_habit(context, finding, "synchronises", "syncs");
    list_sort(&finding->evidence, time_ns);
    finding->place = users_code_around(context, finding->evidence.items[0]);
    if (context->data->mpi.count)
        finding->advice = advise_on_mpi(context->data, finding->evidence.items[0]);
    else if (is_needed(context, finding))
        return false;
    if (isnan(finding->saving_ns))
        return is_habit(context, context->data->frames.per_frame.cuda.syncs);
    return calls > 1 && context_per_frame(context, calls) >= 0.5 &&
           context_is_worth(context, PHASE_STEADY, finding->saving_ns, LEAST_SHARE);
}

FINDING_RULE(sync_every_frame, "Let the CPU run ahead, and wait only where it needs a result.", find_syncs, .order = 60,
             .fix = FIX_SYNCS, .explains = {{"gpu_idle", VERY_ALIKE}});

static bool find_allocations(const struct finding_context *context, struct finding *finding)
{
    if (!finding_weigh_calls(context, finding))
        return false;
    if (!context_steady(context)->frames && finding->evidence.items[0]->calls < FEWEST_FRAMES)
        return false; /* such as the cudaFree with which cuBLAS starts */
    word_habit(context, finding, "allocates", "allocations");
    /* A habit whose time is not hidden grows with the sizes, so it is worth knowing while it is still small. */
    return context_is_worth(context, PHASE_STEADY, finding->saving_ns, LEAST_SHARE) ||
           (is_habit(context, context->data->frames.per_frame.cuda.allocations) &&
            !(finding->saving_ns < finding->time_ns / 2));
}

FINDING_RULE(allocation_every_frame, "Allocate once and reuse the memory, or use a pool (cudaMallocAsync).",
             find_allocations, .order = 70, .fix = FIX_ALLOCATIONS,
             .explains = {{"gpu_idle", VERY_ALIKE}, {"sync_every_frame", VERY_ALIKE}});
