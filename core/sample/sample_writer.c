#include "core/sample/sample_writer.h"

#include "core/clock.h"
#include "core/sample/companion.h"
#include "core/sample/gpu_users.h"
#include "core/sample/waits.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* A process that ends sooner gets no recording: its work is written to its parent's. */
#define SHORT_LIFE_NS (200 * NS_PER_MS)
#define FLUSH_INTERVAL_NS (200 * NS_PER_MS)
/* For so long after a process's end, it may turn out that the whole run was killed. */
#define AFTERLIFE_NS NS_PER_SECOND
#define BEHIND_NS (500 * NS_PER_MS)
#define MOVEMENT_WINDOW_NS NS_PER_SECOND
#define LEAST_MOVEMENT_SHARE 10 /* one part in, of a core */
#define MOST_GENERATIONS 256
#define MOST_WAITING_STACKS 100000

struct sample_writer {
    struct sample_writer_options options;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_news;
    struct batch inbox;
    struct sample_loss overflow; /* of the inbox */
    bool is_told, is_stopping, was_killed;
    /* The thread's own: */
    heap samples;          /* by time */
    struct map companions; /* of pointers, by subject */
    struct map subjects;   /* the latest of each pid */
    pid_t first_pid;
    int64_t flushed_ns;
    struct gpu_users gpu_users;
    int error; /* of samples whose loss no recording could take the count of */
    named_stack stack;
    int64_t window_ns, window_work_ns;
};

static struct companion *companion_of(const struct sample_writer *writer, uint32_t subject)
{
    struct companion **slot = map_find(&writer->companions, subject);
    return slot ? *slot : NULL;
}

static struct companion *latest_of(const struct sample_writer *writer, pid_t pid)
{
    const uint32_t *subject = map_find(&writer->subjects, pid);
    return subject ? companion_of(writer, *subject) : NULL;
}

static void set_fact(struct companion *companion, enum fact_subject about, uint64_t key, const char *text)
{
    if (companion->store)
        name_table_fact(store_names(companion->store), about, key, text);
    else if (text)
        *array_push(&companion->facts) =
            (struct notice){NOTICE_FACT, .about = about, .key = key, .text = text_copy(text)};
}

static void take_notice(struct sample_writer *writer, const struct notice *notice)
{
    struct companion *companion = companion_of(writer, notice->subject);
    if (notice->kind == NOTICE_BEGIN) {
        companion = memory_new(sizeof *companion);
        *companion = (struct companion){notice->pid, notice->parent_pid, notice->ns, .shown_pid = notice->pid,
                                        .generated.pid = notice->pid};
        *(struct companion **)map_add(&writer->companions, notice->subject, sizeof(void *)) = companion;
        *(uint32_t *)map_add(&writer->subjects, notice->pid, sizeof(uint32_t)) = notice->subject;
        writer->first_pid = writer->first_pid ? writer->first_pid : notice->pid;
    } else if (companion && notice->kind == NOTICE_INNER_PID) {
        companion->shown_pid = notice->pid;
    } else if (companion && notice->kind == NOTICE_END) {
        companion->end_ns = MAX(notice->ns, companion->begin_ns);
    } else if (companion) {
        set_fact(companion, notice->about, notice->key, notice->text);
    }
    free(notice->text);
}

static void describe_companion(struct sample_writer *writer, struct companion *companion)
{
    char rate[16];
    snprintf(rate, sizeof rate, "%d", writer->options.hz);
    set_fact(companion, FACT_RUN, RUN_OBSERVER, writer->options.method);
    set_fact(companion, FACT_SAMPLING, SAMPLING_RATE, writer->options.hz ? rate : NULL);
    set_fact(companion, FACT_SAMPLING, SAMPLING_NOTE_ON_METHOD, writer->options.note);
}

static void open_companion(struct sample_writer *writer, struct companion *companion)
{
    if (!companion->error) /* a later try finds the facts of the first */
        describe_companion(writer, companion);
    companion_open(companion, writer->options.folder);
}

