#include "sinks/findings/summary.h"

#include "core/meanings.h"
#include "sinks/findings/endings.h"
#include "sinks/findings/evidence.h"
#include "sinks/replay/naming.h"
#include "sinks/text/cause_words.h"

#define STARTUP_SHARE 0.25
#define STARTUP_NS 1e8
#define QUEUED_SHARE 0.25
#define OUTSIDE_SHARE 0.15 /* the sampler counts too, and takes up to a tenth while it loads symbols */
#define MAIN_CAUSE_SHARE 0.05
#define MAIN_KERNEL_SHARE 0.4
#define TOLD_SHARE 0.1
#define MISSING_SHARE 0.25
#define CATCHING_UP_RATIO 2
/* What PyTorch's profiler adds to each Python call under with_stack, and how much of the time that must be to matter.
 */
#define TRACED_CALL_NS 600
#define TRACING_SHARE 0.1

enum bound {
    BOUND_GPU,
    BOUND_COMMUNICATION,
    BOUND_CPU,
    BOUND_LAUNCHES,
    BOUND_WAITING,
    BOUND_INPUT,
    BOUND_GAP, /* in the record of the GPU's work */
    BOUND_UNKNOWN,
    BOUNDS
};

static enum bound bound_of(const struct place *place, fix_set fixes)
{
    if (fixes & (FIX(LAUNCHES) | FIX(TINY_COPIES)) && place->key.kind != STEP_COPY)
        return BOUND_LAUNCHES;
    if (fixes & FIX(INPUT))
        return BOUND_INPUT;
    switch (place->key.kind) {
    case STEP_KERNEL:
    case STEP_COPY:
    case STEP_SYNC:
        return BOUND_GPU;
    case STEP_GAP:
        return !place->key.name ? BOUND_UNKNOWN : place->key.name == pause_name(PAUSE_GAP) ? BOUND_GPU : BOUND_GAP;
    case STEP_COMMUNICATION:
        return BOUND_COMMUNICATION;
    case STEP_WAITING:
        return place->key.sampled == STATE_GPU + 1 || place->key.sampled == STATE_SPINNING_FOR_GPU + 1 ? BOUND_GPU
                                                                                                       : BOUND_WAITING;
    default:
        return BOUND_CPU;
    }
}

static bool is_bound_by(const struct place *place, fix_set fixes, unsigned bounds)
{
    return bounds >> bound_of(place, fixes) & 1;
}

struct verdict {
    const struct finding_context *context;
    struct arena *arena;
    enum phase phase;
    enum bound bound;
    bool makes_own_input; /* so that its input is more work of the CPU */
    double ns[BOUNDS], total_ns, copies_ns, sampled_ns, unrecorded_share, state_ns[THREAD_STATES];
};

static void add_up_path(struct verdict *verdict)
{
    const struct place_sums *sums;
    map_each (sums, &verdict->context->totals->places) {
        const struct place *place = graph_place(&verdict->context->group->graph, totals_place_of(sums));
        double ns = totals_phase_of(sums) == verdict->phase ? (double)sums->path_ns : 0;
        verdict->ns[bound_of(place, totals_fixes_of(sums))] += ns;
        verdict->total_ns += ns;
        verdict->copies_ns += place->key.kind == STEP_COPY ? ns : 0;
        verdict->sampled_ns +=
            place->key.sampled && totals_phase_of(sums) == verdict->phase ? (double)sums->charged_ns : 0;
        if (place->key.sampled && place->key.kind == STEP_WAITING)
            verdict->state_ns[place->key.sampled - 1] += ns;
    }
    verdict->makes_own_input = context_makes_own_input(verdict->context, verdict->phase);
    if (verdict->makes_own_input) {
        verdict->ns[BOUND_CPU] += verdict->ns[BOUND_INPUT];
        verdict->ns[BOUND_INPUT] = 0;
    }
    list_each (device, &verdict->context->data->devices)
        verdict->unrecorded_share =
            fmax(verdict->unrecorded_share, device->idle_causes.other / (device->busy_ns + device->idle_ns));
    verdict->bound = BOUND_UNKNOWN;
    for (int bound = 0; bound < BOUND_UNKNOWN; bound++)
        verdict->bound = verdict->ns[bound] > verdict->ns[verdict->bound] ? (enum bound)bound : verdict->bound;
}

