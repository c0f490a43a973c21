#include "test/double/programs/scenarios.h"

static const struct scenario scenarios[] = {
    {"basic", scenario_basic},
    {"launches", scenario_launches},
    {"copies", scenario_copies},
    {"events", scenario_events},
    {"threads", scenario_threads},
    {"graph", scenario_graph},
    {"capture", scenario_capture},
    {"backward", scenario_backward},
    {"memory", scenario_memory},
    {"overlap", scenario_overlap},
    {"errors", scenario_errors},
    {"many", scenario_many},
    {"wasteful", scenario_wasteful},
    {"clean", scenario_clean},
    {"pending", scenario_pending},
    {"quick-exit", scenario_quick_exit},
    {"reset", scenario_reset},
    {"fork", scenario_fork},
    {"sleep", scenario_sleep},
    {"late", scenario_late},
    {"profiler-api", scenario_profiler_api},
    {"clock-step", scenario_clock_step},
    {0},
};

#ifdef AS_PLUGIN
#define main plugin_main
#endif

int main(int argc, char **argv)
{
    return run_named_scenario(scenarios, argc, argv);
}
