/* Time in a run-time compiler: the first time that a call needs it, and again and again. */
#include "sinks/findings/rule.h"

static const struct advice {
    char compiler[14], first[80], again[120];
} advice[] = {
    {"torch.compile", "Keep TORCHINDUCTOR_CACHE_DIR between runs, or compile only the repeated block.",
     "TORCH_LOGS=recompiles says what changed. Pad inputs to a few shapes, or pass dynamic=True."},
    {"JAX", "Set JAX_COMPILATION_CACHE_DIR, and use lax.scan for long Python loops.",
     "JAX_EXPLAIN_CACHE_MISSES=1 says what changed. Pad inputs to a few shapes, and jit each function once."},
    {"Triton", "Keep TRITON_CACHE_DIR between runs.",
     "Make fewer arguments tl.constexpr, or list them in do_not_specialize, and autotune on fewer keys."},
    {"Numba", "Pass cache=True to the decorator.",
     "Decorate each function once, outside the loop, and keep its arguments' types the same."},
    {"Warp", "Keep the kernel cache (WARP_CACHE_PATH) between runs.",
     "Define all of a module's kernels before its first launch, and none inside the loop."},
};

static const char *word_site(struct arena *arena, const struct report_compile *site)
{
    if (!*site->file || isnan(site->line))
        return site->name;
    return arena_format(arena, "%s:%.0f", basename(site->file), site->line);
}

static double time_at(const struct report_compile *site, bool is_repeat)
{
    return is_repeat ? site->repeats_ns : site->total_ns - site->repeats_ns;
}

/* Returns the line that costs most, or NULL if there is no finding. */
static const struct report_compile *weigh(const struct finding_context *context, struct finding *finding)
{
    bool is_repeat = finding->fix == FIX_RECOMPILING;
    if (!context_is_worth(context, finding->phase, finding->saving_ns, LEAST_SHARE)) {
        finding->phase = finding->phase == PHASE_STEADY ? PHASE_STARTUP : PHASE_STEADY;
        finding->saving_ns = context_saving(context, finding->phase, finding->fix);
    }
    if (!context_is_worth(context, finding->phase, finding->saving_ns, LEAST_SHARE))
        return NULL;
    const struct report_compile *most = NULL;
    list_each (site, &context->data->compiles) {
        double ns = time_at(site, is_repeat);
        if (ns <= 0)
            continue;
        evidence_add(context->arena, &finding->evidence, (text_list){0}, word_site(context->arena, site), NULL,
                     is_repeat ? site->repeats : site->times - site->repeats, ns);
        most = most && time_at(most, is_repeat) >= ns ? most : site;
    }
    for (size_t index = 0; most && index < COUNT_OF(advice); index++) {
        if (strcmp(advice[index].compiler, most->compiler) == 0)
            finding->advice = is_repeat ? advice[index].again : advice[index].first;
    }
    finding->time_ns = list_total(&finding->evidence, time_ns);
    return most;
}

static const char *word_other_lines(const struct finding_context *context, const struct finding *finding,
                                    double named_ns)
{
    size_t others = finding->evidence.count - 1;
    if (finding->time_ns - named_ns < LEAST_SHARE * finding->time_ns)
        return "";
    return arena_format(context->arena, ", and %s for %zu other line%s", scaled_time(finding->time_ns - named_ns).text,
                        others, plural_ending((double)others));
}

static bool find_repeats(const struct finding_context *context, struct finding *finding)
{
    const struct report_compile *site = weigh(context, finding);
    if (site)
        finding->message =
            arena_format(context->arena, "%s compiles again for this call, %s more time%s, which takes %s%s.",
                         site->compiler, scaled_count(site->repeats).text, plural_ending(site->repeats),
                         scaled_time(site->repeats_ns).text, word_other_lines(context, finding, site->repeats_ns));
    /* Samples show lines, and Numba's users often call two compiled functions in one. */
    if (site && site->repeats == 1 && strcmp(site->compiler, "Numba") == 0)
        finding->advice =
            "If the line calls two functions, pass cache=True to both. Otherwise keep the arguments' types the same.";
    return site;
}

static bool find_first(const struct finding_context *context, struct finding *finding)
{
    const struct report_compile *site = weigh(context, finding);
    if (site)
        finding->message = arena_format(context->arena, "%s takes %s to compile when this call is first made%s.",
                                        site->compiler, scaled_time(time_at(site, false)).text,
                                        word_other_lines(context, finding, time_at(site, false)));
    return site;
}

FINDING_RULE(recompiles, "Keep the compiled code, and pass what changes as arguments.", find_repeats, .order = 10,
             .fix = FIX_RECOMPILING, .explains = {{"outlier_frames", ALIKE, false}, {"gpu_idle", ALIKE, false}});
FINDING_RULE(first_compile, "Keep the compiled code on disk between runs.", find_first, .order = 11,
             .is_of_startup = true, .fix = FIX_COMPILING,
             .explains = {{"outlier_frames", ALIKE, false}, {"gpu_idle", ALIKE, false}});