static enum thread_state longest_wait(const struct verdict *verdict)
{
    enum thread_state longest = STATE_OTHER;
    for (int state = 0; state < THREAD_STATES; state++)
        longest = verdict->state_ns[state] > verdict->state_ns[longest] ? (enum thread_state)state : longest;
    return longest;
}

/* "84% of a frame of 12.3 ms" */
static const char *word_share(const struct verdict *verdict)
{
    const struct replay_totals *totals = verdict->context->totals;
    struct scaled share = scaled_share(verdict->ns[verdict->bound] / verdict->total_ns);
    const struct run_sums *sums = &totals->sums;
    if (sums->phases[PHASE_STEADY].frames) {
        const struct report_frames *frames = &verdict->context->data->frames;
        const char *aside = "";
        if (strcmp(frames->source, FRAMES_FOUND) == 0)
            aside = " (one round of the main loop)";
        else if ((double)sums->skipped_ns > TOLD_SHARE * verdict->total_ns)
            aside = arena_format(verdict->arena, " (after waiting %s for work from before the recording)",
                                 scaled_time((double)sums->skipped_ns).text);
        else if (frames->gpu_paced_ns > 0)
            aside = arena_format(verdict->arena, " (the host queues one in %s)",
                                 scaled_time(context_per_frame(verdict->context, (double)sums->frames_wall_ns)).text);
        return arena_format(verdict->arena, "%s of a frame of %s%s", share.text,
                            scaled_time(totals_frame_ns(sums)).text, aside);
    }
    bool is_whole = totals_length(totals, PHASE_STARTUP) < LEAST_SHARE * verdict->total_ns;
    return arena_format(verdict->arena, "%s of the %s of %s", share.text,
                        is_whole || verdict->phase != PHASE_STEADY ? "run" : "steady state",
                        scaled_time(verdict->total_ns).text);
}

static evidence_list places_of(const struct verdict *verdict, enum measure measure, unsigned bounds)
{
    return evidence_where(verdict->context, verdict->phase, measure, is_bound_by, bounds);
}

/* The largest part of what bounds the run, or NULL. Work on the GPU goes by name, and the host's by zone. */
static const struct report_evidence *largest_part(const struct verdict *verdict)
{
    unsigned bounds = 1U << verdict->bound | (verdict->bound == BOUND_CPU && verdict->makes_own_input) << BOUND_INPUT;
    evidence_list places = places_of(verdict, BY_PATH, bounds);
    bool by_name = verdict->bound == BOUND_GPU ||
                   (verdict->bound == BOUND_COMMUNICATION && places.count && *places.items[0]->name);
    evidence_list parts = (by_name ? evidence_by_name : evidence_gathered)(verdict->arena, places);
    return list_first(&parts);
}

static const char *word_bound(const struct verdict *verdict)
{
    static const char *const waits[THREAD_STATES] = {[STATE_SPINNING] = "waiting for other threads",
                                                     [STATE_LOCK] = "waiting for a lock or a thread",
                                                     [STATE_GIL] = "waiting for Python's lock",
                                                     [STATE_IO] = "waiting for I/O",
                                                     [STATE_SLEEP] = "sleeping",
                                                     [STATE_CHILD] = "waiting for a child process"};
    static const char *const bounds[] = {"the GPU", "communication", "the CPU", "launches", "waiting", "its input"};
    if (verdict->bound == BOUND_WAITING && waits[longest_wait(verdict)])
        return waits[longest_wait(verdict)];
    /* Without samples, a zone that sleeps looks like one that computes. */
    const struct run_sums *sums = &verdict->context->totals->sums;
    double seen_ns = verdict->context->group->ranks.count > 1 ? verdict->sampled_ns : 0;
    for (int state = 0; state < THREAD_STATES; state++)
        seen_ns += (double)(verdict->phase == PHASE_STEADY ? sums->steady_state_ns : sums->state_ns)[state];
    bool is_unseen = verdict->sampled_ns == 0 || seen_ns < verdict->ns[BOUND_CPU] / 2;
    return verdict->bound == BOUND_CPU && is_unseen ? "the host" : bounds[verdict->bound];
}

