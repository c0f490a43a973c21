#include "sinks/trace/layout.h"

#include <string.h>

bool trace_keeps(const struct trace *trace, int64_t ns)
{
    ns -= trace->options.base_ns;
    return ns >= trace->options.from_ns && ns <= trace->options.until_ns;
}

/* Each level is cut a nanosecond later than the one around it, since viewers cannot order equal starts. */
COLD static bool cut_to_kept_part(const struct trace_options *options, struct trace_event *event)
{
    if (event->end_ns < options->from_ns || event->begin_ns > options->until_ns)
        return false;
    if (event->begin_ns < options->from_ns) {
        event->begin_ns = options->from_ns + event->depth;
        event->arrow = ARROW_NONE;
    }
    event->end_ns = MIN(event->end_ns, options->until_ns);
    if (event->begin_ns >= event->end_ns)
        return false;
    if (!event->argument_count || strcmp(event->arguments[event->argument_count - 1].key, "clipped") != 0)
        event_add_flag(event, "clipped");
    return true;
}

void trace_emit(struct trace *trace, struct trace_event *event)
{
    const struct trace_options *options = &trace->options;
    event->begin_ns -= options->base_ns;
    event->end_ns -= options->base_ns;
    if (unlikely(event->begin_ns < options->from_ns || event->end_ns > options->until_ns) &&
        !cut_to_kept_part(options, event))
        return;
    trace->summary.written++;
    trace->encoder->event(trace->encoder, event);
}

struct track trace_add_track(struct trace *trace, uint32_t pid, char *name)
{
    struct track track = {pid, trace->next_synthetic_id++};
    trace->encoder->name_track(trace->encoder, track, name, trace->next_order++);
    free(name);
    return track;
}

struct lane *lanes_take(lanes *all, int64_t begin_ns, int64_t end_ns)
{
    size_t index = 0;
    while (index < all->count && all->items[index].busy_until_ns > begin_ns)
        index++;
    struct lane *lane = array_at(all, index);
    lane->busy_until_ns = MAX(end_ns, begin_ns + 1);
    return lane;
}

uint64_t trace_arrow_id(const struct trace *trace, uint32_t correlation)
{
    return key_of_pair(json_array_size(trace->processes), correlation);
}
