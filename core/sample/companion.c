#include "core/sample/companion.h"

#include "core/files.h"
#include "core/log.h"
#include "core/read/companions.h"
#include "core/settings.h"

#include <errno.h>
#include <sys/utsname.h>

#define SAMPLE_STREAM 1 /* all threads share it, since most of them have little to say */
#define COUNTER_STREAM 2
#define WINDOW_STEP_NS (2 * NS_PER_MS)
#define MOST_FRAMES (NAME_MAX_COUNT / 2)

static void warn_if_unwritten(const struct companion *companion, int error)
{
    if (error)
        log_warn_once("cannot write samples to %s: %s", companion->path, error_text(error));
}

/* Without its facts nobody could tell that it is a companion, so it goes if the disk refuses those. */
static int store_facts(struct companion *companion)
{
    struct name_table *names = store_names(companion->store);
    struct utsname system;
    if (uname(&system) == 0)
        name_table_fact(names, FACT_RUN, RUN_HOST, system.nodename);
    array_each (fact, &companion->facts)
        name_table_fact(names, fact->about, fact->key, fact->text);
    int error = store_flush(companion->store);
    if (error) {
        store_close(companion->store, companion->begin_ns);
        companion->store = NULL;
        directory_remove(companion->path);
    }
    return error;
}

void companion_open(struct companion *companion, const char *folder)
{
    struct store_options options = {companion->shown_pid, companion->parent_pid, companion->begin_ns,
                                    setting_number(SETTING_MAX_SIZE)};
    int error = -EEXIST;
    for (unsigned number = 0; error == -EEXIST; number++) {
        free(companion->path);
        companion->path = text_format("%s/" COMPANION_NAME, folder, companion->shown_pid, number);
        error = 0;
        companion->store = store_create(companion->path, &options, &error);
    }
    companion->error = error ? error : store_facts(companion);
    warn_if_unwritten(companion, companion->error);
    companion_count_dropped(companion, (struct sample_loss){0});
}

void companion_count_dropped(struct companion *companion, struct sample_loss loss)
{
    sample_loss_add(&companion->dropped, loss);
    if (companion->store) {
        store_count_loss(companion->store, LOSS_DROPPED, companion->dropped.count);
        store_count_unstored_samples(companion->store, companion->dropped);
        companion->dropped = (struct sample_loss){0};
    }
}

static name_id function_id(struct companion *companion, const struct function *function)
{
    name_id *id = map_add(&companion->function_ids, function->key, sizeof *id);
    if (!*id) {
        struct name_table *names = store_names(companion->store);
        struct function_entry entry = {
            name_table_symbol(names, function->name), name_table_text(names, function->module),
            function->file ? name_table_text(names, function->file) : 0, function->line, function->flags};
        *id = name_table_add(names, ENTRY_FUNCTION, &entry, sizeof entry);
    }
    return *id;
}

/* Returns 0 if the frame is new and there are already `most`. */
static name_id frame_id(struct companion *companion, name_id caller, const struct call *call, size_t most)
{
    uint64_t parts[] = {key_of_pair(caller, call->line), call->function->key}, key = hash_bytes(parts, sizeof parts, 0);
    const name_id *known = map_find(&companion->frame_ids, key);
    if (known || companion->frame_ids.count >= most)
        return known ? *known : 0;
    struct frame_entry entry = {caller, function_id(companion, call->function), call->line};
    name_id id = name_table_add(store_names(companion->store), ENTRY_FRAME, &entry, sizeof entry);
    return *(name_id *)map_add(&companion->frame_ids, key, sizeof id) = id;
}

/* Once the tree is full, a new stack keeps only its innermost function, and the innermost of Python's. */
static name_id shortened_stack_id(struct companion *companion, const named_stack *stack)
{
    name_id caller = 0;
    for (size_t index = 0; index < stack->count && !caller; index++) {
        if (stack->items[index].function->flags & FUNCTION_IS_PYTHON)
            caller = frame_id(companion, 0, &(struct call){.function = stack->items[index].function}, NAME_MAX_COUNT);
    }
    if (stack->items[0].function->flags & FUNCTION_IS_PYTHON)
        return caller;
    return frame_id(companion, caller, &(struct call){.function = stack->items[0].function}, NAME_MAX_COUNT);
}

