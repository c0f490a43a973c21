#include "sinks/replay/naming.h"

#include "core/read/describe.h"
#include "core/text.h"
#include "core/zone_names.h"
#include "sinks/labels/sample_entries.h"

/* Keeps places that are replayed with --what-if apart from those of a checkpoint, which were not. */
#define WITH_CHANGES (1U << CHANGES_MAX)

#define IMPORTS_NAME UINT32_MAX

#define FITS(name, ...) fits_any(name, (const char *const[]){__VA_ARGS__, NULL})

static bool fits_any(const char *name, const char *const *patterns)
{
    while (*patterns && !pattern_matches(*patterns, strlen(*patterns), name))
        patterns++;
    return *patterns;
}

static bool names_input(const char *name)
{
    return FITS(name, "*dataloader*", "*data?load*", "*load?batch*", "*loadbatch*", "*next?batch*", "*get?batch*",
                "*fetch?batch*", "*input?pipeline*", "IteratorGetNext*");
}

static bool names_mpi(const char *name)
{
    return strncmp(name + (*name == 'P'), "MPI_", strlen("MPI_")) == 0 &&
           !FITS(name, "*MPI_Init*", "*MPI_Finalize*", "*MPI_File*", "*MPI_Wtime*");
}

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
    key->changes |= replay->follower.stats->report->options.what_if_count ? WITH_CHANGES : 0;
    return places_find(&replay->graph->places, key);
}

static place_id add(struct process_replay *replay, struct place_key key, const char *name)
{
    const struct what_if *what_if = replay->follower.stats->report->options.what_if;
    uint32_t changes = (key.changes & ~WITH_CHANGES) | changes_of(replay, name);
    double factor = 1;
    for (; changes; changes &= changes - 1)
        factor *= what_if[__builtin_ctz(changes)].factor;
    return places_add(&replay->graph->places, key, name, MIN(factor, 1e6));
}

static place_id find_or_add(struct process_replay *replay, struct place_key key, const char *name)
{
    place_id place = find(replay, &key);
    return place ? place : add(replay, key, name);
}

static void read_name(struct process_replay *replay, struct meaning *meaning, const char *name)
{
    meaning->changes |= changes_of(replay, name);
    if (names_mpi(name) || FITS(name, "gloo:*")) {
        meaning->kind = STEP_COMMUNICATION;
        meaning->fixes = FIX(COMMUNICATION);
    } else if (names_input(name)) {
        meaning->kind = STEP_INPUT;
        meaning->fixes = FIX(INPUT) | FIX(HOST_WORK);
    }
}

static void add_meaning(struct meaning *meaning, const struct meaning *more)
{
    meaning->changes |= more->changes;
    if (more->fixes) {
        meaning->kind = more->kind;
        meaning->fixes = more->fixes;
    }
}

/* Many rows share a name, and matching it is slow. */
static const struct meaning *meaning_of_name(struct process_replay *replay, uint32_t zone)
{
    const struct process_stats *stats = replay->follower.stats;
    struct meaning *own = map_add(&replay->zone_names, stats->tables.zones.rows.items[zone].name, sizeof *own);
    if (own->is_known)
        return own;
    const char *name = stats_zone_name(stats, zone);
    read_name(replay, own, name);
    own->is_known = true;
    if (FITS(name, "autograd::engine::*"))
        own->role = ZONE_IS_BACKWARD;
    else if (own->kind == STEP_COMMUNICATION)
        own->role = ZONE_IS_COLLECTIVE;
    else if (FITS(name, "*wait*", "*block*until*", "*block*ready*", "*synchroni*"))
        own->role = ZONE_WAITS;
    return own;
}

