/* The GPU's counters: their keys, how ZPROF_COUNTERS chooses among them, and their readings on disk. */
#pragma once

#include "core/records.h"

/* Each row: the constant, the key, its unit, and its meaning. The order is on disk: add to the end. */
// clang-format off
#define DEVICE_COUNTERS(X) \
    X(UTILIZATION, "utilization", "%", "time in which some kernel ran") \
    X(MEMORY_UTILIZATION, "memory_utilization", "%", "time in which memory was read or written") \
    X(MEMORY_USED, "memory_used", "bytes", "device memory in use, by every process") \
    X(POWER, "power", "W", "drawn by the board") \
    X(TEMPERATURE, "temperature", "C", "of the die") \
    X(SM_CLOCK, "sm_clock", "MHz", "the multiprocessors' clock") \
    X(SM_CLOCK_MAX, "sm_clock_max", "MHz", "the most that it can be") \
    X(MEMORY_CLOCK, "memory_clock", "MHz", "the memory's clock") \
    X(THROTTLED, "throttled", "%", "time in which the clock was held down, for any of the next three reasons") \
    X(THROTTLED_BY_POWER, "throttled_by_power", "%", "by the power limit") \
    X(THROTTLED_BY_HEAT, "throttled_by_heat", "%", "by temperature") \
    X(THROTTLED_BY_BOARD, "throttled_by_board", "%", "by the power supply's brake, or another slowdown of the board")
#define HARDWARE_COUNTERS(X) \
    X(GPU_ACTIVE, "gpu_active", "%", "cycles in which the compute engine had work") \
    X(SM_ACTIVE, "sm_active", "%", "cycles in which a multiprocessor had a warp") \
    X(SM_ISSUE, "sm_issue", "%", "instructions executed, of the peak") \
    X(OCCUPANCY, "occupancy", "%", "resident warps, of the most that fit") \
    X(TENSOR_ACTIVE, "tensor_active", "%", "cycles in which the tensor cores worked") \
    X(DRAM_READ, "dram_read", "%", "reads, of the memory's peak throughput") \
    X(DRAM_WRITE, "dram_write", "%", "writes, of the memory's peak throughput") \
    X(L2_THROUGHPUT, "l2_throughput", "B/s", "through the L2 cache") \
    X(PCIE_READ, "pcie_read", "B/s", "received over PCIe") \
    X(PCIE_WRITE, "pcie_write", "B/s", "sent over PCIe") \
    X(NVLINK_READ, "nvlink_read", "B/s", "received over NVLink") \
    X(NVLINK_WRITE, "nvlink_write", "B/s", "sent over NVLink")
// clang-format on

#define COUNTER_CONSTANT(constant, ...) COUNTER_##constant,
enum counter_key { DEVICE_COUNTERS(COUNTER_CONSTANT) HARDWARE_COUNTERS(COUNTER_CONSTANT) COUNTER_KEYS };

typedef uint32_t counter_set; /* a bit for each key */

#define COUNTER_BIT(key) ((counter_set)1 << (key))
#define COUNTER_AS_BIT(constant, ...) | COUNTER_BIT(COUNTER_##constant)
#define COUNTERS_OF_DEVICE (0 DEVICE_COUNTERS(COUNTER_AS_BIT))
#define COUNTERS_OF_HARDWARE (0 HARDWARE_COUNTERS(COUNTER_AS_BIT))
#define COUNTERS_ALL (COUNTER_BIT(COUNTER_KEYS) - 1)

/* Arrays, since pointers would cost every process a relocation each. */
struct counter_definition {
    char key[20], unit[6], meaning[78];
};

extern HIDDEN const struct counter_definition counter_definitions[COUNTER_KEYS];

/* "device" or "hardware". */
const char *counter_group_of(enum counter_key key);

#define COUNTERS_PERMISSION_REMEDY \
    "run with CAP_SYS_ADMIN, or load the driver with NVreg_RestrictProfilingToAdminUsers=0"
#define COUNTERS_CUPTI_REMEDY "set ZPROF_CUPTI to that of CUDA 12.6 or later"
#define COUNTERS_FAULT_MAX 200

/* Reads a value of ZPROF_COUNTERS. If a word is unknown, returns false, and `fault` names it and the nearest keys. */
bool counters_parse(const char *text, counter_set *chosen, char fault[COUNTERS_FAULT_MAX]);

/* Every key, as a JSON list of {key, group, unit, meaning}. The caller frees it. NULL if there is no memory. */
char *counters_list_json(void);

/* The means of one device's counters over an interval that ends at the record's time. */
struct counter_reading {
    uint64_t duration_ns;
    uint32_t device; /* as the process numbers it */
    counter_set present;
    float values[COUNTER_KEYS];
};

/* On disk, a reading holds only the values that are present. It follows a uint32_t 0 in RECORD_DEVICE_COUNTERS, and
 * the uint64_t tick of the interval's end in RECORD_HARDWARE_COUNTERS. */
#define COUNTER_BODY_MAX (sizeof(uint64_t) + sizeof(struct counter_reading))

/* Returns the body's size. */
size_t counter_reading_pack(enum record_type type, uint64_t tick, const struct counter_reading *reading,
                            uint8_t body[COUNTER_BODY_MAX]);
/* False for a record of another type, or a damaged one. Every value that is present is finite. */
bool counter_reading_unpack(uint32_t type, const void *body, size_t size, struct counter_reading *reading);

/* A file in the recording of a process that uses GPUs, which tells whoever measures from outside which they are. */
#define USED_GPUS_FILE "gpus"

struct used_gpu {
    uint32_t device;
    uint8_t uuid[16];
};