/* The program that it became, or else its parent, or else the first process. NULL for that one. */
static struct companion *heir_of(const struct sample_writer *writer, const struct companion *companion)
{
    const pid_t pids[] = {companion->pid, companion->parent_pid, writer->first_pid};
    for (size_t index = 0; index < COUNT_OF(pids); index++) {
        struct companion *heir = latest_of(writer, pids[index]);
        if (heir && heir != companion)
            return heir;
    }
    return NULL;
}

static bool is_short_lived(const struct companion *companion)
{
    return !companion->store && !companion->error && companion->end_ns &&
           companion->end_ns - companion->begin_ns < SHORT_LIFE_NS;
}

/* A rank that waits in MPI is on a CPU too. */
static void note_movement(struct sample_writer *writer, const struct raw_sample *raw)
{
    int64_t *moved_ns = writer->options.moved_ns;
    if (!moved_ns || !raw->sample.ns || raw->sample.state > STATE_KERNEL || raw->ns - *moved_ns < MOVEMENT_WINDOW_NS)
        return;
    if (raw->ns - writer->window_ns > MOVEMENT_WINDOW_NS) {
        writer->window_ns = raw->ns;
        writer->window_work_ns = 0;
    }
    writer->window_work_ns += waits_is_own_work(&writer->stack) ? (int64_t)raw->sample.ns : 0;
    if (writer->window_work_ns >= MOVEMENT_WINDOW_NS / LEAST_MOVEMENT_SHARE)
        __atomic_store_n(moved_ns, raw->ns, __ATOMIC_RELAXED);
}

/* Takes the raw sample. Short-lived processes lose their waits for pipes and children, which a build has many of. */
/* A writer that has fallen behind goes through many programs before the sampling thread can tell it to close any. */
static void close_finished_modules(const struct raw_sample *raw)
{
    for (size_t index = 0; index < raw->native_count; index++) {
        struct module *module = raw->native[index].module;
        if (module && module->symbols && !__atomic_load_n(&module->users, __ATOMIC_RELAXED))
            module_close_symbols(module);
    }
}

static void write_sample(struct sample_writer *writer, struct raw_sample *raw)
{
    struct companion *own = companion_of(writer, raw->subject), *companion = own, *heir;
    struct sample *sample = &raw->sample;
    for (int depth = 0; companion && is_short_lived(companion) && (heir = heir_of(writer, companion)); depth++)
        companion = depth < MOST_GENERATIONS ? heir : NULL;
    if (companion && companion != own) {
        sample->tid = companion->pid == own->pid ? sample->tid : 0;
        sample->flags &= ~SAMPLE_ENDS_THREAD;
        bool is_telling = state_is_on_cpu(sample->state) || sample->state == STATE_SLEEP || sample->state == STATE_LOCK;
        companion = sample->turn || (is_telling && sample->ns) ? companion : NULL;
    }
    sample->key = sample->turn || !sample->tid ? sample->key : 0;
    if (companion && !companion->store && !companion->error)
        open_companion(writer, companion);
    if (companion && companion->store) {
        symbolize_stack(&companion->generated, raw, &writer->stack);
        if (!sample->memory && (!sample->turn || sample->turn == TURN_BLOCKS))
            waits_judge(raw, &writer->stack);
        note_movement(writer, raw);
        if (raw->native_count && !raw->native[0].module && sample->ns &&
            generated_needs_advice(&companion->generated, writer->stack.items[0].function))
            set_fact(companion, FACT_SAMPLING, SAMPLING_NOTE_ON_GENERATED_CODE,
                     "JavaScript has no names. " NODE_ADVICE);
        companion_write(companion, raw, &writer->stack);
    } else if (companion) {
        companion_count_dropped(companion, sample_loss_of(sample));
    }
    raw_sample_release(raw);
    if (clock_ns(CLOCK_MONOTONIC) - raw->ns > BEHIND_NS)
        close_finished_modules(raw);
    free(raw);
}

static void close_companion(struct sample_writer *writer, uint32_t subject)
{
    struct companion *companion = companion_of(writer, subject);
    struct companion *heir = companion->dropped.count ? heir_of(writer, companion) : NULL;
    if (heir)
        companion_count_dropped(heir, companion->dropped);
    else if (companion->dropped.count)
        writer->error = companion->error;
    if (latest_of(writer, companion->pid) == companion) {
        if (__atomic_load_n(&writer->was_killed, __ATOMIC_RELAXED) && companion->store)
            set_fact(companion, FACT_SAMPLING, SAMPLING_WAS_STOPPED, "killed");
        map_remove(&writer->subjects, companion->pid);
    }
    map_remove(&writer->companions, subject);
    companion_close(companion);
}

