#include "sinks/compare/diff.h"

#include "sinks/compare/causes.h"
#include "sinks/text/wording.h"

#define LONGEST_LIST 1000
#define TELLING_SHARE 0.25

#define add_note(diff, ...) list_add((diff)->arena, &(diff)->notes, arena_format((diff)->arena, __VA_ARGS__))

static struct diff_change *describe_cause(const struct comparison *comparison, const struct cause *cause)
{
    static const char kinds[SUBJECT_KINDS][10] = {
        [ZONE] = "zone", [KERNEL] = "kernel", [CUDA_CALL] = "call", [FUNCTION] = "function", [WAIT] = "function"};
    const struct subject *subject = cause->subject;
    struct diff_change *change = row_new(comparison->arena, diff_change);
    change->kind = kinds[subject->kind];
    change->name = subject->name;
    change->before_ns = round(cause->before);
    change->after_ns = round(cause->after);
    change->rest = cause->is_rest;
    change->waits = cause->waits;
    if (subject->kind == ZONE) {
        const struct subject *function =
            cause->waits ? NULL : function_behind(comparison, subject, cause->is_rest ? SELF_TIME : TIME);
        change->function = function ? function->name : no_text;
        change->path = subject_path(comparison->arena, subject);
    }
    if (subject->kind <= CUDA_CALL) {
        change->before_calls = subject_amount(comparison, subject, BASELINE, CALLS);
        change->after_calls = subject_amount(comparison, subject, CURRENT, CALLS);
    }
    return change;
}

/* Frees the causes. */
static diff_change_list describe_causes(const struct comparison *comparison, cause_list causes)
{
    diff_change_list changes = {0};
    for (size_t index = 0; index < MIN(causes.count, LONGEST_LIST); index++)
        list_add(comparison->arena, &changes, describe_cause(comparison, &causes.items[index]));
    array_free(&causes);
    return changes;
}

static struct diff_frame describe_frame(const struct comparison *comparison)
{
    static const char clocks[][5] = {"wall", "busy", "cpu"};
    const struct subject *frame = frame_of(comparison);
    bool has_frames = comparison_has_frames(comparison);
    bool knows_noise = has_frames || comparison->runs[BASELINE].count + comparison->runs[CURRENT].count > SIDES;
    return (struct diff_frame){.exists = true,
                               .before_ns = round(subject_amount(comparison, frame, BASELINE, TIME)),
                               .after_ns = round(subject_amount(comparison, frame, CURRENT, TIME)),
                               .statistic = comparison->explains_by_medians ? "median" : "mean",
                               .clock = clocks[comparison->yardstick],
                               .name = has_frames ? comparison->runs[CURRENT].items->frame_name : no_text,
                               .beyond_noise = measured(knows_noise, change_is_clear(comparison, frame))};
}

static struct diff_side describe_side(const struct comparison *comparison, enum side side)
{
    const struct run *run = comparison->runs[side].items;
    const struct subject *frame = frame_of(comparison);
    return (struct diff_side){.exists = true,
                              .runs = (double)comparison->runs[side].count,
                              .frames = run->frames,
                              .gpu_ns = round(subject_amount(comparison, frame, side, GPU_TIME)),
                              .bound_by = run->bound_by,
                              .launches = subject_count(comparison, frame, run, LAUNCHES),
                              .syncs = subject_count(comparison, frame, run, SYNCS),
                              .copies = subject_count(comparison, frame, run, COPIES),
                              .copy_bytes = subject_count(comparison, frame, run, COPY_BYTES),
                              .allocations = subject_count(comparison, frame, run, ALLOCATIONS),
                              .peak_bytes = total_in(run, program_of(comparison), PEAK_MEMORY),
                              .growth_per_frame_bytes = total_in(run, program_of(comparison), MEMORY_GROWTH)};
}

static void note_unlike_sides(struct diff_data *diff, const struct comparison *comparison)
{
    const struct run *old = comparison->runs[BASELINE].items, *new = comparison->runs[CURRENT].items;
    if (old->has_gpu_data != new->has_gpu_data)
        add_note(diff, "Only one side has GPU data, so kernels are not compared.");
    if ((old->rate_hz > 0) != (new->rate_hz > 0))
        add_note(diff, "Only one side was sampled, so functions are not compared.");
    for (enum hardware kind = 0; kind < HARDWARE_KINDS; kind++) {
        const char *before = list_first(&old->hardware[kind]), *after = list_first(&new->hardware[kind]);
        if (before && after && strcmp(before, after) != 0)
            diff->other_hardware = arena_format(diff->arena, "%s%sThe hardware differs: %s before, and %s after.",
                                                diff->other_hardware, *diff->other_hardware ? " " : "", before, after);
    }
    if (*diff->other_hardware)
        list_add(diff->arena, &diff->notes, diff->other_hardware);
    const char *fault = comparison_clocks_fault(comparison);
    if (fault) /* It names files, whose names need not be UTF-8. */
        add_note(diff, "Times may differ for this alone: %s.", arena_take(diff->arena, name_for_terminal(fault)));
}

static void note_queueing(struct diff_data *diff, const struct comparison *comparison)
{
    double queued = change_in_main_thread(comparison, QUEUED_TIME);
    double change = diff->frame.after_ns - diff->frame.before_ns;
    if (!comparison->is_interleaved && comparison->yardstick == WALL_CLOCK && change != 0 &&
        queued / change > TELLING_SHARE)
        add_note(diff, "%s, the main thread waited %s%s longer for a free core: the machine may have been busier.",
                 queued > 0 ? "After" : "Before", scaled_time(fabs(queued)).text,
                 comparison_has_frames(comparison) ? " a frame" : "");
}

static void note_losses(struct diff_data *diff, const struct comparison *comparison)
{
    bool has_losses = false, has_failures = false;
    each_run(run, comparison)
    {
        for (int loss = 0; loss < LOSS_KINDS; loss++)
            has_losses |= run->losses[loss] > 0;
        list_each (subject, &comparison->subjects)
            has_failures |= subject->kind == KERNEL && total_in(run, subject, FAILURES) > 0;
    }
    if (has_losses)
        add_note(diff, "A run lost events, so some of its figures are too low; its report says which.");
    if (has_failures)
        add_note(diff, "Launches failed in a run, so some of its work was not done; its report says which.");
}

const struct diff_data *diff_describe(const struct comparison *comparison)
{
    struct diff_data *diff = row_new(comparison->arena, diff_data);
    diff->format = DIFF_FORMAT;
    diff->version = DIFF_VERSION;
    diff->frame = describe_frame(comparison);
    diff->before = describe_side(comparison, BASELINE);
    diff->after = describe_side(comparison, CURRENT);
    cause_list causes = causes_find(comparison, true);
    diff->unexplained_ns = round(causes_unexplained(comparison, &causes));
    diff->changes = describe_causes(comparison, causes);
    diff->outside_frames = describe_causes(comparison, causes_find(comparison, false));
    diff->appeared = describe_causes(comparison, causes_only_in(comparison, CURRENT));
    diff->vanished = describe_causes(comparison, causes_only_in(comparison, BASELINE));
    note_unlike_sides(diff, comparison);
    note_queueing(diff, comparison);
    note_losses(diff, comparison);
    return diff;
}
