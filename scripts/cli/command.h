/* What the subcommands share: their entry points, exit statuses and the reading of flags. */
#pragma once

#include "core/base.h"

#include <getopt.h>

/* For bad input and bad usage alike. */
#define EXIT_BAD_INPUT 2

/* Each takes the arguments from its own name on, and returns the exit status. */
int run_main(int count, char **arguments);
int export_main(int count, char **arguments);
int report_main(int count, char **arguments);
int check_main(int count, char **arguments);
int diff_main(int count, char **arguments);
int attach_main(int count, char **arguments);
int control_main(int count, char **arguments);
int doctor_main(int count, char **arguments);

/* Says in one line what is wrong and where the help is. Returns EXIT_BAD_INPUT. */
int usage_error(const char *format, ...) PRINTF_LIKE(1);
/* getopt_long, except that a bad flag gets a usage_error() and gives '?'. Start `short_flags` with ":" or "+:". */
int flag_next(int count, char **arguments, const char *short_flags, const struct option *long_flags);
/* Reads a flag's value as a whole number of at least `least`; false after a usage_error(). */
bool flag_parse_count(const char *flag, const char *text, int least, int *number);
/* setenv, which ends the command if memory runs out: a program that lacked a variable would not record. */
void variable_set(const char *name, const char *value);
