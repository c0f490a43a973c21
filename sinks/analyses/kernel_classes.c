/* Gives each kernel its class, and adds up the classes. */
#include "sinks/report/analysis.h"

#define VOTES_MAX 50000

struct voting_process {
    struct follower follower;
    struct sum_table votes; /* the time of a kernel that several operators may launch, by name and class */
};

static void gpu_work(struct sink *sink, const struct gpu_event *event)
{
    struct voting_process *process = (struct voting_process *)sink;
    const struct process_stats *stats = process->follower.stats;
    if (event->work.kind == GPU_KERNEL &&
        kernel_class_yields_to_operator(stats->kernel_labels.kernels.items[event->work.kernel].class))
        sum_table_add_time(&process->votes, event->work.kernel, stats->work.label.traits.class,
                           event->end_ns - event->begin_ns + 1);
}

static void process_end(struct sink *sink, const struct process *process)
{
    (void)process;
    struct voting_process *voting = (struct voting_process *)sink;
    follower_merge_table(&voting->follower, voting->follower.state, &voting->votes);
}

static struct follower *follow(const struct process_stats *stats)
{
    if (stats->process->is_only_observed)
        return NULL;
    struct voting_process *process = memory_new(sizeof *process);
    process->follower.sink = (struct sink){.gpu_work = gpu_work, .process_end = process_end};
    follower_add_table(&process->follower, &process->votes,
                       (struct sum_table){time_sum_type(), {KEY_NAME, KEY_NUMBER}, .limit = VOTES_MAX});
    return &process->follower;
}

static enum kernel_class class_of(const struct sum_table *votes, const struct report *report, const char *name)
{
    name_id id = report_name_id(report, name);
    const struct time_sum *most = NULL;
    for (enum kernel_class class = 0; class < KERNEL_CLASSES; class ++) {
        const struct time_sum *vote = map_find(&votes->rows, key_of_pair(id, class));
        most = vote && (!most || vote->ns > most->ns) ? vote : most;
    }
    return most ? (uint32_t)map_key_of(most) : kernel_traits_of(name).class;
}

static uint64_t key_of(const void *row)
{
    return hash_text(((const struct report_kernel_class *)row)->class, 0);
}

static void describe(void *votes, struct report *report)
{
    struct report_data *data = report->data;
    list_each (kernel, &data->kernels) {
        kernel->class = kernel_class_name(class_of(votes, report, kernel->own.name));
        *list_add_new(report->arena, &data->kernel_classes, report_kernel_class) =
            (struct report_kernel_class){true, kernel->class, kernel->own.calls, kernel->own.time.total_ns};
    }
    list_group(report->arena, &data->kernel_classes, report_kernel_class, key_of);
    list_sort(&data->kernel_classes, total_ns);
}

static void free_votes(void *votes)
{
    map_free(&((struct sum_table *)votes)->rows);
}

REPORT_ANALYSIS(.stage = 30, .tag = "kcls", .version = 1, .state_size = sizeof(struct sum_table), .follow = follow,
                .describe = describe, .free_state = free_votes);
