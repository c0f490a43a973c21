/* GPU counters for each device, zone and kernel, and the energy of a frame. */
#include "core/settings.h"
#include "sinks/analyses/counter_figures.h"
#include "sinks/analyses/counter_join.h"
#include "sinks/report/analysis.h"
#include "sinks/text/wording.h"

#define SUMS_MAX 20000
#define NOTABLE_GAP_NS (50 * NS_PER_MS)
/* An idle GPU lowers its clock, and is never throttled: these are means over its work. */
#define WHILE_BUSY                                                                                        \
    (COUNTER_BIT(COUNTER_SM_CLOCK) | COUNTER_BIT(COUNTER_MEMORY_CLOCK) | COUNTER_BIT(COUNTER_THROTTLED) | \
     COUNTER_BIT(COUNTER_THROTTLED_BY_POWER) | COUNTER_BIT(COUNTER_THROTTLED_BY_HEAT) |                   \
     COUNTER_BIT(COUNTER_THROTTLED_BY_BOARD))

/* NVML gives these over the last 1/6 to 1 s, and not over the reading's interval: they speak for no zone or kernel. */
#define TRAILING (COUNTER_BIT(COUNTER_UTILIZATION) | COUNTER_BIT(COUNTER_MEMORY_UTILIZATION))

enum source { SOURCE_DEVICE, SOURCE_HARDWARE, SOURCES };

struct energy {
    int64_t known_ns; /* 0 before the first reading of the power */
    double joules, watts;
    double at_frame_begin[OPEN_ROOTS_MAX]; /* by number; NaN if it is not known */
    double of_frames, frames;
};

struct device_sums {
    struct counter_sums sums;
    struct energy energy;
};

struct zone_cover {
    int64_t ns, until_ns;
};

struct counters {
    struct follower follower;
    bool has_source[SOURCES];
    struct map joins;                /* by device and source */
    struct map devices;              /* of struct device_sums */
    struct sum_table zones, kernels; /* of struct counter_sums */
    /* While a reading is taken: */
    ARRAY(struct zone_cover) covers; /* by zone */
    ARRAY(uint32_t) covered;
};

struct all_counters {
    struct sum_table zones, kernels;
    double frame_joules, processes;
};

/* Work on several streams at once counts once. */
static void cover(struct zone_cover *covered, int64_t from_ns, int64_t until_ns)
{
    covered->ns += MAX(until_ns - MAX(from_ns, covered->until_ns), 0);
    covered->until_ns = MAX(covered->until_ns, until_ns);
}

static void cover_zones(struct counters *all, uint32_t zone, int64_t from_ns, int64_t until_ns)
{
    for (; zone != WHOLE_RUN; zone = all->follower.stats->tables.zones.rows.items[zone].parent) {
        struct zone_cover *covered = array_at(&all->covers, zone);
        if (!covered->until_ns)
            *array_push(&all->covered) = zone;
        cover(covered, from_ns, until_ns);
    }
}

/* A reading speaks for a kernel that ran all through it, and for a zone whose work filled at least half of it. */
static void take_reading(void *context, const struct timed_reading *timed, const struct timed_work *works, size_t count)
{
    struct counters *all = context;
    const struct counter_reading *reading = &timed->reading;
    int64_t length_ns = timed->end_ns - timed->begin_ns;
    struct zone_cover busy = {0};
    for (size_t index = 0; index < count; index++) {
        const struct timed_work *work = &works[index];
        int64_t from_ns = MAX(work->begin_ns, timed->begin_ns), until_ns = MIN(work->end_ns, timed->end_ns);
        cover(&busy, from_ns, until_ns);
        cover_zones(all, work->zone, from_ns, until_ns);
        extra_zones_each (extra, all->follower.stats, work)
            cover_zones(all, extra->zone, from_ns, until_ns);
        if (work->kernel && until_ns - from_ns == length_ns)
            counter_sums_add(sum_table_at(&all->kernels, work->kernel), reading, ~TRAILING, (double)length_ns);
    }
    array_each (zone, &all->covered) {
        int64_t ns = all->covers.items[*zone].ns;
        if (2 * ns >= length_ns)
            counter_sums_add(sum_table_at(&all->zones, *zone), reading, ~TRAILING, (double)ns);
        all->covers.items[*zone] = (struct zone_cover){0};
    }
    all->covered.count = 0;
    struct device_sums *device = map_find(&all->devices, reading->device);
    if (device)
        counter_sums_add(&device->sums, reading, WHILE_BUSY, (double)busy.ns);
}

static struct counter_join *join_of(struct counters *all, uint32_t device, enum source source)
{
    return device < DEVICES_MAX ? map_add(&all->joins, key_of_pair(device, source), sizeof(struct counter_join)) : NULL;
}

/* Past the last reading, the power is taken to have stayed; what that gets wrong, the next frame gets back. */
static double joules_at(const struct energy *energy, int64_t ns)
{
    return energy->known_ns ? energy->joules + energy->watts * (double)(ns - energy->known_ns) / NS_PER_SECOND : NAN;
}

