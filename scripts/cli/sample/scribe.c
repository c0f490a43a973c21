#include "scripts/cli/sample/scribe.h"

#include "core/clock.h"
#include "scripts/cli/sample/companion.h"
#include "scripts/cli/sample/gpu_users.h"
#include "scripts/cli/sample/waits.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* A process that ends sooner gets no recording: its work is written to its parent's. */
#define SHORT_LIFE_NS (200 * NS_PER_MS)
#define FLUSH_INTERVAL_NS (200 * NS_PER_MS)
/* For so long after a process's end, it may turn out that the whole run was killed. */
#define AFTERLIFE_NS NS_PER_SECOND
#define MOST_WAITING_STACKS 100000

struct scribe {
    struct scribe_options options;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_news;
    struct news inbox;
    bool is_told, is_stopping, was_killed;
    /* The thread's own: */
    heap sightings;        /* by time */
    struct map companions; /* of pointers, by subject */
    struct map subjects;   /* the latest of each pid */
    pid_t first_pid;
    int64_t flushed_ns;
    struct gpu_users gpu_users;
    int error; /* of samples whose loss no recording could take the count of */
    named_stack stack;
};

static struct companion *companion_of(const struct scribe *scribe, uint32_t subject)
{
    struct companion **slot = map_find(&scribe->companions, subject);
    return slot ? *slot : NULL;
}

static struct companion *latest_of(const struct scribe *scribe, pid_t pid)
{
    const uint32_t *subject = map_find(&scribe->subjects, pid);
    return subject ? companion_of(scribe, *subject) : NULL;
}

static void set_fact(struct companion *companion, enum fact_subject about, uint64_t key, const char *text)
{
    if (companion->store)
        name_table_fact(store_names(companion->store), about, key, text);
    else if (text)
        *array_push(&companion->facts) =
            (struct notice){NOTICE_FACT, .about = about, .key = key, .text = text_copy(text)};
}

static void take_notice(struct scribe *scribe, const struct notice *notice)
{
    struct companion *companion = companion_of(scribe, notice->subject);
    if (notice->kind == NOTICE_BEGIN) {
        companion = memory_new(sizeof *companion);
        *companion = (struct companion){notice->pid, notice->parent_pid, notice->ns, .shown_pid = notice->pid,
                                        .generated.pid = notice->pid};
        *(struct companion **)map_add(&scribe->companions, notice->subject, sizeof(void *)) = companion;
        *(uint32_t *)map_add(&scribe->subjects, notice->pid, sizeof(uint32_t)) = notice->subject;
        scribe->first_pid = scribe->first_pid ? scribe->first_pid : notice->pid;
    } else if (companion && notice->kind == NOTICE_INNER_PID) {
        companion->shown_pid = notice->pid;
    } else if (companion && notice->kind == NOTICE_END) {
        companion->end_ns = MAX(notice->ns, companion->begin_ns);
    } else if (companion) {
        set_fact(companion, notice->about, notice->key, notice->text);
    }
    free(notice->text);
}

/* Takes the sighting. */
static void write_or_keep(struct scribe *scribe, struct companion *companion, struct sighting *sighting)
{
    if (companion && !companion->store && !companion->error) {
        *array_push(&companion->sightings) = sighting;
        return;
    }
    if (companion && companion->store) {
        naming_name_stack(&companion->generated, sighting, &scribe->stack);
        waits_judge(sighting, &scribe->stack);
        companion_write(companion, sighting, &scribe->stack);
    } else if (companion) {
        companion_count_dropped(companion, 1);
    }
    sighting_free(sighting);
}

static void describe_companion(struct scribe *scribe, struct companion *companion)
{
    char rate[16];
    snprintf(rate, sizeof rate, "%d", scribe->options.hz);
    set_fact(companion, FACT_RUN, RUN_OBSERVER, scribe->options.method);
    set_fact(companion, FACT_SAMPLING, SAMPLING_RATE, scribe->options.hz ? rate : NULL);
    set_fact(companion, FACT_SAMPLING, SAMPLING_NOTE_ON_METHOD, scribe->options.note);
    array_each (fact, &companion->facts)
        set_fact(companion, fact->about, fact->key, fact->text);
}

static void open_companion(struct scribe *scribe, struct companion *companion)
{
    if (companion_open(companion, scribe->options.folder))
        describe_companion(scribe, companion);
    array_each (sighting, &companion->sightings)
        write_or_keep(scribe, companion, *sighting);
    array_free(&companion->sightings);
    if (companion->store)
        companion_flush(companion);
}