/* ". Its kernels are 39% elementwise, 28% matmul". Empty if much of the kernels' time has no class. */
static const char *word_classes(const struct verdict *verdict)
{
    const struct report_data *data = verdict->context->data;
    double sending_ns = 0, told_ns = 0; /* that is a bound of its own, and mostly other ranks' waiting */
    list_each (class, &data->kernel_classes)
        sending_ns += strcmp(class->class, "communication") == 0 ? class->total_ns : 0;
    double total_ns = list_total(&data->kernel_classes, total_ns) - sending_ns;
    const char *words = "";
    list_each (class, &data->kernel_classes) {
        if (!(class->total_ns >= TOLD_SHARE * total_ns) || strcmp(class->class, "other") == 0 ||
            strcmp(class->class, "communication") == 0)
            continue;
        words = arena_format(verdict->arena, "%s%s %s %s", words, *words ? "," : ". Its kernels are",
                             scaled_share(class->total_ns / total_ns).text, class->class);
        told_ns += class->total_ns;
    }
    return told_ns < MAX(total_ns, list_total(&data->devices, busy_ns) - sending_ns) * 2 / 3 ? "" : words;
}

/* NULL if the recording shows enough for a verdict. */
static const char *word_lack(const struct verdict *verdict)
{
    const struct report_data *data = verdict->context->data;
    if (context_lacks_kernels(verdict->context))
        return arena_format(verdict->arena,
                            "%s of the launches have no GPU record, so what bounds the run is not known.",
                            scaled_share(context_missing_share(verdict->context)).text);
    if (verdict->bound != BOUND_CPU && verdict->bound != BOUND_GAP)
        return NULL;
    if (verdict->sampled_ns == 0 && verdict->bound == BOUND_CPU && !verdict->context->totals->sums.gpu_operations &&
        !*evidence_words(verdict->arena, largest_part(verdict)))
        return "Most of the run is in no zone and has no samples, so what bounds it is not known.";
    if (!context_lacks_calls(verdict->context))
        return NULL;
    double idle_ns = list_total(&data->devices, idle_ns), all_ns = idle_ns + list_total(&data->devices, busy_ns);
    return arena_format(verdict->arena,
                        "The GPU is idle for %s of the %s from its first work to its last. No calls were recorded, so "
                        "what it waits for is not known.",
                        scaled_share(all_ns > 0 ? idle_ns / all_ns : 0).text,
                        scaled_time(all_ns / (double)data->devices.count).text);
}

/* A GPU that was held up once runs off its backlog, so the path says nothing of the pace that would last. NULL unless
 * the host needs far longer to queue the frames than the GPU to run them. */
static const char *word_catching_up(const struct verdict *verdict)
{
    const struct finding_context *context = verdict->context;
    const struct run_sums *sums = &context->totals->sums;
    if (verdict->bound != BOUND_GPU ||
        !(CATCHING_UP_RATIO * sums->frames.ns[FIX_NOTHING] < (double)sums->frames_wall_ns))
        return NULL;
    return arena_format(verdict->arena,
                        "Bound by the host, which takes %s to queue a frame that the GPU runs in %s. Give each launch "
                        "more work, or use a CUDA graph. The GPU began late, and was still catching up at the end.",
                        scaled_time(totals_frame_ns(sums)).text,
                        scaled_time(context_per_frame(context, sums->frames.ns[FIX_NOTHING])).text);
}