static void add_power(struct energy *energy, double watts, int64_t ns)
{
    for (int frame = 0; !energy->known_ns && frame < OPEN_ROOTS_MAX; frame++)
        energy->at_frame_begin[frame] = NAN;
    energy->watts = watts;
    energy->joules = energy->known_ns ? joules_at(energy, ns) : 0;
    energy->known_ns = ns;
}

static void observation(struct sink *sink, const struct observation *seen)
{
    struct counters *all = (struct counters *)sink;
    const struct process_stats *stats = all->follower.stats;
    struct timed_reading timed = {.end_ns = seen->ns};
    const struct counter_reading *reading = &timed.reading;
    if (!counter_reading_unpack(seen->type, seen->body, seen->size, &timed.reading) || reading->device >= DEVICES_MAX ||
        !reading->duration_ns)
        return;
    timed.begin_ns = MAX(seen->ns - (int64_t)reading->duration_ns, 1);
    struct device_sums *device = map_add(&all->devices, reading->device, sizeof *device);
    if (reading->present & COUNTER_BIT(COUNTER_POWER))
        add_power(&device->energy, reading->values[COUNTER_POWER], seen->ns);
    if (stats_counts_moment(stats, timed.begin_ns))
        counter_sums_add(&device->sums, reading, ~WHILE_BUSY, (double)reading->duration_ns);
    enum source source = seen->type == RECORD_HARDWARE_COUNTERS ? SOURCE_HARDWARE : SOURCE_DEVICE;
    join_add_reading(join_of(all, reading->device, source), timed, take_reading, all);
}

static void gpu_work(struct sink *sink, const struct gpu_event *event)
{
    struct counters *all = (struct counters *)sink;
    const struct process_stats *stats = all->follower.stats;
    struct span_notes notes = {0};
    if (event->launch)
        memcpy(&notes, &event->launch->notes, sizeof notes);
    if (event->work.device >= DEVICES_MAX ||
        is_left_out(stats, &notes, event->launch ? event->launch->begin_ns : event->begin_ns))
        return;
    struct timed_work work = {event->begin_ns, event->end_ns, event->work.kind == GPU_KERNEL ? event->work.kernel : 0,
                              zone_of(stats, &notes), notes.extra};
    for (enum source source = 0; source < SOURCES; source++) {
        if (all->has_source[source])
            join_add_work(join_of(all, event->work.device, source), work, take_reading, all);
    }
}

static void frame_begin(struct follower *follower, uint64_t number, int64_t ns)
{
    struct device_sums *device;
    map_each (device, &((struct counters *)follower)->devices)
        device->energy.at_frame_begin[number % OPEN_ROOTS_MAX] = joules_at(&device->energy, ns);
}

static void frame_end(struct follower *follower, uint64_t number, int64_t begin_ns, int64_t end_ns, bool is_measured)
{
    (void)begin_ns;
    struct device_sums *device;
    map_each (device, &((struct counters *)follower)->devices) {
        struct energy *energy = &device->energy;
        double joules = joules_at(energy, end_ns) - energy->at_frame_begin[number % OPEN_ROOTS_MAX];
        if (is_measured && !isnan(joules)) {
            energy->of_frames += joules;
            energy->frames++;
        }
    }
}

static void finish_joins(struct counters *all)
{
    struct counter_join *join;
    map_each (join, &all->joins) {
        join_finish(join, take_reading, all);
        join_free(join);
    }
}

static void reset(struct sink *sink, int64_t ns)
{
    (void)ns;
    struct counters *all = (struct counters *)sink;
    finish_joins(all);
    struct device_sums *device;
    map_each (device, &all->devices) {
        device->sums = (struct counter_sums){0};
        device->energy.of_frames = device->energy.frames = 0;
    }
}

/* The work that waits for a reading is not kept: a mean can do without it. */
static void archive(struct sink *sink, struct archive *archive)
{
    struct counters *all = (struct counters *)sink;
    finish_joins(all);
    archive_map(archive, &all->devices, sizeof(struct device_sums));
    follower_archive_tables(&all->follower, archive);
}

static double rounded_joules(double joules)
{
    return isfinite(joules) ? round(joules * 1e6) / 1e6 : NAN;
}

static void describe_devices(struct counters *all)
{
    struct all_counters *run = all->follower.state;
    const struct report_data *data = all->follower.stats->report->data;
    double frame_joules = NAN;
    for (size_t index = all->follower.stats->first_device; index < data->devices.count; index++) {
        struct report_device *row = data->devices.items[index];
        const struct device_sums *device = map_find(&all->devices, (uint64_t)row->id);
        if (!device)
            continue;
        double per_frame = device->energy.of_frames / device->energy.frames;
        counter_sums_describe(&device->sums, &row->counters);
        if (device->sums.ns[COUNTER_POWER] > 0)
            row->energy_j = rounded_joules(device->sums.weighted[COUNTER_POWER] / NS_PER_SECOND);
        row->energy_per_frame_j = rounded_joules(per_frame);
        frame_joules = isnan(per_frame) ? frame_joules : per_frame + amount(frame_joules);
    }
    run->frame_joules += isnan(frame_joules) ? 0 : frame_joules;
    run->processes += !isnan(frame_joules);
}

