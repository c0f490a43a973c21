#include "sinks/findings/chains.h"

#include "core/meanings.h"
#include "core/text.h"
#include "sinks/text/fitted_names.h"

#define LINKS_MAX 8
#define LINKS_WORDED 2
#define NAME_WIDTH 40
#define DETOUR_COST 0.9 /* of a chain's strength, for each link */

struct reached {
    double strength; /* the time of the chain's weakest link */
    const struct wait_sum *by;
};

static uint32_t waiter_of(const struct wait_sum *sum)
{
    return map_key_of(sum) >> 32;
}

/* Of struct reached, by thread. */
static struct map reach(const struct map *sums, uint32_t lead)
{
    struct map reached = {0};
    *(struct reached *)map_add(&reached, lead, sizeof(struct reached)) = (struct reached){.strength = INFINITY};
    for (int round = 0; round < LINKS_MAX; round++) {
        const struct wait_sum *sum;
        map_each (sum, sums) {
            const struct reached *from = map_find(&reached, waiter_of(sum));
            double strength = from ? fmin(from->strength, (double)(sum->ns + sum->queued_ns)) * DETOUR_COST : 0;
            struct reached *to = strength > 0 ? map_add(&reached, (uint32_t)map_key_of(sum), sizeof *to) : NULL;
            if (to && strength > to->strength)
                *to = (struct reached){strength, sum};
        }
    }
    return reached;
}

static void describe_link(const struct finding_context *context, const struct wait_sum *sum,
                          struct report_wait_link *link)
{
    const struct graph *graph = &context->group->graph;
    const struct replay_totals *owner = context->group->ranks.items[sum->owner];
    const struct place *site = graph_place(graph, sum->site);
    bool is_for_core = sum->queued_ns > sum->ns;
    cause_id named = is_for_core ? 0 : site->key.cause ?: site->cause;
    if (named) {
        const struct cause *cause = &graph->causes.all.items[named];
        link->name = arena_text(context->arena, cause->name);
        link->file = cause->file ? arena_text(context->arena, cause->file) : no_text;
        link->line = measured(sum->line, sum->line);
    }
    link->is_own_code = named && site->is_own_code;
    link->pid = owner->pid;
    link->tid = measured(sum->tid, sum->tid);
    link->rank = measured(owner->rank >= 0, owner->rank);
    bool is_for_gil = site->key.sampled == STATE_GIL + 1;
    link->is_lock = !is_for_core && (is_for_gil || sum->is_lock);
    link->other = arena_take(context->arena, text_copy_valid(sum->other_name));
    link->waits_for = arena_format(context->arena, "%s%s",
                                   is_for_core    ? "a core, taken by "
                                   : is_for_gil   ? "Python's lock, held by "
                                   : sum->is_lock ? "a lock, held by "
                                                  : "",
                                   link->other);
    link->is_guess = sum->guessed_ns > sum->ns / 2;
}

void chains_describe(const struct finding_context *context, const struct cause *cause, uint32_t thread,
                     report_wait_link_list *through)
{
    struct map reached = reach(&context->group->wait_sums, context->totals->lead_key);
    int left = LINKS_MAX;
    for (const struct reached *at; (at = map_find(&reached, thread)) && at->by && left--; thread = waiter_of(at->by)) {
        /* Which of Go's threads ran a goroutine is chance. */
        if (at->by->is_in_process && context->group->ranks.items[at->by->owner]->has_goroutines)
            continue;
        struct wait_sum sum = *at->by;
        if (!through->count && cause->awaited.waiter == waiter_of(at->by) && cause->awaited.site == sum.site)
            sum.line = cause->awaited.line;
        struct report_wait_link *link = row_new(context->arena, report_wait_link);
        describe_link(context, &sum, link);
        if (name_means(link->name, MEANS_JAVA_LAUNCHER)) /* it waits for what Java calls the main thread */
            continue;
        list_add(context->arena, through, link);
        list_move(through, through->count - 1, 0);
    }
    map_free(&reached);
}

static const char *word_site(struct arena *arena, const struct report_wait_link *link)
{
    const char *name = arena_take(arena, name_fitted(link->name, NAME_WIDTH, CUT_END));
    if (name_means(link->name, MEANS_UNNAMED)) /* its offset says nothing */
        return arena_format(arena, "%.*s", (int)strcspn(link->name, "+"), link->name);
    const char *line =
        *link->file && link->line > 0 ? arena_format(arena, "%s:%.0f", basename(link->file), link->line) : "";
    return !*line ? name : *name == '<' ? line : arena_format(arena, "%s (%s)", name, line);
}

/* A library's own threads pass messages on, and are left out. So is the middle of a long chain. */
const char *chains_words(struct arena *arena, const report_wait_link_list *through)
{
    const char *words = "";
    size_t worded = 0;
    for (size_t first = 0, last; first < through->count; first = last + 1) {
        const struct report_wait_link *link = through->items[first];
        bool is_guess = link->is_guess, is_final = ++worded == LINKS_WORDED;
        for (last = first; last + 1 < through->count && (is_final || !through->items[last + 1]->is_own_code);)
            is_guess |= through->items[++last]->is_guess;
        size_t named = last; /* a process is named by the link that enters it */
        while (through->items[named]->pid != link->pid && strstr(through->items[named]->waits_for, MAIN_THREAD_WORDS))
            named--;
        /* A lock further down is not what this one waits at. */
        const char *site = word_site(arena, link);
        const struct report_wait_link *awaited = through->items[named];
        if (first)
            words = arena_format(arena, "%s waits%s%s", words, *site ? " in " : "", site);
        else
            words = arena_format(arena, "%s waits", *site && link->is_own_code ? site : "The main thread");
        words = arena_format(arena, "%s%s for %s, which", words, is_guess ? ", it seems," : "",
                             named != first && awaited->is_lock ? awaited->other : awaited->waits_for);
    }
    return words;
}
