/* Adds up each process's samples by stack, by zone and by thread. */
#include "sinks/analyses/sample_document.h"
#include "sinks/text/wording.h"

#define HOT_PAIRS_MAX 200000
#define LAST_SEEN_CALLS_MAX 64
#define LAST_SEEN_THREADS_MAX 100
#define DYING_NS NS_PER_SECOND /* a killed process's threads end over a while */

struct sampled_thread {
    struct state_times times;
    int64_t since_ns, last_ns, ended_ns;
    name_id frame; /* the last that was known */
    uint8_t state, flags;
};

struct sampled_process {
    struct follower follower;
    struct sum_table stacks; /* of struct time_sum, by state and frame */
    struct sum_table zones;  /* of struct state_times, by the innermost */
    struct sum_table hot;    /* of struct time_sum, by that zone and function; function 0 is the kernel */
    struct map threads;      /* by tid */
    struct stacks summaries;
    struct state_times times;
    struct sample_counts counts;
};

/* As among all functions, native time is also the innermost Python function's. */
static void add_to_hot(struct sampled_process *sampled, struct dictionary *dictionary, uint32_t zone,
                       const struct sample *sample)
{
    struct stack_summary stack = stacks_summary(&sampled->summaries, dictionary, sample->frame);
    name_id innermost = sample->state == STATE_KERNEL ? 0 : sample->frame;
    if (stack.rank || sample->state == STATE_KERNEL)
        sum_table_add_time(&sampled->hot, zone, frame_read(dictionary, innermost).function, sample->ns);
    if (stack.python && stack.python != innermost)
        sum_table_add_time(&sampled->hot, zone, frame_read(dictionary, stack.python).function, sample->ns);
}

static void add_times(struct state_times *times, const struct sample *sample)
{
    bool is_idle = sample->flags & SAMPLE_IS_IDLE;
    *(is_idle ? &times->idle_ns : &times->ns[sample->state]) += sample->ns;
    *(is_idle ? &times->idle_ns : &times->ns[STATE_RUNNABLE]) += sample->queued_ns;
}

/* NULL once there are too many. */
static struct sampled_thread *follow_thread(struct sampled_process *sampled, const struct observation *observation,
                                            const struct sample *sample)
{
    int64_t ns = observation->ns;
    bool ends = sample->flags & SAMPLE_ENDS_THREAD;
    if (!sample->tid || (ends && sampled->threads.count > THREADS_MAX)) {
        map_remove(&sampled->threads, sample->tid);
        return NULL;
    }
    if (sampled->threads.count >= 100 * (size_t)THREADS_MAX && !map_find(&sampled->threads, sample->tid))
        return NULL;
    struct sampled_thread *thread = map_add(&sampled->threads, sample->tid, sizeof *thread);
    thread->ended_ns = ends ? ns : 0;
    name_id function = frame_read(observation->dictionary, sample->frame).function;
    if (!sample->frame || function_read(observation->dictionary, function).flags & FUNCTION_IS_COMMAND)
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
    if (sample->state == STATE_KERNEL && sample->flags & SAMPLE_IN_PAGE_FAULT)
        sampled->counts.page_fault_ns += sample->ns;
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
    struct sampled_thread *thread = follow_thread(sampled, observation, &sample);
    if (!keep_counted_part(stats, observation, &sample))
        return;

    count(sampled, &sample, sample.flags & SAMPLE_IS_LOST ? rate_of(observation->dictionary) : 0);
    sampled->counts.late += observation->ns < stats->process->retired_until_ns && !stats->process->is_only_observed;
    add_times(&sampled->times, &sample);
    if (thread)
        add_times(&thread->times, &sample);
    bool has_stack = dictionary_entry(observation->dictionary, sample.frame, ENTRY_FRAME);
    if (!(sample.flags & SAMPLE_IS_IDLE)) {
        sum_table_add_time(&sampled->stacks, sample.state, has_stack ? sample.frame : 0, sample.ns);
        if (sample.queued_ns && has_stack && sample.state != STATE_SPINNING)
            sum_table_add_time(&sampled->stacks, STATE_RUNNABLE, sample.frame, sample.queued_ns);
    }
    uint32_t zone = span ? zone_of(stats, notes_of(span)) : WHOLE_RUN;
    if (zone == WHOLE_RUN)
        return;
    add_times(sum_table_at(&sampled->zones, zone), &sample);
    if (sample.state == STATE_WORKING || sample.state == STATE_KERNEL)
        add_to_hot(sampled, observation->dictionary, zone, &sample);
}

static void reset(struct sink *sink, int64_t ns)
{
    (void)ns;
    struct sampled_process *sampled = (struct sampled_process *)sink;
    sampled->times = (struct state_times){0};
    sampled->counts = (struct sample_counts){0};
    struct sampled_thread *thread;
    map_each (thread, &sampled->threads)
        thread->times = (struct state_times){0};
}

