#include "sinks/labels/kernels.h"

#include "core/meanings.h"

#include <math.h>

#define PEAKS_MAX 1024
#define PRODUCTS_MAX 4096
#define WARP_THREADS 32

/* A zone's name gives a class, and these above it. */
enum { CLASS_MASK = 15, IS_OPERATOR = 16, HAS_FLOPS = 32, IS_KNOWN = 64 };

static unsigned zone_traits(struct kernel_labels *labels, struct dictionary *dictionary, const struct lineage *zone)
{
    if (!zone)
        return 0;
    name_id id = MIN(zone->label.text, NAME_TABLE_FULL);
    uint8_t *traits = array_at(&labels->zones, id);
    if (!*traits) {
        const char *name = dictionary_text(dictionary, id);
        *traits = IS_KNOWN | kernel_class_of_operator(name) | (name_means(name, MEANS_OPERATOR) ? IS_OPERATOR : 0) |
                  (operator_has_flops(name) ? HAS_FLOPS : 0);
    }
    return *traits;
}

/* A convolution's time includes the transposes and the bias that operators inside it see to. */
static const struct lineage *find_shaped(struct kernel_labels *labels, struct dictionary *dictionary,
                                         const struct lineage *innermost)
{
    const struct lineage *found = NULL;
    unsigned traits;
    for (const struct lineage *zone = innermost; (traits = zone_traits(labels, dictionary, zone)) & IS_OPERATOR;
         zone = zone->parent)
        found = zone == innermost || traits & HAS_FLOPS ? zone : found;
    return found && found->payload ? found : NULL;
}

struct product {
    enum alignment alignment;
    uint32_t kib; /* 0 until it is known */
};

static struct product product_of(struct kernel_labels *labels, struct dictionary *dictionary,
                                 const struct lineage *shaped)
{
    if (labels->products.count == PRODUCTS_MAX)
        map_free(&labels->products);
    struct product *known = map_add(&labels->products, key_of_pair(shaped->label.text, shaped->payload), sizeof *known);
    if (!known->kib) {
        const char *name = dictionary_text(dictionary, shaped->label.text);
        struct inputs inputs;
        inputs_read(&inputs, dictionary_text(dictionary, shaped->payload));
        known->alignment = operator_alignment(name, &inputs);
        known->kib = (uint32_t)fmin(fmax(operator_cost(name, &inputs, KERNEL_MATMUL).bytes / KIB, 1), UINT32_MAX);
    }
    return *known;
}

/* Only some libraries show in a kernel's name that it has to cope with odd widths, and they use it for others too. */
static enum kernel_flaw flaw_by_shapes(enum alignment alignment, struct dictionary *dictionary,
                                       const struct kernel_label *label, name_id kernel)
{
    if (alignment == IS_UNALIGNED && !name_means(dictionary_text(dictionary, kernel), MEANS_ALIGNED_KERNEL))
        return FLAW_WIDTH;
    return alignment == IS_ALIGNED && label->traits.flaw == FLAW_WIDTH ? FLAW_NONE : label->traits.flaw;
}

static enum kernel_flaw flaw_by_launch(const struct gpu_peaks *peaks, const struct gpu_work *work)
{
    double blocks = (double)work->grid[0] * work->grid[1] * work->grid[2];
    double threads = (double)work->block[0] * work->block[1] * work->block[2];
    if (blocks > 0 && blocks <= peaks->multiprocessors / 2)
        return FLAW_FEW_BLOCKS;
    return threads > 0 && threads < WARP_THREADS ? FLAW_SMALL_BLOCKS : FLAW_NONE;
}

struct kernel_label kernels_label(struct kernel_labels *labels, const struct process *process,
                                  const struct gpu_event *event)
{
    const struct lineage *zone = event->launch && event->launch->kind != CALL_GRAPH_LAUNCH ? event->launch->zone : NULL;
    struct kernel_label label = {.shaped = find_shaped(labels, process->dictionary, zone)};
    label.has_flops = zone_traits(labels, process->dictionary, label.shaped) & HAS_FLOPS;
    if (event->work.kind != GPU_KERNEL)
        return label;
    struct kernel_traits *named = array_at(&labels->kernels, event->work.kernel);
    if (!named->is_known)
        *named = kernel_traits_of(dictionary_text(process->dictionary, event->work.kernel));
    label.traits = *named;
    unsigned around = zone_traits(labels, process->dictionary, zone);
    if (around & CLASS_MASK && kernel_class_yields_to_operator(named->class))
        label.traits.class = around & CLASS_MASK;
    /* A simulator needs its doubles. In a model they are nearly always an accident. */
    if (named->flaw == FLAW_DOUBLE && !(around & IS_OPERATOR))
        label.traits.flaw = FLAW_NONE;
    label.size = (uint64_t)event->work.grid[0] * event->work.grid[1] * event->work.grid[2];
    if (label.has_flops && named->class == KERNEL_MATMUL) { /* whose blocks may be one for each multiprocessor */
        struct product product = product_of(labels, process->dictionary, label.shaped);
        label.traits.flaw = flaw_by_shapes(product.alignment, process->dictionary, &label, event->work.kernel);
        label.size = product.kib;
    }
    const struct gpu_peaks *peaks = kernels_peaks(labels, process, event->work.device);
    if (peaks->lacks_tensor_cores && kernel_flaw_is_of_tensor_cores(label.traits.flaw))
        label.traits.flaw = FLAW_NONE;
    if (!label.traits.flaw && named->class != KERNEL_COMMUNICATION)
        label.traits.flaw = flaw_by_launch(peaks, &event->work);
    return label;
}

const struct gpu_peaks *kernels_peaks(struct kernel_labels *labels, const struct process *process, uint32_t device)
{
    struct gpu_peaks *peaks = map_find(&labels->peaks, device);
    if (peaks)
        return peaks;
    if (labels->peaks.count == PEAKS_MAX)
        map_free(&labels->peaks);
    peaks = map_add(&labels->peaks, device, sizeof *peaks);
    *peaks = gpu_peaks_of(process, device);
    return peaks;
}

void kernel_labels_free(struct kernel_labels *labels)
{
    array_free(&labels->kernels);
    array_free(&labels->zones);
    map_free(&labels->products);
    map_free(&labels->peaks);
}
