#include "sinks/trace/folded.h"

#include "core/log.h"
#include "sinks/labels/sample_catalog.h"
#include "sinks/output.h"

#include <inttypes.h>
#include <stdio.h>

#define NS_PER_US 1000

struct folded {
    struct sink sink;
    struct trace_options options;
    struct output output;
    struct catalog catalog;
    struct map stacks; /* the process's nanoseconds, by whether they were in the kernel and by frame */
};

static void observe(struct sink *sink, const struct observation *observation)
{
    struct folded *folded = (struct folded *)sink;
    int64_t ns = observation->ns - folded->options.base_ns;
    struct sample sample;
    if (sample_read(observation, &sample) && sample.state <= STATE_KERNEL && ns >= folded->options.from_ns &&
        (!folded->options.until_ns || ns <= folded->options.until_ns))
        *(uint64_t *)map_add(&folded->stacks, key_of_pair(sample.state, MIN(sample.frame, NAME_TABLE_FULL)),
                             sizeof(uint64_t)) += sample.ns;
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct folded *folded = (struct folded *)sink;
    const uint64_t *ns;
    catalog_begin_process(&folded->catalog, process->companion ? process->companion : process->dictionary);
    map_each (ns, &folded->stacks) {
        catalog_read_stack(&folded->catalog, (name_id)map_key_of(ns), map_key_of(ns) >> 32 == STATE_KERNEL);
        catalog_add_stack(&folded->catalog, *ns);
    }
    map_free(&folded->stacks);
}

struct folded *folded_open(const struct trace_options *options, int *error)
{
    struct folded *folded = memory_new(sizeof *folded);
    *folded = (struct folded){{.observation = observe, .process_end = process_end}, .options = *options};
    *error = output_open(&folded->output, options->path);
    if (!*error)
        return folded;
    free(folded);
    return NULL;
}

struct sink *folded_sink(struct folded *folded)
{
    return &folded->sink;
}

/* The format has no escapes, so its separator is replaced, and so is all that would act on a terminal. */
static void write_name(struct output *output, const char *name)
{
    char *plain = text_disarm(text_copy(name));
    for (char *separator = plain; (separator = strchr(separator, ';'));)
        *separator = ':';
    output_write(output, plain, strlen(plain));
    free(plain);
}

// NOLINTNEXTLINE(misc-no-recursion): STACK_MAX_CALLS bounds it
static void write_path(struct folded *folded, const struct call_node *node)
{
    const struct cataloged_function *function = &folded->catalog.functions.items[node->function];
    if (node->parent) {
        write_path(folded, &folded->catalog.nodes.items[node->parent]);
        output_write(&folded->output, ";", 1);
    }
    write_name(&folded->output, function->name);
    if (function->flags & FUNCTION_IS_PYTHON) {
        write_name(&folded->output, " (");
        write_name(&folded->output, function->module);
        write_name(&folded->output, ")");
    }
}

int folded_close(struct folded *folded, bool is_quiet)
{
    size_t lines = 0;
    array_each (node, &folded->catalog.nodes) {
        if (node->self_ns < NS_PER_US)
            continue;
        if (node == folded->catalog.nodes.items)
            write_name(&folded->output, "(no stack)");
        else
            write_path(folded, node);
        char count[24];
        output_write(&folded->output, count,
                     snprintf(count, sizeof count, " %" PRIu64 "\n", node->self_ns / NS_PER_US));
        lines++;
    }
    int error = output_close(&folded->output);
    if (!error && !lines)
        log_warn("%s is empty: there are no samples on the CPU, which zprof run and zprof attach take",
                 folded->options.path);
    else if (!error && !is_quiet)
        log_info("wrote %zu stacks, with their microseconds on the CPU, to %s", lines, folded->options.path);
    catalog_free(&folded->catalog);
    free(folded);
    return error;
}
