/* Keeps what says how each run went, and whether the two sides are alike in that. */
#include "sinks/compare/comparison.h"

#include "core/records.h"
#include "core/zone_names.h"
#include "sinks/compare/causes.h"
#include "sinks/compare/change.h"

#include <strings.h>

static text_list copy_texts(struct arena *arena, const text_list *texts)
{
    text_list copy = {0};
    list_each (text, texts)
        list_add(arena, &copy, arena_text(arena, text));
    return copy;
}

#define SERVERS_IDLE_SHARE 0.2

/* Steps may be found in one run and not in the next, so such a run is compared as a whole. */
static struct report_data without_found_frames(const struct report_data *report)
{
    struct report_data whole = *report;
    if (strcmp(report->frames.source, FRAMES_FOUND) != 0)
        return whole;
    struct report_frames *frames = &whole.frames;
    struct report_spread *spread = &frames->per_frame.total_ns;
    frames->source = "run";
    frames->name = no_text;
    frames->count = frames->per_frame.frames = spread->n = 1;
    frames->time.std_ns = 0;
    frames->time.total_ns = spread->p10 = spread->p50 = spread->p75 = spread->p95 = spread->mean =
        report->run.duration_ns;
    return whole;
}

void comparison_add_run(struct comparison *comparison, enum side side, const struct report_data *given,
                        const char *place)
{
    struct arena *arena = comparison->arena;
    struct report_data whole = without_found_frames(given), *report = &whole;
    struct run *run = array_push(&comparison->runs[side]);
    *run =
        (struct run){.place = place,
                     .frame_source = arena_text(arena, report->frames.source),
                     .frame_name = arena_format(arena, "%s", report->frames.name),
                     .bound_by = arena_text(arena, report->summary.bound_by),
                     .gpu = arena_text(arena, report->run.gpu),
                     .gpu_gap = arena_text(arena, report->run.gpu_gap),
                     .hardware[GPU_MODELS] = copy_texts(arena, &report->run.hardware.gpus),
                     .notes = copy_texts(arena, &report->run.notes),
                     .begin_ns = report->run.begin_ns,
                     .duration_ns = amount(report->run.duration_ns),
                     .frames = amount(report->frames.count),
                     .rate_hz = amount(report->sampling.rate_hz),
                     .idle_ns = amount(report->summary.idle_ns),
                     .idle_in = arena_text(arena, report->summary.idle_in),
                     .has_own_times = true,
                     .main_thread = report->sampling.main_thread,
                     .processes = report->processes.count,
                     .has_events = report_data_has_zones_of_work(report) || report->kernels.count || report->api.count,
                     .has_adopted_frames = zone_name_is_chosen(OPTIMIZER_STEP_PATTERN, report->frames.name) &&
                                           !(report->run.warmup_frames > 0),
                     .has_gpu_data = strcmp(report->run.gpu, GPU_OK) == 0,
                     .has_locked_clocks = report_data_has_locked_clocks(report)};
    if (*report->run.hardware.cpu)
        list_add(arena, &run->hardware[CPU_MODEL], arena_text(arena, report->run.hardware.cpu));
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        run->losses[loss] = amount(*row_number(report_events_type(), &report->run.events, loss_keys[loss]));
    list_each (process, &report->processes) {
        run->was_killed |= strcmp(process->own.ending, "exited") != 0;
        if (!run->damage && *process->own.damage)
            run->damage = arena_text(arena, process->own.damage);
    }
    list_each (process, &report->observed)
        run->duration_ns = fmax(run->duration_ns, process->duration_ns);
    subjects_gather(comparison, run, report);
}

static int compare_starts(const void *left, const void *right)
{
    const struct run *a = left, *b = right;
    return COMPARE(a->begin_ns, b->begin_ns);
}

/* Whether each side's run N began before either's run N + 1. */
static bool is_interleaved(const struct comparison *comparison)
{
    const struct run *old = comparison->runs[BASELINE].items, *new = comparison->runs[CURRENT].items;
    size_t pairs = comparison->runs[BASELINE].count;
    bool alternates = pairs >= FEWEST_PAIRS && pairs == comparison->runs[CURRENT].count;
    for (size_t pair = 1; alternates && pair < pairs; pair++)
        alternates = MAX(old[pair - 1].begin_ns, new[pair - 1].begin_ns) < MIN(old[pair].begin_ns, new[pair].begin_ns);
    return alternates;
}

/* A server's run lasts for as long as it is left on, and one of many runs lasts longer whenever the machine is busy. */
static enum yardstick choose_yardstick(const struct comparison *comparison)
{
    bool are_servers = true;
    each_run(run, comparison)
    {
        are_servers &= run->idle_ns > SERVERS_IDLE_SHARE * run->duration_ns;
    }
    if (!comparison->has_programs || comparison_has_frames(comparison))
        return WALL_CLOCK;
    if (comparison->shared_a_core)
        return CPU_CLOCK;
    return are_servers || comparison->runs[CURRENT].count >= FEWEST_RUNS ? BUSY_CLOCK : WALL_CLOCK;
}

void comparison_settle(struct comparison *comparison)
{
    for (enum side side = 0; side < SIDES; side++)
        array_sort(&comparison->runs[side], compare_starts);
    comparison->is_interleaved = is_interleaved(comparison);
    subjects_settle(comparison);
    comparison->has_programs = comparison->has_own_times = true;
    each_run(run, comparison)
    {
        comparison->has_programs &= measure_in(run, program_of(comparison)) != NULL;
        comparison->has_own_times &= run->has_own_times;
    }
    comparison->yardstick = choose_yardstick(comparison);
    comparison->explains_by_medians = false;
    causes_choose_statistic(comparison);
}

static bool have_like_frames(const struct run *one, const struct run *other)
{
    return strcmp(one->frame_source, other->frame_source) == 0 &&
           (strcmp(one->frame_source, "frame") != 0 || strcasecmp(one->frame_name, other->frame_name) == 0);
}

static const char *describe_frames(struct arena *arena, const struct run *run)
{
    if (run_is_one_frame(run))
        return arena_format(arena, "%s is one frame", run->place);
    return arena_format(arena, "%s has frames of \"%s\"", run->place,
                        *run->frame_name ? run->frame_name : run->frame_source);
}

const char *comparison_frames_fault(const struct comparison *comparison)
{
    struct arena *arena = comparison->arena;
    const struct run *first = comparison->runs[CURRENT].items;
    each_run(run, comparison)
    {
        if (run->has_events && !measure_in(run, frame_of(comparison))->is_framed)
            return arena_format(arena, "%s has no whole frame after its warm-up.", run->place);
        if (!have_like_frames(run, first))
            return arena_format(arena, "%s, but %s.", describe_frames(arena, run), describe_frames(arena, first));
    }
    return NULL;
}

const char *comparison_clocks_fault(const struct comparison *comparison)
{
    const struct run *with = NULL, *without = NULL;
    each_run(run, comparison)
    {
        *(run->has_locked_clocks ? &with : &without) = run;
    }
    if (!with || !without)
        return NULL;
    return arena_format(comparison->arena, "%s had hardware counters, which lock the GPU's clocks, and %s had none",
                        with->place, without->place);
}

void comparison_free(struct comparison *comparison)
{
    for (enum side side = 0; side < SIDES; side++) {
        array_each (run, &comparison->runs[side])
            array_free(&run->measures);
        array_free(&comparison->runs[side]);
    }
    map_free(&comparison->by_key);
    arena_free(comparison->arena);
}
