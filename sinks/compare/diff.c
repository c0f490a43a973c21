#include "sinks/compare/diff.h"

#include "core/format.h"
#include "core/records.h"
#include "sinks/compare/causes.h"
#include "sinks/text/wording.h"

#define DIFF_FORMAT "zprof-diff"
#define DIFF_VERSION 1
#define LONGEST_LIST 1000
#define TELLING_SHARE 0.25

static json_t *whole_number(double value)
{
    return isnan(value) ? json_null() : json_integer(llround(fmin(value, 0x1p62)));
}

static json_t *describe_cause(const struct comparison *comparison, const struct cause *cause)
{
    static const char kinds[SUBJECT_KINDS][10] = {
        [ZONE] = "zone", [KERNEL] = "kernel", [CUDA_CALL] = "call", [FUNCTION] = "function", [WAIT] = "function"};
    const struct subject *subject = cause->subject;
    bool is_work = subject->kind == ZONE && !cause->waits;
    const struct subject *function =
        is_work ? function_behind(comparison, subject, cause->is_rest ? SELF_TIME : TIME) : NULL;
    json_t *change = json_pack("{ss ss so so so sb sb ss?}", "kind", kinds[subject->kind], "name", subject->name,
                               "path", subject->kind == ZONE ? subject_path(subject) : json_array(), "before_ns",
                               whole_number(cause->before), "after_ns", whole_number(cause->after), "rest",
                               cause->is_rest, "waits", cause->waits, "function", function ? function->name : NULL);
    for (enum side side = 0; side < SIDES; side++) {
        double calls = subject->kind <= CUDA_CALL ? subject_amount(comparison, subject, side, CALLS) : NAN;
        json_object_set_new(change, side == BASELINE ? "before_calls" : "after_calls",
                            isnan(calls) ? json_null() : json_real(calls));
    }
    return change;
}

/* Frees the list. */
static json_t *describe_causes(const struct comparison *comparison, cause_list causes)
{
    json_t *list = json_array();
    for (size_t index = 0; index < MIN(causes.count, LONGEST_LIST); index++)
        json_array_append_new(list, describe_cause(comparison, &causes.items[index]));
    array_free(&causes);
    return list;
}

static bool is_only_in(const struct comparison *comparison, const struct subject *subject, enum side side)
{
    return subject && subject_presence(comparison, subject, side) && !subject_presence(comparison, subject, !side);
}

static int compare_sizes(const void *left, const void *right)
{
    const struct cause *a = left, *b = right;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a->subject->index, b->subject->index);
}

/* A zone stands for those inside it. Sampling misses functions by chance, so those are not listed. */
static cause_list find_only_in(const struct comparison *comparison, enum side side)
{
    cause_list found = {0};
    array_each (each, &comparison->subjects) {
        const struct subject *subject = *each;
        if (subject->kind > CUDA_CALL || !is_only_in(comparison, subject, side) ||
            is_only_in(comparison, subject->parent, side))
            continue;
        struct cause cause = {subject, subject_amount(comparison, subject, BASELINE, TIME),
                              .after = subject_amount(comparison, subject, CURRENT, TIME)};
        cause.weight = cause.before + cause.after;
        if (!isnan(cause.weight) && subject->is_per_frame)
            *array_push(&found) = cause;
    }
    array_sort(&found, compare_sizes);
    return found;
}

static json_t *describe_frame(const struct comparison *comparison)
{
    const struct subject *frame = frame_of(comparison);
    const json_t *frames = part_of(comparison->runs[CURRENT].items, "frames");
    bool has_frames = comparison_has_frames(comparison);
    bool knows_noise = has_frames || comparison->runs[BASELINE].count + comparison->runs[CURRENT].count > SIDES;
    return json_pack("{so so ss ss? so}", "before_ns", whole_number(subject_amount(comparison, frame, BASELINE, TIME)),
                     "after_ns", whole_number(subject_amount(comparison, frame, CURRENT, TIME)), "statistic",
                     comparison->explains_by_medians ? "median" : "mean", "name",
                     has_frames ? field_text(frames, "name") : NULL, "beyond_noise",
                     knows_noise ? json_boolean(change_is_clear(comparison, frame)) : json_null());
}

