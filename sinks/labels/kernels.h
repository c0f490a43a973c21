/* What a kernel that ran was, and which of PyTorch's operators it worked for. */
#pragma once

#include "sinks/labels/gpu_peaks.h"
#include "sinks/labels/operator_costs.h"

struct kernel_label {
    struct kernel_traits traits;  /* its class is by its operator too. All zeroes for a copy or a memset */
    const struct lineage *shaped; /* the operator, if its inputs are known; else NULL */
    bool has_flops;               /* as operator_has_flops() says of that */
    uint64_t size; /* to compare it with other runs of the kernel: the KiB of a product's tensors, or else its blocks */
};

/* What has been worked out for one process. Zeroed, it is empty. */
struct kernel_labels {
    ARRAY(struct kernel_traits) kernels; /* by name */
    ARRAY(uint8_t) zones;                /* likewise */
    struct map products;                 /* by operator and inputs */
    struct map peaks;                    /* by device */
};

struct kernel_label kernels_label(struct kernel_labels *labels, const struct process *process,
                                  const struct gpu_event *event);
/* The address lasts until the next call. */
const struct gpu_peaks *kernels_peaks(struct kernel_labels *labels, const struct process *process, uint32_t device);
void kernel_labels_free(struct kernel_labels *labels);
