/* Prints the keys of `hardware` that a real CUPTI can sample on a chip in one pass. Arguments: the library, the chip.
 */
#include "core/cupti_search.h"
#include "preload/cuda/pm_metrics.h"

#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    struct pm_plan plan;
    static struct cupti_library cupti;
    if (argc != 3 || !(cupti.handle = dlopen(argv[1], RTLD_LAZY)))
        return 2;
    snprintf(cupti.path, sizeof cupti.path, "%s", argv[1]);
    cupti_library_open_nvperf(&cupti);
    CUptiResult result = pm_plan_make(cupti.handle, argv[2], NULL, COUNTERS_OF_HARDWARE, &plan);
    for (enum counter_key key = 0; result == CUPTI_SUCCESS && key < COUNTER_KEYS; key++) {
        if (plan.keys & COUNTER_BIT(key))
            puts(counter_definitions[key].key);
    }
    return result != CUPTI_SUCCESS;
}