static json_t *describe_side(const struct comparison *comparison, enum side side)
{
    const struct run *run = comparison->runs[side].items;
    const struct subject *frame = frame_of(comparison);
    json_t *facts = json_pack("{sI so so sO?}", "runs", (json_int_t)comparison->runs[side].count, "frames",
                              whole_number(field_number(part_of(run, "frames"), "count")), "gpu_ns",
                              whole_number(subject_amount(comparison, frame, side, GPU_TIME)), "bound_by",
                              json_object_get(part_of(run, "summary"), "bound_by"));
    for (enum figure figure = FIRST_COUNT; figure < CALLS; figure++)
        json_object_set_new(facts, figure_names[figure].in_report,
                            whole_number(subject_count(comparison, frame, run, figure)));
    return facts;
}

static void add_note(json_t *notes, bool holds, const char *text)
{
    if (holds)
        json_array_append_new(notes, json_string(text));
}

/* Of several GPUs, the first. NULL if the run names none. */
static const char *hardware_of(const json_t *facts, const char *key)
{
    const json_t *model = json_object_get(json_object_get(facts, "hardware"), key);
    return json_string_value(json_is_array(model) ? json_array_get(model, 0) : model);
}

static void note_hardware(json_t *notes, const json_t *old_facts, const json_t *new_facts, const char *key)
{
    const char *old = hardware_of(old_facts, key), *new = hardware_of(new_facts, key);
    if (old && new &&strcmp(old, new) != 0)
        json_array_append_new(notes, json_sprintf("The hardware differs: %s before, and %s after.", old, new));
}

static void note_clocks(json_t *notes, const struct comparison *comparison)
{
    char *fault = comparison_clocks_fault(comparison);
    if (fault)
        json_array_append_new(notes, words_taken(text_format("Times may differ for this alone: %s.", fault)));
    free(fault);
}

static void note_queueing(json_t *notes, const struct comparison *comparison)
{
    const struct subject *frame = frame_of(comparison);
    double queued = change_in_main_thread(comparison, "runnable_ns"),
           before = subject_amount(comparison, frame, BASELINE, TIME);
    double change = subject_amount(comparison, frame, CURRENT, TIME) - before;
    if (!comparison->is_interleaved && change != 0 && queued / change > TELLING_SHARE)
        json_array_append_new(
            notes,
            json_sprintf("%s, the main thread waited %s%s longer for a free core: the machine may have been busier.",
                         queued > 0 ? "After" : "Before", scaled_time(fabs(queued)).text,
                         comparison_has_frames(comparison) ? " a frame" : ""));
}

static json_t *describe_limits(const struct comparison *comparison)
{
    const struct run *old = comparison->runs[BASELINE].items, *new = comparison->runs[CURRENT].items;
    const json_t *old_facts = part_of(old, "run"), *new_facts = part_of(new, "run");
    bool has_losses = false, has_failures = false;
    each_run(run, comparison)
    {
        for (int loss = 0; loss < LOSS_KINDS; loss++)
            has_losses |= field_amount(part_of(run, "run"), loss_keys[loss]) > 0;
        array_each (subject, &comparison->subjects)
            has_failures |= total_in(run, *subject, FAILURES) > 0 && (*subject)->kind == KERNEL;
    }
    json_t *notes = json_array();
    add_note(notes, !strcmp(field_text(old_facts, "gpu"), GPU_OK) != !strcmp(field_text(new_facts, "gpu"), GPU_OK),
             "Only one side has GPU data, so kernels are not compared.");
    add_note(notes, (field_amount(old->report, "rate_hz") > 0) != (field_amount(new->report, "rate_hz") > 0),
             "Only one side was sampled, so functions are not compared.");
    note_hardware(notes, old_facts, new_facts, "cpu");
    note_hardware(notes, old_facts, new_facts, "gpus");
    note_clocks(notes, comparison);
    note_queueing(notes, comparison);
    add_note(notes, has_losses, "A run lost events, so some of its figures are too low; its report says which.");
    add_note(notes, has_failures, "Launches failed in a run, so some of its work was not done; its report says which.");
    return notes;
}

json_t *diff_describe(const struct comparison *comparison)
{
    return memory_checked(json_pack(
        "{ss si so so so so so so so so}", "format", DIFF_FORMAT, "version", DIFF_VERSION, "frame",
        describe_frame(comparison), "before", describe_side(comparison, BASELINE), "after",
        describe_side(comparison, CURRENT), "changes", describe_causes(comparison, causes_find(comparison, true)),
        "outside_frames", describe_causes(comparison, causes_find(comparison, false)), "appeared",
        describe_causes(comparison, find_only_in(comparison, CURRENT)), "vanished",
        describe_causes(comparison, find_only_in(comparison, BASELINE)), "notes", describe_limits(comparison)));
}
