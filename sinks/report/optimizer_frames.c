/* With nothing else to make frames, the steps of PyTorch's optimizers do. Their zones name only the class, so two
 * optimizers are told apart by the backward passes that lead up to their steps. */
#include "sinks/report/process_stats.h"

#include "core/meanings.h"
#include "core/read/zone_uses.h"
#include "core/settings.h"
#include "core/zone_names.h"

#define STEPS_COMPARED 256
/* Ten steps of a critic and one of a generator fit. What recurs more rarely, such as a penalty, ends no iteration. */
#define LONGEST_ITERATION 12
#define MISFIT_SHARE 0.15 /* of the steps, as when a gradient scaler skips some */

struct step {
    uint64_t tick;
    name_id name;
    uint64_t backward_calls, backward_hashes; /* since the step before */
};

enum { IS_KNOWN = 1, IS_STEP = 2, IS_BACKWARD = 4 };

struct steps {
    struct dictionary *dictionary;
    ARRAY(uint8_t) kinds;   /* by name */
    ARRAY(struct step) all; /* the earliest, in order */
    bool has_root;
};

static unsigned kind_of(struct steps *steps, name_id name)
{
    uint8_t *kind = array_at(&steps->kinds, name);
    if (unlikely(!*kind)) {
        const char *text = dictionary_text(steps->dictionary, name);
        *kind = IS_KNOWN | (name_means(text, MEANS_BACKWARD) ? IS_BACKWARD : 0) |
                (pattern_matches(OPTIMIZER_STEP_PATTERN, strlen(OPTIMIZER_STEP_PATTERN), text) ? IS_STEP : 0);
    }
    return *kind;
}

static size_t first_step_after(const struct steps *steps, uint64_t tick)
{
    size_t low = 0, high = steps->all.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (steps->all.items[middle].tick <= tick)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool note_step(void *context, struct zone_use use)
{
    struct steps *steps = context;
    if (steps->all.count == STEPS_COMPARED && use.tick > steps->all.items[STEPS_COMPARED - 1].tick)
        return false;
    steps->has_root |= use.is_root;
    size_t place = kind_of(steps, use.text) & IS_STEP ? first_step_after(steps, use.tick) : STEPS_COMPARED;
    if (place < STEPS_COMPARED) {
        if (steps->all.count < STEPS_COMPARED)
            (void)array_push(&steps->all);
        struct step *step = steps->all.items + place;
        memmove(step + 1, step, (steps->all.count - 1 - place) * sizeof *step);
        *step = (struct step){use.tick, .name = use.text};
    }
    return !steps->has_root;
}

/* With a GPU, these come on another thread. */
static bool note_backward(void *context, struct zone_use use)
{
    struct steps *steps = context;
    if (use.tick >= steps->all.items[steps->all.count - 1].tick)
        return false;
    if (kind_of(steps, use.text) & IS_BACKWARD) {
        struct step *step = &steps->all.items[first_step_after(steps, use.tick)];
        step->backward_calls++;
        step->backward_hashes += hash_bytes(&use.text, sizeof use.text, 0) >> 44;
    }
    return true;
}

/* By their mean hashes, so it does not matter over how many batches the gradients were accumulated. */
static bool are_alike(const struct step *one, const struct step *other)
{
    return one->name == other->name && !one->backward_calls == !other->backward_calls &&
           one->backward_hashes * other->backward_calls == other->backward_hashes * one->backward_calls;
}

/* The first step follows whatever the program did to warm up. */
static double share_of_misfits(const struct steps *steps, size_t period)
{
    size_t misfits = 0;
    for (size_t index = 1 + period; index < steps->all.count; index++)
        misfits += !are_alike(&steps->all.items[index], &steps->all.items[index - period]);
    return (double)misfits / (double)(steps->all.count - 1 - period);
}

/* After how many steps they repeat. Steps that differ at random fit no period much better than they fit 1. */
static size_t find_period(const struct steps *steps)
{
    size_t period = 1, count = steps->all.count;
    double least = count > 2 ? share_of_misfits(steps, 1) : 0;
    if (least * (double)count < 4)
        return 1;
    for (size_t longer = 2; longer <= LONGEST_ITERATION && 3 * longer <= count; longer++) {
        double share = share_of_misfits(steps, longer);
        if (share <= MISFIT_SHARE && share < least / 4) {
            period = longer;
            least = share;
        }
    }
    return period;
}

/* How many steps of the class `name` an iteration has. */
static uint64_t steps_per_iteration(const struct steps *steps, name_id name)
{
    size_t of_class = 0;
    array_each (step, &steps->all)
        of_class += step->name == name;
    return MAX((2 * of_class * find_period(steps) + steps->all.count) / (2 * steps->all.count), 1);
}

/* Of the first class, if the program has several. 0 if it has none. */
static name_id first_step_name(struct steps *steps)
{
    for (name_id id = 1; id < steps->dictionary->offsets.count; id++) {
        const struct entry *entry = dictionary_entry(steps->dictionary, id, ENTRY_TEXT);
        if (entry && pattern_matches(OPTIMIZER_STEP_PATTERN, strlen(OPTIMIZER_STEP_PATTERN), entry->bytes))
            return id;
    }
    return 0;
}

void optimizer_frames_adopt(struct process_stats *stats)
{
    struct steps steps = {.dictionary = stats->process->dictionary};
    const char *setting = dictionary_fact(steps.dictionary, FACT_SETTING, SETTING_AUTO);
    int64_t sources;
    if (stats->root || stats->frame || stats->frames.root_name || !setting ||
        !setting_parse(SETTING_AUTO, setting, &sources) || !(sources & AUTO_TORCH))
        return;
    name_id name = first_step_name(&steps);
    if (name && !stats->frames.begun)
        zone_uses_visit(stats->recording, note_step, &steps);
    if (steps.all.count && !steps.has_root) {
        zone_uses_visit(stats->recording, note_backward, &steps);
        stats->frames.steps_per_frame = steps_per_iteration(&steps, name);
    }
    stats->frame_is_adopted = name && !steps.has_root;
    stats->frame = stats->frame_is_adopted ? dictionary_text(steps.dictionary, name) : NULL;
    array_free(&steps.kinds);
    array_free(&steps.all);
}
