/* Whether the runs can be compared at all, and what the reader should know before trusting the result. */
#include "sinks/compare/check.h"

#include "core/format.h"
#include "core/records.h"

static const struct run *first_run(const struct check *check)
{
    return check->compared.runs[CURRENT].items;
}

static bool was_killed(const struct run *run)
{
    field_each (process, run->report, "processes") {
        if (strcmp(field_text(process, "ending"), "exited") != 0)
            return true;
    }
    return false;
}

static const char *damage_of(const struct run *run)
{
    field_each (process, run->report, "processes") {
        if (*field_text(process, "damage"))
            return field_text(process, "damage");
    }
    return NULL;
}

/* Takes the text. */
static void report_loss(struct check *check, char *loss)
{
    if (check->allows_losses)
        check_warn(check, "%s.", loss);
    else
        check_obstruct(check, "%s. Record again, or pass --allow-dropped.", loss);
    free(loss);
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
            double count = field_amount(part_of(run, "run"), loss_keys[loss]);
            if (count == 0 || told & BIT(loss))
                continue;
            told |= BIT(loss);
            if (loses_events & BIT(loss))
                report_loss(check, text_format("%s lost events (%s: %.0f), so its figures are too low", run->place,
                                               loss_keys[loss], count));
            else
                check_warn(check, "%s may have time under the wrong zones (%s: %.0f).", run->place, loss_keys[loss],
                           count);
        }
        const char *gap = field_text(part_of(run, "run"), "gpu_gap");
        if (!told_of_gap && (told_of_gap = *gap))
            report_loss(check, text_format("%s has a gap in its GPU data: %s", run->place, gap));
        if (!told_of_damage && (told_of_damage = damage_of(run)))
            report_loss(check, text_format("%s comes from a damaged recording: %s", run->place, damage_of(run)));
        if (!told_of_ending && (told_of_ending = was_killed(run)))
            check_warn(check, "%s has a process that was killed or still ran.", run->place);
    }
}

static bool examine_frames(struct check *check)
{
    const struct run *first = first_run(check);
    check->compares_totals = true;
    each_run(run, &check->compared)
    {
        if (!run->has_events) {
            check_obstruct(check, "%s has no zones, kernels or CUDA calls.", run->place);
            return false;
        }
        check->compares_totals &=
            field_amount(part_of(run, "frames"), "count") == field_amount(part_of(first, "frames"), "count");
    }
    char *fault = comparison_frames_fault(&check->compared);
    if (fault) {
        *array_push(&check->obstacles) = fault;
        return false;
    }
    bool has_totals = false;
    array_each (subject, &check->compared.subjects)
        has_totals |= (*subject)->kind == ZONE && !(*subject)->is_per_frame;
    if (has_totals && !check->compares_totals && check->compared.runs[BASELINE].count)
        check_warn(check, "The runs differ in their number of frames, so zones outside the frames are not compared.");
    return true;
}

static bool examine_gpu_data(struct check *check)
{
    const struct run *with_data = NULL, *without_data = NULL, *with_calls = NULL, *without_calls = NULL;
    each_run(run, &check->compared)
    {
        *(strcmp(field_text(part_of(run, "run"), "gpu"), GPU_OK) == 0 ? &with_data : &without_data) = run;
        *(isnan(field_number(part_of(run, "frames"), "launches")) ? &without_calls : &with_calls) = run;
    }
    const char *cause = without_data ? field_text(part_of(without_data, "run"), "gpu") : NULL;
    if (with_data && without_data)
        check_obstruct(check, "%s has GPU data, but %s has none: %s.", with_data->place, without_data->place, cause);
    else if (with_calls && without_calls)
        check_obstruct(check, "%s has counts of CUDA calls, but %s has none.", with_calls->place, without_calls->place);
    else if (without_data)
        check_warn(check, "No run has GPU data, so no GPU time%s is checked: %s.",
                   with_calls ? "" : " or count of CUDA calls", cause);
    return !(with_data && without_data) && !(with_calls && without_calls);
}

/* Hardware that a run does not name, as in another tool's trace, is taken to be the same. */
static void examine_hardware(struct check *check, const char *part)
{
    const json_t *known = NULL;
    const char *known_in = NULL;
    each_run(run, &check->compared)
    {
        const json_t *own = json_object_get(json_object_get(part_of(run, "run"), "hardware"), part);
        if (!json_string_length(own) && !json_array_size(own))
            continue;
        if (known && check->compares_times && !json_equal(known, own)) {
            char *one = memory_checked(json_dumps(known, JSON_ENCODE_ANY));
            char *other = memory_checked(json_dumps(own, JSON_ENCODE_ANY));
            check_warn(check, "The hardware differs, so only counts are compared: %s ran on %s, and %s on %s.",
                       known_in, one, run->place, other);
            check->compares_times = false;
            free(one);
            free(other);
        }
        known = own;
        known_in = run->place;
    }
}

static void examine_clocks(struct check *check)
{
    char *fault = check->compares_times ? comparison_clocks_fault(&check->compared) : NULL;
    if (fault)
        check_warn(check, "Only counts are compared: %s. Record both with the same --counters.", fault);
    check->compares_times &= !fault;
    free(fault);
}

/* Reports gained their summary when ranges, and the zone that waits for autograd's thread, gained their GPU work. */
static void examine_versions(struct check *check)
{
    const struct run *old = check->compared.runs[BASELINE].items, *new = first_run(check);
    check->credits_differ =
        old && !json_is_object(part_of(old, "summary")) && json_is_object(part_of(new, "summary")) &&
        total_in(new, frame_of(&check->compared), LAUNCHES) + total_in(new, frame_of(&check->compared), COPIES) > 0;
    if (check->credits_differ)
        check_warn(
            check,
            "%s is from an older zprof, which credited less GPU work to some zones, so a zone's counts and GPU time "
            "fail only if the frame's rose too. Record the baseline again.",
            old->place);
}

static void examine_noise(struct check *check)
{
    size_t fewest_runs = MIN(check->compared.runs[BASELINE].count, check->compared.runs[CURRENT].count);
    if (fewest_runs < FEWEST_RUNS && field_amount(part_of(first_run(check), "frames"), "count") < FEWEST_FRAMES)
        check_warn(check,
                   "With so few frames and runs the noise is unknown, and a time may have to grow by %.0f%% to fail. "
                   "Mark frames (ZPROF_ROOT, ZPROF_FRAME) or repeat the runs (zprof run --repeat).",
                   100 * UNKNOWN_NOISE);
}

bool conditions_examine(struct check *check)
{
    examine_losses(check);
    failures_examine(check);
    field_each (note, part_of(first_run(check), "run"), "notes") {
        if (json_is_string(note))
            check_warn(check, "%s: %s", first_run(check)->place, json_string_value(note));
    }
    if (!examine_frames(check) || !examine_gpu_data(check))
        return false;
    check->compares_times = check->compared.runs[BASELINE].count;
    examine_versions(check);
    examine_hardware(check, "cpu");
    examine_hardware(check, "gpus");
    examine_clocks(check);
    if (check->compares_times)
        examine_noise(check);
    return true;
}
