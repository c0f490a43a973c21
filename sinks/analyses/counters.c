/* GPU counters for each device, zone and kernel, and the energy of a frame. */
#include "core/settings.h"
#include "sinks/analyses/counter_figures.h"
#include "sinks/analyses/counter_join.h"
#include "sinks/report/analysis.h"
#include "sinks/report/fields.h"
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
    struct map joins;          /* by device and source */
    struct map devices;        /* of struct device_sums */
    struct map zones, kernels; /* of struct counter_sums */
    /* While a reading is taken: */
    ARRAY(struct zone_cover) covers; /* by zone */
    ARRAY(uint32_t) covered;
};

struct all_counters {
    struct map zones, kernels; /* by the report's rows and names */
    double frame_joules, processes;
    json_t *hardware; /* the processes' RUN_PM_SAMPLING, added up */
};

static struct counter_sums *sums_in(struct map *map, uint64_t key)
{
    return map->count < SUMS_MAX ? map_add(map, key, sizeof(struct counter_sums)) : map_find(map, key);
}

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
        struct counter_sums *sums =
            work->kernel && until_ns - from_ns == length_ns ? sums_in(&all->kernels, work->kernel) : NULL;
        if (sums)
            counter_sums_add(sums, reading, ~TRAILING, (double)length_ns);
    }
    array_each (zone, &all->covered) {
        int64_t ns = all->covers.items[*zone].ns;
        struct counter_sums *sums = 2 * ns >= length_ns ? sums_in(&all->zones, *zone) : NULL;
        if (sums)
            counter_sums_add(sums, reading, ~TRAILING, (double)ns);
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
    map_free(&all->zones);
    map_free(&all->kernels);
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
    archive_map(archive, &all->zones, sizeof(struct counter_sums));
    archive_map(archive, &all->kernels, sizeof(struct counter_sums));
    const struct counter_sums *sums;
    map_each (sums, &all->zones)
        archive->failed |= map_key_of(sums) >= all->follower.stats->tables.zones.rows.count;
}

static json_t *json_joules(double joules)
{
    return isfinite(joules) ? json_real(round(joules * 1e6) / 1e6) : json_null();
}

static void describe_devices(struct counters *all, const struct process *process)
{
    struct all_counters *run = all->follower.state;
    double frame_joules = NAN;
    size_t index;
    json_t *item;
    json_array_foreach (all->follower.stats->report->devices, index, item) {
        const struct device_sums *device = map_find(&all->devices, field_id(item, "id"));
        if (!device || field_id(item, "pid") != process->pid || json_object_get(item, "counters"))
            continue;
        double per_frame = device->energy.of_frames / device->energy.frames;
        double joules = device->sums.ns[COUNTER_POWER] > 0 ? device->sums.weighted[COUNTER_POWER] / NS_PER_SECOND : NAN;
        json_object_set_new(item, "counters", counter_sums_describe(&device->sums));
        json_object_set_new(item, "energy_j", json_joules(joules));
        json_object_set_new(item, "energy_per_frame_j", json_joules(per_frame));
        frame_joules = isnan(per_frame) ? frame_joules : per_frame + (isnan(frame_joules) ? 0 : frame_joules);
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

static const char hardware_keys[][16] = {"samples", "bad_samples", "overflows", "unsampled_ns", "decoding_ns"};

static void add_hardware_totals(struct all_counters *run, const char *fact)
{
    json_t *own = fact ? json_loads(fact, 0, NULL) : NULL;
    run->hardware = run->hardware || !own ? run->hardware : json_object();
    for (size_t index = 0; own && index < COUNT_OF(hardware_keys); index++) {
        const char *key = hardware_keys[index];
        double sum = field_amount(run->hardware, key) + fmax(field_amount(own, key), 0);
        json_object_set_new(run->hardware, key, json_integer(llround(fmin(sum, 0x1p62))));
    }
    json_decref(own);
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct counters *all = (struct counters *)sink;
    struct all_counters *run = all->follower.state;
    struct process_stats *stats = all->follower.stats;
    finish_joins(all);
    const struct counter_sums *sums;
    map_each (sums, &all->zones)
        counter_sums_merge(map_add(&run->zones, stats->report_zones[map_key_of(sums)], sizeof *sums), sums);
    map_each (sums, &all->kernels) {
        const json_t *id =
            json_object_get(stats->report->name_ids, dictionary_text(process->dictionary, map_key_of(sums)));
        if (id)
            counter_sums_merge(map_add(&run->kernels, json_integer_value(id), sizeof *sums), sums);
    }
    describe_devices(all, process);
    add_hardware_totals(run, dictionary_fact(process->dictionary, FACT_RUN, RUN_PM_SAMPLING));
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
    map_free(&all->zones);
    map_free(&all->kernels);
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
    return &all->follower;
}

static void describe_hardware(const struct all_counters *run, struct report *report, json_t *document)
{
    json_object_set_new(json_object_get(document, "run"), "hardware_counters", json_pack("O?", run->hardware));
    if (counters_locked_clocks(document))
        report_note(report, text_copy("Hardware counters lock the GPU's clocks, so kernels' times and the power may "
                                      "differ from those of a run without them."));
    double overflows = field_amount(run->hardware, "overflows"), bad = field_amount(run->hardware, "bad_samples");
    double unsampled_ns = field_amount(run->hardware, "unsampled_ns");
    if (overflows + bad > 0 || unsampled_ns > NOTABLE_GAP_NS)
        report_note(report, text_format("Hardware counters missed %s (overflows of the GPU's buffer: %.0f; samples "
                                        "with wrong times: %.0f).",
                                        scaled_time(unsampled_ns).text, overflows, bad));
}

static void describe(void *state, struct report *report, json_t *document)
{
    struct all_counters *run = state;
    for (uint32_t zone = 1; zone < report->tables.zones.rows.count; zone++)
        json_object_set_new(report_zone_item(report, zone), "counters",
                            counter_sums_describe(map_find(&run->zones, zone)));
    field_each (kernel, document, "kernels") {
        const json_t *id = json_object_get(report->name_ids, field_text(kernel, "name"));
        json_t *means = counter_sums_describe(id ? map_find(&run->kernels, json_integer_value(id)) : NULL);
        json_object_set_new(kernel, "bound_by", json_pack("s?", counters_name_bound(means)));
        json_object_set_new(kernel, "counters", means);
    }
    json_t *unmeasured = json_pack("{sn sn sn}", "counters", "energy_j", "energy_per_frame_j");
    field_each (device, document, "devices")
        json_object_update_missing(device, unmeasured);
    json_decref(unmeasured);
    json_object_set_new(json_object_get(document, "frames"), "energy_j",
                        json_joules(run->frame_joules / run->processes));
    describe_hardware(run, report, document);
}

static void free_state(void *state)
{
    struct all_counters *run = state;
    map_free(&run->zones);
    map_free(&run->kernels);
    json_decref(run->hardware);
}

REPORT_ANALYSIS(.stage = 45, .tag = "cntr", .version = 1, .state_size = sizeof(struct all_counters), .follow = follow,
                .describe = describe, .free_state = free_state);
