#include "sinks/replay/naming.h"

#include "core/read/describe.h"
#include "core/text.h"
#include "core/zone_names.h"
#include "sinks/replay/stack_causes.h"

/* Keeps places apart from those of a checkpoint, which have no --what-if and no cause. */
#define IS_REPLAYED (1U << CHANGES_MAX)

#define IMPORTS_NAME UINT32_MAX
#define IDLE_NAMES (UINT32_C(1) << 30)

static uint32_t changes_of(struct process_replay *replay, const char *name)
{
    const struct report_options *options = &replay->follower.stats->report->options;
    uint32_t changes = 0;
    for (size_t index = 0; name && index < MIN(options->what_if_count, CHANGES_MAX); index++) {
        const char *wanted = options->what_if[index].name;
        if (zone_name_is_chosen(wanted, name) || text_names_function(wanted, name))
            changes |= 1U << index;
    }
    *replay->matched_changes |= changes;
    return changes;
}

static place_id find(struct process_replay *replay, struct place_key *key)
{
    key->owner = replay->totals->index;
    key->changes |= IS_REPLAYED;
    return places_find(&replay->graph->places, key);
}

static double factor_of(const struct process_replay *replay, uint32_t changes)
{
    double factor = 1;
    for (changes &= ~IS_REPLAYED; changes; changes &= changes - 1)
        factor *= replay->follower.stats->report->options.what_if[__builtin_ctz(changes)].factor;
    return MIN(factor, 1e6);
}

static cause_id cause_of(struct process_replay *replay, const struct place_key *key, const char *name)
{
    if (key->sampled || key->kind == STEP_GAP || (name && *name == '(') || (!name && key->zone == WHOLE_RUN))
        return key->cause;
    enum cause_kind kind = !name ? CAUSE_ZONE
                           : key->kind == STEP_LAUNCH || key->kind == STEP_CALL || key->kind == STEP_SYNC
                               ? CAUSE_CALL
                               : CAUSE_KERNEL;
    return causes_add(&replay->graph->causes, kind, name ?: stats_zone_name(replay->follower.stats, key->zone), NULL,
                      0);
}

static place_id add(struct process_replay *replay, struct place_key key, const char *name)
{
    place_id id =
        places_add(&replay->graph->places, key, name, factor_of(replay, key.changes | changes_of(replay, name)));
    struct place *place = graph_place(replay->graph, id);
    place->cause = place->key.changes ? cause_of(replay, &key, name) : 0;
    return id;
}

static place_id find_or_add(struct process_replay *replay, struct place_key key, const char *name)
{
    place_id place = find(replay, &key);
    return place ? place : add(replay, key, name);
}

static struct meaning step_of(uint32_t meanings)
{
    if (meanings & MEANING(COMMUNICATION))
        return (struct meaning){.kind = STEP_COMMUNICATION, .fixes = FIX(COMMUNICATION)};
    if (meanings & MEANING(INPUT))
        return (struct meaning){.kind = STEP_INPUT, .fixes = FIX(HOST_WORK)};
    return (struct meaning){.kind = STEP_CPU};
}

/* Samples come with turns, which show better what a barrier waits for. */
static bool meets_other_processes(const struct process_replay *replay, const char *name)
{
    return !replay->totals->is_sampled && replay->group->ranks.count > 1 && name_means(name, MEANS_BARRIER);
}

/* Many rows share a name, and matching it is slow. */
static const struct meaning *meaning_of_name(struct process_replay *replay, uint32_t zone)
{
    const struct process_stats *stats = replay->follower.stats;
    struct meaning *own = map_add(&replay->zone_names, stats->tables.zones.rows.items[zone].name, sizeof *own);
    if (own->is_known)
        return own;
    const char *name = stats_zone_name(stats, zone);
    *own = step_of(name_meanings(name, MEANING(COMMUNICATION) | MEANING(INPUT)));
    own->changes = changes_of(replay, name);
    own->is_known = true;
    own->awaits_workers = own->kind == STEP_INPUT && name_means(name, MEANS_WORKERS_LOADER);
    if (name_means(name, MEANS_BACKWARD))
        own->role = ZONE_IS_BACKWARD;
    else if (own->kind == STEP_COMMUNICATION || meets_other_processes(replay, name))
        own->role = ZONE_IS_COLLECTIVE;
    else if (name_means(name, MEANS_WAIT))
        own->role = ZONE_WAITS;
    return own;
}

const struct meaning *naming_learn_zone(struct process_replay *replay, uint32_t zone)
{
    struct meaning meaning = {.is_known = true};
    if (zone != WHOLE_RUN) {
        meaning = *naming_zone(replay, replay->follower.stats->tables.zones.rows.items[zone].parent);
        const struct meaning *own = meaning_of_name(replay, zone);
        meaning.changes |= own->changes;
        meaning.role = own->role;
        meaning.awaits_workers |= own->awaits_workers;
        if (own->fixes) {
            meaning.kind = own->kind;
            meaning.fixes = own->fixes;
        }
    }
    struct place_key key = {.zone = zone, .changes = meaning.changes, .fixes = meaning.fixes, .kind = meaning.kind};
    meaning.place = find_or_add(replay, key, NULL);
    *array_at(&replay->zones, zone) = meaning;
    return &replay->zones.items[zone];
}

