/* The command line of `zprof run`. Settings go into the environment, where the program finds them. */
#pragma once

#include "core/base.h"

struct run_flags {
    int repeat; /* 0 without --repeat */
    char **program;
};

/* Returns true if there is a program to run, with the settings loaded. Otherwise sets the status to exit with. */
bool run_flags_parse(struct run_flags *flags, int count, char **arguments, int *status);