static const char *word_verdict(const struct verdict *verdict)
{
    struct arena *arena = verdict->arena;
    const struct replay_totals *totals = verdict->context->totals;
    const struct report_evidence *largest = largest_part(verdict);
    const char *place = evidence_words(arena, largest), *share = word_share(verdict);
    if (verdict->bound == BOUND_GAP)
        return arena_format(
            arena,
            "The record has a gap: for %s, the GPU has work waiting and runs nothing that was recorded. "
            "Records may be missing, or another process may have the GPU.",
            share);
    if (verdict->bound == BOUND_GPU && verdict->copies_ns > verdict->ns[BOUND_GPU] / 2)
        return arena_format(arena, "Bound by the GPU for %s, mostly by its copies (%s).", share,
                            scaled_share(verdict->copies_ns / verdict->total_ns).text);
    const char *classes = verdict->bound == BOUND_GPU ? word_classes(verdict) : "";
    if (*classes && largest && largest->time_ns < MAIN_KERNEL_SHARE * verdict->total_ns)
        return arena_format(arena, "Bound by the GPU for %s%s.", share, classes);
    if (verdict->bound == BOUND_GPU && largest && largest->time_ns < TOLD_SHARE * verdict->total_ns)
        return arena_format(arena, "Bound by the GPU for %s, and no kernel stands out.", share);
    /* A function that is a cause says more than the place where the path happens to be. */
    const struct report_cause *cause = list_first(&verdict->context->data->causes);
    bool is_told_better = cause && !totals->sums.gpu_operations && strcmp(cause->kind, "zone") != 0;
    const char *where = largest && *place && !is_told_better
                            ? arena_format(arena, ", most of all in %s (%s)", place,
                                           scaled_share(largest->time_ns / verdict->total_ns).text)
                            : "";
    return arena_format(arena, "Bound by %s for %s%s.", word_bound(verdict), share, where);
}

static const char *word_first_cause(const struct finding_context *context)
{
    const struct report_cause *cause = list_first(&context->data->causes);
    if (!cause)
        return "";
    struct cause_words words = cause_words(context->arena, cause);
    return arena_format(context->arena, " %s is %s%s%s: %s.%s%s",
                        cause->saving_share < MAIN_CAUSE_SHARE ? "No cause stands out. The largest" : "The main cause",
                        words.name, *words.place ? " at " : "", words.place, words.saving, *cause->message ? " " : "",
                        cause->message);
}

/* Of the time of the Python code that another profiler traced, the share that it took itself. */
static double tracing_share(const struct report_data *data)
{
    double calls = 0;
    list_each (zone, &data->zones)
        calls += zone->path.count && name_means(list_last(&zone->path), MEANS_PYTHON_CALL) ? zone->calls : 0;
    return calls * TRACED_CALL_NS / (data->run.duration_ns * (double)MAX(data->processes.count, 1));
}

/* "aten::sum", if most of the time is an operator's that hardly ran again. One may call another of its own name. */
static const char *find_cold_operator(const struct verdict *verdict)
{
    const struct report_evidence *largest = largest_part(verdict);
    if (!largest || largest->time_ns < verdict->total_ns / 2)
        return NULL;
    const char *name = zone_name_at(&largest->zone, 0);
    double calls = 0;
    list_each (zone, &verdict->context->data->zones)
        calls += strcmp(zone_name_at(&zone->path, 0), name) == 0 ? zone->calls : 0;
    return name_means(name, MEANS_OPERATOR) && calls <= 2 ? name : NULL;
}

/* NULL unless the host's time may be that of first calls. */
static const char *word_cold_calls(const struct verdict *verdict)
{
    const struct run_sums *sums = &verdict->context->totals->sums;
    const report_kernel_list *kernels = &verdict->context->data->kernels;
    if (!sums->gpu_operations || sums->phases[PHASE_STEADY].frames >= 2)
        return NULL;
    const char *cold = kernels->count && list_total(kernels, own.calls) < 2 * (double)kernels->count
                           ? "Most kernels"
                           : find_cold_operator(verdict);
    return cold ? arena_format(verdict->arena,
                               " %s ran only once, and first calls are slow: warm up, then record several steps.", cold)
                : NULL;
}

