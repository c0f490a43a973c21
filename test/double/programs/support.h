/* What every scenario program uses, whichever CUDA API it calls. */
#pragma once

#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/double/timing.h"

#define US 1000ULL
#define MS 1000000ULL
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Any failed call ends the program with status 1, so a profiler that changes a result is noticed. */
#define CHECK(call) check_result((call), #call)

static inline void check_result(int result, const char *call)
{
    if (result == 0)
        return;
    fprintf(stderr, "%s gave %d\n", call, result);
    exit(1);
}

/* Runs the next statement or block inside an NVTX range. */
#define RANGE(name) for (int is_open = (nvtxRangePushA(name), 1); is_open; nvtxRangePop(), is_open = 0)

struct scenario {
    const char *name;
    void (*run)(const char *argument);
};

/* Runs the scenario that argv names. The table ends with an empty entry. */
static inline int run_named_scenario(const struct scenario *scenarios, int argc, char **argv)
{
    for (const struct scenario *scenario = scenarios; argc > 1 && scenario->name; scenario++) {
        if (strcmp(scenario->name, argv[1]) == 0) {
            scenario->run(argv[2]);
            return 0;
        }
    }
    fprintf(stderr, "usage: %s SCENARIO [ARGUMENT]\nscenarios:", argv[0]);
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
        fprintf(stderr, " %s", scenario->name);
    fputc('\n', stderr);
    return 2;
}
