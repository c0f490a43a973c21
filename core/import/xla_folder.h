/* How JAX and TensorFlow lay out the profiles that they save. */
#pragma once

#include <dirent.h>

/* They keep a folder for each run, named by its time. Returns the newest run's, or NULL if this is no log folder. */
char *xla_newest_run(const char *folder);
/* JAX saves each profile in two formats. Frees and removes the entries of one, and returns how many are left. */
int xla_drop_twins(const char *folder, struct dirent **entries, int count);
