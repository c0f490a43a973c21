/* Decides where frames begin and end, and times them. */
#include "sinks/report/analysis.h"

#include "core/text.h"
#include "core/zone_names.h"

#include <strings.h>

/* Figures of a frame stay open only for the next few dozen, so older cuts need no memory. */
#define CUTS_REMEMBERED 4096

static unsigned find_role(struct process_stats *stats, name_id name)
{
    struct dictionary *dictionary = stats->process->dictionary;
    const char *text = dictionary_text(dictionary, name);
    const struct entry *symbol = dictionary_entry(dictionary, name, ENTRY_SYMBOL);
    unsigned role = ROLE_IS_KNOWN;
    if (stats->root && zone_name_is_chosen(stats->root, text))
        role |= ROLE_ROOT;
    if (stats->frame && zone_name_is_chosen(stats->frame, text))
        role |= ROLE_FRAME;
    if (stats->frame &&
        (text_names_function(stats->frame, text) || (symbol && !strcasecmp(symbol->bytes, stats->frame))))
        role |= ROLE_FRAME_KERNEL;
    return role;
}

unsigned frames_role_of(struct process_stats *stats, name_id name)
{
    uint8_t *role = array_at(&stats->roles, name);
    if (unlikely(!*role))
        *role = find_role(stats, name);
    return *role;
}

static void rank_slow(struct slow_frame slowest[SLOWEST_FRAMES], struct slow_frame frame)
{
    for (int place = SLOWEST_FRAMES - 1; place >= 0 && frame.duration_ns > slowest[place].duration_ns; place--) {
        if (place + 1 < SLOWEST_FRAMES)
            slowest[place + 1] = slowest[place];
        slowest[place] = frame;
    }
}

static uint64_t begin_frame(struct process_stats *stats, int64_t ns)
{
    struct frames *frames = &stats->frames;
    frames->current = ++frames->begun;
    frames->current_begin_ns = ns;
    if (frames->current == stats->warmup + 1)
        idleness_restart(stats, ns); /* the GPU's wait for the program to start is no finding */
    array_each (follower, &stats->followers) {
        if ((*follower)->frame_begin)
            (*follower)->frame_begin(*follower, frames->current, ns);
    }
    return frames->current;
}

static void cut_frame(struct process_stats *stats, uint64_t number)
{
    if (stats->cut.numbers.count >= CUTS_REMEMBERED)
        map_free(&stats->cut.numbers);
    (void)map_add(&stats->cut.numbers, number, 0);
}

static void end_frame(struct process_stats *stats, uint64_t number, int64_t begin_ns, int64_t end_ns, bool is_whole)
{
    struct frame_sums *sums = &stats->frames.sums;
    bool is_in_part = begin_ns >= stats->from_ns && end_ns <= stats->until_ns;
    bool is_measured = is_whole && is_in_part && number > stats->cut.up_to && number > stats->warmup;
    array_each (follower, &stats->followers) {
        if ((*follower)->frame_end)
            (*follower)->frame_end(*follower, number, begin_ns, end_ns, is_measured);
    }
    if (number <= stats->cut.up_to)
        return;
    if (!is_in_part) {
        cut_frame(stats, number);
        return;
    }
    sums->total++;
    if (number <= stats->warmup) {
        sums->warmup++;
    } else if (!is_whole) {
        cut_frame(stats, number);
    } else {
        uint64_t ns = MAX(end_ns - begin_ns, 1);
        stats_add_duration(stats, &stats->tables.zones.rows.items[WHOLE_RUN], number, ns);
        sums->first_ns = sums->first_ns ? MIN(sums->first_ns, begin_ns) : begin_ns;
        sums->last_ns = MAX(sums->last_ns, end_ns);
        const struct process *process = stats->process;
        rank_slow(sums->slowest, (struct slow_frame){number, process->pid, begin_ns - process->begin_ns, ns});
    }
}

void frames_end_current(struct process_stats *stats, int64_t ns, bool is_whole)
{
    if (stats->frames.current)
        end_frame(stats, stats->frames.current, stats->frames.current_begin_ns, ns, is_whole);
    stats->frames.current = 0;
}

void frames_start_next(struct process_stats *stats, int64_t ns)
{
    struct frames *frames = &stats->frames;
    if (frames->steps_per_frame > 1 && frames->steps++ % frames->steps_per_frame)
        return;
    frames_end_current(stats, ns, true);
    begin_frame(stats, ns);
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

uint64_t frames_begin_root(struct process_stats *stats, const struct span *root)
{
    struct frames *frames = &stats->frames;
    if (frames->open_root_count == OPEN_ROOTS_MAX)
        forget_open_root(frames, frames->open_roots[0]);
    if (!frames->begun)
        frames->root_name = root->label.text;
    return frames->open_roots[frames->open_root_count++] = begin_frame(stats, root->begin_ns);
}

void frames_end_root(struct process_stats *stats, struct span *root)
{
    uint64_t number = notes_of(root)->frame;
    forget_open_root(&stats->frames, number);
    end_frame(stats, number, root->begin_ns, root->end_ns, !(root->flags & (SPAN_CLIPPED | SPAN_UNFINISHED)));
}

void frames_reset(struct process_stats *stats)
{
    stats->cut.up_to = stats->frames.begun;
    stats->frames.sums = (struct frame_sums){0};
}

void frames_finish(struct process_stats *stats)
{
    if (stats->frames.current) /* no later occurrence came to end it */
        cut_frame(stats, stats->frames.current);
}
