/* PyTorch's operators by their shapes: what work each does, and how close it comes to what the GPU can do. */
#include "sinks/report/analysis.h"

#define OPERATORS_MAX 20000
#define OPERATORS_LISTED 2000
/* Beyond this the roof does not apply, as when tensors lie in the cache or are broadcast. */
#define MOST_SHARE 1.05
/* Of a frame's time in products, convolutions and attention, the part whose FLOPs must be known. The rest, such as work
 * that was launched before the trace began, is taken to run at the same rate. */
#define LEAST_COUNTED 0.6

#define OPERATOR_SUMS(C)  \
    C(COUNT, calls)       \
    C(COUNT, frame_calls) \
    C(COUNT, gpu_ns) C(COUNT, tf32_ns) C(COUNT, flawed_ns) C(COUNT, class_ns, [KERNEL_CLASSES]) C(LARGEST, device)
SUMS(operator_sums, OPERATOR_SUMS)

#define DEVICE_SUMS(C) C(COUNT, heavy_ns) C(COUNT, counted_ns)
SUMS(heavy_sums, DEVICE_SUMS)

struct shaped_process {
    struct follower follower;
    struct sum_table operators; /* by name and inputs */
    struct sum_table devices;   /* in frames */
};

/* What a row would take at each of the GPU's peaks. */
struct roofed {
    struct report_operator *row;
    double compute_ns, memory_ns;
};

struct shaped_run {
    struct map rows; /* of struct roofed */
    /* In frames: */
    double flops, compute_ns, heavy_ns, counted_ns, frames, device_frames;
};

static void gpu_work(struct sink *sink, const struct gpu_event *event)
{
    struct shaped_process *process = (struct shaped_process *)sink;
    const struct labelled_work *work = &process->follower.stats->work;
    const struct lineage *shaped = work->label.shaped;
    enum kernel_class class = work->label.traits.class;
    uint64_t ns = event->end_ns - event->begin_ns;
    if (!work->counts)
        return;
    if (work->notes.frame && kernel_class_is_product(class)) {
        struct heavy_sums *device = sum_table_at(&process->devices, event->work.device);
        device->heavy_ns += ns;
        device->counted_ns += work->label.has_flops ? ns : 0;
    }
    if (!shaped)
        return;
    struct operator_sums *sums = sum_table_at(&process->operators, key_of_pair(shaped->label.text, shaped->payload));
    /* A call counts once its work has come, so that FLOPs are divided only by the same calls' time. */
    sums->calls += !shaped->has_had_work;
    sums->frame_calls += !shaped->has_had_work && work->notes.frame;
    sums->gpu_ns += ns;
    sums->tf32_ns += work->label.traits.is_tf32 ? ns : 0;
    sums->flawed_ns += kernel_flaw_is_of_tensor_cores(work->label.traits.flaw) ? ns : 0;
    sums->class_ns[class] += ns;
    sums->device = event->work.device;
}

static const char *shapes_of(struct arena *arena, const struct inputs *inputs)
{
    const char *all = "";
    for (const struct input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        const char *sizes = "";
        for (int axis = 0; axis < input->count; axis++)
            sizes = arena_format(arena, "%s%s%lld", sizes, axis ? "," : "",
                                 (long long)MIN(input->numbers[axis], INT64_MAX));
        if (input_type_bytes(input->type))
            all = arena_format(arena, "%s%s[%s]", all, *all ? "," : "", sizes);
    }
    return arena_format(arena, "[%s]", all);
}

