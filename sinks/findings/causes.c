#include "sinks/findings/causes.h"

#include "core/meanings.h"
#include "core/samples.h"
#include "sinks/findings/chains.h"
#include "sinks/findings/kernel_advice.h"
#include "sinks/text/fitted_names.h"

#define LEAST_CAUSE_SHARE 0.005
#define MAIN_PART 0.5 /* of its time, that a detail must have to be told */
#define KERNELS_PART 0.35
#define FIXED_PART 0.3 /* of its time, that a finding's fix must remove to stand for it */
#define NAME_WIDTH 40

struct charged {
    double ns, phase_ns[PHASES], fixed_ns[FIXES], heaviest_ns;
    const struct place *heaviest;
};

static struct charged add_up(const struct finding_context *context, cause_id cause)
{
    struct charged charged = {0};
    const struct place_sums *sums;
    map_each (sums, &context->totals->places) {
        const struct place *place = graph_place(&context->group->graph, totals_place_of(sums));
        double ns = place->cause == cause ? (double)sums->charged_ns : 0;
        charged.ns += ns;
        charged.phase_ns[totals_phase_of(sums)] += ns;
        for (fix_set fixes = ns > 0 ? totals_fixes_of(sums) : 0; fixes; fixes &= fixes - 1)
            charged.fixed_ns[__builtin_ctz(fixes)] += ns;
        /* A kernel that was queued before the recording began has no operator to tell of. */
        ns = place->key.kind == STEP_KERNEL && totals_phase_of(sums) != PHASE_STEADY ? fmin(ns, 1) : ns;
        if (ns > charged.heaviest_ns || (ns > 0 && ns == charged.heaviest_ns && place < charged.heaviest)) {
            charged.heaviest_ns = ns;
            charged.heaviest = place;
        }
    }
    return charged;
}

static enum phase phase_of(const struct replay_totals *totals, const struct charged *charged)
{
    if (charged->phase_ns[PHASE_STEADY] >= charged->ns / 2 && totals_length(totals, PHASE_STEADY) > 0)
        return PHASE_STEADY;
    return charged->phase_ns[PHASE_END] > charged->ns / 2 ? PHASE_END : PHASE_STARTUP;
}

static double sampled_ns(const struct cause *cause)
{
    double ns = 0;
    for (int how = 0; how < HOWS; how++)
        ns += (double)cause->how_ns[how];
    return ns;
}

/* Time in the kernel is the more surprising, so a large part of it is enough. HOWS if nothing shows it. */
static enum cause_how how_of(const struct cause *cause)
{
    if (cause->kind == CAUSE_KERNEL)
        return HOW_GPU;
    enum cause_how most = HOW_COMPUTING;
    for (int how = 0; how < HOWS; how++)
        most = cause->how_ns[how] > cause->how_ns[most] ? (enum cause_how)how : most;
    enum cause_how kernel =
        cause->how_ns[HOW_PAGE_FAULTS] > cause->how_ns[HOW_SYSTEM_CALLS] ? HOW_PAGE_FAULTS : HOW_SYSTEM_CALLS;
    if (most == HOW_COMPUTING && cause->kind != CAUSE_COMMAND &&
        (double)cause->how_ns[kernel] > KERNELS_PART * sampled_ns(cause))
        return kernel;
    return cause->how_ns[most] ? most : HOWS;
}

static const char *main_text(const struct finding_context *context, cause_id id, enum cause_detail detail)
{
    const struct causes *causes = &context->group->graph.causes;
    const struct cause_part *part = causes_main_part(causes, id, detail);
    return part && part->text && (double)part->ns > MAIN_PART * sampled_ns(&causes->all.items[id])
               ? arena_text(context->arena, part->text)
               : no_text;
}

static const char *word_how(struct arena *arena, const struct report_cause *row, enum cause_how how)
{
    static const char verbs[HOWS + 1][56] = {
        "computes",      "makes system calls", "takes page faults on fresh memory",          "compiles",       "sleeps",
        "waits for I/O", "waits for the GPU",  "waits for something that zprof did not see", "spends its time"};
    const char *chain = chains_words(arena, &row->through), *words;
    bool is_command = strcmp(row->kind, "command") == 0;
    if (strcmp(row->name, UNNAMED_JAVASCRIPT) == 0)
        return NODE_ADVICE;
    if (name_means(row->name, MEANS_LIBUV_WAIT))
        return "The event loop waits here, for a timer or for I/O. zprof cannot see which of your calls asked for it.";
    if (how == HOWS && !*chain)
        return no_text;
    words = *chain ? arena_format(arena, "%s %s%s", chain, verbs[how], is_command ? "" : " here")
                   : arena_format(arena, "It %s", verbs[how]);
    if (*row->callee && how != HOW_SLEEPING && how != HOW_COMPILING)
        words = arena_format(arena, "%s, mostly in %s", words,
                             arena_take(arena, name_fitted(row->callee, NAME_WIDTH, CUT_END)));
    /* A closure's name says little, and an OpenMP loop's body has that of its caller. */
    if (*row->caller && *row->caller != '<' && !strchr(row->caller, '{') && strcmp(row->caller, row->name) != 0)
        words = arena_format(arena, "%s. Called by %s", words,
                             arena_take(arena, name_fitted(row->caller, NAME_WIDTH, CUT_END)));
    return arena_format(arena, "%s.", words);
}