/* The program that it became, or else its parent, or else the first process. NULL for that one. */
static struct companion *heir_of(const struct scribe *scribe, const struct companion *companion)
{
    const pid_t pids[] = {companion->pid, companion->parent_pid, scribe->first_pid};
    for (size_t index = 0; index < COUNT_OF(pids); index++) {
        struct companion *heir = latest_of(scribe, pids[index]);
        if (heir && heir != companion)
            return heir;
    }
    return NULL;
}

static void bequeath(struct scribe *scribe, struct companion *companion, struct companion *heir)
{
    array_each (slot, &companion->sightings) {
        struct sample *sample = &(*slot)->sample;
        bool is_kept = state_is_on_cpu(sample->state) && sample->ns;
        sample->tid = heir->pid == companion->pid ? sample->tid : 0;
        sample->flags &= ~SAMPLE_ENDS_THREAD;
        write_or_keep(scribe, is_kept ? heir : NULL, *slot);
    }
    companion->sightings.count = 0;
}

static void close_companion(struct scribe *scribe, uint32_t subject)
{
    struct companion *companion = companion_of(scribe, subject);
    struct companion *heir = companion->dropped ? heir_of(scribe, companion) : NULL;
    if (heir)
        companion_count_dropped(heir, companion->dropped);
    else if (companion->dropped)
        scribe->error = companion->error;
    if (latest_of(scribe, companion->pid) == companion) {
        if (__atomic_load_n(&scribe->was_killed, __ATOMIC_RELAXED) && companion->store)
            set_fact(companion, FACT_SAMPLING, SAMPLING_WAS_STOPPED, "killed");
        map_remove(&scribe->subjects, companion->pid);
    }
    map_remove(&scribe->companions, subject);
    companion_close(companion);
}

/* Returns whether nothing more will be written to it. */
static bool tend(struct scribe *scribe, struct companion *companion, int64_t settled_ns, bool flushes)
{
    bool has_ended = companion->end_ns && companion->end_ns < settled_ns;
    if (companion->error) {
        if (flushes || has_ended)
            open_companion(scribe, companion);
    } else if (!companion->store) {
        int64_t life_ns = (companion->end_ns ? companion->end_ns : settled_ns) - companion->begin_ns;
        struct companion *heir = heir_of(scribe, companion);
        bool is_due =
            heir ? life_ns >= SHORT_LIFE_NS && companion->sightings.count : life_ns >= SHORT_LIFE_NS || has_ended;
        if (is_due && scribe->options.hz)
            open_companion(scribe, companion);
        else if (has_ended && heir)
            bequeath(scribe, companion, heir);
    } else if (flushes) {
        if (companion->devices)
            companion_write_counters(companion, scribe->options.control);
        companion_flush(companion);
    }
    if (companion->store && scribe->options.control)
        companion_follow_window(companion, scribe->options.control, settled_ns);
    return has_ended && (!companion->store || companion->end_ns < settled_ns - AFTERLIFE_NS);
}

static int compare_subjects(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)right, *(const uint32_t *)left);
}

/* Children come before their parents, and those that only pass on their samples before all that stay. */
static void tend_all(struct scribe *scribe, int64_t settled_ns)
{
    bool flushes = settled_ns - scribe->flushed_ns >= FLUSH_INTERVAL_NS;
    scribe->flushed_ns = flushes ? settled_ns : scribe->flushed_ns;
    ARRAY(uint32_t) subjects = {0};
    struct companion **slot;
    map_each (slot, &scribe->companions)
        *array_push(&subjects) = map_key_of(slot);
    array_sort(&subjects, compare_subjects);
    for (int pass = 0; pass < 2; pass++) {
        array_each (subject, &subjects) {
            struct companion *companion = companion_of(scribe, *subject);
            bool is_replaced = companion && latest_of(scribe, companion->pid) != companion;
            if (companion && is_replaced == !pass && tend(scribe, companion, settled_ns, flushes))
                close_companion(scribe, *subject);
        }
    }
    array_free(&subjects);
}

/* Of a process that is running. */
static struct companion *shown_as(const struct scribe *scribe, pid_t pid)
{
    struct companion **slot;
    map_each (slot, &scribe->companions) {
        if ((*slot)->shown_pid == pid && !(*slot)->end_ns)
            return *slot;
    }
    return NULL;
}