static void archive(struct sink *sink, struct archive *archive)
{
    struct sampled_process *sampled = (struct sampled_process *)sink;
    follower_archive_tables(&sampled->follower, archive);
    archive_map(archive, &sampled->threads, sizeof(struct sampled_thread));
    archive_struct(archive, sampled->times);
    archive_struct(archive, sampled->counts);
}

static struct report_last_seen *describe_last_seen(struct arena *arena, struct catalog *catalog, int rank,
                                                   const struct sampled_thread *thread,
                                                   const struct report_sampled_thread *identity)
{
    struct report_last_seen *row = row_new(arena, report_last_seen);
    catalog_read_stack(catalog, thread->frame, false);
    for (size_t index = 0; index < catalog->stack.count && row->stack.count < 2 * LAST_SEEN_CALLS_MAX; index++) {
        struct cataloged_call call = catalog->stack.items[index];
        const struct cataloged_function *function = &catalog->functions.items[call.function];
        if (index >= LAST_SEEN_CALLS_MAX && !(function->flags & FUNCTION_IS_PYTHON))
            continue;
        *list_add_new(arena, &row->stack, report_stack_call) = (struct report_stack_call){
            true, profile_name_function(arena, catalog, call.function), arena_text(arena, function->file),
            measured(call.line, call.line), function->flags & FUNCTION_IS_SYSTEM};
    }
    enum thread_state state = MIN(thread->state, STATE_OTHER);
    bool is_at_work = state == STATE_WORKING || state == STATE_KERNEL;
    row->pid = identity->pid;
    row->rank = measured(rank >= 0, rank);
    row->tid = identity->tid;
    row->thread = identity->name;
    row->state = state_name(is_at_work ? STATE_WORKING : state);
    row->is_idle = thread->flags & SAMPLE_IS_IDLE;
    row->for_ns = measured(!is_at_work, (double)((uint64_t)thread->last_ns - thread->since_ns));
    return row;
}

/* Those that are not idle come first, and among them the first thread of a process. */
static void add_last_seen(struct report_data *data, struct catalog *catalog, int rank,
                          const struct sampled_thread *thread, const struct report_sampled_thread *identity)
{
    report_last_seen_list *list = &data->sampling.stood;
    size_t place = 0;
    bool is_idle = thread->flags & SAMPLE_IS_IDLE, is_main = identity->tid == identity->pid;
    while ((is_idle || !is_main) && place < list->count && (is_idle || !list->items[place]->is_idle))
        place++;
    if (place >= LAST_SEEN_THREADS_MAX)
        return;
    list_add(data->arena, list, describe_last_seen(data->arena, catalog, rank, thread, identity));
    list_move(list, list->count - 1, place);
    list->count = MIN(list->count, LAST_SEEN_THREADS_MAX);
}

static void add_threads(struct profile *profile, const struct sampled_process *sampled, const struct process *process)
{
    struct report_data *data = sampled->follower.stats->report->data;
    bool was_stopped =
        process->ending != ENDING_EXITED ||
        (process->is_only_observed && dictionary_fact(process->companion, FACT_SAMPLING, SAMPLING_WAS_STOPPED));
    const struct sampled_thread *thread;
    map_each (thread, &sampled->threads) {
        uint32_t tid = map_key_of(thread);
        const char *name = dictionary_fact(process->dictionary, FACT_THREAD_NAME, tid);
        name = name ? name : dictionary_fact(process->companion, FACT_THREAD_NAME, tid);
        struct report_sampled_thread *row = list_add_new(data->arena, &data->sampling.threads, report_sampled_thread);
        *row = (struct report_sampled_thread){
            true,
            process->pid,
            tid,
            arena_text(data->arena, name ?: process->program),
            (double)thread->times.idle_ns,
            profile_describe_times(&thread->times),
            (double)(process->is_only_observed ? data->observed.count : data->processes.count) - 1,
            process->is_only_observed};
        if (was_stopped && thread->frame && (!thread->ended_ns || thread->ended_ns > process->end_ns - DYING_NS))
            add_last_seen(data, &profile->catalog, process->rank, thread, row);
        profile->sampled_for_ns = MAX(profile->sampled_for_ns, thread->last_ns - process->run_begin_ns);
        if (tid == process->pid)
            state_times_add(&profile->main_threads, &thread->times);
    }
}

static void add_zones(struct profile *profile, const struct sampled_process *sampled, const struct process_stats *stats)
{
    size_t count = stats->tables.zones.rows.count;
    for (uint32_t zone = 0; zone < count && !sampled->follower.lacks_history; zone++) {
        struct zone_times *sum = array_at(&profile->zones, stats->report_zones[zone]);
        const struct state_times *times = map_find(&sampled->zones.rows, zone);
        sum->is_sampled = true;
        if (times)
            state_times_add(&sum->times, times);
    }
    profile->hot.type = sampled->hot.type;
    profile->hot.limit = sampled->hot.limit;
    const struct time_sum *sum;
    sum_table_each (sum, &sampled->hot)
        sum_table_add_time(&profile->hot, stats->report_zones[map_key_of(sum) >> 32],
                           catalog_function(&profile->catalog, (name_id)map_key_of(sum)), sum->ns);
}