/* Only what is not retired was replayed for it, so the rest is taken to be alike. */
static double saving_of(const struct replayed_times *all, const struct replayed_times *retired, int replay)
{
    double replayed_ns = all->ns[FIX_NOTHING] - retired->ns[FIX_NOTHING];
    return replayed_ns > 0 ? times_saving(all, replay) * all->ns[FIX_NOTHING] / replayed_ns : 0;
}

static void describe(const struct finding_context *context, cause_id id)
{
    static const char kinds[][9] = {"function", "zone", "kernel", "call", "command"};
    static const char hows[HOWS][13] = {"computing", "system_calls", "page_faults", "compiling",
                                        "sleeping",  "io",           "gpu",         "waiting"};
    const struct replay_totals *totals = context->totals;
    const struct cause *cause = &context->group->graph.causes.all.items[id];
    struct charged charged = add_up(context, id);
    /* In a short trace, a kernel may run as often before the steady state as in it. */
    bool recurs = cause->kind == CAUSE_KERNEL && charged.phase_ns[PHASE_STEADY] > 0;
    enum phase phase = recurs ? PHASE_STEADY : phase_of(totals, &charged);
    double saving_ns = saving_of(&totals->sums.whole, &totals->retired.whole, cause->replay);
    double steady_ns = saving_of(&totals->sums.phases[PHASE_STEADY].length,
                                 &totals->retired.phases[PHASE_STEADY].length, cause->replay);
    /* Slow set-up in CUDA or in another profiler is for the findings, which know what to do about it. */
    bool is_code = cause->kind == CAUSE_FUNCTION || cause->kind == CAUSE_COMMAND;
    if (!is_code && phase != PHASE_STEADY && totals_length(totals, PHASE_STEADY) > 0)
        return;
    saving_ns = is_code || phase != PHASE_STEADY ? saving_ns : steady_ns;
    /* Starting CUDA can take far longer than a short test of the kernels. */
    double length_ns = cause->kind == CAUSE_KERNEL && phase == PHASE_STEADY ? totals_length(totals, PHASE_STEADY)
                                                                            : totals->sums.whole.ns[FIX_NOTHING];
    if (!charged.heaviest || saving_ns < LEAST_CAUSE_SHARE * length_ns)
        return;
    struct report_cause *row = list_add_new(context->arena, &context->data->causes, report_cause);
    const struct replay_totals *owner = context->group->ranks.items[charged.heaviest->key.owner];
    const struct cause_part *line = causes_main_part(&context->group->graph.causes, id, DETAIL_LINE);
    enum cause_how how = how_of(cause);
    row->name = arena_text(context->arena, cause->name);
    row->kind = kinds[cause->kind];
    row->file = cause->file ? arena_text(context->arena, cause->file) : no_text;
    row->line = line && line->line ? line->line : measured(cause->line, cause->line);
    row->pid = owner->pid;
    row->rank = measured(owner->rank >= 0, owner->rank);
    row->how = how == HOWS ? no_text : hows[how];
    row->callee = main_text(context, id, DETAIL_CALLEE);
    row->caller = main_text(context, id, DETAIL_CALLER);
    row->path_ns = charged.ns;
    row->saving_ns = round(saving_ns);
    row->phase = phase == PHASE_STEADY ? "steady" : phase == PHASE_END ? "end" : "startup";
    row->saving_share = fmin(phase == PHASE_STEADY ? steady_ns / totals_length(totals, PHASE_STEADY)
                                                   : saving_ns / totals->sums.whole.ns[FIX_NOTHING],
                             1);
    if (phase == PHASE_STEADY && context_steady(context)->frames)
        row->frame_saving_ns = round(context_per_frame(context, steady_ns));
    row->fixes = 0;
    chains_describe(context, cause, charged.heaviest->thread ?: owner->lead_key, &row->through);
    if (cause->kind == CAUSE_KERNEL)
        kernel_advise(context, charged.heaviest, row);
    else
        row->message = word_how(context->arena, row, how);
    if (cause->hides_calls)
        row->message = arena_format(context->arena, "%s " NUMBA_ADVICE, row->message);
    for (enum fix fix = 0; (cause->kind == CAUSE_KERNEL || cause->kind == CAUSE_CALL) && fix < FIXES; fix++)
        row->fixes += charged.fixed_ns[fix] >= FIXED_PART * charged.ns ? (double)((fix_set)1 << fix) : 0;
}

void causes_describe(const struct finding_context *context)
{
    const struct causes *causes = &context->group->graph.causes;
    if (isnan(context_saving(context, PHASE_STEADY, FIX_NOTHING)))
        return;
    for (cause_id id = 1; id < causes->all.count; id++) {
        if (causes->all.items[id].replay)
            describe(context, id);
    }
    report_cause_list *all = &context->data->causes;
    size_t kept = 0;
    list_each (cause, all) {
        if (!(context->data->run.warmup_frames > 0) || strcmp(cause->phase, "startup") != 0) /* the user left it out */
            all->items[kept++] = cause;
    }
    all->count = kept;
    list_sort(all, saving_ns);
}