static struct place_key key_in_zone(struct process_replay *replay, uint32_t zone, uint32_t within)
{
    if (zone == WHOLE_RUN || zone == within) {
        zone = within;
        within = WHOLE_RUN;
    }
    uint32_t outer_changes = naming_zone(replay, within)->changes;
    const struct meaning *meaning = naming_zone(replay, zone);
    return (struct place_key){.zone = zone,
                              .within = within,
                              .changes = meaning->changes | outer_changes,
                              .fixes = meaning->fixes,
                              .kind = meaning->kind};
}

place_id naming_helper_zone(struct process_replay *replay, uint32_t zone, uint32_t within)
{
    return find_or_add(replay, key_in_zone(replay, zone, within), NULL);
}

place_id naming_input_zone(struct process_replay *replay, uint32_t zone)
{
    struct place_key key = key_in_zone(replay, zone, WHOLE_RUN);
    key.kind = STEP_INPUT;
    key.fixes = step_of(MEANING(INPUT)).fixes;
    return find_or_add(replay, key, NULL);
}

static name_id function_name_at(struct dictionary *dictionary, name_id frame)
{
    struct frame_entry entry = frame_read(dictionary, frame);
    return entry.function ? function_read(dictionary, entry.function).name : 0;
}

/* The --what-if that name any of the stack's functions. Many stacks share a function, and matching it is slow. */
static uint32_t changes_of_stack(struct process_replay *replay, struct dictionary *dictionary, name_id stack)
{
    const uint32_t *known = map_find(&replay->stack_changes, stack);
    if (known || !replay->follower.stats->report->options.what_if_count)
        return known ? *known : 0;
    uint32_t changes = 0;
    struct frame_entry frame;
    for (name_id id = stack, depth = 0; depth < STACK_MAX_CALLS && frame_next(dictionary, &id, &frame); depth++) {
        bool is_new = !map_find(&replay->stack_changes, frame.function);
        uint32_t *own = map_add(&replay->stack_changes, frame.function, sizeof *own);
        if (is_new)
            *own = changes_of(replay, dictionary_text(dictionary, function_read(dictionary, frame.function).name));
        changes |= *own;
    }
    return *(uint32_t *)map_add(&replay->stack_changes, stack, sizeof changes) = changes;
}

static bool goes_by_line(struct dictionary *dictionary, const struct stack_summary *stack)
{
    return stack->rank == RANK_LINE && frame_read(dictionary, stack->own).line;
}

/* On the heap; NULL for a stack without functions. */
static char *stack_name(struct dictionary *dictionary, const struct stack_summary *stack)
{
    if (!goes_by_line(dictionary, stack))
        return stack->own ? text_copy(dictionary_text(dictionary, function_name_at(dictionary, stack->own))) : NULL;
    struct frame_entry frame = frame_read(dictionary, stack->own);
    const char *file = dictionary_text(dictionary, function_read(dictionary, frame.function).file);
    return text_format("%s:%u", basename(file), frame.line);
}

/* A majority vote, which needs no count for each caller. */
void naming_caller(struct process_replay *replay, place_id call, struct dictionary *dictionary,
                   const struct sample *sample)
{
    struct stack_summary stack = stacks_summary(&replay->stacks, dictionary, sample->frame);
    struct place *place = graph_place(replay->graph, call);
    if (stack.rank < RANK_UNNAMED || !place->name)
        return;
    char *name = stack_name(dictionary, &stack);
    double ns = (double)sample->ns;
    if (name && strcmp(name, place->name) != 0)
        place->caller_lead_ns += place->caller && strcmp(name, place->caller) == 0 ? ns : -ns;
    if (place->caller_lead_ns >= 0) {
        free(name);
        return;
    }
    free(place->caller);
    place->caller = name;
    place->caller_lead_ns = -place->caller_lead_ns;
}

static place_id vote_for_thread(struct process_replay *replay, place_id id, const struct host_thread *thread)
{
    struct place *place = graph_place(replay->graph, id);
    place->thread_lead += place->thread == thread->links.key ? 1 : -1;
    if (place->thread_lead < 0) {
        place->thread = thread->links.key;
        place->thread_lead = 1;
    }
    return id;
}

