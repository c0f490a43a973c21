/* Counts and measures the callbacks that held an event loop for long, by function. */
#include "sinks/labels/stacks.h"
#include "sinks/report/analysis.h"

#define LONG_HOLD_NS (25 * NS_PER_MS)
#define LEAST_BRIEF_NS (250 * NS_PER_MS) /* in all, of blocking calls that are too short for polls to count */
#define MOST_FUNCTIONS 10000
#define MOST_THREADS 10000
#define LISTED 20

#define HOLD_SUMS(C) \
    C(COUNT, holds) C(COUNT, total_ns) C(LARGEST, longest_ns) C(COUNT, brief_ns) C(COUNT, brief_blocked_ns)
SUMS(hold_sums, HOLD_SUMS)

/* The one that a thread is in. */
struct hold {
    uint32_t mark;
    name_id function; /* that has most of its time, by a majority vote */
    int64_t lead_ns;
    uint64_t ns, blocked_ns;
};

struct loop_holds {
    struct follower follower;
    struct sum_table functions; /* of struct hold_sums */
    struct map threads;         /* of struct hold, by tid */
    struct stacks summaries;
};

static void add_hold(struct loop_holds *all, const struct hold *hold)
{
    struct hold_sums *sums = sum_table_at(&all->functions, hold->function);
    if (hold->ns < LONG_HOLD_NS) {
        sums->brief_ns += hold->ns;
        sums->brief_blocked_ns += hold->blocked_ns;
        return;
    }
    sums->holds++;
    sums->total_ns += hold->ns;
    sums->longest_ns = MAX(sums->longest_ns, hold->ns);
}

/* The mark's own frame. The stack has one. */
static name_id find_mark(struct loop_holds *all, struct dictionary *dictionary, name_id frame)
{
    struct frame_entry entry;
    for (name_id caller = frame; frame_next(dictionary, &caller, &entry) &&
                                 stacks_summary(&all->summaries, dictionary, caller).meanings & MEANING(LOOP_HOLD);)
        frame = caller;
    return frame;
}

static void observe(struct sink *sink, const struct observation *observation)
{
    struct loop_holds *all = (struct loop_holds *)sink;
    struct dictionary *dictionary = observation->dictionary;
    struct sample sample;
    if (!sample_read(observation, &sample) || !stats_counts_moment(all->follower.stats, observation->ns))
        return;
    struct stack_summary stack = stacks_summary(&all->summaries, dictionary, sample.frame);
    struct hold *hold = map_find(&all->threads, sample.tid);
    name_id marked = stack_holds_loop(&stack, &sample) ? find_mark(all, dictionary, sample.frame) : 0;
    uint32_t mark = frame_read(dictionary, marked).line;
    bool goes_on = marked ? hold && hold->mark == mark : !stack.python || stack.meanings & MEANING(LOOP_HOLD);
    if (hold && (!goes_on || sample.flags & SAMPLE_ENDS_THREAD)) {
        add_hold(all, hold);
        map_remove(&all->threads, sample.tid);
        hold = NULL;
    }
    if (!marked || (!hold && all->threads.count >= MOST_THREADS))
        return;
    if (!hold) {
        hold = map_add(&all->threads, sample.tid, sizeof *hold);
        *hold = (struct hold){mark, .ns = state_is_on_cpu(sample.state) ? LOOP_GRACE_NS : 0};
    }
    /* The function that started the loop is not the one that holds it. Callers have lower ids. */
    name_id frame = stack.own > marked ? stack.own : stack.named_python > marked ? stack.named_python : stack.python;
    name_id function = frame_read(dictionary, frame).function;
    hold->ns += sample.ns;
    hold->blocked_ns += state_is_blocked(sample.state) ? sample.ns : 0;
    hold->lead_ns += function == hold->function ? (int64_t)sample.ns : -(int64_t)sample.ns;
    if (hold->lead_ns <= 0) {
        hold->function = function;
        hold->lead_ns = -hold->lead_ns;
    }
}

static void archive(struct sink *sink, struct archive *archive)
{
    struct loop_holds *all = (struct loop_holds *)sink;
    follower_archive_tables(&all->follower, archive);
    archive_map(archive, &all->threads, sizeof(struct hold));
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct loop_holds *all = (struct loop_holds *)sink;
    struct report_data *data = all->follower.stats->report->data;
    const struct hold *hold;
    map_each (hold, &all->threads)
        add_hold(all, hold);
    const struct hold_sums *sums;
    sum_table_each (sums, &all->functions) {
        /* Two brief holds may chance to have one mark, so a few long ones among many brief ones prove nothing. */
        bool are_long = sums->holds && sums->total_ns >= sums->brief_ns;
        if (!are_long && sums->brief_blocked_ns < LEAST_BRIEF_NS)
            continue;
        struct function_entry function = function_read(process->companion, (name_id)map_key_of(sums));
        *list_add_new(data->arena, &data->loop_holds, report_loop_hold) = (struct report_loop_hold){
            true,
            arena_text(data->arena, dictionary_text(process->companion, function.name)),
            arena_text(data->arena, function.file ? dictionary_text(process->companion, function.file) : NULL),
            measured(function.line, function.line),
            process->pid,
            measured(are_long, (double)sums->holds),
            (double)(sums->total_ns + (are_long ? 0 : sums->brief_blocked_ns)),
            measured(are_long, (double)sums->longest_ns)};
    }
    list_sort(&data->loop_holds, total_ns);
    data->loop_holds.count = MIN(data->loop_holds.count, LISTED);
}

static void close_process(struct sink *sink)
{
    map_free(&((struct loop_holds *)sink)->threads);
    stacks_free(&((struct loop_holds *)sink)->summaries);
}

static struct follower *follow(const struct process_stats *stats)
{
    struct dictionary *companion = stats->process->companion;
    if (!companion || !dictionary_fact(companion, FACT_SAMPLING, SAMPLING_RATE))
        return NULL;
    struct loop_holds *all = memory_new(sizeof *all);
    all->follower.sink =
        (struct sink){.observation = observe, .archive = archive, .process_end = process_end, .close = close_process};
    follower_add_table(&all->follower, &all->functions, (struct sum_table){hold_sums_type(), .limit = MOST_FUNCTIONS});
    return &all->follower;
}

REPORT_ANALYSIS(.stage = 25, .tag = "loop", .version = 1, .follow = follow);