/* Without sampling, this is the first that is heard of a process, and it is taken to last as long as the run. */
static void watch_gpus(void *context, pid_t pid, const char *recording)
{
    struct scribe *scribe = context;
    if (!latest_of(scribe, pid) && !scribe->options.hz)
        take_notice(scribe, &(struct notice){NOTICE_BEGIN, UINT32_MAX - pid, clock_ns(CLOCK_MONOTONIC), .pid = pid});
    struct companion *companion = shown_as(scribe, pid);
    if (!companion || companion->devices || companion->error)
        return;
    companion->devices = device_watch_new(recording, scribe->options.counters);
    if (companion->devices && !companion->store)
        open_companion(scribe, companion);
}

static void end_all(struct scribe *scribe)
{
    struct companion **slot;
    map_each (slot, &scribe->companions)
        (*slot)->end_ns = (*slot)->end_ns ? (*slot)->end_ns : clock_ns(CLOCK_MONOTONIC);
}

static void take_news(struct scribe *scribe, struct news *news)
{
    array_each (notice, &news->notices)
        take_notice(scribe, notice);
    array_each (sighting, &news->sightings)
        heap_push(&scribe->sightings, (*sighting)->ns, *sighting);
    array_each (module, &news->unused_modules)
        module_free(*module);
    array_free(&news->unused_modules);
    array_free(&news->notices);
    array_free(&news->sightings);
    while (scribe->sightings.count && (int64_t)scribe->sightings.items[0].key <= news->settled_ns) {
        struct sighting *sighting = scribe->sightings.items[0].value;
        heap_pop(&scribe->sightings);
        write_or_keep(scribe, companion_of(scribe, sighting->subject), sighting);
    }
    if (news->settled_ns == INT64_MAX)
        end_all(scribe);
    else if (strcmp(scribe->options.counters, "off") != 0)
        gpu_users_find(&scribe->gpu_users, scribe->options.folder, watch_gpus, scribe);
    tend_all(scribe, news->settled_ns);
}

static void *write_all(void *context)
{
    struct scribe *scribe = context;
    for (bool is_last = false; !is_last;) {
        pthread_mutex_lock(&scribe->lock);
        while (!scribe->is_told && !scribe->is_stopping)
            pthread_cond_wait(&scribe->has_news, &scribe->lock);
        struct news news = scribe->inbox;
        scribe->inbox = (struct news){0};
        scribe->is_told = false;
        is_last = scribe->is_stopping;
        pthread_mutex_unlock(&scribe->lock);
        news.settled_ns = is_last ? INT64_MAX : news.settled_ns;
        take_news(scribe, &news);
    }
    return NULL;
}

struct scribe *scribe_start(struct scribe_options options)
{
    struct scribe *scribe = memory_new(sizeof *scribe);
    *scribe = (struct scribe){options, .lock = PTHREAD_MUTEX_INITIALIZER, .has_news = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&scribe->thread, NULL, write_all, scribe) == 0)
        return scribe;
    free(options.note);
    free(scribe);
    return NULL;
}

void scribe_tell(struct scribe *scribe, struct news *news)
{
    struct news *inbox = &scribe->inbox;
    pthread_mutex_lock(&scribe->lock);
    array_each (notice, &news->notices)
        *array_push(&inbox->notices) = *notice;
    array_each (slot, &news->sightings) {
        /* Behind a disk that hangs, the time is still counted, and then not even that. */
        if (inbox->sightings.count >= MOST_WAITING_STACKS)
            *slot = sighting_strip(*slot);
        if (inbox->sightings.count < 10 * (size_t)MOST_WAITING_STACKS)
            *array_push(&inbox->sightings) = *slot;
        else
            sighting_free(*slot);
    }
    array_each (module, &news->unused_modules)
        *array_push(&inbox->unused_modules) = *module;
    inbox->settled_ns = news->settled_ns;
    scribe->is_told = true;
    pthread_cond_signal(&scribe->has_news);
    pthread_mutex_unlock(&scribe->lock);
    news->notices.count = news->sightings.count = news->unused_modules.count = 0;
}

int scribe_stop(struct scribe *scribe, bool was_killed)
{
    pthread_mutex_lock(&scribe->lock);
    scribe->is_stopping = true;
    __atomic_store_n(&scribe->was_killed, was_killed, __ATOMIC_RELAXED);
    pthread_cond_signal(&scribe->has_news);
    pthread_mutex_unlock(&scribe->lock);
    pthread_join(scribe->thread, NULL);
    array_free(&scribe->sightings);
    array_free(&scribe->stack);
    map_free(&scribe->companions);
    map_free(&scribe->subjects);
    free(scribe->options.note);
    int error = -scribe->error;
    free(scribe);
    return error;
}
