/* Adds up each process's samples by stack, by zone and by thread. */
#include "core/read/describe.h"
#include "sinks/analyses/sample_document.h"
#include "sinks/text/wording.h"

#define HOT_PAIRS_MAX 200000
#define STANDING_CALLS_MAX 64
#define STANDING_THREADS_MAX 100
#define DYING_NS NS_PER_SECOND /* a killed process's threads end over a while */

struct sampled_thread {
    struct state_times times;
    int64_t since_ns, last_ns, ended_ns;
    name_id frame; /* the last that was known */
    uint8_t state, flags;
};

struct sampled_process {
    struct follower follower;
    struct map stacks;  /* nanoseconds, by state and frame */
    struct map zones;   /* of struct state_times, by the innermost */
    struct map hot;     /* nanoseconds, by that zone and function; function 0 is the kernel */
    struct map threads; /* by tid */
    struct state_times times;
    struct sample_counts counts;
};

static void add_hot(struct sampled_process *sampled, uint32_t zone, name_id function, uint64_t ns)
{
    uint64_t key = key_of_pair(zone, function);
    if (sampled->hot.count < HOT_PAIRS_MAX || map_find(&sampled->hot, key))
        amount_add(&sampled->hot, key, ns);
}

/* As among all functions, native time is also the innermost Python function's. */
static void add_to_hot(struct sampled_process *sampled, const struct dictionary *dictionary, uint32_t zone,
                       const struct sample *sample)
{
    bool is_innermost = sample->state != STATE_KERNEL, is_python = false;
    if (!is_innermost)
        add_hot(sampled, zone, 0, sample->ns);
    name_id id = sample->frame;
    for (struct frame_entry frame; !is_python && frame_next(dictionary, &id, &frame); is_innermost = false) {
        is_python = function_read(dictionary, frame.function).flags & FUNCTION_IS_PYTHON;
        if (is_innermost || is_python)
            add_hot(sampled, zone, frame.function, sample->ns);
    }
}

static void add_times(struct state_times *times, const struct sample *sample)
{
    bool is_idle = sample->flags & SAMPLE_IS_IDLE;
    *(is_idle ? &times->idle_ns : &times->ns[sample->state]) += sample->ns;
    *(is_idle ? &times->idle_ns : &times->ns[STATE_RUNNABLE]) += sample->queued_ns;
}

/* NULL once there are too many. */
static struct sampled_thread *follow_thread(struct sampled_process *sampled, const struct sample *sample, int64_t ns)
{
    bool ends = sample->flags & SAMPLE_ENDS_THREAD;
    if (!sample->tid || (ends && sampled->threads.count > THREADS_MAX)) {
        map_remove(&sampled->threads, sample->tid);
        return NULL;
    }
    if (sampled->threads.count >= 100 * (size_t)THREADS_MAX && !map_find(&sampled->threads, sample->tid))
        return NULL;
    struct sampled_thread *thread = map_add(&sampled->threads, sample->tid, sizeof *thread);
    thread->ended_ns = ends ? ns : 0;
    if (!sample->frame)
        return thread;
    if (!(sample->flags & SAMPLE_CONTINUES_WAIT) && (sample->frame != thread->frame || sample->state != thread->state))
        thread->since_ns = MAX(ns - (int64_t)sample->ns, 0);
    thread->last_ns = ns;
    thread->frame = sample->frame;
    thread->state = sample->state;
    thread->flags = sample->flags;
    return thread;
}

/* Cuts a long wait to the part that is reported on. Returns whether any of the sample counts. */
static bool keep_counted_part(const struct process_stats *stats, const struct observation *observation,
                              struct sample *sample)
{
    int64_t end_ns = observation->ns, begin_ns = MAX(end_ns - (int64_t)sample->ns, stats->reset_ns);
    if (state_is_blocked(sample->state)) {
        end_ns = MIN(end_ns, stats->until_ns - 1);
        sample->ns = MAX(end_ns - begin_ns, 0);
    }
    struct span *span = observation->span;
    return stats_counts_moment(stats, end_ns) && !(span && notes_of(span)->flags & NOTE_WARMUP);
}

