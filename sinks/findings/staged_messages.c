/* Data that leaves the GPU only so that MPI can send it, and comes back to another. */
#include "sinks/findings/rule.h"

#define FEWEST_COPIES 20
#define MOST_RATIO 4 /* between counts that are taken to belong together */

static bool crosses_to_host(const struct place *place)
{
    return place->key.kind == STEP_COPY && place->name && (strstr(place->name, "DtoH") || strstr(place->name, "HtoD"));
}

static bool are_near(double one, double other, double ratio)
{
    return one < ratio * other && other < ratio * one;
}

/* Nothing records which buffer MPI was given. About as much must go each way, about as often as MPI is called. */
static bool find(const struct finding_context *context, struct finding *finding)
{
    const struct report_data *data = context->data;
    double down_bytes = 0, up_bytes = 0, downloads = 0;
    list_each (site, &data->memcpy_sites) {
        bool is_down = strcmp(site->direction, "DtoH") == 0, is_up = strcmp(site->direction, "HtoD") == 0;
        double calls = site->at.calls - site->tiny_calls;
        down_bytes += is_down ? site->bytes : 0;
        up_bytes += is_up ? site->bytes : 0;
        downloads += is_down ? calls : 0;
        if ((is_down || is_up) && calls > 0)
            evidence_add(context->arena, &finding->evidence, site->at.zone, NULL, site->at.site.text, calls,
                         site->at.gpu_ns);
    }
    finding->time_ns = list_total(&finding->evidence, time_ns);
    finding->message = arena_format(
        context->arena,
        "It seems that MPI's data goes through the host: %s comes from the GPUs, and about as much goes back.",
        scaled_bytes(down_bytes).text);
    return downloads >= FEWEST_COPIES && are_near(down_bytes, up_bytes, 2) &&
           are_near(downloads, list_total(&data->mpi, calls), MOST_RATIO) &&
           context_is_worth(context, PHASE_STEADY, finding->saving_ns, LEAST_SHARE);
}

FINDING_RULE(staged_messages, "Give the GPU's memory to a CUDA-aware MPI, or use NCCL.", find, .order = 45,
             .fix = FIX_STAGING, .removes = crosses_to_host, .is_estimate = true,
             .explains = {{"pageable_copies", ALIKE, true}, {"sync_every_frame", ALIKE, true}});