/* Returns whether nothing more will be written to it. */
static bool tend(struct sample_writer *writer, struct companion *companion, int64_t settled_ns, bool flushes)
{
    bool has_ended = companion->end_ns && companion->end_ns < settled_ns;
    if (companion->error) {
        if (flushes || has_ended)
            open_companion(writer, companion);
    } else if (!companion->store) {
        bool is_due = has_ended || settled_ns - companion->begin_ns >= SHORT_LIFE_NS;
        if (is_due && writer->options.hz && !heir_of(writer, companion))
            open_companion(writer, companion);
    } else if (flushes) {
        if (companion->devices)
            companion_write_counters(companion, writer->options.control);
        companion_flush(companion, writer->options.retire);
    }
    if (companion->store && writer->options.control)
        companion_follow_window(companion, writer->options.control, settled_ns);
    return has_ended && (!companion->store || companion->end_ns < settled_ns - AFTERLIFE_NS);
}

static int compare_subjects(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)right, *(const uint32_t *)left);
}

/* Children come before their parents, and those that only pass on their samples before all that stay. */
static void tend_all(struct sample_writer *writer, int64_t settled_ns)
{
    bool flushes = settled_ns - writer->flushed_ns >= FLUSH_INTERVAL_NS;
    writer->flushed_ns = flushes ? settled_ns : writer->flushed_ns;
    ARRAY(uint32_t) subjects = {0};
    struct companion **slot;
    map_each (slot, &writer->companions)
        *array_push(&subjects) = map_key_of(slot);
    array_sort(&subjects, compare_subjects);
    for (int pass = 0; pass < 2; pass++) {
        array_each (subject, &subjects) {
            struct companion *companion = companion_of(writer, *subject);
            bool is_replaced = companion && latest_of(writer, companion->pid) != companion;
            if (companion && is_replaced == !pass && tend(writer, companion, settled_ns, flushes))
                close_companion(writer, *subject);
        }
    }
    array_free(&subjects);
}

/* Of a process that is running. */
static struct companion *shown_as(const struct sample_writer *writer, pid_t pid)
{
    struct companion **slot;
    map_each (slot, &writer->companions) {
        if ((*slot)->shown_pid == pid && !(*slot)->end_ns)
            return *slot;
    }
    return NULL;
}

/* Without sampling, this is the first that is heard of a process, and it is taken to last as long as the run. */
static void watch_gpus(void *context, pid_t pid, const char *recording)
{
    struct sample_writer *writer = context;
    if (!latest_of(writer, pid) && !writer->options.hz)
        take_notice(writer, &(struct notice){NOTICE_BEGIN, UINT32_MAX - pid, clock_ns(CLOCK_MONOTONIC), .pid = pid});
    struct companion *companion = shown_as(writer, pid);
    if (!companion || companion->devices || companion->error)
        return;
    companion->devices = device_watch_new(recording, writer->options.counters);
    if (companion->devices && !companion->store)
        open_companion(writer, companion);
}

static void end_all(struct sample_writer *writer)
{
    struct companion **slot;
    map_each (slot, &writer->companions)
        (*slot)->end_ns = (*slot)->end_ns ? (*slot)->end_ns : clock_ns(CLOCK_MONOTONIC);
}

/* The report adds up all processes' losses, so any can take the count. */
static void count_overflow(struct sample_writer *writer, struct sample_loss overflow)
{
    struct companion **any = overflow.count ? map_next(&writer->companions, NULL) : NULL;
    if (any)
        companion_count_dropped(latest_of(writer, writer->first_pid) ?: *any, overflow);
}

/* A recording is written in time order, so all wait until it is known whose a young process's samples will be. */
static int64_t decided_until(const struct sample_writer *writer, int64_t settled_ns)
{
    int64_t until_ns = settled_ns;
    struct companion **slot;
    map_each (slot, &writer->companions) {
        if (!(*slot)->end_ns && settled_ns - (*slot)->begin_ns < SHORT_LIFE_NS)
            until_ns = MIN(until_ns, (*slot)->begin_ns - 1);
    }
    return until_ns;
}