/* When they were taken is not known, so they count only in a report on the whole of the process. */
static void add_unstored(struct profile *profile, const struct process_stats *stats, const struct process *process)
{
    struct sample_loss loss = process->unstored_samples;
    sample_loss_add(&profile->unstored, loss);
    profile->counts.lost += loss.count;
    if (!loss.cpu_ns || stats->warmup || stats->reset_ns > process->begin_ns || stats->until_ns < process->end_ns)
        return;
    profile->times.ns[STATE_WORKING] += loss.cpu_ns;
    profile_add_stack(profile, 0, STATE_WORKING, loss.cpu_ns);
}

static void process_end(struct sink *sink, const struct process *process)
{
    const struct sampled_process *sampled = (const struct sampled_process *)sink;
    struct profile *profile = sampled->follower.state;
    struct report *report = sampled->follower.stats->report;
    struct report_sampling *sampling = &report->data->sampling;
    if (!sampling->exists) {
        sampling->exists = true;
        sampling->method = arena_text(report->arena, dictionary_fact(process->companion, FACT_RUN, RUN_OBSERVER) ?: "");
        sampling->rate_hz = rate_of(process->companion);
    }
    for (int key = SAMPLING_NOTE_ON_METHOD; key < SAMPLING_FACTS; key++) {
        const char *note = dictionary_fact(process->companion, FACT_SAMPLING, key);
        if (note)
            report_note(report, text_copy(note));
    }
    profile->sampler_died |= process->observer_died;
    catalog_begin_process(&profile->catalog, process->companion);
    const uint64_t *ns;
    sum_table_each (ns, &sampled->stacks) {
        if (*ns)
            profile_add_stack(profile, (name_id)map_key_of(ns), MIN(map_key_of(ns) >> 32, STATE_OTHER), *ns);
    }
    state_times_add(&profile->times, &sampled->times);
    sums_add(sample_counts_type(), &profile->counts, &sampled->counts);
    add_unstored(profile, sampled->follower.stats, process);
    add_threads(profile, sampled, process);
    add_zones(profile, sampled, sampled->follower.stats);
}

static void close_process(struct sink *sink)
{
    map_free(&((struct sampled_process *)sink)->threads);
    stacks_free(&((struct sampled_process *)sink)->summaries);
}

static struct follower *follow(const struct process_stats *stats)
{
    struct dictionary *companion = stats->process->companion;
    if (!companion || !dictionary_fact(companion, FACT_SAMPLING, SAMPLING_RATE))
        return NULL;
    struct sampled_process *sampled = memory_new(sizeof *sampled);
    sampled->follower.sink = (struct sink){
        .observation = observe, .reset = reset, .archive = archive, .process_end = process_end, .close = close_process};
    follower_add_table(&sampled->follower, &sampled->stacks,
                       (struct sum_table){time_sum_type(), {0}, SIZE_MAX, .unnamed = "ns"});
    follower_add_table(
        &sampled->follower, &sampled->zones,
        (struct sum_table){state_times_type(), {KEY_NUMBER, KEY_ZONE}, SIZE_MAX, .unnamed = "ns:12 idle_ns"});
    follower_add_table(&sampled->follower, &sampled->hot,
                       (struct sum_table){time_sum_type(), {KEY_ZONE, KEY_NUMBER}, HOT_PAIRS_MAX, .unnamed = "ns"});
    return &sampled->follower;
}

static void describe(void *state, struct report *report)
{
    struct profile *profile = state;
    list_each (thread, &report->data->sampling.threads)
        thread->process += thread->is_only_observed ? (double)report->data->processes.count : 0;
    if (profile->sampler_died)
        report_note(report, text_format("The sampler failed or was killed %s into the run, so any later time has no "
                                        "functions or waits.",
                                        scaled_time((double)profile->sampled_for_ns).text));
    if (profile->unstored.count)
        report_note(report, text_format("%s samples, with %s on the CPU, could not be written, so the sampled times of "
                                        "functions, waits, threads and zones are too low.",
                                        scaled_count((double)profile->unstored.count).text,
                                        scaled_time((double)profile->unstored.cpu_ns).text));
    if (profile->counts.late > profile->counts.taken / 100)
        report_note(report,
                    text_copy("Some zones were retired before their samples were written, so their sampled times "
                              "are too low; raise ZPROF_MAX_SIZE."));
    profile_describe(profile, report);
}

static void free_state(void *state)
{
    profile_free(state);
}

REPORT_ANALYSIS(.stage = 20, .tag = "smpl", .version = 2, .state_size = sizeof(struct profile), .follow = follow,
                .describe = describe, .free_state = free_state);
