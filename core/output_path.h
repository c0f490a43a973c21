/* Whether an output can go to a path. Nothing here allocates; errors are negative errno values. */
#pragma once

/* Whether a rename onto `path` would replace no more than an ordinary file. */
int output_check_target(const char *path);
/* The same, and whether the folder of the absolute `path` takes new files. `path` is changed meanwhile. */
int output_check_writable(char *path);
/* The cause of an error of these functions, or of an output's, in words. */
const char *output_error_text(int error);
/* Says why `path` cannot be written, unless `error` is 0. Returns `error`. */
int output_warn_if_unwritten(const char *path, int error);