struct held_memory {
    name_id frame;
    uint64_t bytes;
};

/* A release is written with the stack that took the memory, so that readers need no addresses. */
static void write_holding(struct companion *companion, uint64_t tick, uint64_t address, const struct sample *sample)
{
    struct store_stream *stream = store_stream(companion->store, SAMPLE_STREAM);
    const struct held_memory *held = map_find(&companion->held, address);
    bool stays = sample->memory == MEMORY_REWRITTEN;
    if (held)
        store_sample(stream, tick,
                     &(struct sample){.frame = held->frame,
                                      .memory = stays ? MEMORY_REWRITTEN : MEMORY_RELEASED,
                                      .bytes = held->bytes});
    if (held && !stays)
        map_remove(&companion->held, address);
    if (stays || sample->memory == MEMORY_RELEASED)
        return;
    *(struct held_memory *)map_add(&companion->held, address, sizeof *held) =
        (struct held_memory){sample->frame, sample->bytes};
    store_sample(stream, tick, sample);
}

void companion_write(struct companion *companion, const struct raw_sample *raw, const named_stack *stack)
{
    struct sample sample = raw->sample;
    for (size_t index = stack->count; index--;) {
        sample.frame = frame_id(companion, sample.frame, &stack->items[index], MOST_FRAMES);
        if (!sample.frame) {
            sample.frame = shortened_stack_id(companion, stack);
            sample.flags |= SAMPLE_IS_CUT;
            break;
        }
    }
    uint64_t tick = store_tick(companion->store, MAX(raw->ns, companion->begin_ns));
    if (raw->address)
        write_holding(companion, tick, raw->address, &sample);
    else
        store_sample(store_stream(companion->store, SAMPLE_STREAM), tick, &sample);
}

void companion_write_counters(struct companion *companion, const struct control *control)
{
    struct store *store = companion->store;
    for (struct device_reading reading; device_watch_next(companion->devices, &reading);) {
        int64_t ns = reading.monotonic_ns;
        if ((!companion->end_ns || ns <= companion->end_ns) &&
            (!control || control_window_is_open(control, companion->shown_pid, ns)))
            store_record(store_stream(store, COUNTER_STREAM), RECORD_DEVICE_COUNTERS, 0, store_tick(store, ns),
                         reading.body, reading.size);
    }
    name_table_fact(store_names(store), FACT_RUN, RUN_COUNTERS, device_watch_fault(companion->devices));
}

void companion_follow_window(struct companion *companion, const struct control *control, int64_t until_ns)
{
    until_ns = companion->end_ns ? MIN(until_ns, companion->end_ns) : until_ns;
    for (int64_t ns = MAX(companion->window_known_ns, companion->begin_ns); ns < until_ns; ns += WINDOW_STEP_NS) {
        bool is_open = control_window_is_open(control, companion->shown_pid, ns);
        if (is_open == companion->window_is_closed)
            store_note_window(companion->store, is_open, store_tick(companion->store, ns));
        companion->window_is_closed = !is_open;
        companion->window_known_ns = ns + WINDOW_STEP_NS;
    }
}

void companion_flush(struct companion *companion, recording_retirer *retire)
{
    warn_if_unwritten(companion, store_flush(companion->store));
    uint32_t first_wanted = store_first_wanted(companion->store);
    struct recording *recording = first_wanted ? recording_open(companion->path) : NULL;
    if (!recording)
        return;
    int64_t first_needed = retire(recording, first_wanted);
    if (first_needed > 0)
        store_delete_before(companion->store, first_needed);
    recording_close(recording);
}

void companion_close(struct companion *companion)
{
    if (companion->store)
        warn_if_unwritten(companion, store_close(companion->store, companion->end_ns));
    array_each (fact, &companion->facts)
        free(fact->text);
    array_free(&companion->facts);
    map_free(&companion->function_ids);
    map_free(&companion->frame_ids);
    map_free(&companion->held);
    device_watch_free(companion->devices);
    generated_free(&companion->generated);
    free(companion->path);
    free(companion);
}
