/* Whether the runs can be compared at all, and what the reader should know before trusting the result. */
#include "sinks/compare/check.h"

static const struct run *first_run(const struct check *check)
{
    return check->compared.runs[CURRENT].items;
}

static void report_loss(struct check *check, const char *loss)
{
    if (check->allows_losses)
        check_warn(check, "%s.", loss);
    else
        check_obstruct(check, "%s. Record again, or pass --allow-dropped.", loss);
}

/* Each kind of fault is told once, of the first run that has it. */
static void examine_losses(struct check *check)
{
    const unsigned loses_events = BIT(LOSS_DROPPED) | BIT(LOSS_GPU_DROPPED) | BIT(LOSS_GPU_BAD_TIMES) |
                                  BIT(LOSS_GPU_MISSING) | BIT(LOSS_TOO_DEEP);
    unsigned told = 0;
    bool told_of_gap = false, told_of_damage = false, told_of_ending = false;
    each_run(run, &check->compared)
    {
        for (int loss = 0; loss < LOSS_KINDS; loss++) {
            double count = run->losses[loss];
            if (count == 0 || told & BIT(loss))
                continue;
            told |= BIT(loss);
            if (loses_events & BIT(loss))
                report_loss(check, check_format(check, "%s lost events (%s: %.0f), so its figures are too low",
                                                run->place, loss_keys[loss], count));
            else
                check_warn(check, "%s may have time under the wrong zones (%s: %.0f).", run->place, loss_keys[loss],
                           count);
        }
        if (!told_of_gap && (told_of_gap = *run->gpu_gap))
            report_loss(check, check_format(check, "%s has a gap in its GPU data: %s", run->place, run->gpu_gap));
        if (!told_of_damage && (told_of_damage = run->damage))
            report_loss(check, check_format(check, "%s comes from a damaged recording: %s", run->place, run->damage));
        if (!told_of_ending && (told_of_ending = run->was_killed))
            check_warn(check, "%s has a process that was killed or still ran.", run->place);
    }
}

static bool examine_frames(struct check *check)
{
    const struct run *first = first_run(check);
    check->compares_totals = true;
    each_run(run, &check->compared)
    {
        if (!(run->rate_hz > 0) && (!run->has_events || check->compared.shared_a_core)) {
            check_obstruct(check, "%s has no %ssamples.", run->place,
                           run->has_events ? "" : "zones, kernels, CUDA calls or ");
            return false;
        }
        if (!run->has_events && !check->compared.has_programs) {
            check_obstruct(check, "%s has only samples, but not every run was sampled.", run->place);
            return false;
        }
        check->compares_totals &= run->frames == first->frames;
    }
    const char *fault = comparison_frames_fault(&check->compared);
    if (fault) {
        check_obstruct(check, "%s", fault);
        return false;
    }
    bool has_totals = false;
    list_each (subject, &check->compared.subjects)
        has_totals |= subject->kind == ZONE && !subject->is_per_frame;
    if (has_totals && !check->compares_totals && check->compared.runs[BASELINE].count)
        check_warn(check, "The runs differ in their number of frames, so zones outside the frames are not compared.");
    return true;
}

static bool uses_cuda(const struct check *check, const struct run *run)
{
    list_each (subject, &check->compared.subjects) {
        if (subject->kind == KERNEL || subject->kind == CUDA_CALL)
            return true;
    }
    return !(run->rate_hz > 0) && strcmp(run->gpu, GPU_NOT_USED) != 0;
}

static bool examine_gpu_data(struct check *check)
{
    const struct run *with_data = NULL, *without_data = NULL, *with_calls = NULL, *without_calls = NULL;
    each_run(run, &check->compared)
    {
        *(run->has_gpu_data ? &with_data : &without_data) = run;
        *(isnan(total_in(run, frame_of(&check->compared), LAUNCHES)) ? &without_calls : &with_calls) = run;
    }
    const char *cause = without_data ? without_data->gpu : NULL;
    if (with_data && without_data)
        check_obstruct(check, "%s has GPU data, but %s has none: %s.", with_data->place, without_data->place, cause);
    else if (with_calls && without_calls)
        check_obstruct(check, "%s has counts of CUDA calls, but %s has none.", with_calls->place, without_calls->place);
    else if (without_data && uses_cuda(check, without_data))
        check_warn(check, "No run has GPU data, so no GPU time%s is checked: %s.",
                   with_calls ? "" : " or count of CUDA calls", cause);
    return !(with_data && without_data) && !(with_calls && without_calls);
}

static const char *quote_models(struct check *check, const text_list *models)
{
    const char *text = "";
    list_each (model, models)
        text = check_format(check, "%s%s\"%s\"", text, *text ? ", " : "", model);
    return text;
}

/* Hardware that a run does not name, as in another tool's trace, is taken to be the same. */
static void examine_hardware(struct check *check, enum hardware kind)
{
    const struct run *known = NULL;
    each_run(run, &check->compared)
    {
        const text_list *own = &run->hardware[kind];
        if (known && own->count && check->compares_times &&
            hash_texts(own, 0) != hash_texts(&known->hardware[kind], 0)) {
            check_warn(check, "The hardware differs, so only counts are compared: %s ran on %s, and %s on %s.",
                       known->place, quote_models(check, &known->hardware[kind]), run->place, quote_models(check, own));
            check->compares_times = false;
        }
        known = own->count ? run : known;
    }
}

static void examine_clocks(struct check *check)
{
    const char *fault = check->compares_times ? comparison_clocks_fault(&check->compared) : NULL;
    if (fault)
        check_warn(check, "Only counts are compared: %s. Record both with the same --counters.", fault);
    check->compares_times &= !fault;
}

static void examine_noise(struct check *check)
{
    size_t fewest_runs = MIN(check->compared.runs[BASELINE].count, check->compared.runs[CURRENT].count);
    if (fewest_runs < FEWEST_RUNS && first_run(check)->frames < FEWEST_FRAMES)
        check_warn(check,
                   "With so few frames and runs the noise is unknown, and a time may have to grow by %.0f%% to fail. "
                   "Repeat the runs (zprof run --repeat), or mark frames (ZPROF_ROOT, ZPROF_FRAME).",
                   100 * UNKNOWN_NOISE);
}

bool conditions_examine(struct check *check)
{
    examine_losses(check);
    failures_examine(check);
    list_each (note, &first_run(check)->notes)
        check_warn(check, "%s: %s", first_run(check)->place, note);
    if (!examine_frames(check) || !examine_gpu_data(check))
        return false;
    check->compares_times = check->compared.runs[BASELINE].count;
    examine_hardware(check, CPU_MODEL);
    examine_hardware(check, GPU_MODELS);
    examine_clocks(check);
    if (check->compares_times)
        examine_noise(check);
    return true;
}