/* The queue behind other programs must be on the path too. A quota leaves the same marks, and has its own finding. */
static bool was_disturbed(const struct finding_context *context)
{
    const struct report_cores *cores = &context->data->cores;
    const struct replayed_times *whole = &context->totals->sums.whole;
    return cores->exists && cores->outside_share > OUTSIDE_SHARE && !(cores->throttled_ns > 0) &&
           times_saving(whole, FIX_QUEUE) > fmax(LEAST_SHARE * whole->ns[FIX_NOTHING], STARTUP_NS);
}

/* At most one thing more, that changes how the verdict is to be read. */
static const char *word_caveat(const struct verdict *verdict)
{
    const struct replay_totals *totals = verdict->context->totals;
    const uint64_t *state_ns = totals->sums.state_ns;
    double startup_ns = totals_length(totals, PHASE_STARTUP), queued_ns = (double)state_ns[STATE_RUNNABLE];
    double wanted_ns = totals_work_ns(&totals->sums) + (double)state_ns[STATE_SPINNING];
    bool is_hosts = verdict->bound == BOUND_CPU || verdict->bound == BOUND_LAUNCHES;
    double missing = context_missing_share(verdict->context);
    if (is_hosts && missing > MISSING_SHARE)
        return arena_format(verdict->arena, " That may be wrong, since %s of the launches have no GPU record.",
                            scaled_share(missing).text);
    const char *gpu = verdict->context->data->run.gpu;
    if (is_hosts && !verdict->context->data->api.count && strcmp(gpu, GPU_OK) != 0 && strcmp(gpu, GPU_NOT_USED) != 0)
        return " The machine has a GPU, but nothing of it was recorded, so waits for it would look like the host's "
               "work.";
    const char *cold = is_hosts ? word_cold_calls(verdict) : NULL;
    if (cold)
        return cold;
    if (is_hosts && tracing_share(verdict->context->data) > TRACING_SHARE)
        return " That may be the profiler's own cost, since it traced each Python call: confirm it without with_stack.";
    if (verdict->bound != BOUND_UNKNOWN && totals == subject_late_rank(verdict->context->group))
        return arena_format(verdict->arena, " That is on rank %d, which the others wait for.", totals->rank);
    if (totals->has_sleeping_goroutines)
        return " Go hides most waits between goroutines, so the savings are guesses.";
    if (was_disturbed(verdict->context))
        return arena_format(
            verdict->arena,
            " Other programs had the cores for %s of the time that it wanted them, so the savings are rough.",
            scaled_share(verdict->context->data->cores.outside_share).text);
    double startup_share =
        verdict->phase == PHASE_STEADY ? startup_ns / (startup_ns + totals_length(totals, PHASE_STEADY)) : 0;
    const char *startup = arena_format(verdict->arena, " Start-up took %s before that.", scaled_time(startup_ns).text);
    if (startup_share > (startup_ns > STARTUP_NS ? STARTUP_SHARE : 1 - STARTUP_SHARE))
        return startup;
    if (verdict->unrecorded_share > STARTUP_SHARE && verdict->bound < BOUND_GAP)
        return arena_format(verdict->arena,
                            " The GPU waits for something unrecorded for %s of its time, so work may be missing.",
                            scaled_share(verdict->unrecorded_share).text);
    /* The peak of a slow type would read as praise. */
    bool is_slow_type =
        context_saving(verdict->context, verdict->phase, FIX_TENSOR_CORES) > TOLD_SHARE * verdict->total_ns;
    if (verdict->bound == BOUND_GPU && verdict->context->data->frames.peak_share > 0 && !is_slow_type)
        return arena_format(verdict->arena, " A frame uses %s of peak FLOPs.",
                            scaled_share(verdict->context->data->frames.peak_share).text);
    /* A thread often queues behind one that it has woken, and would otherwise have waited for. */
    const struct report_cores *cores = &verdict->context->data->cores;
    bool lacks_cores =
        !(cores->exists && cores->outside_share >= 0) || cores->crowded_ns > TOLD_SHARE * verdict->total_ns;
    if (verdict->bound == BOUND_CPU && queued_ns > fmax(STARTUP_NS, QUEUED_SHARE * wanted_ns) && lacks_cores)
        return arena_format(verdict->arena, " Threads queued for a free CPU for %s of their time.",
                            scaled_share(queued_ns / wanted_ns).text);
    return startup_ns > STARTUP_NS && startup_share > TOLD_SHARE ? startup : "";
}

