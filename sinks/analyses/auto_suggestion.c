/* Tells of the flag that would have given zones. */
#include "core/settings.h"
#include "sinks/report/analysis.h"

static unsigned unused_in(struct dictionary *dictionary)
{
    const char *sources = dictionary ? dictionary_fact(dictionary, FACT_RUN, RUN_AUTO_UNUSED) : NULL;
    int64_t bits;
    return sources && setting_parse(SETTING_AUTO, sources, &bits) ? bits : 0;
}

static unsigned unused_by(const struct process *process)
{
    return unused_in(process->dictionary) | unused_in(process->companion);
}

static void process_end(struct sink *sink, const struct process *process)
{
    *(unsigned *)((struct follower *)sink)->state |= unused_by(process);
}

static struct follower *follow(const struct process_stats *stats)
{
    if (!unused_by(stats->process))
        return NULL;
    struct follower *follower = memory_new(sizeof *follower);
    follower->sink.process_end = process_end;
    return follower;
}

static void describe(void *state, struct report *report, json_t *document)
{
    (void)report;
    unsigned unused = *(unsigned *)state;
    json_t *suggestions = json_array();
    if (unused & AUTO_TORCH && unused & AUTO_MPI)
        json_array_append_new(suggestions, json_string("PyTorch and MPI were loaded: to see their operators and calls "
                                                       "as zones, add --auto torch,mpi"));
    else if (unused & AUTO_TORCH)
        json_array_append_new(suggestions,
                              json_string("PyTorch was loaded: to see its operators as zones, add --auto torch"));
    else if (unused & AUTO_MPI)
        json_array_append_new(suggestions, json_string("MPI was loaded: to see its calls as zones, add --auto mpi"));
    json_object_set_new(document, "suggestions", suggestions);
}

REPORT_ANALYSIS(.stage = 90, .state_size = sizeof(unsigned), .follow = follow, .describe = describe);
