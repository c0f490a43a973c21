/* Says in a sentence or two what bounds a run: what its critical path is mostly made of in the steady state. */
#include "sinks/findings/findings.h"

#include "sinks/text/fitted_names.h"

#define NAME_WIDTH 40
#define STARTUP_SHARE 0.25
#define STARTUP_NS 1e8
#define BUSY_ELSEWHERE 0.5 /* CPUs' worth of work that others do while the leading thread waits */
#define HOT_SHARE 0.15
#define QUEUED_SHARE 0.25

enum bound {
    BOUND_GPU,
    BOUND_COMMUNICATION,
    BOUND_CPU,
    BOUND_LAUNCHES,
    BOUND_WAITING,
    BOUND_INPUT,
    BOUND_UNKNOWN,
    BOUNDS
};

static enum bound bound_of(const struct place *place, unsigned fixes)
{
    if (fixes & (FIX(LAUNCHES) | FIX(TINY_COPIES)) && place->key.kind != STEP_COPY)
        return BOUND_LAUNCHES;
    switch (place->key.kind) {
    case STEP_KERNEL:
    case STEP_COPY:
    case STEP_SYNC:
        return BOUND_GPU;
    case STEP_GAP:
        return place->key.name ? BOUND_GPU : BOUND_UNKNOWN;
    case STEP_COMMUNICATION:
        return BOUND_COMMUNICATION;
    case STEP_WAITING:
        return place->key.sampled == STATE_GPU + 1 || place->key.sampled == STATE_SPINNING_FOR_GPU + 1 ? BOUND_GPU
                                                                                                       : BOUND_WAITING;
    case STEP_INPUT:
        return BOUND_INPUT;
    default:
        return BOUND_CPU;
    }
}

static bool is_bound_by(const struct place *place, unsigned fixes, unsigned bounds)
{
    return bounds >> bound_of(place, fixes) & 1;
}

struct verdict {
    const struct finding_context *context;
    enum phase phase;
    enum bound bound;
    bool makes_own_input; /* so that its input is more work of the CPU */
    double ns[BOUNDS], total_ns, sampled_ns, aside_ns, unrecorded_share, state_ns[THREAD_STATES];
};