static bool is_idle(const struct place *place, fix_set fixes, unsigned unused)
{
    (void)fixes, (void)unused;
    return place->is_idle;
}

/* The parts of the run's length that say nothing of the program. */
static void note_outside_time(const struct finding_context *context, struct report_summary *summary)
{
    const struct replay_totals *totals = context->totals;
    if (!context->data->sampling.exists || totals->lacks_history)
        return;
    evidence_list places = {0};
    for (enum phase phase = 0; phase < PHASES; phase++) {
        evidence_list found = evidence_where(context, phase, BY_PATH, is_idle, 0);
        list_each (place, &found)
            list_add(context->arena, &places, place);
    }
    places = evidence_by_name(context->arena, places);
    summary->queued_ns = round(times_saving(&totals->sums.whole, FIX_QUEUE));
    summary->steady_queued_ns = round(context_saving(context, PHASE_STEADY, FIX_QUEUE));
    summary->idle_ns = amount(list_total(&places, time_ns));
    summary->idle_in = places.count ? places.items[0]->name : no_text;
}

void summary_make(const struct finding_context *context)
{
    static const char keys[BOUNDS][16] = {"gpu",     "communication", "cpu",     "launches",
                                          "waiting", "waiting",       "unknown", "unknown"};
    const struct replay_totals *totals = context->totals;
    struct report_summary *summary = &context->data->summary;
    struct verdict verdict = {context, context->arena, .bound = BOUND_UNKNOWN};
    summary->exists = true;
    summary->message = "Too little was recorded to say what bounds the run.";
    if (totals) {
        verdict.phase = totals_length(totals, PHASE_STEADY) > 0 ? PHASE_STEADY : PHASE_STARTUP;
        add_up_path(&verdict);
    }
    if (totals && verdict.bound != BOUND_UNKNOWN) {
        const char *lack = word_lack(&verdict), *catching_up = word_catching_up(&verdict);
        verdict.bound = lack ? BOUND_UNKNOWN : catching_up ? BOUND_CPU : verdict.bound;
        summary->message = arena_format(context->arena, "%s%s", lack ?: catching_up ?: word_verdict(&verdict), word_caveat(&verdict));
        note_outside_time(context, summary);
        summary->steady_ns = round(totals_length(totals, PHASE_STEADY));
        summary->startup_ns = measured(!totals->lacks_history, round(totals_length(totals, PHASE_STARTUP)));
        summary->startup_frames = measured(!totals->lacks_history, (double)totals->sums.phases[PHASE_STARTUP].frames);
    }
    summary->verdict = summary->message;
    summary->message = arena_format(context->arena, "%s%s", summary->verdict, word_first_cause(context));
    summary->bound_by = keys[verdict.bound];
}

void summary_raise_alarm(const struct finding_context *context, text_list sentences, const char *advice)
{
    struct report_summary *summary = &context->data->summary;
    summary->message = sentences_joined(context->arena, &sentences);
    summary->alarm = sentences;
    if (*advice)
        list_add(context->arena, &summary->alarm, advice);
}

void summary_note_ending(const struct finding_context *context)
{
    struct report_summary *summary = &context->data->summary;
    const struct report_identity *killed = endings_killed(context->data);
    if (!killed || summary->alarm.count)
        return;
    const char *words = endings_words(context, killed);
    if (endings_is_crash(killed))
        words = arena_format(context->arena, "%s. zprof has only its last sample, so use a debugger to find the line",
                             words);
    summary->verdict = arena_format(context->arena, "%s. %s", words, summary->verdict);
    summary->message = arena_format(context->arena, "%s. %s", words, summary->message);
}
