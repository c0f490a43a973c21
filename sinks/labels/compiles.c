#include "sinks/labels/compiles.h"

/* So many samples in a row outside the compiler end a compilation. */
#define SAMPLES_AFTER_END 3
#define SAMPLES_BETWEEN_STAGES 25
#define RECENT_NS (20 * NS_PER_MS)
#define MOST_CALLERS 100000
#define MOST_THREADS 10000

enum stage { STAGE_NONE, STAGE_EARLY, STAGE_LATE };

struct function_facts {
    uint8_t rank, stage;
    uint8_t compiler; /* one more than it; 0 for none */
    bool is_python;
};

struct compilation {
    int64_t begin_ns, last_ns;
    uint64_t site;
    name_id root;
    uint32_t samples_since;
    uint8_t last_stage; /* that the latest sample showed */
    bool is_late;
    struct compile_label label;
};

struct reading {
    uint64_t callers, site; /* hashes */
    name_id site_frame;
    name_id root; /* the outermost function in Python */
    uint8_t compiler, stage;
};

const char *compiler_name(unsigned compiler)
{
    static const char names[COMPILERS][14] = {"torch.compile", "JAX", "Triton", "Numba", "Warp", "NVRTC"};
    return names[MIN(compiler, COMPILERS - 1)];
}

static struct function_facts facts_of(struct compiles *compiles, struct dictionary *dictionary, name_id id)
{
    struct function_facts *facts = map_add(&compiles->functions, id, sizeof *facts);
    if (facts->rank)
        return *facts;
    struct function_entry function = function_read(dictionary, id);
    const char *name = dictionary_text(dictionary, function.name);
    facts->rank = function_rank(name, dictionary_text(dictionary, function.file), function.flags);
    facts->is_python = function.flags & FUNCTION_IS_PYTHON;
    facts->stage = name_means(name, MEANS_EARLY_STAGE) ? STAGE_EARLY : name_means(name, MEANS_LATE_STAGE) * STAGE_LATE;
    for (unsigned compiler = 0; compiler < COMPILERS; compiler++)
        facts->compiler = name_means(name, MEANS_TORCH_COMPILER + compiler) ? compiler + 1 : facts->compiler;
    return *facts;
}

/* Compilers call each other, themselves and the user's code, so the outermost entry and stage count. Their stacks are
 * deep, and the native part is often cut, so Python's frames alone identify the caller where there are any. */
static struct reading read_stack(struct compiles *compiles, struct dictionary *dictionary, name_id id)
{
    struct reading reading = {0};
    uint64_t hashes[2] = {0};
    unsigned site_rank = 0;
    struct frame_entry frame;
    for (name_id at = id, depth = 0; depth < STACK_MAX_CALLS && frame_next(dictionary, &id, &frame); depth++, at = id) {
        struct function_facts facts = facts_of(compiles, dictionary, frame.function);
        uint64_t place = key_of_pair(frame.function, facts.compiler ? 0 : frame.line);
        unsigned rank = facts.rank == RANK_LINE ? RANK_OWN : facts.rank;
        reading.stage = facts.stage ?: reading.stage;
        if (facts.compiler) {
            reading = (struct reading){.root = reading.root, .compiler = facts.compiler - 1, .stage = reading.stage};
            hashes[0] = hashes[1] = site_rank = 0;
        } else if (rank > site_rank) {
            reading.site = place;
            reading.site_frame = at;
            site_rank = rank;
        }
        reading.root = facts.is_python ? frame.function : reading.root;
        hashes[facts.is_python] = hash_bytes(&place, sizeof place, hashes[facts.is_python]);
    }
    reading.callers = hashes[1] ?: hashes[0];
    return reading;
}

/* The compiled code may run too briefly for a sample to fall between two compilations. The return to an early stage
 * shows it then. */
static bool is_over(const struct compilation *last, const struct reading *reading)
{
    return !last->begin_ns || last->site != reading->site || (last->is_late && reading->stage == STAGE_EARLY) ||
           last->samples_since >= (!last->root     ? 1
                                   : last->is_late ? SAMPLES_AFTER_END
                                                   : UINT32_MAX);
}

/* Python's stack is read while it changes, and a compiler's changes fast. Some readings lack their outer frames, as do
 * deep native stacks. */
static bool is_misread(const struct compilation *last, const struct reading *reading, const struct sample *sample,
                       int64_t ns)
{
    bool is_recent = !last->samples_since && ns - (int64_t)(sample->ns + sample->queued_ns) - last->last_ns < RECENT_NS;
    bool lacks_caller = !reading->root && reading->site != last->site && sample->flags & SAMPLE_IS_CUT;
    return is_recent &&
           (!sample->frame || lacks_caller || sample->flags & SAMPLE_IS_TORN || reading->root != last->root);
}

struct compile_label compiles_follow(struct compiles *compiles, struct stacks *stacks, struct dictionary *dictionary,
                                     const struct sample *sample, int64_t ns)
{
    bool is_compiling = stacks_summary(stacks, dictionary, sample->frame).meanings & MEANING(COMPILING);
    struct compilation *current = map_find(&compiles->threads, sample->tid);
    if (!current && (!is_compiling || compiles->threads.count >= MOST_THREADS))
        return (struct compile_label){0};
    current = current ?: map_add(&compiles->threads, sample->tid, sizeof *current);
    struct reading reading = read_stack(compiles, dictionary, sample->frame);
    if (current->begin_ns && is_misread(current, &reading, sample, ns))
        return current->label;
    if (!is_compiling) {
        /* A blocked thread's stack stands still, and so is sure. */
        if (++current->samples_since >= SAMPLES_BETWEEN_STAGES ||
            (state_is_blocked(sample->state) && sample->state != STATE_GIL))
            map_remove(&compiles->threads, sample->tid);
        return (struct compile_label){0};
    }
    /* A stack that was read late may have been given the callers of an earlier one, so a lone stage is not believed. */
    uint8_t stage = reading.stage;
    reading.stage = reading.stage == current->last_stage ? reading.stage : STAGE_NONE;
    bool begins = is_over(current, &reading), was_repeat = !begins && current->label.is_repeat;
    if (begins)
        *current = (struct compilation){ns, .site = reading.site, .root = reading.root};
    int64_t *first_ns = compiles->callers.count < MOST_CALLERS
                            ? map_add(&compiles->callers, reading.callers, sizeof *first_ns)
                            : map_find(&compiles->callers, reading.callers);
    if (first_ns && !*first_ns)
        *first_ns = current->begin_ns;
    bool is_repeat = was_repeat || (first_ns && *first_ns < current->begin_ns);
    current->is_late |= reading.stage == STAGE_LATE;
    current->last_stage = stage;
    current->samples_since = 0;
    current->last_ns = ns;
    struct compile_label label = current->label =
        (struct compile_label){true, is_repeat, .compiler = reading.compiler, .site = reading.site_frame};
    label.begins = begins;
    label.begins_repeat = is_repeat && !was_repeat;
    return label;
}

void compiles_free(struct compiles *compiles)
{
    map_free(&compiles->functions);
    map_free(&compiles->threads);
    map_free(&compiles->callers);
}