static void add_up_path(struct verdict *verdict)
{
    double making_input_ns = 0; /* less the time blocked for it */
    const struct place_sums *sums;
    map_each (sums, &verdict->context->totals->places) {
        const struct place *place = graph_place(&verdict->context->group->graph, totals_place_of(sums));
        double ns = totals_phase_of(sums) == verdict->phase ? (double)sums->path_ns : 0;
        verdict->ns[bound_of(place, totals_fixes_of(sums))] += ns;
        verdict->total_ns += ns;
        verdict->aside_ns += totals_phase_of(sums) == verdict->phase ? (double)sums->aside_ns : 0;
        verdict->sampled_ns += place->key.sampled ? ns : 0;
        if (place->key.sampled && place->key.kind == STEP_WAITING)
            verdict->state_ns[place->key.sampled - 1] += ns;
        if (place->key.sampled && place->key.kind == STEP_INPUT)
            making_input_ns += state_is_blocked(place->key.sampled - 1) ? -ns : ns;
    }
    verdict->makes_own_input = making_input_ns > 0;
    if (verdict->makes_own_input) {
        verdict->ns[BOUND_CPU] += verdict->ns[BOUND_INPUT];
        verdict->ns[BOUND_INPUT] = 0;
    }
    field_each (device, verdict->context->document, "devices")
        verdict->unrecorded_share =
            fmax(verdict->unrecorded_share, field_amount(json_object_get(device, "idle_causes"), "other") /
                                                (field_amount(device, "busy_ns") + field_amount(device, "idle_ns")));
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

/* "84% of a 12.3 ms frame". On the heap. */
static char *word_share(const struct verdict *verdict)
{
    const struct finding_context *context = verdict->context;
    const struct replay_totals *totals = context->totals;
    struct scaled share = scaled_share(verdict->ns[verdict->bound] / verdict->total_ns);
    if (totals->sums.phases[PHASE_STEADY].frames)
        return text_format("%s of a frame of %s", share.text, scaled_time(totals_frame_ns(&totals->sums)).text);
    bool is_whole = totals_length(totals, PHASE_STARTUP) < LEAST_SHARE * verdict->total_ns;
    return text_format("%s of the %s of %s", share.text,
                       is_whole || verdict->phase != PHASE_STEADY ? "run" : "steady state",
                       scaled_time(verdict->total_ns).text);
}

/* The largest part of what bounds the run. Work on the GPU goes by name, and the host's by zone. */
static json_t *largest_part(const struct verdict *verdict)
{
    unsigned bounds = 1U << verdict->bound | (verdict->bound == BOUND_CPU && verdict->makes_own_input) << BOUND_INPUT;
    json_t *places = context_places(verdict->context, verdict->phase, BY_PATH, is_bound_by, bounds);
    bool by_name = verdict->bound == BOUND_GPU ||
                   (verdict->bound == BOUND_COMMUNICATION && *field_text(json_array_get(places, 0), "name"));
    json_t *parts = by_name ? places_by_name(places) : places_gathered(json_incref(places));
    json_t *largest = json_incref(json_array_get(parts, 0));
    json_decref(parts);
    json_decref(places);
    return largest;
}

/* Python's start, imports and shutdown, and a script's top level, are nothing to go and look at. */
static bool is_worth_naming(const json_t *function)
{
    const char *name = field_text(function, "name");
    bool is_python = strcmp(field_text(function, "language"), "python") == 0;
    return !(is_python && json_is_true(json_object_get(function, "is_system"))) && *name != '<' &&
           strncmp(name, "(interpreter", strlen("(interpreter")) != 0;
}

/* Of all processes, over the whole run. `share` is of the sampled CPU time. */
static json_t *hottest_anywhere(const struct verdict *verdict, double *share)
{
    const json_t *document = verdict->context->document, *hottest = NULL;
    field_each (function, document, "functions") {
        if (is_worth_naming(function) && field_amount(function, "self_ns") > field_amount(hottest, "self_ns"))
            hottest = function;
    }
    *share = field_amount(hottest, "self_ns") / field_amount(json_object_get(document, "sampling"), "cpu_ns");
    return json_string(field_text(hottest, "name"));
}

/* Of this process's threads, in the phase. `share` is of their work. */
static json_t *hottest_here(const struct verdict *verdict, double *share)
{
    json_t *places = context_places(verdict->context, verdict->phase, BY_SELF, is_bound_by, 1U << BOUND_CPU);
    json_t *functions = places_by_name(places), *hottest = json_array_get(functions, 0);
    json_t *name = json_string(field_text(hottest, "name"));
    *share = field_amount(hottest, "time_ns") / places_total(places, "time_ns");
    json_decref(functions);
    json_decref(places);
    return name;
}

/* On the heap; empty if none stands out, or it is the one that is named already. */
static char *word_hottest(const struct verdict *verdict, const char *named_already)
{
    double share;
    bool is_here = verdict->bound == BOUND_CPU;
    json_t *hottest = (is_here ? hottest_here : hottest_anywhere)(verdict, &share);
    const char *whole_name = json_string_value(hottest);
    size_t length = strlen(named_already);
    bool is_named =
        length && strncmp(whole_name, named_already, length) == 0 && (!whole_name[length] || whole_name[length] == '.');
    char *name = name_fitted(whole_name, NAME_WIDTH, CUT_END);
    char *text = share >= HOT_SHARE && !is_named && *named_already != '(' && *name && *name != '<'
                     ? text_format(" The hottest function is %s, with %s of the %s.", name, scaled_share(share).text,
                                   is_here ? "work" : "sampled CPU time")
                     : text_copy("");
    free(name);
    json_decref(hottest);
    return text;
}

static bool has_busy_threads(const struct verdict *verdict)
{
    return verdict->aside_ns > BUSY_ELSEWHERE * verdict->ns[BOUND_WAITING];
}

/* A thread that only waits for its workers, which may be processes, does not make the program one that waits. */
static bool waits_for_workers(const struct verdict *verdict)
{
    double others_ns = verdict->context->work_ns - totals_work_ns(&verdict->context->totals->sums);
    bool others_are_busy = others_ns > BUSY_ELSEWHERE * verdict->ns[BOUND_WAITING];
    return verdict->bound == BOUND_WAITING &&
           (has_busy_threads(verdict) || (others_are_busy && longest_wait(verdict) != STATE_SLEEP));
}

/* The sentence on where the workers are busy. On the heap. */
static char *word_workers(const struct verdict *verdict)
{
    json_t *places =
        places_gathered(context_places(verdict->context, verdict->phase, BY_WORK_ASIDE, is_bound_by, 1U << BOUND_CPU));
    const json_t *largest = json_array_get(places, 0);
    char *place = place_text(largest);
    char *text = *place && has_busy_threads(verdict)
                     ? text_format(" They work most of all in %s (%s).", place,
                                   scaled_share(field_amount(largest, "time_ns") / verdict->aside_ns).text)
                     : word_hottest(verdict, "");
    free(place);
    json_decref(places);
    return text;
}

static const char *word_bound(const struct verdict *verdict)
{
    static const char *const waits[THREAD_STATES] = {[STATE_SPINNING] = "waiting for other threads",
                                                     [STATE_LOCK] = "waiting for a lock or a thread",
                                                     [STATE_GIL] = "waiting for Python's lock",
                                                     [STATE_IO] = "waiting for I/O",
                                                     [STATE_SLEEP] = "sleeping",
                                                     [STATE_CHILD] = "waiting for a child process"};
    static const char *const bounds[] = {"the GPU",  "communication", "the CPU",
                                         "launches", "waiting",       "waiting for input"};
    if (verdict->bound == BOUND_WAITING && waits[longest_wait(verdict)])
        return waits[longest_wait(verdict)];
    return verdict->bound == BOUND_CPU && verdict->sampled_ns == 0 ? "the host" : bounds[verdict->bound];
}

static char *word_verdict(struct verdict *verdict)
{
    const struct replay_totals *totals = verdict->context->totals;
    json_t *largest = largest_part(verdict);
    char *place = place_text(largest), *share = word_share(verdict), *text;
    double ns = field_amount(largest, "time_ns");
    char *hottest =
        waits_for_workers(verdict) ? word_workers(verdict) : word_hottest(verdict, field_text(largest, "name"));
    if (waits_for_workers(verdict)) {
        verdict->bound = BOUND_CPU;
        text = text_format("Bound by the CPU, in workers that the main thread waits for during %s.%s", share, hottest);
    } else if (!*place && verdict->bound == BOUND_CPU && !totals->sums.gpu_operations && verdict->sampled_ns == 0) {
        verdict->bound = BOUND_UNKNOWN;
        text = text_copy("Most of the run is in no zone and has no samples, so what bounds it is not known.");
    } else {
        /* With no GPU, nothing else can take over the critical path. */
        bool is_serial = !totals->sums.gpu_operations && verdict->context->group->ranks.count == 1 &&
                         verdict->bound == BOUND_CPU && !*hottest;
        char *halved =
            text_format("; halving that would save %s%s", scaled_time(context_per_unit(verdict->context, ns / 2)).text,
                        totals->sums.phases[PHASE_STEADY].frames ? " a frame" : "");
        char *where = *place ? text_format(", most of all in %s (%s)%s", place,
                                           scaled_share(ns / verdict->total_ns).text, is_serial ? halved : "")
                             : text_copy("");
        text = text_format("Bound by %s for %s%s.%s", word_bound(verdict), share, where,
                           verdict->bound == BOUND_CPU || verdict->bound == BOUND_INPUT ? hottest : "");
        free(halved);
        free(where);
    }
    json_decref(largest);
    free(place);
    free(share);
    free(hottest);
    return text;
}

/* At most one thing more, that changes how the verdict is to be read. On the heap. */
static char *word_caveat(const struct verdict *verdict)
{
    const struct replay_totals *totals = verdict->context->totals;
    const uint64_t *state_ns = totals->sums.state_ns;
    double startup_ns = totals_length(totals, PHASE_STARTUP), queued_ns = (double)state_ns[STATE_RUNNABLE];
    double wanted_ns = totals_work_ns(&totals->sums) + (double)state_ns[STATE_SPINNING];
    if (verdict->bound != BOUND_UNKNOWN && totals == results_late_rank(verdict->context->group))
        return text_format(" That is on rank %d, which the others wait for.", totals->rank);
    if (verdict->phase == PHASE_STEADY && startup_ns > (startup_ns > STARTUP_NS ? STARTUP_SHARE : 1 - STARTUP_SHARE) *
                                                           (startup_ns + totals_length(totals, PHASE_STEADY)))
        return text_format(" Start-up took %s before that.", scaled_time(startup_ns).text);
    if (verdict->unrecorded_share > STARTUP_SHARE)
        return text_format(" The GPU waits for something unrecorded for %s of its time, so work may be missing.",
                           scaled_share(verdict->unrecorded_share).text);
    if (verdict->bound == BOUND_CPU && queued_ns > STARTUP_NS && queued_ns > QUEUED_SHARE * wanted_ns)
        return text_format(" Threads queued for a free CPU for %s of their time.",
                           scaled_share(queued_ns / wanted_ns).text);
    return text_copy("");
}

json_t *summary_make(const struct finding_context *context)
{
    static const char *const keys[BOUNDS] = {"gpu",     "communication", "cpu",    "launches",
                                             "waiting", "waiting",       "unknown"};
    const struct replay_totals *totals = context->totals;
    struct verdict verdict = {context, .bound = BOUND_UNKNOWN};
    if (totals) {
        verdict.phase = totals_length(totals, PHASE_STEADY) > 0 ? PHASE_STEADY : PHASE_STARTUP;
        add_up_path(&verdict);
    }
    if (verdict.bound == BOUND_UNKNOWN)
        return json_pack("{ss ss sn sn sn}", "bound_by", keys[BOUND_UNKNOWN], "message",
                         "Too little was recorded to say what bounds the run.", "steady_ns", "startup_ns",
                         "startup_frames");
    char *text = word_verdict(&verdict), *caveat = word_caveat(&verdict);
    json_t *summary =
        json_pack("{ss ss+ so so so}", "bound_by", keys[verdict.bound], "message", text, caveat, "steady_ns",
                  json_whole(totals_length(totals, PHASE_STEADY)), "startup_ns",
                  json_whole(totals->lacks_history ? NAN : totals_length(totals, PHASE_STARTUP)), "startup_frames",
                  json_whole(totals->lacks_history ? NAN : (double)totals->sums.phases[PHASE_STARTUP].frames));
    free(text);
    free(caveat);
    return summary;
}