static void take_batch(struct sample_writer *writer, struct batch *batch, struct sample_loss overflow)
{
    array_each (notice, &batch->notices)
        take_notice(writer, notice);
    count_overflow(writer, overflow);
    array_each (raw, &batch->samples)
        heap_push(&writer->samples, (*raw)->ns, *raw);
    array_each (module, &batch->unused_modules)
        module_free(*module);
    array_free(&batch->unused_modules);
    array_free(&batch->notices);
    array_free(&batch->samples);
    if (batch->settled_ns == INT64_MAX)
        end_all(writer);
    int64_t until_ns = decided_until(writer, batch->settled_ns);
    while (writer->samples.count && (int64_t)writer->samples.items[0].key <= until_ns) {
        struct raw_sample *raw = writer->samples.items[0].value;
        heap_pop(&writer->samples);
        write_sample(writer, raw);
    }
    if (batch->settled_ns != INT64_MAX && strcmp(writer->options.counters, "off") != 0)
        gpu_users_find(&writer->gpu_users, writer->options.folder, watch_gpus, writer);
    tend_all(writer, until_ns);
}

static void *write_all(void *context)
{
    struct sample_writer *writer = context;
    for (bool is_last = false; !is_last;) {
        pthread_mutex_lock(&writer->lock);
        while (!writer->is_told && !writer->is_stopping)
            pthread_cond_wait(&writer->has_news, &writer->lock);
        struct batch batch = writer->inbox;
        struct sample_loss overflow = writer->overflow;
        writer->inbox = (struct batch){0};
        writer->overflow = (struct sample_loss){0};
        writer->is_told = false;
        is_last = writer->is_stopping;
        pthread_mutex_unlock(&writer->lock);
        batch.settled_ns = is_last ? INT64_MAX : batch.settled_ns;
        take_batch(writer, &batch, overflow);
    }
    return NULL;
}

struct sample_writer *sample_writer_start(struct sample_writer_options options)
{
    struct sample_writer *writer = memory_new(sizeof *writer);
    *writer = (struct sample_writer){options, .lock = PTHREAD_MUTEX_INITIALIZER, .has_news = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&writer->thread, NULL, write_all, writer) == 0)
        return writer;
    free(options.note);
    free(writer);
    return NULL;
}

void sample_writer_tell(struct sample_writer *writer, struct batch *batch)
{
    struct batch *inbox = &writer->inbox;
    pthread_mutex_lock(&writer->lock);
    array_each (notice, &batch->notices)
        *array_push(&inbox->notices) = *notice;
    array_each (slot, &batch->samples) {
        /* Behind a disk that hangs, samples lose their stacks, and then are only counted. */
        if (inbox->samples.count >= MOST_WAITING_STACKS)
            *slot = raw_sample_strip(*slot);
        if (inbox->samples.count < 10 * (size_t)MOST_WAITING_STACKS) {
            *array_push(&inbox->samples) = *slot;
        } else {
            sample_loss_add(&writer->overflow, sample_loss_of(&(*slot)->sample));
            raw_sample_free(*slot);
        }
    }
    array_each (module, &batch->unused_modules)
        *array_push(&inbox->unused_modules) = *module;
    inbox->settled_ns = batch->told_until_ns = batch->settled_ns;
    writer->is_told = true;
    pthread_cond_signal(&writer->has_news);
    pthread_mutex_unlock(&writer->lock);
    batch->notices.count = batch->samples.count = batch->unused_modules.count = 0;
}

int sample_writer_stop(struct sample_writer *writer, bool was_killed)
{
    pthread_mutex_lock(&writer->lock);
    writer->is_stopping = true;
    __atomic_store_n(&writer->was_killed, was_killed, __ATOMIC_RELAXED);
    pthread_cond_signal(&writer->has_news);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    array_free(&writer->samples);
    array_free(&writer->stack);
    map_free(&writer->companions);
    map_free(&writer->subjects);
    free(writer->options.note);
    int error = -writer->error;
    free(writer);
    return error;
}
