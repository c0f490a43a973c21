#include "sinks/findings/kernel_advice.h"

#include "core/meanings.h"
#include "sinks/labels/kernel_classes.h"

#include <ctype.h>

#define NEAR_LIMIT 0.6
#define FLAWED_PART 0.15 /* of a kernel's time, for a flaw of some of its runs to be told */
#define MOVE_LESS "fuse it with its neighbours, or use a narrower type"
#define OR_SHARED ", and check that the GPU is not shared or throttled."

/* How close an operator comes to what bounds it. */
struct roof {
    const char *operator_name; /* NULL if its shapes are not known */
    double share;
    bool is_memory;
};

/* The operator that launched the kernel is the innermost one with shapes. Its flawed calls are left to a finding. */
static struct roof roof_of(const struct report_data *data, const text_list *path)
{
    for (size_t depth = path->count; depth--;) {
        double ns = 0, at_limit_ns = 0, memory_ns = 0;
        list_each (row, &data->operators) {
            if (strcmp(row->name, path->items[depth]) == 0 && row->peak_share > 0 &&
                !(row->flawed_ns > row->gpu_ns / 2)) {
                ns += row->gpu_ns;
                at_limit_ns += row->gpu_ns * row->peak_share;
                memory_ns += strcmp(row->roof, "memory") == 0 ? row->gpu_ns : 0;
            }
        }
        if (ns > 0)
            return (struct roof){path->items[depth], at_limit_ns / ns, memory_ns > ns / 2};
    }
    return (struct roof){0};
}

static const struct report_kernel *row_of(const struct report_data *data, const char *name)
{
    list_each (row, &data->kernels) {
        if (strcmp(row->own.name, name) == 0)
            return row;
    }
    return NULL;
}

static struct kernel_traits traits_of(const struct report_kernel *row)
{
    struct kernel_traits traits = {0};
    for (enum kernel_class class = 0; class < KERNEL_CLASSES; class ++)
        traits.class = strcmp(row->class, kernel_class_name(class)) == 0 ? class : traits.class;
    for (enum kernel_flaw flaw = 0; row->flaw_ns > FLAWED_PART * row->own.time.total_ns && flaw < KERNEL_FLAWS; flaw++)
        traits.flaw = strcmp(row->flaw, kernel_flaw_name(flaw)) == 0 ? flaw : traits.flaw;
    return traits;
}

static const char *word_roof(struct arena *arena, struct roof roof, enum kernel_class class)
{
    const char *advice = "Give each call larger matrices, as with a larger batch" OR_SHARED;
    if (roof.is_memory && !kernel_class_is_product(class))
        advice = roof.share >= NEAR_LIMIT ? "To move less, " MOVE_LESS "." : "Try to " MOVE_LESS OR_SHARED;
    else if (roof.is_memory)
        advice = "A larger batch or a narrower type gets more from each byte.";
    else if (roof.share >= NEAR_LIMIT)
        advice = "Only less work or a narrower type will shorten it.";
    else if (class == KERNEL_ATTENTION)
        advice = "Try another backend, such as cuDNN's or a newer FlashAttention" OR_SHARED;
    return arena_format(arena, "%s reaches %s of the GPU's %s. %s", roof.operator_name, scaled_share(roof.share).text,
                        roof.is_memory ? "memory bandwidth" : "peak FLOPs", advice);
}

/* NULL for a flaw that says no more than the class. */
static const char *word_flaw(enum kernel_flaw flaw)
{
    switch (flaw) {
    case FLAW_LAYOUT:
        return "It only reorders channels, which channels_last avoids.";
    case FLAW_FLOAT:
    case FLAW_DOUBLE:
        return "Its type keeps it from the tensor cores' full speed.";
    case FLAW_WIDTH:
        return "Its widths are no multiple of 8, which slows the tensor cores.";
    case FLAW_FEW_BLOCKS:
        return "It has too few blocks to fill the GPU. Give each launch more work, or run several at once on streams.";
    case FLAW_SMALL_BLOCKS:
        return "Its blocks are smaller than a warp, so most lanes idle. Use 128 or 256 threads a block.";
    default:
        return NULL;
    }
}

static const char *word_class(enum kernel_class class, bool is_of_library)
{
    if (kernel_class_is_product(class) && is_of_library)
        return "It is a library's tuned kernel, so only less work or a narrower type will shorten it.";
    if (class >= KERNEL_NORMALIZATION && class <= KERNEL_COPY)
        return "Such a kernel is bound by memory. To move less, " MOVE_LESS ".";
    if (kernel_class_is_product(class))
        return "A library such as cuBLAS or cuDNN is nearly always faster at this.";
    return is_of_library ? no_text
                         : "If a library does this job, call that. Otherwise --counters hardware shows what bounds it.";
}

/* NULL if the GPU's counters were not read. */
static const char *word_counters(const char *bound_by)
{
    if (strcmp(bound_by, "memory") == 0)
        return "The GPU's counters show that memory bounds it. To move less, " MOVE_LESS ".";
    if (strcmp(bound_by, "compute") == 0)
        return "The GPU's counters show that arithmetic bounds it. Do less of that, or use a narrower type.";
    return *bound_by ? "The GPU's counters show it near neither the peak of memory nor that of arithmetic. Look for "
                       "scattered or dependent loads, atomics and doubles."
                     : NULL;
}

void kernel_advise(const struct finding_context *context, const struct place *kernel, struct report_cause *cause)
{
    text_list path = results_zone_path(context->report, kernel);
    cause->caller = no_text; /* PyTorch's kernels have names that say little, so its operator is told too */
    list_each (zone, &path)
        cause->caller = !*cause->caller && name_means(zone, MEANS_OPERATOR) ? zone : cause->caller;
    if (kernel->key.kind == STEP_COMMUNICATION) {
        cause->message = "Its time may include waits for other ranks.";
        return;
    }
    if (kernel->key.kind == STEP_COPY) {
        cause->message = "Copy less, or let kernels run meanwhile. The host's side should be pinned memory.";
        return;
    }
    const struct report_kernel *row = row_of(context->data, kernel->name);
    struct kernel_traits traits = row ? traits_of(row) : kernel_traits_of(kernel->name);
    struct roof roof = roof_of(context->data, &path);
    bool is_of_library = *cause->caller || name_means(kernel->name, MEANS_LIBRARY_KERNEL);
    const char *flaw = word_flaw(traits.flaw);
    if (flaw && row && row->flaw_ns < (1 - FLAWED_PART) * row->own.time.total_ns)
        flaw = arena_format(context->arena, "For %s of its time, %c%s",
                            scaled_share(row->flaw_ns / row->own.time.total_ns).text, tolower(*flaw), flaw + 1);
    cause->is_tuned = !flaw && kernel_class_is_product(traits.class) &&
                      (roof.operator_name ? !roof.is_memory && roof.share >= NEAR_LIMIT : is_of_library);
    if (flaw || roof.operator_name)
        cause->message = flaw ?: word_roof(context->arena, roof, traits.class);
    else
        cause->message = word_counters(row ? row->bound_by : "") ?: word_class(traits.class, is_of_library);
}
