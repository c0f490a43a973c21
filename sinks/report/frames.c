/* Decides where frames begin and end, and times them. */
#include "sinks/report/analysis.h"

#include "core/read/zone_uses.h"
#include "core/settings.h"
#include "core/text.h"
#include "core/zone_names.h"

#include <strings.h>

/* Figures of a frame stay open only for the next few dozen, so older cuts need no memory. */
#define CUTS_REMEMBERED 4096

static unsigned find_role(struct tally *tally, name_id name)
{
    struct dictionary *dictionary = tally->process->dictionary;
    const char *text = dictionary_text(dictionary, name);
    const struct entry *symbol = dictionary_entry(dictionary, name, ENTRY_SYMBOL);
    unsigned role = ROLE_IS_KNOWN;
    if (tally->root && zone_name_is_chosen(tally->root, text))
        role |= ROLE_ROOT;
    if (tally->frame && zone_name_is_chosen(tally->frame, text))
        role |= ROLE_FRAME;
    if (tally->frame &&
        (text_names_function(tally->frame, text) || (symbol && !strcasecmp(symbol->bytes, tally->frame))))
        role |= ROLE_FRAME_KERNEL;
    return role;
}

unsigned frames_role_of(struct tally *tally, name_id name)
{
    uint8_t *role = array_at(&tally->roles, name);
    if (unlikely(!*role))
        *role = find_role(tally, name);
    return *role;
}

static void note_root(void *has_root, struct zone_use use)
{
    *(bool *)has_root |= use.is_root;
}

/* The first, if the program has several optimizers. NULL if it has none. */
static const char *optimizer_step(struct dictionary *dictionary)
{
    for (name_id id = 1; id < dictionary->offsets.count; id++) {
        const struct entry *entry = dictionary_entry(dictionary, id, ENTRY_TEXT);
        if (entry && pattern_matches(OPTIMIZER_STEP_PATTERN, strlen(OPTIMIZER_STEP_PATTERN), entry->bytes))
            return dictionary_text(dictionary, id);
    }
    return NULL;
}

void frames_adopt_optimizer(struct tally *tally)
{
    struct dictionary *dictionary = tally->process->dictionary;
    const char *setting = dictionary_fact(dictionary, FACT_SETTING, SETTING_AUTO);
    int64_t sources;
    if (tally->root || tally->frame || tally->frames.root_name || !setting ||
        !setting_parse(SETTING_AUTO, setting, &sources) || !(sources & AUTO_TORCH))
        return;
    const char *step = optimizer_step(dictionary);
    bool has_root = false;
    if (step && !tally->frames.begun)
        zone_uses_visit(tally->recording, note_root, &has_root);
    tally->frame = has_root ? NULL : step;
    tally->frame_is_adopted = tally->frame != NULL;
}

void frames_rank_slow(struct slow_frame slowest[SLOWEST_FRAMES], struct slow_frame frame)
{
    for (int place = SLOWEST_FRAMES - 1; place >= 0 && frame.duration_ns > slowest[place].duration_ns; place--) {
        if (place + 1 < SLOWEST_FRAMES)
            slowest[place + 1] = slowest[place];
        slowest[place] = frame;
    }
}

static uint64_t begin_frame(struct tally *tally, int64_t ns)
{
    struct frames *frames = &tally->frames;
    frames->current = ++frames->begun;
    frames->current_begin_ns = ns;
    if (frames->current == tally->warmup + 1)
        idleness_restart(tally, ns); /* the GPU's wait for the program to start is no finding */
    array_each (follower, &tally->followers) {
        if ((*follower)->frame_begin)
            (*follower)->frame_begin(*follower, frames->current, ns);
    }
    return frames->current;
}

static void cut_frame(struct tally *tally, uint64_t number)
{
    if (tally->cut.numbers.count >= CUTS_REMEMBERED)
        map_free(&tally->cut.numbers);
    (void)map_add(&tally->cut.numbers, number, 0);
}

static void end_frame(struct tally *tally, uint64_t number, int64_t begin_ns, int64_t end_ns, bool is_whole)
{
    struct frame_sums *sums = &tally->frames.sums;
    bool is_in_part = begin_ns >= tally->from_ns && end_ns <= tally->until_ns;
    bool is_measured = is_whole && is_in_part && number > tally->cut.up_to && number > tally->warmup;
    array_each (follower, &tally->followers) {
        if ((*follower)->frame_end)
            (*follower)->frame_end(*follower, number, begin_ns, end_ns, is_measured);
    }
    if (number <= tally->cut.up_to)
        return;
    if (!is_in_part) {
        cut_frame(tally, number);
        return;
    }
    sums->total++;
    if (number <= tally->warmup) {
        sums->warmup++;
    } else if (!is_whole) {
        cut_frame(tally, number);
    } else {
        uint64_t ns = MAX(end_ns - begin_ns, 1);
        tally_add_duration(tally, &tally->totals.zones.rows.items[WHOLE_RUN], number, ns);
        sums->first_ns = sums->first_ns ? MIN(sums->first_ns, begin_ns) : begin_ns;
        sums->last_ns = MAX(sums->last_ns, end_ns);
        const struct process *process = tally->process;
        frames_rank_slow(sums->slowest, (struct slow_frame){number, process->pid, begin_ns - process->begin_ns, ns});
    }
}

void frames_start_next(struct tally *tally, int64_t ns)
{
    if (tally->frames.current)
        end_frame(tally, tally->frames.current, tally->frames.current_begin_ns, ns, true);
    begin_frame(tally, ns);
}

static void forget_open_root(struct frames *frames, uint64_t number)
{
    uint32_t kept = 0;
    for (uint32_t index = 0; index < frames->open_root_count; index++) {
        if (frames->open_roots[index] != number)
            frames->open_roots[kept++] = frames->open_roots[index];
    }
    frames->open_root_count = kept;
    frames->current = kept ? frames->open_roots[kept - 1] : 0;
}

uint64_t frames_begin_root(struct tally *tally, const struct span *root)
{
    struct frames *frames = &tally->frames;
    if (frames->open_root_count == OPEN_ROOTS_MAX)
        forget_open_root(frames, frames->open_roots[0]);
    if (!frames->begun)
        frames->root_name = root->label.text;
    return frames->open_roots[frames->open_root_count++] = begin_frame(tally, root->begin_ns);
}

void frames_end_root(struct tally *tally, struct span *root)
{
    uint64_t number = notes_of(root)->frame;
    forget_open_root(&tally->frames, number);
    end_frame(tally, number, root->begin_ns, root->end_ns, !(root->flags & (SPAN_CLIPPED | SPAN_UNFINISHED)));
}

void frames_reset(struct tally *tally)
{
    tally->cut.up_to = tally->frames.begun;
    tally->frames.sums = (struct frame_sums){0};
}

void frames_finish(struct tally *tally)
{
    if (tally->frames.current) /* no later occurrence came to end it */
        cut_frame(tally, tally->frames.current);
}