place_id naming_sample(struct process_replay *replay, const struct host_thread *thread, struct dictionary *dictionary,
                       const struct sample *sample)
{
    struct stack_summary stack = stacks_summary(&replay->stacks, dictionary, sample->frame);
    struct place_key key = key_in_zone(replay, thread->zone, thread->is_helper ? thread->outer_zone : WHOLE_RUN);
    key.name = goes_by_line(dictionary, &stack) ? stack.own : function_name_at(dictionary, stack.own);
    key.name = stack.meanings & MEANING(IMPORT) ? IMPORTS_NAME : key.name;
    uint32_t stack_changes = changes_of_stack(replay, dictionary, sample->frame) & ~key.changes;
    key.changes |= stack_changes;
    key.sampled = sample->state + 1;
    key.cause = stack_causes_find(replay, thread, dictionary, sample->frame);
    bool is_idle = sample->turn_flags & TURN_IS_SERVING || (sample->flags & SAMPLE_IS_IDLE && thread == replay->lead &&
                                                            !replay->follower.stats->process->is_step);
    key.name ^= is_idle ? IDLE_NAMES : 0;
    if (key.kind == STEP_CPU) {
        bool works = sample->state == STATE_WORKING || sample->state == STATE_KERNEL || sample->state == STATE_RUNNABLE;
        struct meaning step = step_of(stack.meanings);
        key.kind = step.kind != STEP_CPU || works ? step.kind : STEP_WAITING;
        key.fixes = step.fixes | (stack_holds_loop(&stack, sample) ? FIX(EVENT_LOOP) : 0);
    }
    place_id place = find(replay, &key);
    if (place)
        return vote_for_thread(replay, place, thread);
    char *name = stack.meanings & MEANING(IMPORT) ? text_copy("(importing modules)") : stack_name(dictionary, &stack);
    place = add(replay, key, name);
    free(name);
    struct place *new = graph_place(replay->graph, place);
    new->stack_factor = factor_of(replay, stack_changes);
    new->is_idle = is_idle;
    new->is_own_code = stack.charge >= CHARGE_LINE;
    new->cause = is_idle || sample->state == STATE_SPINNING || sample->state == STATE_SPINNING_FOR_GPU ? 0 : new->cause;
    return vote_for_thread(replay, place, thread);
}

place_id naming_call(struct process_replay *replay, const struct host_thread *thread, const struct span *call)
{
    static const uint8_t kinds[CALL_KINDS] = {
        [CALL_LAUNCH] = STEP_LAUNCH, [CALL_GRAPH_LAUNCH] = STEP_LAUNCH, [CALL_SYNC] = STEP_SYNC};
    const struct process_stats *stats = replay->follower.stats;
    struct place_key key = key_in_zone(replay, zone_of(stats, (const struct span_notes *)&call->notes),
                                       thread->is_helper ? thread->outer_zone : WHOLE_RUN);
    key.name = call->label.text;
    key.kind = kinds[call->call.kind] ? kinds[call->call.kind] : STEP_CALL;
    key.fixes = 0;
    place_id place = find(replay, &key);
    return place ? place : add(replay, key, dictionary_text(stats->process->dictionary, key.name));
}

static bool kernel_communicates(struct process_replay *replay, name_id kernel)
{
    uint8_t *kind = array_at(&replay->kernel_kinds, kernel);
    if (!*kind) {
        const char *name = dictionary_text(replay->follower.stats->process->dictionary, kernel);
        *kind = name_means(name, MEANS_NCCL_KERNEL) ? STEP_COMMUNICATION : STEP_KERNEL;
    }
    return *kind == STEP_COMMUNICATION;
}

place_id naming_work(struct process_replay *replay, const struct gpu_work *work, place_id call)
{
    const struct place_key *launch = &graph_place(replay->graph, call)->key;
    struct place_key key = {.zone = launch->zone, .within = launch->within, .name = work->kernel, .kind = STEP_KERNEL};
    if (work->graph_node)
        key.zone = zone_of(replay->follower.stats, &replay->follower.stats->work.notes);
    if (work->kind != GPU_KERNEL) {
        key.kind = STEP_COPY;
        key.name = work->kind << 24 | work->direction << 16 | work->source_kind << 8 | work->destination_kind;
    }
    struct dictionary *dictionary = replay->follower.stats->process->dictionary;
    if (key.kind == STEP_KERNEL && kernel_communicates(replay, work->kernel)) {
        key.kind = STEP_COMMUNICATION;
        key.fixes = FIX(COMMUNICATION);
    }
    place_id place = find(replay, &key);
    if (place)
        return place;
    char transfer[64];
    if (key.kind == STEP_COPY)
        describe_transfer(transfer, sizeof transfer, work);
    return add(replay, key, key.kind == STEP_COPY ? transfer : dictionary_text(dictionary, work->kernel));
}

place_id naming_pause(struct process_replay *replay, enum pause pause)
{
    static const char *const names[] = {[PAUSE_LATENCY] = "(launch latency)",
                                        [PAUSE_GAP] = "(gaps between GPU operations)",
                                        [PAUSE_UNEXPLAINED] = "(GPU waiting for something unrecorded)"};
    struct place_key key = {.name = pause_name(pause), .kind = pause == PAUSE_LATENCY ? STEP_LAUNCH : STEP_GAP};
    return find_or_add(replay, key, names[pause]);
}

uint64_t naming_hash(const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        hash = hash * 131 + (unsigned char)*name;
    return hash;
}