static void add_operator(struct shaped_run *run, struct process_stats *stats, const struct operator_sums *sums)
{
    struct arena *arena = stats->report->arena;
    const char *name = dictionary_text(stats->process->dictionary, map_key_of(sums) >> 32);
    const char *text = dictionary_text(stats->process->dictionary, (name_id)map_key_of(sums));
    enum kernel_class class = KERNEL_OTHER;
    for (enum kernel_class each = 0; each < KERNEL_CLASSES; each++)
        class = sums->class_ns[each] > sums->class_ns[class] ? each : class;
    struct inputs inputs;
    inputs_read(&inputs, text);
    struct operator_cost cost = operator_cost(name, &inputs, class);
    const struct gpu_peaks *peaks = kernels_peaks(&stats->kernel_labels, stats->process, sums->device);
    double compute_ns = cost.flops / gpu_peak_for(peaks, cost.type, sums->tf32_ns), calls = (double)sums->calls;
    if (!isnan(cost.flops)) {
        run->flops += cost.flops * (double)sums->frame_calls;
        run->compute_ns += compute_ns * (double)sums->frame_calls;
    } else if (operator_has_flops(name) && sums->frame_calls) {
        run->counted_ns -= (double)sums->gpu_ns;
    }

    uint64_t key = hash_text(name, hash_text(text, 0));
    if (run->rows.count >= OPERATORS_MAX && !map_find(&run->rows, key))
        return;
    struct roofed *roofed = map_add(&run->rows, key, sizeof *roofed);
    if (!roofed->row) {
        roofed->row = list_add_new(arena, &stats->report->data->operators, report_operator);
        roofed->row->name = arena_text(arena, name);
        roofed->row->inputs = arena_text(arena, text);
        roofed->row->dtype = input_type_bytes(cost.type) ? input_type_name(cost.type) : no_text;
    }
    row_add_up(report_operator_type(), roofed->row,
               &(struct report_operator){.calls = calls,
                                         .gpu_ns = (double)sums->gpu_ns,
                                         .flawed_ns = (double)sums->flawed_ns,
                                         .flops = round(cost.flops * calls),
                                         .bytes = round(cost.bytes * calls)});
    roofed->compute_ns += isnan(cost.flops) ? 0 : compute_ns * calls;
    roofed->memory_ns += cost.bytes / peaks->bytes * calls;
}

static void process_end(struct sink *sink, const struct process *process)
{
    (void)process;
    struct shaped_process *shaped = (struct shaped_process *)sink;
    struct shaped_run *run = shaped->follower.state;
    const struct operator_sums *sums;
    sum_table_each (sums, &shaped->operators)
        add_operator(run, shaped->follower.stats, sums);
    const struct heavy_sums *device;
    double frames = shaped->devices.rows.count ? report_latest_process(shaped->follower.stats->report)->frames : 0;
    run->frames += frames;
    sum_table_each (device, &shaped->devices) {
        run->heavy_ns += (double)device->heavy_ns;
        run->counted_ns += shaped->follower.lacks_history ? NAN : (double)device->counted_ns;
        run->device_frames += frames;
    }
}

static struct follower *follow(const struct process_stats *stats)
{
    if (stats->process->is_only_observed)
        return NULL;
    struct shaped_process *process = memory_new(sizeof *process);
    process->follower.sink = (struct sink){.gpu_work = gpu_work, .process_end = process_end};
    follower_add_table(&process->follower, &process->operators,
                       (struct sum_table){operator_sums_type(), .limit = OPERATORS_MAX});
    follower_add_table(&process->follower, &process->devices,
                       (struct sum_table){heavy_sums_type(), .limit = DEVICES_MAX});
    return &process->follower;
}

static void set_share(const struct roofed *roofed)
{
    struct report_operator *row = roofed->row;
    double compute = roofed->compute_ns / row->gpu_ns, memory = roofed->memory_ns / row->gpu_ns;
    bool is_memorys = memory > compute && memory <= MOST_SHARE;
    double share = is_memorys ? memory : compute;
    if (share > 0 && share <= MOST_SHARE) {
        row->peak_share = share;
        row->roof = is_memorys ? "memory" : "compute";
    }
}

static void describe(void *state, struct report *report)
{
    struct shaped_run *run = state;
    struct report_data *data = report->data;
    const struct roofed *roofed;
    map_each (roofed, &run->rows)
        set_share(roofed);
    list_sort(&data->operators, gpu_ns);
    data->operators.count = MIN(data->operators.count, OPERATORS_LISTED);
    list_each (row, &data->operators) {
        struct inputs inputs;
        inputs_read(&inputs, row->inputs);
        row->shapes = shapes_of(report->arena, &inputs);
    }
    if (run->frames > 0 && run->flops > 0 && run->counted_ns > 0 && run->counted_ns >= LEAST_COUNTED * run->heavy_ns) {
        double scale = run->heavy_ns / run->counted_ns;
        data->frames.mean_flops = round(scale * run->flops / run->frames);
        data->frames.at_peak_ns = scale * run->compute_ns / run->device_frames;
    }
}

static void free_run(void *state)
{
    map_free(&((struct shaped_run *)state)->rows);
}

REPORT_ANALYSIS(.stage = 31, .tag = "oper", .version = 1, .state_size = sizeof(struct shaped_run), .follow = follow,
                .describe = describe, .free_state = free_run);
