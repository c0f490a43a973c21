#include "sinks/replay/waste.h"

/* Neighbours need not work on the same tensors, so a long row of them is taken for several chains. */
#define LONGEST_CHAIN 6
/* The tensor cores are 2 to 16 times as fast on paper, of which real kernels get about half. */
#define REAL_PART_OF_GAIN 0.5
/* For doubles and unknown GPUs. Rows that are not aligned use the tensor cores in part. */
#define LEFT_BY_TYPE (1.0 / 3)
#define LEFT_BY_WIDTH 0.5
#define SHORTEST_PRODUCT_NS 10000

/* A fused kernel moves about as much memory as the longest of those that it replaces. A kernel that comes twice in a
 * row works on another tensor, as in an optimizer's loop. */
static struct waste of_fusing(struct kernel_chain *chain, name_id kernel, int64_t ns)
{
    if (chain->length == LONGEST_CHAIN || kernel == chain->kernel)
        *chain = (struct kernel_chain){0};
    struct waste waste = {chain->length ? FIX(FUSING) : 0, .ns = MIN(ns, chain->longest_ns)};
    *chain = (struct kernel_chain){MAX(ns, chain->longest_ns), kernel, chain->length + 1};
    return waste;
}

/* What its tensors take to read and write with numbers of that size, if that is known. No tensor core shortens it. */
static double memory_ns(struct process_stats *stats, const struct gpu_peaks *peaks, int number_bytes)
{
    const struct lineage *shaped = stats->work.label.shaped;
    if (!shaped)
        return 0;
    struct dictionary *dictionary = stats->process->dictionary;
    struct inputs inputs;
    inputs_read(&inputs, dictionary_text(dictionary, shaped->payload));
    struct operator_cost cost = operator_cost(dictionary_text(dictionary, shaped->label.text), &inputs, KERNEL_OTHER);
    return amount(cost.bytes * number_bytes / MAX(input_type_bytes(cost.type), number_bytes) / peaks->bytes);
}

/* The share of a float32 product's time that is left at that peak; NaN if the peak is not known. */
static double left_at(const struct gpu_peaks *peaks, double peak)
{
    return 1 / (1 + REAL_PART_OF_GAIN * (peak / peaks->float32 - 1));
}

static int64_t saved_ns(double ns, double left_share, double memory_ns)
{
    return (int64_t)fmax(ns - fmax(fmax(left_share * ns, SHORTEST_PRODUCT_NS), memory_ns), 0);
}

static struct waste of_tensor_cores(struct process_stats *stats, const struct gpu_event *event, enum kernel_flaw flaw)
{
    const struct gpu_peaks *peaks = kernels_peaks(&stats->kernel_labels, stats->process, event->work.device);
    double ns = (double)(event->end_ns - event->begin_ns);
    if (ns <= SHORTEST_PRODUCT_NS)
        return (struct waste){0};
    double left_share = flaw == FLAW_WIDTH ? LEFT_BY_WIDTH : LEFT_BY_TYPE;
    if (flaw == FLAW_FLOAT && peaks->float16 > 0)
        left_share = left_at(peaks, peaks->float16);
    struct waste waste = {FIX(TENSOR_CORES), .ns = saved_ns(ns, left_share, memory_ns(stats, peaks, 2))};
    if (flaw == FLAW_FLOAT && peaks->tf32 > 0)
        waste.tf32_ns = saved_ns(ns, left_at(peaks, peaks->tf32), memory_ns(stats, peaks, 4));
    return waste;
}

struct waste waste_of(struct process_stats *stats, struct kernel_chain *chain, const struct gpu_event *event)
{
    enum kernel_flaw flaw = stats->work.label.traits.flaw;
    if (flaw == FLAW_UNFUSED)
        return of_fusing(chain, event->work.kernel, event->end_ns - event->begin_ns);
    if (event->work.kind != GPU_MEMSET) /* as a reduction has before it */
        *chain = (struct kernel_chain){0};
    if (flaw == FLAW_LAYOUT)
        return (struct waste){FIX(LAYOUT), .ns = event->end_ns - event->begin_ns};
    if (kernel_flaw_is_of_tensor_cores(flaw))
        return of_tensor_cores(stats, event, flaw);
    return (struct waste){0};
}