const struct meaning *naming_learn_zone(struct process_replay *replay, uint32_t zone)
{
    struct meaning meaning = {.is_known = true};
    if (zone != WHOLE_RUN) {
        meaning = *naming_zone(replay, replay->follower.stats->tables.zones.rows.items[zone].parent);
        const struct meaning *own = meaning_of_name(replay, zone);
        add_meaning(&meaning, own);
        meaning.role = own->role;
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

/* How well a function says where a program is. Python's <module>, <lambda> and the like say so only by their line. */
enum fitness { FIT_NONE = 1, FIT_SYSTEM, FIT_UNNAMED, FIT_NATIVE, FIT_LINE, FIT_LIBRARY, FIT_INPUT, FIT_OWN, FIT_MPI };

static enum fitness fitness_of(struct dictionary *dictionary, const struct function_entry *function)
{
    const char *name = dictionary_text(dictionary, function->name);
    if (names_mpi(name))
        return FIT_MPI;
    if (function->flags & FUNCTION_IS_SYSTEM)
        return function->flags & FUNCTION_IS_UNNAMED ? FIT_NONE : FIT_SYSTEM;
    if (function->flags & FUNCTION_IS_UNNAMED)
        return FIT_UNNAMED;
    if (!(function->flags & FUNCTION_IS_PYTHON))
        return FIT_NATIVE;
    bool is_nameless = FITS(name, "*>");
    if (!FITS(dictionary_text(dictionary, function->file), "*-packages/*", "*/lib/python3*", "<frozen *"))
        return is_nameless ? FIT_LINE : FIT_OWN;
    if (is_nameless)
        return FIT_NATIVE;
    return names_input(name) ? FIT_INPUT : FIT_LIBRARY;
}

static enum role role_of_function(const char *name)
{
    if (strcmp(name, "_find_and_load") == 0)
        return STACK_IMPORTS;
    return strcmp(name, PYTHON_EXIT_FUNCTION) == 0 ? STACK_EXITS : 0;
}

/* Many stacks share a function, and matching its name is slow. */
static const struct meaning *meaning_of_function(struct process_replay *replay, struct dictionary *dictionary,
                                                 name_id id)
{
    struct meaning *own = map_add(&replay->functions, id, sizeof *own);
    if (own->is_known)
        return own;
    struct function_entry function = function_read(dictionary, id);
    const char *name = dictionary_text(dictionary, function.name);
    *own = (struct meaning){.function = function.name,
                            .role = role_of_function(name),
                            .fitness = fitness_of(dictionary, &function),
                            .is_known = true};
    if (function.flags & FUNCTION_IS_PYTHON && own->fitness > FIT_LINE)
        own->role |= STACK_HAS_PYTHON;
    read_name(replay, own, name);
    return own;
}

static struct meaning read_stack(struct process_replay *replay, struct dictionary *dictionary, name_id id)
{
    struct meaning meaning = {.is_known = true};
    struct frame_entry frame;
    name_id inner = id;
    for (int depth = 0; depth < STACK_MAX_CALLS && frame_next(dictionary, &id, &frame); depth++, inner = id) {
        const struct meaning *own = meaning_of_function(replay, dictionary, frame.function);
        add_meaning(&meaning, own);
        if (!depth || own->role & ~meaning.role & STACK_HAS_PYTHON)
            meaning.innermost = own->function;
        meaning.role |= own->role;
        if (own->fitness == FIT_LIBRARY && meaning.fitness < FIT_LINE)
            meaning.role |= STACK_IN_LIBRARY;
        /* The innermost of the best, but the call by which the program entered a loader or MPI. */
        bool prefers_outer = own->fitness == FIT_MPI || own->fitness == FIT_INPUT;
        if (own->fitness > meaning.fitness || (own->fitness == meaning.fitness && prefers_outer)) {
            meaning.fitness = own->fitness;
            meaning.function = own->function;
            meaning.line = own->fitness == FIT_LINE && frame.line ? inner : 0;
        }
    }
    return meaning;
}

static const struct meaning *stack_of(struct process_replay *replay, struct dictionary *dictionary,
                                      const struct sample *sample)
{
    struct meaning *stack = map_add(&replay->stacks, sample->frame, sizeof *stack);
    if (!stack->is_known)
        *stack = read_stack(replay, dictionary, sample->frame);
    return stack;
}

/* On the heap; NULL for a stack without functions. */
static char *stack_name(struct dictionary *dictionary, const struct meaning *stack)
{
    struct frame_entry frame;
    if (!stack->line || !frame_next(dictionary, &(name_id){stack->line}, &frame))
        return stack->function ? text_copy(dictionary_text(dictionary, stack->function)) : NULL;
    const char *file = dictionary_text(dictionary, function_read(dictionary, frame.function).file);
    return text_format("%s:%u", basename(file), frame.line);
}

/* A majority vote, which needs no count for each caller. */
void naming_caller(struct process_replay *replay, place_id call, struct dictionary *dictionary,
                   const struct sample *sample)
{
    const struct meaning *stack = stack_of(replay, dictionary, sample);
    struct place *place = graph_place(replay->graph, call);
    if (stack->fitness < FIT_UNNAMED || !place->name)
        return;
    char *name = stack_name(dictionary, stack);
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

place_id naming_sample(struct process_replay *replay, const struct host_thread *thread, struct dictionary *dictionary,
                       const struct sample *sample)
{
    const struct meaning *stack = stack_of(replay, dictionary, sample);
    struct place_key key = key_in_zone(replay, thread->zone, thread->is_helper ? thread->outer_zone : WHOLE_RUN);
    key.name = stack->role & STACK_IMPORTS ? IMPORTS_NAME : stack->line ? stack->line : stack->function;
    key.changes |= stack->changes;
    key.sampled = sample->state + 1;
    if (key.kind == STEP_CPU) {
        bool works = sample->state == STATE_WORKING || sample->state == STATE_KERNEL || sample->state == STATE_RUNNABLE;
        key.kind = stack->kind != STEP_CPU ? stack->kind : works ? STEP_CPU : STEP_WAITING;
        key.fixes = stack->fixes;
    }
    place_id place = find(replay, &key);
    if (place)
        return place;
    char *name = key.name == IMPORTS_NAME ? text_copy("(importing modules)") : stack_name(dictionary, stack);
    place = add(replay, key, name);
    free(name);
    return place;
}

place_id naming_innermost(struct process_replay *replay, struct dictionary *dictionary, const struct sample *sample)
{
    const struct meaning *stack = stack_of(replay, dictionary, sample);
    if (!stack->innermost || stack->role & (STACK_IMPORTS | STACK_EXITS))
        return 0;
    struct place_key key = {.zone = WHOLE_RUN, .name = stack->innermost, .sampled = STATE_WORKING + 1};
    return find_or_add(replay, key, dictionary_text(dictionary, key.name));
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
        *kind = FITS(name, "?ccl*Kernel*", "void ?ccl*Kernel*", "msccl*Kernel*") ? STEP_COMMUNICATION : STEP_KERNEL;
    }
    return *kind == STEP_COMMUNICATION;
}

place_id naming_work(struct process_replay *replay, const struct gpu_work *work, place_id call)
{
    const struct place_key *launch = &graph_place(replay->graph, call)->key;
    struct place_key key = {.zone = launch->zone, .within = launch->within, .name = work->kernel, .kind = STEP_KERNEL};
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
    struct place_key key = {.name = UINT32_MAX - 1 - pause, .kind = pause == PAUSE_LATENCY ? STEP_LAUNCH : STEP_GAP};
    return find_or_add(replay, key, names[pause]);
}

uint64_t naming_hash(const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        hash = hash * 131 + (unsigned char)*name;
    return hash;
}
