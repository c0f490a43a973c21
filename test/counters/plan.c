/* Prints the keys of `hardware` that a real CUPTI can sample on a chip in one pass. Arguments: the library, the chip.
 */
#include "preload/cuda/pm_metrics.h"

#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    struct pm_plan plan;
    void *library = argc == 3 ? dlopen(argv[1], RTLD_LAZY) : NULL;
    CUptiResult result =
        library ? pm_plan_make(library, argv[2], NULL, COUNTERS_OF_HARDWARE, &plan) : CUPTI_ERROR_UNKNOWN;
    for (enum counter_key key = 0; result == CUPTI_SUCCESS && key < COUNTER_KEYS; key++) {
        if (plan.keys & COUNTER_BIT(key))
            puts(counter_definitions[key].key);
    }
    return result != CUPTI_SUCCESS;
}