static void count(struct sampled_process *sampled, const struct sample *sample, int rate_hz)
{
    if (sample->flags & SAMPLE_IS_LOST) {
        sampled->counts.lost += MAX((uint64_t)((double)sample->ns * rate_hz / NS_PER_SECOND + 0.5), 1);
    } else if (!(sample->flags & (SAMPLE_ENDS_THREAD | SAMPLE_CONTINUES_WAIT))) {
        sampled->counts.taken++;
        sampled->counts.cut += !!(sample->flags & SAMPLE_IS_CUT);
        sampled->counts.torn += !!(sample->flags & SAMPLE_IS_TORN);
    }
}

static int rate_of(struct dictionary *dictionary)
{
    const char *text = dictionary_fact(dictionary, FACT_SAMPLING, SAMPLING_RATE);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static void observe(struct sink *sink, const struct observation *observation)
{
    struct sampled_process *sampled = (struct sampled_process *)sink;
    const struct process_stats *stats = sampled->follower.stats;
    struct span *span = observation->span;
    struct sample sample;
    if (!sample_read(observation, &sample))
        return;
    if (span)
        sample.flags &= ~SAMPLE_IS_IDLE;
    if (span && span->kind == SPAN_CALL && span->call.kind == CALL_SYNC)
        sample.state = state_is_on_cpu(sample.state) ? STATE_SPINNING_FOR_GPU : STATE_GPU;
    struct sampled_thread *thread = follow_thread(sampled, &sample, observation->ns);
    if (!keep_counted_part(stats, observation, &sample))
        return;

    count(sampled, &sample, sample.flags & SAMPLE_IS_LOST ? rate_of(observation->dictionary) : 0);
    sampled->counts.late += observation->ns < stats->process->retired_until_ns && !stats->process->is_only_observed;
    add_times(&sampled->times, &sample);
    if (thread)
        add_times(&thread->times, &sample);
    bool has_stack = dictionary_entry(observation->dictionary, sample.frame, ENTRY_FRAME);
    if (!(sample.flags & SAMPLE_IS_IDLE)) {
        amount_add(&sampled->stacks, key_of_pair(sample.state, has_stack ? sample.frame : 0), sample.ns);
        if (sample.queued_ns && has_stack && sample.state != STATE_SPINNING)
            amount_add(&sampled->stacks, key_of_pair(STATE_RUNNABLE, sample.frame), sample.queued_ns);
    }
    uint32_t zone = span ? zone_of(stats, notes_of(span)) : WHOLE_RUN;
    if (zone == WHOLE_RUN)
        return;
    add_times(map_add(&sampled->zones, zone, sizeof(struct state_times)), &sample);
    if (sample.state == STATE_WORKING || sample.state == STATE_KERNEL)
        add_to_hot(sampled, observation->dictionary, zone, &sample);
}

static void reset(struct sink *sink, int64_t ns)
{
    (void)ns;
    struct sampled_process *sampled = (struct sampled_process *)sink;
    map_free(&sampled->stacks);
    map_free(&sampled->zones);
    map_free(&sampled->hot);
    sampled->times = (struct state_times){0};
    sampled->counts = (struct sample_counts){0};
    struct sampled_thread *thread;
    map_each (thread, &sampled->threads)
        thread->times = (struct state_times){0};
}

static void archive(struct sink *sink, struct archive *archive)
{
    struct sampled_process *sampled = (struct sampled_process *)sink;
    archive_map(archive, &sampled->stacks, sizeof(uint64_t));
    archive_map(archive, &sampled->zones, sizeof(struct state_times));
    archive_map(archive, &sampled->hot, sizeof(uint64_t));
    archive_map(archive, &sampled->threads, sizeof(struct sampled_thread));
    archive_struct(archive, sampled->times);
    archive_struct(archive, sampled->counts);
}

static json_t *describe_standing(struct catalog *catalog, const struct sampled_thread *thread, json_t *identity)
{
    json_t *stack = json_array();
    catalog_read_stack(catalog, thread->frame, false);
    for (size_t index = 0; index < MIN(catalog->stack.count, STANDING_CALLS_MAX); index++) {
        struct cataloged_call call = catalog->stack.items[index];
        const struct cataloged_function *function = &catalog->functions.items[call.function];
        json_t *item = profile_describe_function(catalog, call.function);
        json_object_update_new(item, json_pack("{ss? so sb}", "file", function->file, "line",
                                               json_measured(call.line, call.line), "is_system",
                                               (int)(function->flags & FUNCTION_IS_SYSTEM)));
        json_array_append_new(stack, item);
    }
    enum thread_state state = MIN(thread->state, STATE_OTHER);
    bool is_at_work = state == STATE_WORKING || state == STATE_KERNEL;
    return json_pack("{sO sO sO ss sb so so}", "pid", json_object_get(identity, "pid"), "tid",
                     json_object_get(identity, "tid"), "thread", json_object_get(identity, "name"), "state",
                     state_name(is_at_work ? STATE_WORKING : state), "is_idle", thread->flags & SAMPLE_IS_IDLE,
                     "for_ns", json_measured(!is_at_work, (uint64_t)thread->last_ns - thread->since_ns), "stack",
                     stack);
}

/* Those that are not idle come first, and among them the first thread of a process. */
static void add_standing(struct profile *profile, const struct sampled_thread *thread, json_t *identity, bool is_main)
{
    size_t place = 0;
    bool is_idle = thread->flags & SAMPLE_IS_IDLE;
    while ((is_idle || !is_main) && place < json_array_size(profile->last_seen) &&
           (is_idle || json_is_false(json_object_get(json_array_get(profile->last_seen, place), "is_idle"))))
        place++;
    if (place < STANDING_THREADS_MAX)
        json_array_insert_new(profile->last_seen, place, describe_standing(&profile->catalog, thread, identity));
    json_array_remove(profile->last_seen, STANDING_THREADS_MAX);
}

static void add_threads(struct profile *profile, const struct sampled_process *sampled, const struct process *process)
{
    bool was_stopped =
        process->ending != ENDING_EXITED ||
        (process->is_only_observed && dictionary_fact(process->companion, FACT_SAMPLING, SAMPLING_WAS_STOPPED));
    const struct sampled_thread *thread;
    map_each (thread, &sampled->threads) {
        uint32_t tid = map_key_of(thread);
        const char *name = dictionary_fact(process->dictionary, FACT_THREAD_NAME, tid);
        name = name ? name : dictionary_fact(process->companion, FACT_THREAD_NAME, tid);
        json_t *item = json_pack("{so so ss so}", "pid", json_count(process->pid), "tid", json_count(tid), "name",
                                 name ? name : process->program, "idle_ns", json_count(thread->times.idle_ns));
        if (was_stopped && thread->frame && (!thread->ended_ns || thread->ended_ns > process->end_ns - DYING_NS))
            add_standing(profile, thread, item, tid == process->pid);
        profile->sampled_for_ns = MAX(profile->sampled_for_ns, thread->last_ns - process->run_begin_ns);
        if (tid == process->pid)
            state_times_add(&profile->main_threads, &thread->times);
        json_array_append_new(profile->threads, profile_describe_times(item, &thread->times));
    }
}

static void add_zones(struct profile *profile, const struct sampled_process *sampled, const struct process_stats *stats)
{
    size_t count = stats->report_zones ? stats->tables.zones.rows.count : 0;
    for (uint32_t zone = 0; zone < count && !sampled->follower.lacks_history; zone++) {
        struct zone_times *sum = array_at(&profile->zones, stats->report_zones[zone]);
        const struct state_times *times = map_find(&sampled->zones, zone);
        sum->is_sampled = true;
        if (times)
            state_times_add(&sum->times, times);
    }
    const uint64_t *ns;
    map_each (ns, &sampled->hot) {
        uint32_t zone = map_key_of(ns) >> 32, function = catalog_function(&profile->catalog, (name_id)map_key_of(ns));
        if (zone < count && (profile->hot.count < HOT_PAIRS_MAX ||
                             map_find(&profile->hot, key_of_pair(stats->report_zones[zone], function))))
            amount_add(&profile->hot, key_of_pair(stats->report_zones[zone], function), *ns);
    }
}

static void process_end(struct sink *sink, const struct process *process)
{
    const struct sampled_process *sampled = (const struct sampled_process *)sink;
    struct profile *profile = sampled->follower.state;
    if (!profile->method) {
        const char *method = dictionary_fact(process->companion, FACT_RUN, RUN_OBSERVER);
        profile->method = json_string(method ? method : "");
        profile->rate_hz = rate_of(process->companion);
        profile->threads = json_array();
        profile->last_seen = json_array();
        profile->notes = json_object();
    }
    for (int key = SAMPLING_NOTE_ON_METHOD; key < SAMPLING_FACTS; key++) {
        const char *note = dictionary_fact(process->companion, FACT_SAMPLING, key);
        if (note)
            json_object_set_new(profile->notes, note, json_null());
    }
    profile->sampler_died |= process->observer_died;
    catalog_begin_process(&profile->catalog, process->companion);
    const uint64_t *ns;
    map_each (ns, &sampled->stacks) {
        if (*ns)
            profile_add_stack(profile, (name_id)map_key_of(ns), MIN(map_key_of(ns) >> 32, STATE_OTHER), *ns);
    }
    state_times_add(&profile->times, &sampled->times);
    profile->counts.taken += sampled->counts.taken;
    profile->counts.cut += sampled->counts.cut;
    profile->counts.torn += sampled->counts.torn;
    profile->counts.lost += sampled->counts.lost;
    profile->counts.late += sampled->counts.late;
    add_threads(profile, sampled, process);
    add_zones(profile, sampled, sampled->follower.stats);
}

static void close_process(struct sink *sink)
{
    reset(sink, 0);
    map_free(&((struct sampled_process *)sink)->threads);
}

static struct follower *follow(const struct process_stats *stats)
{
    struct dictionary *companion = stats->process->companion;
    if (!companion || !dictionary_fact(companion, FACT_SAMPLING, SAMPLING_RATE))
        return NULL;
    struct sampled_process *sampled = memory_new(sizeof *sampled);
    sampled->follower.sink = (struct sink){
        .observation = observe, .reset = reset, .archive = archive, .process_end = process_end, .close = close_process};
    return &sampled->follower;
}

static void describe(void *state, struct report *report, json_t *document)
{
    struct profile *profile = state;
    const char *note;
    json_t *nothing;
    json_object_foreach (profile->notes, note, nothing)
        report_note(report, text_copy(note));
    if (profile->sampler_died)
        report_note(report, text_format("The sampler failed or was killed %s into the run, so any later time has no "
                                        "functions or waits.",
                                        scaled_time((double)profile->sampled_for_ns).text));
    if (profile->counts.late > profile->counts.taken / 100)
        report_note(report,
                    text_copy("Some zones were retired before their samples were written, so their sampled times "
                              "are too low; raise ZPROF_MAX_SIZE."));
    profile_describe(profile, report, document);
}

static void free_state(void *state)
{
    profile_free(state);
}

REPORT_ANALYSIS(.stage = 20, .tag = "smpl", .version = 1, .state_size = sizeof(struct profile), .follow = follow,
                .describe = describe, .free_state = free_state);