static void note_fault(struct report *report, struct dictionary *dictionary)
{
    const char *fault = dictionary ? dictionary_fact(dictionary, FACT_RUN, RUN_COUNTERS) : NULL;
    if (fault)
        report_note(report, text_format("GPU counters are missing: %s.", fault));
}

static void add_hardware_totals(struct report_data *data, const char *fact)
{
    struct report_hardware_sampling *all = &data->run.hardware_counters;
    struct report_hardware_sampling *own = fact ? row_new(data->arena, report_hardware_sampling) : NULL;
    if (!own || !row_read_text(data->arena, report_hardware_sampling_type(), own, fact))
        return;
    if (!all->exists)
        row_zero_sums(report_hardware_sampling_type(), all);
    all->exists = true;
    row_add_up(report_hardware_sampling_type(), all, own);
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct counters *all = (struct counters *)sink;
    struct all_counters *run = all->follower.state;
    struct process_stats *stats = all->follower.stats;
    finish_joins(all);
    follower_merge_table(&all->follower, &run->zones, &all->zones);
    follower_merge_table(&all->follower, &run->kernels, &all->kernels);
    describe_devices(all);
    add_hardware_totals(stats->report->data, dictionary_fact(process->dictionary, FACT_RUN, RUN_PM_SAMPLING));
    note_fault(stats->report, process->dictionary);
    note_fault(stats->report, process->companion);
}

static void close_follower(struct sink *sink)
{
    struct counters *all = (struct counters *)sink;
    struct counter_join *join;
    map_each (join, &all->joins)
        join_free(join);
    map_free(&all->joins);
    map_free(&all->devices);
    array_free(&all->covers);
    array_free(&all->covered);
}

static struct follower *follow(const struct process_stats *stats)
{
    const struct process *process = stats->process;
    const char *choice = dictionary_fact(process->dictionary, FACT_SETTING, SETTING_COUNTERS);
    char fault[COUNTERS_FAULT_MAX];
    counter_set wanted = COUNTERS_OF_DEVICE;
    bool shows_counters = process->companion || dictionary_fact(process->dictionary, FACT_RUN, RUN_PM_SAMPLING);
    if (process->is_only_observed || (choice ? !counters_parse(choice, &wanted, fault) : !shows_counters))
        return NULL;
    struct counters *all = memory_new(sizeof *all);
    all->has_source[SOURCE_DEVICE] = wanted & COUNTERS_OF_DEVICE && process->companion;
    all->has_source[SOURCE_HARDWARE] = wanted & COUNTERS_OF_HARDWARE;
    all->follower = (struct follower){{.close = close_follower,
                                       .gpu_work = gpu_work,
                                       .observation = observation,
                                       .reset = reset,
                                       .archive = archive,
                                       .process_end = process_end},
                                      .frame_begin = frame_begin,
                                      .frame_end = frame_end};
    struct sum_table sums = {counter_sums_type(), {KEY_NUMBER, KEY_ZONE}, SUMS_MAX, .unnamed = "weighted:24 ns:24"};
    follower_add_table(&all->follower, &all->zones, sums);
    sums.keys[1] = KEY_NAME;
    follower_add_table(&all->follower, &all->kernels, sums);
    return &all->follower;
}

static void note_hardware(struct report *report)
{
    const struct report_hardware_sampling *sampling = &report->data->run.hardware_counters;
    if (report->data->run.hardware_counters.exists) /* and not another tool's readings */
        report_note(report, text_copy("Hardware counters lock the GPU's clocks, so kernels' times and the power may "
                                      "differ from those of a run without them."));
    if (sampling->overflows + sampling->bad_samples > 0 || sampling->unsampled_ns > NOTABLE_GAP_NS)
        report_note(report,
                    text_format("Hardware counters missed %s (overflows of the GPU's buffer: %.0f; samples "
                                "with wrong times: %.0f).",
                                scaled_time(sampling->unsampled_ns).text, sampling->overflows, sampling->bad_samples));
}

static void describe(void *state, struct report *report)
{
    struct all_counters *run = state;
    const struct counter_sums *sums;
    sum_table_each (sums, &run->zones) {
        if (report_zone_row(report, map_key_of(sums)))
            counter_sums_describe(sums, &report_zone_row(report, map_key_of(sums))->counters);
    }
    list_each (kernel, &report->data->kernels) {
        counter_sums_describe(map_find(&run->kernels.rows, report_name_id(report, kernel->own.name)),
                              &kernel->counters);
        kernel->bound_by = counters_name_bound(&kernel->counters);
    }
    report->data->frames.energy_j = rounded_joules(run->frame_joules / run->processes);
    note_hardware(report);
}

static void free_state(void *state)
{
    struct all_counters *run = state;
    map_free(&run->zones.rows);
    map_free(&run->kernels.rows);
}

REPORT_ANALYSIS(.stage = 45, .tag = "cntr", .version = 2, .state_size = sizeof(struct all_counters), .follow = follow,
                .describe = describe, .free_state = free_state);
