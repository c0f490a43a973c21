/* The time in run-time compilers, by the user's line that called them. */
#include "sinks/labels/compiles.h"
#include "sinks/report/analysis.h"

#define SITES_MAX 10000
#define SITES_LISTED 100

#define COMPILE_SUMS(C) C(COUNT, times) C(COUNT, repeats) C(COUNT, ns) C(COUNT, repeats_ns)
SUMS(compile_sums, COMPILE_SUMS)

struct compiling_process {
    struct follower follower;
    struct sum_table sites; /* by compiler and frame */
    struct compiles compiles;
    struct stacks stacks;
};

static void observe(struct sink *sink, const struct observation *observation)
{
    struct compiling_process *process = (struct compiling_process *)sink;
    struct sample sample;
    if (!sample_read(observation, &sample))
        return;
    struct compile_label label =
        compiles_follow(&process->compiles, &process->stacks, observation->dictionary, &sample, observation->ns);
    if (!label.is_compiling || !stats_counts_moment(process->follower.stats, observation->ns))
        return;
    struct compile_sums *sums = sum_table_at(&process->sites, key_of_pair(label.compiler, label.site));
    sums->times += label.begins;
    sums->repeats += label.begins_repeat;
    sums->ns += sample.ns + sample.queued_ns;
    sums->repeats_ns += label.is_repeat ? sample.ns + sample.queued_ns : 0;
}

static uint64_t key_of(const void *item)
{
    const struct report_compile *row = item;
    return hash_text(row->compiler, hash_text(row->name, hash_text(row->file, (uint64_t)amount(row->line))));
}

/* Ranks and workers all compile the same, so each line keeps the figures of the process that it cost most. */
static void keep_largest(struct arena *arena, report_compile_list *all, const report_compile_list *more)
{
    list_each (row, more) {
        size_t index = 0;
        while (index < all->count && key_of(all->items[index]) != key_of(row))
            index++;
        if (index == all->count)
            list_add(arena, all, row);
        else if (row->total_ns > all->items[index]->total_ns)
            all->items[index] = row;
    }
    list_sort(all, total_ns);
    all->count = MIN(all->count, SITES_LISTED);
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct compiling_process *compiling = (struct compiling_process *)sink;
    struct report *report = compiling->follower.stats->report;
    struct arena *arena = report->arena;
    struct dictionary *dictionary = process->companion;
    report_compile_list rows = {0};
    const struct compile_sums *sums;
    sum_table_each (sums, &compiling->sites) {
        struct frame_entry frame = frame_read(dictionary, (name_id)map_key_of(sums));
        struct function_entry function = function_read(dictionary, frame.function);
        *list_add_new(arena, &rows, report_compile) = (struct report_compile){
            true,
            compiler_name(map_key_of(sums) >> 32),
            frame.function ? arena_text(arena, dictionary_text(dictionary, function.name)) : no_text,
            function.file ? arena_text(arena, dictionary_text(dictionary, function.file)) : no_text,
            measured(frame.line, frame.line),
            (double)sums->times,
            (double)sums->repeats,
            (double)sums->ns,
            (double)sums->repeats_ns};
    }
    list_group(arena, &rows, report_compile, key_of);
    keep_largest(arena, &report->data->compiles, &rows);
}

static void archive(struct sink *sink, struct archive *archive)
{
    struct compiling_process *process = (struct compiling_process *)sink;
    follower_archive_tables(&process->follower, archive);
    archive_map(archive, &process->compiles.callers, sizeof(int64_t));
}

static void close_process(struct sink *sink)
{
    compiles_free(&((struct compiling_process *)sink)->compiles);
    stacks_free(&((struct compiling_process *)sink)->stacks);
}

static struct follower *follow(const struct process_stats *stats)
{
    if (!stats->process->companion)
        return NULL;
    struct compiling_process *process = memory_new(sizeof *process);
    process->follower.sink =
        (struct sink){.observation = observe, .archive = archive, .process_end = process_end, .close = close_process};
    follower_add_table(&process->follower, &process->sites,
                       (struct sum_table){compile_sums_type(), .limit = SITES_MAX});
    return &process->follower;
}

REPORT_ANALYSIS(.stage = 21, .tag = "cmpl", .version = 1, .follow = follow);
