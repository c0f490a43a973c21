/* What the storm and the driver that checks it agree on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STORM_PROCESSES 16
#define LEDGER_FILE "ledger"
/* All that the storm writes to stdout. It stays in the buffer until the exit. */
#define LAST_WORDS "the storm is over\n"

/* In a shared file. */
struct ledger {
    uint32_t process_count;
    bool ran_short_of_memory;
    struct account {
        bool is_taken;
        int pid;
        uint64_t emitted;
    } accounts[STORM_PROCESSES];
};
