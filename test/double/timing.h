/* The one argument of every kernel that runs on the test double. */
#pragma once

#include <stdint.h>

struct fake_kernel_timing {
    uint64_t duration_ns;
    uint64_t overlap_ns; /* starts this long before the earlier work on its stream ends */
};
